"""What discovery makes of its answers. These are exact, so each decision can be worked out.

Unless a test says otherwise, a table has 1,000 rows and the noise's scale is said to be 10 rows.
"""

import numpy as np
import pytest

from lib.synth.tables import allowance, flags, grids
from lib.synth.tables.column import Column
from lib.synth.tables.discovery import Discovery
from lib.synth.tables.outlook import ROW_COUNT, Budget
from lib.synth.tables.ranges import RangeSearch
from tests.synth.tables.helpers import Noiseless, cells, repeated

N = 1000
ROWS = np.arange(N)
WHOLE = {"kind": "integer", "format": "0", "values": [], "nullable": False}
DAYS = {"kind": "date", "format": "%Y-%m-%d", "values": [], "nullable": False}
JANUARY = np.datetime64("2024-01-01") + ROWS % 28


def each(names, value):
    return dict.fromkeys(names, value)


def column_of(rows):
    """From a cell for each row, or from each text's number of rows with the rest empty."""
    if isinstance(rows, dict):
        return cells(*repeated(rows | {"": N - sum(rows.values())}))
    return cells(*map(str, rows))


def ready(table, given=None, found=None, *, scale=10, target=None, epsilon=20):
    """A discovery that can take any one step. `found` has what the earlier ones would have."""
    curator = Noiseless(scale, epsilon=epsilon)
    schema = {name: Column(**(given or {}).get(name, {})) for name in table}
    discovery = Discovery({k: column_of(table[k]) for k in table}, schema, curator, target)
    discovery.budget, discovery.delta = Budget(curator.ledger.rho, N, 1, len(table)), 1e-6
    for name, facts in (found or {}).items():
        column = discovery.schema[name] = Column(**facts)
        if column.bins:
            search = discovery._ranges[name] = RangeSearch(column, edges := column.edges())
            search.look(N * np.diff(edges) / np.ptp(edges), 1, sigmas=5)
    return discovery


def after(steps, *arguments, **options):
    discovery = ready(*arguments, **options)
    for step in steps.split():
        getattr(discovery, step)()
    return discovery


def run(*arguments, rows=N, **options):
    discovery = ready(*arguments, **options)
    assert discovery.run(rows) is discovery.schema
    return discovery


def test_a_complete_schema_costs_nothing_and_loses_only_what_no_row_could_hold():
    words = {"values": ["x"], "nullable": False}
    given = {
        "a": words | {"never": [{"a": ["x"], "none": ["1"]}], "exactly_one": ["a"]},
        "none": WHOLE,
        "sum": WHOLE | {"relative_to": ["none"], "values": [1]},
        "flag": {"values": [0, 1], "nullable": False, "exactly_one": ["flag"]},
        "lost": {"kind": "drop", "relative_to": ["none"]},
    }
    found = run(each(given, []), given)
    assert not found.curator.ledger.entries and found.least_count == 0
    assert found.schema == each(given, Column(kind="drop")) | {
        "a": Column(**words),
        "flag": Column(**given["flag"]),
        "lost": Column(**given["lost"]),
    }
    assert found.notes == {
        "a": flags.NO_GROUP,
        "none": "the schema allows it no value",
        "sum": "it is relative_to 'none', which was dropped",
    }


@pytest.mark.parametrize(("rows", "scale", "n"), [(N, 10, N), (0, 10, 10), (0, 0.1, 1)])
def test_the_budget_goes_by_the_row_count_which_is_never_below_its_noise(rows, scale, n):
    found = run({"a": ["x"] * rows}, {"a": {"values": ["x"]}}, rows=rows, scale=scale)
    rho = found.curator.ledger.rho
    assert found.budget == (rho, n, 1, 1) and found.curator.costs("row count") == [rho * ROW_COUNT]
    assert [entry.what for entry in found.curator.ledger.entries] == ["row count", "leftovers"]


@pytest.mark.parametrize(
    ("counted", "scale", "rows", "sigmas"),
    [
        ([N] * 4, 10, [N] * 4, [20] * 4),
        ([N, 0, 0, 0], 10, [N, 0, 0, 0], [10] * 4),
        ([N, 0, 0, 0], 0.1, [N, 0, 0, 0], [1] * 4),
        ([100, 0, 0, 0], 10, [100, 0, 0, 0], [10] * 4),
        ([N, N, 0, 0], 10, [N, N, 0, 0], [14.14] * 4),
        ([N] * 4, 210, [N / 2] * 4, [210] * 4),  # no bin shows how many cells a row has
    ],
)
def test_weights_are_turned_back_into_rows(counted, scale, rows, sigmas):
    found = ready({"a": ROWS}, scale=scale)
    tallies = {j: found._tally("a", np.where(k > ROWS, 0, -1), 1) for j, k in enumerate(counted)}
    answers = found._measure("test", tallies, 0.1).values()
    assert [float(noisy[0]) for noisy, _ in answers] == pytest.approx(rows, rel=1e-3)
    assert [sigma for _, sigma in answers] == pytest.approx(sigmas, rel=1e-3)


def test_the_target_has_half_the_noise_and_no_row_is_taken_for_more_cells_than_there_are():
    found = ready({"a": {}, "b": {}}, target="a")
    found.budget = found.budget._replace(n=1)
    tallies = {name: found._tally(name, np.array([0]), 1) for name in "ab"}
    sigmas = [sigma for _, sigma in found._measure("test", tallies, 0.1).values()]
    assert sigmas == pytest.approx([5 * 2**0.5, 10 * 2**0.5])


def test_a_column_that_is_related_to_another_is_never_a_category():
    found = after("kinds", each("abc", {"x": N}), {"a": {"relative_to": ["b"]}})
    assert [column.kind for column in found.schema.values()] == ["float", "float", "category"]


@pytest.mark.parametrize(
    ("halves", "scale", "kind"),
    [(45, 10, "integer"), (47, 10, "float"), (9, 1, "integer"), (11, 1, "float")],
)
def test_a_spelling_must_stand_out_from_the_noise_and_not_be_rare(halves, scale, kind):
    found = after("kinds spellings", {"a": {"55": 900, "1.5": halves}}, scale=scale)
    assert found.schema["a"].kind == kind


def test_each_column_gets_its_own_spelling_and_month_first_gets_a_note():
    table = {"$": {"$55": N}, "us": {"01/02/2024": N}, "at": {"09:30": N}, "x": {"55": N}}
    table["day"] = {"2024-01-31": 700, "09:30": 300}
    given = {"x": {"kind": "float", "format": "0,0"}, "day": {"kind": "date"}}
    found = after("kinds spellings", table, given)
    formats = ["$0", "%m/%d/%Y", "%H:%M", "0,0", "%Y-%m-%d"]
    assert [column.format for column in found.schema.values()] == formats
    assert found.schema["x"].decimals == 0
    assert found.notes == {"us": "read as month before day; if that is wrong, give its format"}


def test_the_commonest_kind_of_date_is_kept_although_the_plainest_spelling_is_not_counted():
    found = after("kinds spellings", {"day": {"2024-01-31": 700, "09:30": 300}})
    assert found.schema["day"].format == "%Y-%m-%d"


@pytest.mark.parametrize(
    ("text", "bases", "kind", "expected"),
    [
        ("55", ["1.25", "7"], None, ("float", 2)),
        ("55.5", ["1.25", "1.5"], None, ("float", 2)),
        ("55.125", ["1.25"], None, ("float", 3)),
        ("55", ["7"], None, ("integer", None)),
        ("55", ["1.25"], "integer", ("integer", None)),
        ("2024-01-31", ["2024-01-01 09:30:15"], None, ("date", None)),
        ("2024-01-31", ["7"], None, ("drop", None)),
    ],
)
def test_a_relative_column_can_be_written_as_the_sum_of_its_bases(text, bases, kind, expected):
    table = {text: {text: N} for text in (text, *bases)}
    found = after(
        "kinds spellings differences", table, {text: {"kind": kind, "relative_to": bases}}
    )
    assert (found.schema[text].kind, found.schema[text].decimals) == expected
    if expected[0] == "drop":
        assert found.notes == {text: "it and what it is relative_to are not of one kind"}


def test_a_run_lists_the_differences_of_a_relative_column():
    found = run({"a": ROWS, "b": ROWS + 7}, {"b": {"relative_to": ["a"]}})
    assert found.schema["b"].values == ["7"]


VALUES = "kinds spellings values"


def test_a_column_with_no_common_text_is_dropped_unless_it_is_empty():
    found = after(VALUES, {"blank": {}, "text": [f"w{i}" for i in ROWS], "a": {"x": 200}})
    assert [(c.kind, c.values, c.nullable) for c in found.schema.values()] == [
        ("category", [], True),
        ("drop", None, None),
        ("category", ["x"], None),
    ]
    assert found.notes == {"text": "no value is common: identifiers, free text or too few rows"}
    assert 24 <= found.least_count < 50


@pytest.mark.parametrize(
    ("given", "expected"), [({}, ("float", 1)), ({"kind": "integer"}, ("integer", None))]
)
def test_a_listed_fraction_makes_a_column_of_floats_unless_its_kind_was_given(given, expected):
    column = after(VALUES, {"a": {"55": 930, "1.5": 40}}, {"a": given}).schema["a"]
    assert (column.kind, column.decimals, column.values) == (*expected, ["55", "1.5"])


def test_listed_fractions_set_the_decimals():
    column = after(VALUES, {"a": {"55": 900, "1.5": 40, "-0.25": 40}}).schema["a"]
    assert column.decimals == 2


def test_the_target_finds_rarer_values_and_small_numbers_are_guessed():
    table = each("ab", {"x": 500, "y": 470, "z": 30})
    found = after(VALUES, table, target="a").schema
    found |= after(VALUES, {"c": {"1": 980, "2": 20}}).schema
    assert [sorted(column.values) for column in found.values()] == [[*"xyz"], [*"xy"], [*"12"]]


SERIALS = ROWS + 5000


@pytest.mark.parametrize(
    ("name", "rows", "given", "target", "dropped"),
    [
        ("pid", SERIALS, {}, None, True),
        ("pid", SERIALS.clip(5400), {}, None, True),
        ("pid", SERIALS.clip(5600), {}, None, False),
        ("pay", SERIALS, {}, None, False),
        ("pid", SERIALS + 0.5, {}, None, False),
        ("pid", {"1": 200}, {}, None, False),
        ("pid", SERIALS, {"pid": {"nullable": False}}, None, False),
        ("pid", SERIALS, {"b": {"relative_to": ["pid"]}}, None, False),
        ("pid", SERIALS, {}, "pid", False),
    ],
)
def test_large_rare_whole_numbers_are_dropped_by_their_name(name, rows, given, target, dropped):
    found = after(VALUES, {name: rows, "b": {"7": N}}, given, target=target)
    note = "an identifier, by its name and since few values are common"
    assert found.notes == ({name: note} if dropped else {})
    assert (found.schema[name].kind == "drop") == dropped


@pytest.mark.parametrize(
    ("rows", "given", "small"),
    [
        ({"7": N}, {}, True),
        ({"77": N}, {}, False),
        ({"77": N}, {"kind": "integer"}, True),
        ({"x": N}, {"kind": "category"}, True),
        ({"7": 600, "7.5": 400}, {}, False),
    ],
)
def test_which_columns_may_hold_small_codes(rows, given, small):
    assert after("kinds spellings", {"a": rows}, {"a": given})._small("a") == small


@pytest.fixture
def grids_asked(monkeypatch):
    """The options of each first grid."""
    asked, first_edges = [], grids.first_edges

    def listen(column, **options):
        asked.append({option for option, chosen in options.items() if chosen})
        return first_edges(column, **options)

    monkeypatch.setattr(grids, "first_edges", listen)
    return asked


@pytest.mark.parametrize(
    ("facts", "share", "epsilon", "options"),
    [
        (WHOLE, 0, 20, {"small", "yearlike"}),
        (WHOLE | {"values": [7]}, 0.2, 1, {"small"}),
        (WHOLE | {"kind": "float"}, 0.6, 1, {"coarse"}),
        (WHOLE | {"kind": "float"}, 1, 20, set()),  # it plans for a tenth of the rows
    ],
)
def test_the_first_grid_is_coarse_if_few_cells_are_left(
    grids_asked, facts, share, epsilon, options
):
    found = ready({"a": {}}, epsilon=epsilon)
    found.schema["a"], found._shares["a"] = Column(**facts).model_copy(update={"bins": None}), share
    found.ranges()
    assert grids_asked == [options]


def test_each_look_costs_what_its_columns_and_their_unlisted_cells_call_for():
    table = {"wide": ROWS + 1000, "spike": (ROWS + 1000).clip(1500), "none": {"5": 9}}
    given = each(table, {"kind": "float", "decimals": 0, "format": "0"})
    found = after(
        "values ranges",
        table | each("abcdefg", {}),
        given | each("abcdefg", WHOLE),
    )
    costs = [found.curator.costs(f"ranges, look {k}") for k in (1, 2)]
    spike = 1 - found._shares["spike"]
    expected = [found.budget.for_look(0, 2 + spike), found.budget.for_look(1, 1 + spike)]
    assert costs == [pytest.approx([cost]) for cost in expected]


def test_the_rest_of_a_column_is_looked_for_apart_and_near_its_listed_numbers():
    rest = np.r_[[50] * 750, 40 + ROWS[:200] // 10, [10**6] * 50]
    found = after("values ranges", {"a": rest}, {"a": {"kind": "float", "decimals": 0}})
    assert not found.curator.costs("ranges, look 1")
    budget = found.budget._replace(n=N * (1 - found._shares["a"]))
    assert found.curator.costs("ranges of the rest, look 1") == [budget.for_look(0, 1)]
    assert found._ranges["a"]._listed.tolist() == [50, 10**6]


@pytest.mark.parametrize(("least", "bins"), [(6e17, [1]), (1e18, [])])
def test_a_look_needs_a_bin_and_plans_for_all_rows_if_no_value_was_searched_for(least, bins):
    found = after("ranges", {"a": {}}, {"a": WHOLE | {"min": least}})
    assert [len(counts) for counts in found.curator.counts.values()] == bins
    assert found.curator.costs("ranges, look 1") == [found.budget.for_look(0, 1) for _ in bins]


def test_a_range_needs_a_count_that_stands_out_among_all_the_looks_bins():
    given = each("ab", {"kind": "integer", "format": "0", "min": 1000})

    def bins(rows):
        found = ready({"a": {"1500": rows}, "b": {}}, given, scale=10)
        found._look({"a": found.schema["a"]}, "test", question="ranges", among=2)
        return found.schema["a"].bins, found.curator

    size = len(bins(0)[1].counts["test, look 1"])
    bar = 10 * allowance.sigmas("ranges", 2 * 5 * 3 * size)
    looks = [bins(rows)[1].counts["test, look 2"] for rows in (int(bar), int(bar) + 1)]
    assert [len(counts) == size for counts in looks] == [True, False]  # repeated, or closer


def test_a_range_replaces_the_limit_that_was_given_and_one_with_no_rows_is_dropped():
    table = {"low": ROWS, "high": ROWS, "none": {"5": 9}, "listed": {"5": N}}
    given = each(table, {"kind": "integer"})
    given |= {"low": {"kind": "integer", "min": 300}, "high": {"kind": "integer", "max": 499}}
    found = after("values ranges", table, given)
    low, high, none, listed = found.schema.values()
    assert (low.bins[0], high.bins[-1]) == (300, 500)
    assert low.min is high.max is None and (none.kind, listed.bins) == ("drop", [])
    assert found.notes == {"none": "too few rows to find its range"}


def test_clusters_keep_the_gap_between_them_apart():
    found = after(
        "ranges", {"a": np.where(ROWS % 2, 100, 9000) + ROWS // 10}, {"a": {"kind": "integer"}}
    )
    assert len([edge for edge in found.schema["a"].bins if 200 < edge < 9000]) >= 2


@pytest.mark.parametrize(
    ("name", "format", "rows", "noted"),
    [
        ("home ZIP", "0", ROWS, True),
        ("a", "00000", ROWS, True),
        ("zipper", "0", ROWS, False),
        ("zip", "0", {"5": N}, False),
    ],
)
def test_codes_that_are_made_up_get_a_note(name, format, rows, noted):
    found = after("values ranges", {name: rows}, {name: {"kind": "integer", "format": format}})
    note = found.notes.get(name, "")
    assert note.startswith("filled with made-up") == note.endswith("or group them") == noted


@pytest.mark.parametrize(
    ("numbers", "asked", "dropped"),
    [
        (ROWS, 1, True),
        (ROWS // 2 * 2, 1, False),
        (ROWS // 1.5, 1, False),
        (ROWS // 2.5, 0, False),
        (ROWS * 999, 0, False),
    ],
)
def test_dense_numbers_that_seldom_repeat_are_dropped(numbers, asked, dropped):
    numbers = 5000 + numbers.astype(int)
    found = ready({"a": numbers}, found={"a": WHOLE | {"bins": [5000, numbers.max() + 1]}})
    found._guesses["a"] = "whole"
    found.serials()
    note = "an identifier, since its numbers are dense and seldom repeat"
    assert found.notes == ({"a": note} if dropped else {})
    assert len(found.curator.costs("repeated numbers")) == asked


def test_the_count_of_repeats_takes_a_quarter_of_what_is_left_at_most():
    found = ready({"a": ROWS}, found={"a": WHOLE | {"bins": [0, N]}})
    found._guesses["a"] = "whole"
    found.curator.ledger.spend("all but a little", rho=found.curator.ledger.rho - 1e-4)
    found.serials()
    assert found.curator.costs("repeated numbers") == pytest.approx([1e-4 / 4])


MONTHS = DAYS | {"bins": ["2024-01-01", "2024-03-01"]}


def ordered(table, given=None, found=None, **options):
    return after("order", table, given, each(table, MONTHS) | (found or {}), **options)


def test_a_date_becomes_relative_to_the_nearest_that_it_follows():
    found = ready(
        table := {"a": JANUARY, "b": JANUARY + ROWS % 5, "c": JANUARY + 4 + ROWS % 3},
        found=each(table, MONTHS | {"values": ["2024-01-09"]}),
    )
    found.notes["c"], found._shares = "odd", {"a": 0.5, "c": 0.9}
    found.order()
    assert [column.relative_to for column in found.schema.values()] == [None, ["a"], ["b"]]
    assert found.schema["b"].bins == [0, 1, 2, 3, 4, 5] and found.schema["b"].values == []
    assert found.notes == {
        "b": "taken never to come before 'a'",
        "c": "odd, and taken never to come before 'b'",
    }
    assert (found.given["b"].min, found.given["b"].has_range) == (0, False)  # for the tails
    assert found._shares == {"a": 0.5, "b": 0, "c": 0}


@pytest.mark.parametrize(
    ("time", "format", "most"), [("", "%Y-%m-%d", 0), ("T09:30", "%Y-%m-%dT%H:%M", 86_399)]
)
def test_an_earlier_date_may_lie_anywhere_in_the_day_of_a_narrow_later_one(time, format, most):
    table = {"a": [f"{day}{time}" for day in JANUARY - ROWS % 5], "b": JANUARY}
    found = ordered(
        table, found={"a": MONTHS | {"format": format, "bins": ["2020-01-01", "2024-03-01"]}}
    )
    assert found.notes == {"a": "taken never to come after 'b'"}
    assert (found.given["a"].min, found.given["a"].max) == (None, most)


@pytest.mark.parametrize(
    "facts", [{"min": "2024-01-01"}, {"max": "2025-01-01"}, {"values": []}, {"step": 86_400}]
)
def test_a_date_whose_range_the_schema_sets_stays_as_it_is(facts):
    table, facts = {"a": JANUARY, "b": JANUARY + 1}, {"kind": "date"} | facts
    assert not ordered(table, {"b": facts}).notes
    assert not ordered(table, {"a": facts, "b": facts}).curator.ledger.entries
    assert list(ordered(table, {"a": facts}).notes) == ["b"]


def test_no_circle_of_dates_is_made(monkeypatch):
    offers = [("b", "a", True), ("b", "c", True), ("a", "b", False), ("c", "a", True)]
    monkeypatch.setattr("lib.synth.tables.timing.followers", lambda *_: offers)
    found = ordered({"a": JANUARY, "b": JANUARY + 1, "c": JANUARY + 2})
    assert [column.relative_to for column in found.schema.values()] == [None, ["a"], ["a"]]


def test_a_gap_whose_range_is_not_found_is_given_up_and_the_others_are_kept():
    scattered = np.where(ROWS < 70, JANUARY + 2 ** (ROWS % 18), np.datetime64("NaT"))
    table = {"a": JANUARY, "b": [str(day).replace("NaT", "") for day in scattered]}
    found = ready(table | {"c": JANUARY + 10**6}, found=each("abc", MONTHS))
    offers = [("b", "a", True), ("c", "a", True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lib.synth.tables.timing.followers", lambda *_: offers)
        found.order()
    assert found.schema["b"] == Column(**MONTHS) and list(found.notes) == ["c"]
    assert found._quantities["b"] is found.cells["b"]


def test_hours_and_weekdays_are_found_where_a_format_shows_them_and_none_were_given():
    minutes, mondays = MONTHS | {"format": "%Y-%m-%d %H:%M"}, {"2024-01-01 09:30": N}
    facts = {"clock": DAYS | {"format": "%H:%M", "bins": ["09:00", "10:00"]}, "listed": DAYS}
    facts |= {"number": WHOLE | {"bins": [0, 9]}, "day": MONTHS, "time": minutes}
    facts["given"] = minutes | {"weekdays": [1] * 7}
    table = each(facts, mondays) | {"clock": {"09:30": N}}
    schema = after("hours", table, found=facts).schema
    monday, nine = [100, *[0] * 6], [*[0] * 9, 100, *[0] * 14]
    assert [(column.weekdays, column.hours) for column in schema.values()] == [
        *[(None, None)] * 3,
        (monday, None),
        (monday, nine),
        ([1] * 7, nine),
    ]


# With one column, a count of empty or unlisted cells is clear from 34.8 rows, or 3.5 at scale 1.
@pytest.mark.parametrize(
    ("blank", "unlisted", "scale", "nullable"),
    [
        (34, 34, 10, False),
        (35, 0, 10, True),
        (0, 35, 10, True),
        (0, 29, 1, False),
        (0, 31, 1, True),
    ],
)
def test_a_column_is_nullable_if_it_has_empty_cells_or_loses_many(blank, unlisted, scale, nullable):
    table = {"a": {"x": N - blank - unlisted, "y": unlisted}}
    found = after("leftovers", table, {"a": {"values": ["x"]}}, scale=scale)
    assert found.schema["a"].nullable is nullable


def test_the_tails_take_no_part_of_the_allowance_for_empty_cells():
    facts = WHOLE | {"bins": [100, 200], "nullable": None}
    assert after("leftovers", {"a": {"150": N - 35}}, found={"a": facts}).schema["a"].nullable


@pytest.mark.parametrize(
    ("blank", "rare", "given", "expected"),
    [
        (0, 90, {}, (True, False, 2)),
        (0, 11, {}, (True, False, 2)),
        (0, 9, {}, (None, False, 1)),
        (50, 9, {}, (False, True, 1)),
        (50, 90, {"nullable": False}, (True, False, 2)),
        (0, 0, {"other": True}, (True, False, 2)),
        (0, 90, {"other": False}, (False, False, 1)),
        (0, 90, {"exactly_one": ["a"]}, (None, True, 1)),
        (0, 90, {"kind": "integer"}, (None, True, 1)),
    ],
)
def test_rare_categories_get_a_stand_in_if_they_are_enough(blank, rare, given, expected):
    rows = {"1": N - blank - rare} | {f"rare {i}": 1 for i in range(rare)}
    schema = {"a": {"kind": "category"} | given, "b": {"kind": "drop"}}
    found = ready({"a": rows, "b": {}}, schema, scale=1)
    found.values()
    found.schema["a"].bins = found.schema["a"].bins or ([] if "kind" in given else None)
    found.leftovers()
    column = found.schema["a"]
    assert (column.other, column.nullable, len(column.values)) == expected


@pytest.mark.parametrize(("rows", "end"), [(42, 270), (43, 340)])
def test_a_far_tail_is_kept_only_if_it_is_beyond_doubt(rows, end):
    table = {"a": {"150": 900, "300": rows}, "given": {"150": 900, "400": 100}}
    facts = WHOLE | {"bins": [100, 150, 200]}
    found = ready(table, {"given": facts | {"nullable": None}}, {"a": facts})
    found._ranges["a"]._quartiles[:] = 150
    found.leftovers()
    assert found.schema["a"].bins[-1] == end and found.schema["given"].bins == facts["bins"]


FIVES = WHOLE | {"bins": [0, 1000]}


@pytest.mark.parametrize(
    ("off", "scale", "step"), [(0, 10, 5), (6, 10, 1), (10, 7, 5), (12, 7, 1), (5, 2, 5), (7, 2, 1)]
)
def test_a_step_is_adopted_if_its_exceptions_are_few_and_could_be_noise(off, scale, step):
    found = after("steps", {"a": {"15": 900, "7": off}}, found={"a": FIVES}, scale=scale)
    assert found.schema["a"].step == step


def test_the_exceptions_to_many_rules_cost_as_much_as_those_to_one():
    found = after("steps", each("ab", {"15": N}), found=each("ab", FIVES), epsilon=8)
    one, two = (found.budget.for_question("exceptions", rules) for rules in (1, 2))
    assert found.curator.costs("exceptions to rules") == [one] != [two]


@pytest.mark.parametrize(
    ("facts", "text", "epsilon", "asked"),
    [
        (FIVES | {"kind": "float", "decimals": 2, "bins": [0, 0.2]}, "0.15", 20, 2),
        (FIVES, "7", 20, 1),
        (FIVES, "15", 3, 2),
        (FIVES, "15", 2, 1),  # then the exceptions could not be counted well enough
        (FIVES, "15", 0.5, 0),
        (FIVES | {"step": 5}, "15", 20, 0),
        (FIVES | {"bins": [0, 19]}, "15", 20, 0),
    ],
)
def test_steps_are_asked_about_only_if_the_answer_could_matter(facts, text, epsilon, asked):
    found = after("steps", {"a": {text: N}}, found={"a": facts}, epsilon=epsilon)
    assert list(found.curator.counts) == ["steps", "exceptions to rules"][:asked]


def test_months_get_bins_of_whole_months():
    facts = DAYS | {"format": "%Y-%m", "bins": ["2024-01-01", "2024-02-09"]}
    assert after("steps", {"a": {}}, found={"a": facts}).schema["a"].bins[-1] == "2024-03-01"


@pytest.mark.parametrize(
    ("zeros", "bins", "start"),
    [
        (19, [0, 500, 1000], 1),
        (21, [0, 500, 1000], 0),
        (0, [0, 2, 210], 1),
        (0, [0, 2, 160], 0),  # six rows are expected there, and the noise could hide them
        (0, [0, 2, 26], 0),
        (0, [0, 2, 24], 1),  # so many would have shown
    ],
)
def test_a_range_starts_above_zero_unless_zeros_show_or_could_be_hidden(zeros, bins, start):
    found = after("zeros", {"a": {"0": zeros, "9": 900}}, found={"a": WHOLE | {"bins": bins}})
    assert found.schema["a"].bins == [start, *bins[1:]]
    assert found.curator.costs("zeros") == [found.budget.for_question("zeros", 1)]


@pytest.mark.parametrize(
    ("facts", "given", "epsilon", "asked"),
    [
        ({"kind": "float", "decimals": 1, "bins": [0, 0.2, 9]}, {}, 3, True),
        ({}, {}, 2, False),
        ({}, {"kind": "integer", "min": 0}, 20, False),
        ({"bins": [5, 900]}, {}, 20, False),
        ({"bins": [0, 1, 900]}, {}, 20, False),
        ({"values": [0]}, {}, 20, False),
        ({"relative_to": ["b"]}, {}, 20, False),
        (DAYS | {"bins": ["1970-01-01", "1980-01-01"]}, {}, 20, False),
    ],
)
def test_zeros_are_counted_only_where_a_bin_of_several_numbers_starts_there(
    facts, given, epsilon, asked
):
    found = after("zeros", {"a": {}}, {"a": given}, {"a": FIVES | facts}, epsilon=epsilon)
    assert bool(found.curator.counts) == asked


def test_a_flag_joins_one_group_only():
    on = {"a_x": ROWS % 2, "a_y": 1 - ROWS % 2, "none": 0 * ROWS}
    found = after("values groups", on, each(on, {"kind": "category"}), scale=5)
    assert [column.exactly_one for column in found.schema.values()] == [["a_x", "a_y"], None, None]
    note = "taken to begin a group of 2 flags, of which a row has exactly one"
    assert found.notes == {"a_x": note}
