import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from dpbook.chapters import drawing, intervals
from dpbook.chapters import vaes as experiment
from dpbook.chapters.vaes import Recipe
from lib.synth import Bernoulli, attack_curve, training

PLAIN = Recipe(latent=1, hidden=[3], steps=3, batch_size=4, learning_rate=0.1)


def test_fit_trains_once_for_each_recipe_data_and_seed(tmp_path, monkeypatch):
    monkeypatch.setenv("DPBOOK_CACHE", str(tmp_path))
    calls, train = [], training.train_vae
    monkeypatch.setattr(training, "train_vae", lambda *a, **k: calls.append(k) or train(*a, **k))

    def fit(recipe=PLAIN, n=4, seed=0):
        records = np.eye(4)[:n]
        model, spent = experiment.fit(recipe, Bernoulli(4), records, public_count=9, seed=seed)
        return model.decode([[0.5]]).tolist(), spent

    first = fit()
    assert (fit(), len(calls), first[1]) == (first, 1, math.inf)
    assert first not in (fit(n=3), fit(seed=1), fit(replace(PLAIN, start_logit=-3)))
    assert 1.99 < fit(replace(PLAIN, epsilon=2, clip=3, level=5, weight=7))[1] <= 2
    privacy, penalty = calls[-1]["privacy"], calls[-1]["penalty"]
    assert (privacy.public_count, privacy.clip, penalty.level, penalty.weight) == (9, 3, 5, 7)


def test_tuned_takes_the_best_candidate_of_its_method_at_the_nearest_budget():
    rows = [
        replace(PLAIN, epsilon=epsilon).row() | {"candidate": i, "validation": i == best}
        for epsilon, best in [(None, 0), (1, 1), (100, 2)]
        for i in range(3)
    ]
    candidates = [{"steps": steps} for steps in (10, 20, 30)]
    for epsilon, steps in [(None, 10), (0.5, 20), (20, 30)]:
        base = replace(PLAIN, epsilon=epsilon)
        assert experiment.tuned(base, pd.DataFrame(rows), candidates) == replace(base, steps=steps)
    finalists = [PLAIN.row() | {"candidate": i, "validation": 0.2 * i} for i in (1, 2)]
    assert experiment.tuned(PLAIN, pd.DataFrame(rows + finalists), candidates).steps == 30


def test_intervals_match_scipy():
    runs = [0.3, 0.5, 0.4, 0.9]
    expected = stats.ttest_1samp(runs, 0).confidence_interval(0.9)
    assert intervals.mean_interval(runs, alpha=0.1)[1:] == pytest.approx(tuple(expected))
    assert intervals.with_interval([1, 2, 3], 1) == "2.0 ± 2.5"
    assert intervals.with_interval([1], 1) == "1.0"


def test_win_rates_count_a_lower_score_with_the_outlier_as_a_win():
    trials = pd.DataFrame({"model": "m", "pair": [*range(10)] * 2})
    trials["with_outlier"] = [True] * 10 + [False] * 10
    trials["sharp"], trials["blind"] = [0] * 9 + [2] + [1] * 10, 0
    sharp, blind = intervals.win_rates(trials, ["sharp", "blind"], alpha=0.1).itertuples()
    assert (sharp.low, sharp.high) == pytest.approx(stats.binomtest(9, 10).proportion_ci(0.95))
    assert (blind.wins, blind.ties, blind.low, blind.high) == (0, 10, 0, 1)


def test_the_drawn_band_is_the_curve_moved_by_both_margins():
    axis, curve = Figure().subplots(), attack_curve(np.arange(1000), np.arange(1000))
    drawing.draw_curve(axis, curve, "guess")
    a, b = axis.collections[0].get_paths()[0].vertices.T
    middle = (a > 0.1) & (a < 0.9)
    assert np.allclose(np.abs(a + b - 1)[middle], 2 * curve.margin_one)
