import numpy as np
import pytest
from scipy import optimize, special

from lib.dp import Ledger
from lib.errors import InputError
from lib.synth.curator import Curator
from lib.synth.fitting import regression
from lib.synth.fitting.planner import Planner
from lib.synth.fitting.regression import load_mixture, with_regression
from lib.synth.marginals import fit_marginals
from lib.synth.mixture import CategoricalMixture, Measurement, View

SIZES = [6, 3, 2, 4]  # the target is column 1, and column 3 is in none of its count tables
VIEWS = [View(j, size, tuple(range(size))) for j, size in enumerate(SIZES)]
VIEWS += [View(0, 3, (0, 0, 1, 1, 2, 2)), View(1, 2, (0, 1, 1))]
N = 20_000


def count(rows, axes):
    counts = np.zeros([VIEWS[axis].size for axis in axes])
    np.add.at(counts, tuple(np.take(VIEWS[a].groups, rows[:, VIEWS[a].column]) for a in axes), 1)
    return counts


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    rows = rng.integers(SIZES, size=(N, 4))
    logits = np.outer(rows[:, 0] * (rows[:, 2] - 0.2), [0, 0.5, 0.5]) + np.array([1, 0, -1])
    rows[:, 1] = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return rows


def fitted(rows, offered=((1,), (4, 1), (5, 4, 2), (2, 3))):
    """The mixture ties the target to column 3, which nobody measured."""
    laws = [np.full((size, 4), 1 / size, np.float32) for size in SIZES]
    laws[1], laws[3] = np.eye(3, dtype=np.float32)[:, [0, 0, 1, 2]], np.eye(4, dtype=np.float32)
    tables = {axes: Measurement(count(rows, axes), 20.0) for axes in offered}
    rng = np.random.default_rng(0)
    return with_regression(
        CategoricalMixture(laws, N), tables, VIEWS, target=1, orders={0: range(6)}, rng=rng
    )


@pytest.mark.parametrize("n", [N, 100_001])  # balanced, and too many for that
def test_the_rows_match_the_count_tables_and_nothing_else_bears_on_the_target(rows, n):
    copy = fitted(rows).sample(n, np.random.default_rng(1))
    for axes in [(1,), (4, 1), (5, 4, 2)]:
        assert np.abs(count(copy, axes) / n - count(rows, axes) / N).max() < 0.008
    rates = count(copy, (3, 1)) / count(copy, (3,))[:, None]
    assert np.ptp(rates, axis=0).max() < 0.02


def test_an_effect_rises_inside_the_groups_of_a_coarse_count_table(rows):
    effect = fitted(rows, [(1,), (4, 1)]).effects[(0,)]
    assert (np.diff(special.softmax(effect, axis=1)[:, 0]) < 0).all()


def test_the_gradient_matches_finite_differences(rows, monkeypatch):
    def minimize(loss, start, **_):
        at = np.random.default_rng(0).normal(0, 0.3, len(start))
        slope = optimize.approx_fprime(at, lambda x: loss(x)[0], 1e-7)
        assert np.allclose(loss(at)[1], slope, rtol=1e-4, atol=0.05)
        return optimize.OptimizeResult(x=start)

    monkeypatch.setattr(regression.optimize, "minimize", minimize)
    assert not fitted(rows).effects[(0,)].any()


def test_tensors_round_trip_and_damage_is_refused(rows):
    model = fitted(rows)
    tensors = dict(reversed(model.tensors().items()))
    first, again = (m.sample(99, np.random.default_rng(0)) for m in (model, load_mixture(tensors)))
    assert (first == again).all()
    for damage in ({"target": np.array([9])}, {"effect 0": tensors["effect 0"][1:]}):
        with pytest.raises(InputError):
            load_mixture(tensors | damage)


def test_a_target_that_a_column_determines_agrees_with_it():
    codes = np.random.default_rng(0).integers([6, 4, 3], size=(1500, 3))
    codes[:, 2] = codes[:, 0] % 3
    curator = Curator(Ledger(epsilon=1, delta=1e-5), seed=0)
    copy = fit_marginals(codes, [6, 4, 3], curator, Planner, target=2).sample(3000, curator.rng)
    assert np.mean(copy[:, 2] == copy[:, 0] % 3) > 0.97
