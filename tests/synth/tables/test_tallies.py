import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lib.dp.ledger import Ledger
from lib.synth.curator import Curator
from lib.synth.tables.cells import Cells
from lib.synth.tables.tallies import (
    UNIT,
    ColumnTally,
    CommonValues,
    Pooled,
    Search,
    pooled_threshold,
    threshold,
    weighted_counts,
)


@pytest.mark.parametrize("columns", [1, 2, 7, 100])
def test_the_counts_are_a_sum_over_rows_and_each_row_uses_its_unit_and_no_more(columns):
    rng = np.random.default_rng(columns)
    labels, emphases = rng.integers(-1, 3, (columns, 30)), rng.choice([1, 4], columns).tolist()

    def counts(rows):
        tallies = [
            ColumnTally(a, np.array(rows), 3, e) for a, e in zip(labels, emphases, strict=True)
        ]
        return np.concatenate(weighted_counts(tallies))

    alone = np.array([counts([row]) for row in range(30)])
    squares = (alone**2).sum(1)[(labels >= 0).any(0)]
    assert alone.shape == (30, 3 * columns)
    assert (alone.sum(0) == counts(range(30))).all()
    assert 0.97 * UNIT**2 < squares.min() <= squares.max() <= UNIT**2


@pytest.mark.parametrize("sigma", [0.05, 0.6, 3, 40])
@pytest.mark.parametrize(("delta", "rows"), [(0.9, 1), (0.01, 4), (1e-9, 1), (1e-9, 30)])
def test_the_threshold_against_the_summed_discrete_gaussian(sigma, delta, rows):
    z = np.arange(-1000, 1001)
    law = np.exp(-(z**2) / (2 * sigma**2))
    bar = threshold(sigma=sigma, delta=delta, new_keys=rows, most=rows)
    assert rows * law[rows + z >= bar].sum() / law.sum() <= delta
    assert rows * law[rows + z >= bar - 3].sum() / law.sum() > min(delta, 0.5)


def test_what_one_person_repeats_is_released_no_more_often_than_delta():
    columns = {"a": ["mine"] * 5, "b": list("vwx") + [""] * 2}
    table = {name: Search(Cells.of(pd.Series(cells))) for name, cells in columns.items()}
    released = 0
    for seed in range(150):
        asker = Curator(
            Ledger(epsilon=99, delta=0.5, threshold_delta=0.1), seed=seed, rows_per_person=5
        )
        common = CommonValues(asker, skip=0)
        released += any(any(common.ask(table, rho=10, delta=0.05).values()) for _ in range(2))
    assert released <= 15


def test_a_candidate_is_measured_whether_or_not_a_row_has_it():
    asked = []

    class Listener(Curator):
        def measure(self, what, counts, **cost):
            asked.append(counts)
            return super().measure(what, counts, **cost)

    for cells in (["no"], ["no", "yes"]):
        curator = Listener(Ledger(epsilon=1, delta=0.01, threshold_delta=0.005), seed=0)
        search = Search(Cells.of(pd.Series(cells)), known=["no"], candidates=["yes"])
        CommonValues(curator, skip=10).ask({"a": search}, rho=0.01, delta=0.005)
    assert asked == [[0], [UNIT]]


def test_a_threshold_within_rounding_of_a_whole_number_goes_up():
    sigma = 10 / stats.norm.isf(1e-6)
    assert threshold(sigma=sigma, delta=1e-6, new_keys=1, most=5) == 5 + 1 + 11


def searched(texts, **options):
    return Search(Cells.of(pd.Series(texts)), **options)


@pytest.mark.parametrize("sigmas", [(0.3, 0.3), (0.6, 3), (5, 2, 1)])
@pytest.mark.parametrize("delta", [0.3, 1e-3, 1e-9])
def test_the_pooled_threshold_against_every_outcome_of_the_noise(sigmas, delta):
    noises = np.meshgrid(*[np.arange(-45, 46)] * len(sigmas), sparse=True)
    pooled, law = Pooled(), 1.0
    for number, (z, sigma) in enumerate(zip(noises, sigmas, strict=True), 1):
        pooled = pooled.add(UNIT + z, sigma=sigma, per_row=300 * number)
        law = law * np.exp(-(z**2) / (2 * sigma**2))
    bar = pooled_threshold(sigma=pooled.sigma, delta=delta, columns=1, rows_per_person=1, skip=0)
    assert law[pooled.mean >= bar].sum() / law.sum() <= delta
    assert law[pooled.mean >= bar - 4].sum() / law.sum() > delta


def test_rounds_are_pooled_by_their_precision_in_rows():
    pooled = Pooled().add(1000, sigma=300, per_row=100).add(8000, sigma=800, per_row=200)
    # They say 10 rows give or take 3, and 40 give or take 4.
    assert pooled.mean / pooled.per_row == pytest.approx((10 / 9 + 40 / 16) / (1 / 9 + 1 / 16))
    assert pooled.sigma / pooled.per_row == pytest.approx(3 * 4 / 5)


class Scripted(Curator):
    """Keeps the exact counts, and gives one of `answers` after another, at the scale `scale`."""

    def __init__(self, *answers, scale=1.0, rows=1):
        ledger = Ledger(epsilon=99, delta=0.1, threshold_delta=0.01)
        super().__init__(ledger, seed=0, rows_per_person=rows)
        self.answers, self.scale = iter(answers), scale

    def measure(self, what, counts, **cost):
        self.exact, self.cost = counts, cost
        return np.array(next(self.answers)), self.scale


def test_a_search_pays_for_a_whole_row_and_for_every_key_that_one_person_can_add():
    # One person has three rows, and a key that is not listed has up to seven.
    bar = 10 * UNIT + 2 + math.ceil(2500 * stats.norm.isf(0.001 / 12))
    curator = Scripted([bar - 1, bar, 0, 0], scale=2500, rows=3)
    columns = {name: searched(["x"] * 8) for name in "abcd"}
    found = CommonValues(curator, skip=7).ask(columns, rho=0.5, delta=0.001)
    assert curator.cost == {"rho": 0.5, "sensitivity": UNIT, "delta": 0.001}
    assert [list(texts) for texts in found.values()] == [[], ["x"], [], []]


def test_a_later_round_has_the_bar_of_all_the_first_one_s_columns_and_may_add_none():
    bar = pooled_threshold(sigma=500 / 2**0.5, delta=0.001, columns=2, rows_per_person=1, skip=0)
    common = CommonValues(Scripted([bar] * 3, [bar - 1, bar + 1], scale=500), skip=0)
    columns = {"a": searched(["x", "y"]), "b": searched(["z", "z"])}
    assert not any(common.ask(columns, rho=1, delta=0.001).values())
    assert list(common.ask({"a": columns["a"]}, rho=1, delta=0.001)["a"]) == ["y"]
    with pytest.raises(ValueError, match="columns of the first"):
        common.ask({"c": columns["a"]}, rho=1, delta=0.001)


def test_a_row_shares_its_weight_by_emphasis_among_the_cells_that_are_counted():
    columns = {
        "a": searched(["old", "old", "w", "x", "x"], known=["old"], emphasis=3, candidates=["no"]),
        "b": searched(["y", "", "z", "y", ""]),
    }
    curator = Scripted([0] * 3)
    CommonValues(curator, skip=1).ask(columns, rho=1, delta=0.001)
    # sqrt(3/4) and sqrt(1/4) of a unit. The rows of w and z do not pass `skip`.
    assert curator.exact == [0, 866 + 1000, 500 + 1000]


def test_values_are_released_from_their_bar_on_and_in_no_order_of_the_rows():
    names = [f"v{i:02}" for i in range(40)]
    search = searched(names[::-1], candidates=["a", "b"])
    bar = threshold(sigma=2, delta=0.001, new_keys=1, most=UNIT + 1)
    noisy = {"a": -7, "b": 2 * bar}  # candidates need no bar
    noisy |= {name: bar - 1 + i % 3 for i, name in enumerate(names)}
    common = CommonValues(Scripted(list(noisy.values()), scale=2), skip=0)
    found = common.ask({"c": search}, rho=1, delta=0.001)["c"]
    released = sorted([*"ab", *names[1::3], *names[2::3]], key=lambda name: (-noisy[name], name))
    assert [(name, found[name].mean) for name in found] == [(n, noisy[n]) for n in released]


def test_two_faint_rounds_publish_a_value_but_not_with_what_it_got_as_a_candidate():
    faint = threshold(sigma=100, delta=0.001, new_keys=1, most=UNIT) - 50
    common = CommonValues(Scripted([10 * faint, faint], [faint, faint], scale=100), skip=0)
    first = common.ask({"c": searched(["a", "b"], candidates=["a"])}, rho=1, delta=0.001)
    second = common.ask({"c": searched(["a", "b"], per_row=500)}, rho=1, delta=0.001)
    assert (list(first["c"]), list(second["c"])) == (["a"], ["b"])
    assert second["c"]["b"].per_row == pytest.approx((1000**2 + 500**2) / (1000 + 500))


def test_a_histogram_counts_as_one_unless_it_has_more_emphasis():
    row = np.array([0])
    counts = weighted_counts([ColumnTally(row, row, 1), ColumnTally(row, row, 1, 3)])
    assert np.concatenate(counts).tolist() == [500, 866]
