import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

from dpbook.jobs.synthesize.comparison import Comparison
from dpbook.jobs.synthesize.regressions import (
    Coefficient,
    least_squares,
    named_regressions,
    regressions,
)
from lib.synth.tables.schema import read_schema

NUMBER = {"kind": "float", "bins": [-9, 9]}
SCHEMA = read_schema({"columns": {"y": NUMBER, "x": NUMBER, "arm": {"values": ["a", "b"]}}})


def trial(seed, effect):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 2000))
    treated = rng.random(2000) < 0.3
    table = {"y": x + effect * treated + noise, "x": x, "arm": np.where(treated, "b", "a")}
    return pd.DataFrame(table).astype(str)


def test_intervals_cover_the_slope_when_the_noise_is_uneven():
    rng = np.random.default_rng(0)
    covered = []
    for x in rng.normal(size=(1000, 500)):
        y = 1 + 2 * x + x * rng.normal(size=500)
        (slope,) = least_squares(x[:, None], y)
        covered.append(slope.low < 2 < slope.high)
    assert slope.estimate == pytest.approx(linregress(x, y).slope)
    assert 0.93 < np.mean(covered) < 0.97


@pytest.mark.parametrize(("effect", "flipped"), [(0.5, []), (0, []), (-0.5, ["arm = b"])])
def test_only_an_effect_that_changes_sign_is_reversed(effect, flipped):
    first = regressions(Comparison(trial(0, 0.5), trial(1, effect), SCHEMA), "y")[0]
    assert first.title == "y" and [term.name for term in first.terms if term.reversed] == flipped
    assert {term.name: term.covered for term in first.terms}["arm = b"] == (effect == 0.5)


def test_a_copy_that_cannot_carry_a_regression_has_none():
    assert regressions(Comparison(trial(0, 1), trial(1, 1).assign(x="0", y="0"), SCHEMA), "y") == []


def test_a_named_model_is_fitted_to_both_tables_beside_its_estimate():
    real, copy = trial(0, 0.5), trial(1, -0.5)
    row = {"analysis": "y ~ x", "term": "x", "estimate": 1.0, "low": 0.5, "high": 1.5, "note": ""}
    failed = row | {"analysis": "x ~ y", "estimate": None}
    (regression,) = named_regressions([row, failed], SCHEMA, real, copy)
    intercept, slope = regression.terms
    assert intercept.named is None and slope.named == (1, 0.5, 1.5)
    assert not slope.missed and slope._replace(named=Coefficient(2, 1.5, 2.5)).missed
    for fitted, table in ((slope.real, real), (slope.copy, copy)):
        line = linregress(table["x"].astype(float), table["y"].astype(float))
        assert fitted.estimate == pytest.approx(line.slope)
        assert fitted.high - fitted.estimate == pytest.approx(1.96 * line.stderr, rel=0.1)
