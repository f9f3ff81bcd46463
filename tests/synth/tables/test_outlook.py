import math

import pytest

from lib.synth.curator import Curator
from lib.synth.tables import outlook
from lib.synth.tables.column import MAX_BINS, Column
from lib.synth.tables.outlook import Budget, missing, new_ledger


@pytest.mark.parametrize(
    ("facts", "needs"),
    [
        ({}, "kind values bins format nullable"),
        ({"kind": "drop"}, ""),
        ({"kind": "category"}, "values nullable"),
        ({"kind": "category", "values": ["a"], "nullable": False}, ""),
        ({"kind": "float", "min": 0, "max": 1}, "decimals format nullable"),
        ({"kind": "float", "values": [1], "decimals": 1, "format": "0.0"}, "nullable"),
    ],
)
@pytest.mark.parametrize("delta", [1e-6, 1e-10])
def test_delta_is_kept_for_thresholds_just_when_values_are_missing(facts, needs, delta):
    assert missing(Column(**facts)) == needs.split()
    ledger = new_ledger({"a": Column(**facts), "b": Column(kind="drop")}, epsilon=2, delta=delta)
    kept = {1e-6: 9e-10, 1e-10: 5e-11}[delta] if "values" in needs else 0
    assert (ledger.epsilon, ledger.delta, ledger.threshold_delta) == (2, delta, kept)


def table(n, columns=16):
    """A budget under which the noise in a count is 80 rows, if all 16 columns share all of it."""
    return Budget(rho=0.005, n=n, rows_per_person=2, columns=columns)


def test_the_noise_is_the_curators_when_histograms_share_a_rows_weight():
    curator = Curator(new_ledger({}, epsilon=1, delta=1e-6), seed=0, rows_per_person=2)
    assert table(1).noise(0.005, 16) == pytest.approx(curator.sigma(rho=0.005, sensitivity=4))


def test_a_table_that_outgrows_the_noise_spends_less_down_to_a_floor():
    weak = 80 * outlook._WEAK_SIGNAL
    factors = [table(n).spending_factor for n in (1, weak, 4 * weak, 1e12)]
    assert factors == pytest.approx([1, 1, 1 / 2, outlook._LEAST_FACTOR])


@pytest.mark.parametrize("question", outlook._QUESTIONS)
def test_a_question_takes_what_brings_its_noise_low_enough_within_its_share(question):
    noise, share = outlook._QUESTIONS[question]
    n = table(1).noise(0.005 * share / 2, 3) / noise
    shares = [table(rows).for_question(question, 3) / 0.005 / share for rows in (1, n, 1e12)]
    assert shares == pytest.approx([1, 1 / 2, outlook._LEAST_PART])


def test_values_and_looks_take_less_for_fewer_columns_or_more_rows():
    small, large = table(1), table(1e12)
    most = small.for_values(16)
    assert most == pytest.approx(0.005 * outlook._VALUES)
    assert most / 16 < small.for_values(1) < most
    assert most * large.spending_factor < large.for_values(16) < most / 3
    for number, share in enumerate(outlook.LOOKS):
        most = small.for_look(number, 8)
        assert most == small.for_look(number, 16) == pytest.approx(0.005 * share)
        assert most / 8 < small.for_look(number, 0) == small.for_look(number, 1)
        assert (
            small.for_look(number, 1) < small.for_look(number, 2) < small.for_look(number, 7) < most
        )
        assert large.for_look(number, 8) == pytest.approx(most * math.sqrt(large.spending_factor))


@pytest.mark.parametrize(("cells", "histograms"), [(0.5, 1), (4, 4)])
def test_the_noise_of_the_first_look(cells, histograms):
    budget = table(1)
    assert budget.look_noise(cells) == budget.noise(budget.for_look(0, cells), histograms)


def test_repeats_are_counted_where_they_are_most_while_the_noise_is_of_use():
    budget, (wanted, useful, share) = table(1), outlook._REPEATS
    noise = budget.noise(share * budget.rho, 1)  # if one column takes all that there is
    cheap, dear = 4 * noise / wanted, 1.1 * noise / useful
    asked = budget.for_repeats({"few": 1, "dear": dear, "also": 0.99 * dear, "cheap": cheap})
    assert list(asked) == ["cheap", "dear"]
    assert budget.noise(asked["cheap"], 1) == pytest.approx(wanted * cheap)
    assert sum(asked.values()) == pytest.approx(share * budget.rho)
    assert budget.for_repeats({"faint": 0.9 * noise / useful}) == {}


def test_bins_go_by_the_root_of_the_rows_between_two_limits():
    noise = 80 * math.sqrt(5)  # of a fit that has a fifth of the budget for the columns alone
    bins = [table(1).n_bins(rows) for rows in (-5, 100 * noise, 1e12)]
    assert bins == [outlook._FEWEST_BINS, round(10 * outlook._BINS_SCALE), MAX_BINS]
