import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

from dpbook.jobs.synthesize.comparison import Comparison
from dpbook.jobs.synthesize.regressions import least_squares, regressions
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
    assert first.outcome == "y" and [term.name for term in first.terms if term.reversed] == flipped
    assert {term.name: term.covered for term in first.terms}["arm = b"] == (effect == 0.5)


def test_a_copy_that_cannot_carry_a_regression_has_none():
    assert regressions(Comparison(trial(0, 1), trial(1, 1).assign(x="0", y="0"), SCHEMA), "y") == []
