import math
from datetime import date

import pytest
from scipy import stats

from lib.synth.curator import Curator
from lib.synth.tables import values
from lib.synth.tables.column import MAX_BINS, MAX_VALUES, Column
from lib.synth.tables.tallies import UNIT, CommonValues, Pooled
from tests.synth.tables.helpers import Noiseless, cells, repeated

WORDS, WHOLE = Column(kind="category"), Column(kind="integer", format="0")
DIGITS = [str(number) for number in range(21)]
FLAGS = "no yes false true n y female male f m"
FLAGS = f"{FLAGS} {FLAGS.title()} {FLAGS.upper()}".split()


@pytest.mark.parametrize(
    ("n", "sigma", "delta"), [(-50, 3000, 1e-7), (6000, 1000, 1e-7), (10, 10, 1e-6)]
)
def test_the_searchs_delta_allows_for_the_noise_in_the_row_count(n, sigma, delta):
    assert values.search_delta(1e-6, n=n, sigma=sigma) == pytest.approx(delta, rel=1e-9, abs=0)


def test_a_text_is_skipped_only_in_a_large_table():
    skips = [values._skip(n, columns) for n, columns in [(4999, 1), (5000, 1), (50_000, 9)]]
    assert skips == [0, 1, 4]


def odds(possible="", near="", likely=""):
    levels = [(possible, values._POSSIBLE), (near, values._NEXT), (likely, values._LIKELY)]
    return {text: level for texts, level in levels for text in texts.split()}


def digits(but=""):
    return " ".join(text for text in DIGITS if text not in but.split())


@pytest.mark.parametrize(
    ("column", "known", "small", "expected"),
    [
        (Column(kind="date"), "", True, {}),
        (WHOLE, "", False, odds("0")),
        (WHOLE, "0 no", False, {}),
        (Column(kind="float", decimals=2), "", False, odds("0.00")),
        (Column(kind="date", relative_to=["a"]), "", False, odds("0")),
        (WHOLE, "", True, odds(digits(), near="0 1 2")),
        (WHOLE, "5", True, odds(digits(but="5"), likely="4 6")),
        (WHOLE, "5 9", True, odds(digits(but="5 9"), near="4 6 8 10")),
        (WORDS, "", False, odds(" ".join(FLAGS))),
        (WORDS, "", True, odds(" ".join(FLAGS + DIGITS), near="0 1 2")),
        (WORDS, "red", False, {}),
        (WORDS, "red 5", False, odds(digits(but="5"))),
        (WORDS, "red blue", True, odds(digits(), near="0 1 2")),
        (WORDS, "No red", False, odds(likely="Yes")),
        (WORDS, "No 5", False, odds(digits(but="5"), likely="Yes")),
        (WORDS, "No red blue", False, {}),
        (WORDS, "MON TUE", False, odds(likely="WED THU FRI SAT SUN")),
        (WORDS, "monday sunday", False, odds(likely="tuesday wednesday thursday friday saturday")),
    ],
)
def test_what_anyone_could_guess(column, known, small, expected):
    assert values.candidates(column, known.split(), small=small) == expected


@pytest.mark.parametrize("format", ["%B", "%b"])
def test_one_month_makes_the_others_likely(format):
    first, *others = (f"{date(2024, month, 1):{format}}" for month in range(1, 13))
    assert list(values.candidates(WORDS, [first], small=False)) == others


def test_candidates_share_their_part_of_the_allowance_by_their_odds():
    bars = values._thresholds({"a": 1, "b": 3}, part=0.5)
    assert stats.norm.sf([*bars.values()]) == pytest.approx([0.00025, 0.00075])


def test_one_persons_candidate_does_not_stand_out_however_low_the_noise():
    pooled = [Pooled().add(rows * UNIT, sigma=1, per_row=UNIT) for rows in (1, 3, 4)]
    assert [values._stands_out(weight, 3) for weight in pooled] == [False, False, True]


def test_a_cells_weight_is_guessed_from_the_cells_that_are_left_in_its_row():
    shares = {"done": {"a": 0.7, "b": 0.4}, "half": {"a": 0.5}, "target": {}}
    weights = values._cell_weights(shares, {"done": 1, "half": 1, "target": 4})
    expected = {"done": 1 / 5.5, "half": 1 / 5, "target": 4 / 4.5}
    assert weights == pytest.approx({name: UNIT * part**0.5 for name, part in expected.items()})


def search(table, curator, *, kind=WORDS, small=(), target=None, rho=0.1):
    """`table` has the rows of each text in each column, and is filled up to 1,000 rows."""
    full = {k: cells(*repeated(t | {"": 1000 - sum(t.values())})) for k, t in table.items()}
    options = {"rho": rho, "delta": 1e-6, "n": 1000, "small": small, "target": target}
    return values.search(dict.fromkeys(table, kind), full, curator, **options)


def test_a_text_needs_the_rows_that_the_pooled_noise_of_all_rounds_calls_for():
    bar = 1 + 10 / math.sqrt(5) * stats.norm.isf(1e-6 / 5)
    rows = {"red": 500, "blue": math.ceil(bar), "green": math.floor(bar)}
    shares, needed = search({"a": rows}, curator := Noiseless(10))
    assert shares["a"] == pytest.approx({"red": 0.5, "blue": rows["blue"] / 1000})
    assert needed == round(bar)
    charges = [(entry.rho, entry.delta) for entry in curator.ledger.entries]
    assert charges == [(0.1 / 5, 1e-6 / 5)] * 5


def test_the_rows_needed_allow_for_the_other_columns_and_for_a_persons_rows():
    curator = Curator(Noiseless(1).ledger, seed=0, rows_per_person=3)
    _, needed = search({"a": {}, "b": {}}, curator)
    bar = 3 + 3 / math.sqrt(2 * 0.1) * stats.norm.isf(1e-6 / 5 / 6)
    assert needed == round(bar * math.sqrt(2))


def test_a_text_that_is_skipped_adds_to_the_rows_needed():
    once = Pooled().add(0, sigma=1, per_row=UNIT)
    assert values.rows_needed(once, 1e-6, 1, 1, n=50_000) == 10 + 1


# A word needs 24 rows here. A likely one needs 15.8, or 12.6 once it is counted again.
@pytest.mark.parametrize(
    ("rows", "recounts", "found"),
    [(6, 0, False), (12, 1, False), (13, 1, True), (15, 1, True), (16, 0, True)],
)
def test_a_second_value_that_is_faint_is_counted_again(rows, recounts, found):
    shares, _ = search({"a": {"no": 900, "yes": rows}}, curator := Noiseless(10))
    assert shares["a"] == pytest.approx({"no": 0.9} | ({"yes": rows / 1000} if found else {}))
    assert curator.costs("rare flags") == [0.1 * values.RECOUNT] * recounts
    assert curator.counts.get("rare flags", [rows * UNIT]) == [rows * UNIT]


def test_a_third_value_is_not_counted_again():
    search({"a": {"Mon": 500, "Tue": 400, "Wed": 15}}, curator := Noiseless(10))
    assert not curator.costs("rare flags")


def test_a_recount_costs_the_root_of_its_flags_and_a_quarter_of_what_is_left_at_most():
    table = {name: {"no": 900, "yes": 18} for name in "abcd"}
    search(table, curator := Noiseless(6))
    assert curator.costs("rare flags") == pytest.approx([0.1 * values.RECOUNT * 2])
    curator = Noiseless(6)
    search(table, curator, rho=0.6 * curator.ledger.rho)
    assert curator.costs("rare flags") == pytest.approx([0.1 * curator.ledger.rho])


@pytest.mark.parametrize(
    ("rows", "scale", "small", "rounds"),
    [(90, 10, "", 1), (90, 30, "", 2), (500, 10, "", 3), (900, 10, "", 4), (0, 10, "a", 5)],
)
def test_numbers_are_searched_further_while_those_found_explain_enough(rows, scale, small, rounds):
    search({"a": {"77": rows}}, curator := Noiseless(scale), kind=WHOLE, small=list(small))
    assert len(curator.costs("common values")) == rounds


def test_small_numbers_are_candidates():
    table = {name: {"4": 200, "5": 700, "6": 30} for name in "ab"}
    shares, _ = search(table, Noiseless(10), kind=WHOLE, small=["a"])
    assert [sorted(found) for found in shares.values()] == [["4", "5", "6"], ["4", "5"]]


@pytest.mark.parametrize(
    ("rows", "kind", "expected"),
    [
        ({"7": 990}, WORDS, [4, 4, 6, 6, 6]),
        ({"7": 500, "8": 490}, WORDS, [4] * 5),
        ({"7": 990}, WHOLE, [4] * 5),
    ],
)
def test_a_target_with_one_category_gets_most_of_the_later_rounds(
    monkeypatch, rows, kind, expected
):
    rounds, ask = [], CommonValues.ask

    def listen(self, columns, **cost):
        rounds.append([search.emphasis for search in columns.values()])
        return ask(self, columns, **cost)

    monkeypatch.setattr(CommonValues, "ask", listen)
    shares, _ = search({"a": rows, "b": {"7": 990}}, Noiseless(10), kind=kind, target="a")
    assert rounds == [[emphasis, 1] for emphasis in expected]
    assert shares["b"] == pytest.approx({"7": 0.99}, abs=0.01)


def spread(count, gap):
    return {str(100 + gap * k): 0.7 / count for k in range(count)}


@pytest.mark.parametrize(
    ("facts", "shares", "listed"),
    [
        ({}, {"0": 0.5, "7": 0.03, "n/a": 0.01, "?": 0.01}, ["0", "n/a", "?"]),
        ({}, {"7": 0.6, "0": 0.03, "7.0": 0.01}, ["7", "0"]),
        ({"min": 0}, {"0": 0.6, "-1": 0.1}, ["0"]),
        ({"max": 7}, {"7": 0.6, "8": 0.1}, ["7"]),
        ({}, {}, []),
        ({"kind": "category"}, {"a\0": 0.01, "7": 0.01}, ["a\0", "7"]),
    ],
)
def test_words_codes_and_point_masses_are_listed_within_the_limits(facts, shares, listed):
    assert values.worth_listing(Column(**{"kind": "integer"} | facts), shares) == listed


@pytest.mark.parametrize(
    ("facts", "count", "gap", "listed"),
    [
        ({"kind": "integer"}, MAX_BINS, 1, MAX_BINS),
        ({"kind": "integer"}, MAX_BINS + 1, 4, 0),
        ({"kind": "integer"}, MAX_BINS + 1, 5, MAX_BINS + 1),
        ({"kind": "integer", "step": 5}, MAX_BINS + 1, 5, 0),
        ({"kind": "integer"}, 999, 5, MAX_VALUES - 2 * MAX_BINS),  # the bins need room
        ({"kind": "category"}, 999, 5, MAX_VALUES),
    ],
)
def test_many_numbers_are_listed_only_if_they_lie_far_apart(facts, count, gap, listed):
    shares = spread(count, gap)
    assert values.worth_listing(Column(**facts), shares) == list(shares)[:listed]
