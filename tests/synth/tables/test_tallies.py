import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lib.dp.ledger import Ledger
from lib.synth.curator import Curator
from lib.synth.tables.cells import Cells
from lib.synth.tables.tallies import UNIT, Search, Tally, common_values, threshold, weighted_counts


@pytest.mark.parametrize("columns", [1, 2, 7, 100])
def test_the_counts_are_a_sum_over_rows_and_each_row_uses_its_unit_and_no_more(columns):
    rng = np.random.default_rng(columns)
    labels, emphases = rng.integers(-1, 3, (columns, 30)), rng.choice([1, 4], columns).tolist()

    def counts(rows):
        tallies = [Tally(a, np.array(rows), 3, e) for a, e in zip(labels, emphases, strict=True)]
        return np.concatenate(weighted_counts(tallies))

    alone = np.array([counts([row]) for row in range(30)])
    squares = (alone**2).sum(1)[(labels >= 0).any(0)]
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
        released += any(common_values(table, asker, rho=20, delta=0.1, skip=0)[0].values())
    assert released <= 15


def test_a_candidate_is_measured_whether_or_not_a_row_has_it():
    asked = []

    class Listener(Curator):
        def measure(self, what, counts, **cost):
            asked.append(counts)
            return super().measure(what, counts, **cost)

    for cells in (["no"], ["no", "yes"]):
        curator = Listener(Ledger(epsilon=1, delta=0.01, threshold_delta=0.005), seed=0)
        search = Search(Cells.of(pd.Series(cells)), known=["no"], candidates={"yes": 2})
        common_values({"a": search}, curator, rho=0.01, delta=0.005, skip=10)
    assert asked == [[-10], [UNIT - 10]]


def test_a_threshold_within_rounding_of_a_whole_number_goes_up():
    sigma = 10 / stats.norm.isf(1e-6)
    assert threshold(sigma=sigma, delta=1e-6, new_keys=1, most=5) == 5 + 1 + 11


def searched(texts, **options):
    return Search(Cells.of(pd.Series(texts)), **options)


def test_a_search_pays_for_a_whole_row_and_for_every_key_that_one_person_can_add():
    ledger = Ledger(epsilon=9, delta=0.01, threshold_delta=0.001)
    curator = Curator(ledger, seed=0, rows_per_person=3)
    columns = {name: searched(["x"]) for name in "abcd"}
    _, needed = common_values(columns, curator, rho=0.5, delta=0.001, skip=7)
    assert [(entry.rho, entry.delta) for entry in ledger.entries] == [(0.5, 0.001)]
    # At rho = 1/2 the noise is as large as the sensitivity, which is three rows.
    tail = 3 * UNIT * stats.norm.isf(0.001 / 12)
    assert 0 < needed - (7 + 3 * UNIT + tail) <= 2


class Scripted(Curator):
    """Keeps the exact counts, and answers with `noisy` and a noise of scale `scale`."""

    def __init__(self, noisy, scale=1.0):
        super().__init__(Ledger(epsilon=1, delta=0.01), seed=0)
        self.noisy, self.scale = np.array(noisy), scale

    def measure(self, what, counts, **cost):
        self.exact = counts
        return self.noisy, self.scale


def test_a_row_shares_its_weight_by_emphasis_among_the_cells_that_are_counted():
    columns = {
        "a": searched(["x", "x", "w"], emphasis=3, candidates={"absent": 2}),
        "b": searched(["y", "", "z"]),
    }
    curator = Scripted([0] * 3)
    common_values(columns, curator, rho=1, delta=0.001, skip=500)
    # sqrt(3/4) and sqrt(1/4) of a unit. The weights of y and z do not pass `skip`.
    assert curator.exact == [-500, 866 - 500, 866 + 1000 - 500]


@pytest.mark.parametrize(("scale", "candidate_bar"), [(1.0, 2 * UNIT), (1500.0, 3000)])
def test_values_are_released_from_their_bar_on_and_in_no_order_of_the_rows(scale, candidate_bar):
    names = [f"v{i:02}" for i in range(40)]
    search = searched(names[::-1], candidates={"a": 2, "b": 2})
    bar = threshold(sigma=scale, delta=0.001, new_keys=1, most=UNIT)
    noisy = {"a": candidate_bar, "b": candidate_bar - 1}
    noisy |= {name: bar - 1 + i % 3 for i, name in enumerate(names)}
    curator = Scripted(list(noisy.values()), scale)
    found, _ = common_values({"c": search}, curator, rho=1, delta=0.001, skip=5)
    released = sorted(["a", *names[1::3], *names[2::3]], key=lambda name: (-noisy[name], name))
    assert list(found["c"].items()) == [(name, noisy[name] + 5) for name in released]
