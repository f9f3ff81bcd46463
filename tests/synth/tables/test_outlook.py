import math

import numpy as np
import pytest

from lib.synth.curator import Curator
from lib.synth.tables import outlook
from lib.synth.tables.column import MAX_BINS, Column
from lib.synth.tables.discovery import Discovery
from lib.synth.tables.outlook import Budget, missing, new_ledger
from tests.synth.tables.helpers import cells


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
    assert Budget(rho=1e4, n=1, rows_per_person=1, columns=1).n_bins(0) == outlook._FEWEST_BINS


WORDS, LISTED = Column(kind="category", nullable=False), Column(values=["x"], nullable=False)
NUMBERS = Column(kind="integer", format="0", nullable=False)


def forecast(*columns, rows, **options):
    schema = {str(j): column for j, column in enumerate(columns)}
    return outlook.outlook(schema, rows=rows, **{"epsilon": 1, "delta": 1e-6} | options)


class Exact(Curator):
    """Charges as usual and gives the noise's true scale, but adds none."""

    def measure(self, what, counts, **cost):
        return np.array(counts, np.int64), super().measure(what, counts, **cost)[1]


@pytest.mark.parametrize(
    ("columns", "rows", "rows_per_person"),
    [
        ([Column(values=["x"]), Column(values=["x"]), LISTED], 3000, 1),
        ([Column(kind="category"), LISTED], 4000, 2),
        ([Column(kind="category")], 2_000_000, 900),  # the search's delta falls with the rows
    ],
)
def test_the_forecast_is_exact_if_no_answer_changes_the_questions(columns, rows, rows_per_person):
    schema = {str(j): column for j, column in enumerate(columns)}
    ledger = new_ledger(schema, epsilon=1, delta=1e-6)
    curator = Exact(ledger, seed=0, rows_per_person=rows_per_person)
    found = Discovery(dict.fromkeys(schema, cells(*"x" * 1000)), schema, curator)
    found._drop = lambda *_: None  # as if the table had all its rows
    found.run(rows)
    expected = forecast(*columns, Column(kind="drop"), rows=rows, rows_per_person=rows_per_person)
    assert expected[:3] == (pytest.approx(ledger.rho_spent / ledger.rho), found.least_count, 0)


def test_the_forecast_of_an_open_table_adds_up_its_questions():
    ledger = new_ledger({"a": Column()}, epsilon=1, delta=1e-6)
    budget = Budget(ledger.rho, 4000, 1, 8)
    costs = [budget.for_question(question, 6) for question in ("kinds", "spellings", "leftovers")]
    costs += [budget.for_values(6), *(budget.for_look(number, 3) for number in (0, 0, 1, 2))]
    found = forecast(*[Column()] * 6, LISTED, LISTED, rows=4000)
    assert found.share == pytest.approx(outlook.ROW_COUNT + sum(costs) / ledger.rho)
    assert found.least_rows == round(6 * budget.look_noise(3))


def test_common_values_that_are_out_of_the_way_leave_more_weight_for_rare_ones():
    def needs(columns, rows):
        return forecast(*[WORDS] * columns, rows=rows, epsilon=0.1).least_count

    assert needs(9, 0) == needs(9, 1000)  # no value is common, so each round counts every cell
    # These pin a rule of thumb, which test_discovery.py compares with a run on a real table.
    assert [needs(9, 1000), needs(9, 20_000), needs(100, 100_000)] == [1239, 784, 1803]


def test_the_forecast_says_what_will_become_of_each_column():
    columns = Column(), WORDS, NUMBERS, LISTED, Column(kind="drop")
    kept = "It is kept: the schema gives its values or range."
    found = forecast(*columns, rows=1000)
    count = found.least_count
    words = f"Categories with fewer than about {count} rows ({count / 10}%) are lost."
    numbers = "Numbers and dates keep their range."
    assert found.columns == {"0": f"{words} {numbers}", "1": words, "2": numbers, "3": kept}
    found = forecast(*columns, rows=0)
    words, numbers = found.columns["1"], found.columns["2"]
    needed = f"about {found.least_count} rows ({found.least_count}00.0%)"
    assert words == f"A category needs {needed}, so a column of words will probably be dropped."
    rows = found.least_rows
    assert numbers == f"A range needs about {rows} rows, so numbers will probably be dropped."
    assert forecast(LISTED, rows=9) == (0, 0, 0, {"0": kept})


def test_words_need_twice_the_rows_of_a_category_and_numbers_those_of_a_range():
    for rows in range(5, 15):
        found = forecast(WORDS, NUMBERS, rows=rows, epsilon=20)
        lost = [rows < 2 * found.least_count, rows < found.least_rows]
        assert ["dropped" in sentence for sentence in found.columns.values()] == lost
