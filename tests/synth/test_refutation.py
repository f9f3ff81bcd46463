import itertools
import math
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lib.errors import InputError
from lib.synth import synthesize
from lib.synth.refutation import canary_epsilon, canary_p_value, paired_epsilon


def test_paired_bound_matches_scipys_exact_intervals():
    a, b = (stats.binomtest(k, 200).proportion_ci(0.95).high for k in (60, 3))
    for missed, accused in ((60, 3), (3, 60)):
        found = paired_epsilon(missed=missed, accused=accused, n=200, delta=0.01, alpha=0.05)
        assert found == pytest.approx(math.log((0.99 - a) / b))
    assert paired_epsilon(missed=9, accused=9, n=9, delta=0, alpha=0.05) == 0


def test_canary_p_value_term_by_term():
    def tail(v):
        return sum(math.comb(20, k) * 0.75**k * 0.25 ** (20 - k) for k in range(max(v, 0), 21))

    expected = tail(19) + 2 * 50 * 1e-3 * max((tail(19 - i) - tail(19)) / i for i in range(1, 51))
    found = canary_p_value(right=19, guesses=20, canaries=50, epsilon=math.log(3), delta=1e-3)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("delta", [0, 0.002])
def test_canary_bound_covers_a_mechanism_that_sometimes_tells_all(delta):
    """Randomised response at ε = 1 on 40 coins, which with probability δ publishes them all."""
    law = (1 - delta) * stats.binom.pmf(range(41), 40, 1 / (1 + math.exp(-1)))
    law[40] += delta
    for alpha in (0.001, 0.2):
        sizes = {"guesses": 40, "canaries": 40, "delta": delta, "alpha": alpha}
        over = [v for v in range(28, 41) if canary_epsilon(right=v, **sizes) > 1]
        assert law[over].sum() <= alpha
    assert law[over].sum() > 0.05


def test_bounds_refuse_what_cannot_be():
    good = {"right": 3, "guesses": 4, "canaries": 5, "epsilon": 1, "delta": 0}
    for bad in ({"right": 5}, {"guesses": 6}, {"epsilon": np.nan}, {"delta": np.nan}):
        with pytest.raises(InputError):
            canary_p_value(**good | bad)
    with pytest.raises(InputError):
        paired_epsilon(missed=5, accused=0, n=4, delta=0, alpha=0.05)


NO_NOISE = {
    "marginals": patch("lib.synth.curator.discrete_gaussian", lambda _, n, rng: np.zeros(n, int)),
    "vae_dpsgd": patch("lib.dp.ledger.Ledger.spend_dpsgd", return_value=0.0),
}


@pytest.mark.parametrize(("method", "faulty"), list(itertools.product(NO_NOISE, (False, True))))
def test_canaries_catch_missing_noise_and_nothing_else(method, faulty):
    rng, values = np.random.default_rng(0), [f"v{i}" for i in range(250)]
    joined = rng.random(250) < 0.5
    schema = {"columns": {"code": {"values": values, "nullable": False}}}
    with NO_NOISE[method] if faulty else nullcontext():
        table = pd.DataFrame({"code": values})[joined]
        generator = synthesize(table, schema=schema, method=method, steps=40, seed=0)
    counts = generator.sample(10_000, rng=rng)["code"].value_counts().reindex(values, fill_value=0)
    right = int(joined[np.argsort(-counts.to_numpy(), kind="stable")[:60]].sum())
    shown = canary_epsilon(right=right, guesses=60, canaries=250, delta=1e-6, alpha=0.01)
    assert (shown > 1) == faulty


@pytest.mark.parametrize("fault", [None, "range from the data", "copied rows"])
def test_one_record_exposes_a_leak_around_the_mechanism(fault):
    def accused(pay, seed):
        table = pd.DataFrame({"pay": pay})
        ends = {"kind": "integer", "min": min(pay), "max": max(pay)}
        schema = {"columns": {"pay": ends}} if fault == "range from the data" else None
        generator = synthesize(table, schema=schema, seed=seed)
        rows = generator.sample(500, rng=np.random.default_rng(seed))
        rows = pd.concat([rows, table]) if fault == "copied rows" else rows
        return "7777" in str(generator.schema) or bool((rows == 7777).any(axis=None))

    usual = [10 + i % 30 for i in range(1200)]
    missed = sum(not accused([*usual, 7777], seed) for seed in range(14))
    wrongly = sum(accused(usual, seed) for seed in range(14, 28))
    shown = paired_epsilon(missed=missed, accused=wrongly, n=14, delta=1e-6, alpha=0.05)
    assert (shown > 1) == bool(fault)
