import json

import numpy as np
import pandas as pd
import pytest

from lib.errors import InputError
from lib.synth import Generator, synthesize
from lib.synth.rejection import TooRare
from lib.synth.tables import relations
from lib.synth.tables.cells import LARGEST, Cells
from lib.synth.tables.column import Column
from lib.synth.tables.schema import plain_schema, read_schema
from tests.synth.tables.helpers import cells

MONEY = {"kind": "float", "min": 0, "max": 50, "decimals": 2, "format": "0.0", "nullable": True}
DATE = {"kind": "date", "min": "2024-01-01", "max": "2024-12-31", "nullable": False}


def anything(columns, never=None):
    """Rows from uniform codes: the rules must hold whatever the model has learnt."""
    schema = relations.linked(read_schema({"columns": columns, "never": never}))
    sizes = [column.size for column in schema.values()]
    rng = np.random.default_rng(0)
    return relations.draw(
        schema, lambda n, rng: rng.integers(sizes, size=(n, len(sizes))), 2000, rng
    )


@pytest.mark.parametrize("decimals", [2, 0])
def test_a_total_is_within_its_bounds_of_the_sum_as_spelt(decimals):
    total = MONEY | {"relative_to": ["fare", "Tip"], "max": 3, "decimals": decimals}
    rows = anything({"total": total | {"nullable": False}, "fare": MONEY, "tip": MONEY})
    cents = (rows.replace("", "0").astype(float) * 100).round()
    extra = cents["total"] - cents["fare"] - cents["tip"]
    assert list(rows) == ["total", "fare", "tip"] and len(rows) == 2000
    assert 0 <= extra.min() < 20 and 280 < extra.max() <= 300


@pytest.mark.parametrize(
    ("first", "second", "most", "unit"),
    [
        ("%Y-%m-%d", "%d/%m/%Y", 30, "D"),
        ("%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", 600, "s"),
        ("%Y-%m-%d %H:%M:%S", "%Y-%m-%d", 3, "D"),
    ],
)
def test_a_chain_of_dates_stays_in_order(first, second, most, unit):
    later = DATE | {"min": 0, "max": most, "format": second}
    columns = {"c": later | {"relative_to": "b"}, "b": later | {"relative_to": "a"}}
    rows = anything(columns | {"a": DATE | {"format": first}})
    a, b, c = (pd.to_datetime(rows[n], format=first if n == "a" else second) for n in "abc")
    for gap in (b - a.dt.floor(unit), c - b):  # a day is compared with a time by its day
        assert pd.Timedelta(0) <= gap.min() < gap.max() <= pd.Timedelta(most, unit)


def test_a_rows_codes_depend_on_no_other_row():
    total = MONEY | {"relative_to": ["fare"], "max": 3}
    schema = read_schema({"columns": {"total": total, "fare": MONEY}})
    odd = ["", "x", "1e308", "-1e308", "inf", "7.25", "5"]
    rows = [(a, b) for a in odd for b in odd]

    def codes(rows):
        table = pd.DataFrame(rows, columns=list(schema))
        return relations.encode(schema, {n: Cells.of(table[n]) for n in table}, len(table))

    assert (codes(rows) == np.vstack([codes([row]) for row in rows])).all()


def test_a_long_sum_is_the_same_for_a_row_alone():
    parts = dict(zip("abcdefgh", [1e17, 0, 1000, 1, -1e17, 0, 5, 0], strict=True))
    columns = dict.fromkeys(parts, MONEY) | {"total": MONEY | {"relative_to": list(parts)}}
    schema, found = read_schema({"columns": columns}), []
    for rows in (1, 2):
        table = {n: Cells.of(pd.Series([x] * rows)) for n, x in (parts | {"total": 1006}).items()}
        found += relations.gaps(schema, table)["total"].texts.to_pylist()
    assert len(found) == 2 and found[0] == found[1]


def test_no_row_has_a_combination_under_never():
    columns = {
        "sex": {"values": ["F", "M"], "nullable": True},
        "pregnant": {"values": [True, False], "nullable": False},
        "age": {"kind": "integer", "min": 0, "max": 99, "nullable": False},
    }
    never = [{"Sex": ["M", None], "pregnant": True}, {"pregnant": "true", "age": {"max": 11}}]
    rows = anything(columns, [*never, {"age": 50.0}]).astype({"age": int})
    pregnant = rows[rows["pregnant"] == "True"]
    assert set(pregnant["sex"]) == {"F"} and pregnant["age"].min() == 12
    assert set(rows["age"]) == set(range(100)) - {50} and set(rows["sex"]) == {"F", "M", ""}
    with pytest.raises(InputError, match="rule out nearly every row"):
        anything({"pregnant": columns["pregnant"]}, [{"pregnant": [True, False]}])


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"columns": {"a": {"relative_to": "b"}, "b": {"relative_to": "a"}}}, "itself"),
        ({"columns": {"a": {"relative_to": "z"}}}, "no column 'z'"),
        ({"columns": {"a": {"relative_to": "b"}, "b": {"kind": "drop"}}}, "cannot be relative"),
        ({"columns": {"a": {"kind": "date", "relative_to": ["b", "c"]}}}, "cannot be relative"),
        ({"columns": {"a": {"relative_to": "b", "min": "2024-01-01"}}}, "not a number"),
        ({"columns": {"a": {"values": ["x"]}}, "never": [{"a": "y"}]}, "does not list"),
        ({"never": [{"a": {"min": "soon"}}]}, "wrong min or max"),
        ({"never": [{"a": {"above": 1}}]}, "looks like"),
        ({"never": [{"a": 1, "z": 1}]}, "no column 'z'"),
        ({"never": {"a": 1}}, "list"),
    ],
)
def test_a_wrong_rule_is_refused_before_anything_is_spent(tmp_path, schema, cause):
    with pytest.raises(InputError, match=cause):
        synthesize(pd.DataFrame(columns=list("abc")), schema=schema, journal=tmp_path / "journal")
    assert not (tmp_path / "journal").exists()


def test_rules_alone_are_a_schema_and_are_saved_as_version_2(tmp_path):
    rng = np.random.default_rng(0)
    fare, card = rng.integers(300, 4000, 3000) / 100, rng.choice(["no", "yes"], 3000)
    table = pd.DataFrame({"fare": fare, "total": (fare + rng.choice([0, 2.5], 3000)).round(2)})
    schema = {
        "columns": {"total": {"relative_to": "fare", "min": 0}},
        "never": [{"card": ["no", "lost"], "total": {"min": 30}}, {"card": "lost"}],
    }
    synthesize(table.assign(card=card), schema=schema, seed=0).save(tmp_path)
    assert json.loads((tmp_path / "generator.json").read_text())["format_version"] == 2
    rows = Generator.load(tmp_path).sample(rng=rng)
    assert set((rows["total"] - rows["fare"]).round(2)) == {0, 2.5}
    assert set(rows["card"][rows["total"] >= 30]) == {"yes"}
    assert Generator.load(tmp_path).schema["never"] == [{"card": ["no"], "total": {"min": "30"}}]
    assert plain_schema(read_schema({"columns": {"fare": MONEY}}))["format_version"] == 1


FLAGS = {
    "a": {"kind": "integer", "min": 0, "max": 1, "format": "0", "nullable": False},
    "b": {"values": ["Yes", "No"], "nullable": True},
    "c": {"values": ["0"], "nullable": False},
    "d": {"values": ["false", "true"], "nullable": False},
}


def test_exactly_one_flag_is_on_whatever_the_model_draws_and_right_rows_stay():
    plain = plain_schema(read_schema({"columns": FLAGS, "exactly_one": [["A", "b", "c", "d"]]}))
    schema = relations.linked(read_schema(plain))
    rng = np.random.default_rng(0)
    codes = rng.integers([column.size for column in schema.values()], size=(600, 4))
    on = relations.draw(schema, lambda n, _: codes, 600, rng).isin(["1", "Yes", "true"]).to_numpy()
    before = codes == [1, 0, 9, 1]
    assert plain["format_version"] == 3 and (on.sum(1) == 1).all() and not on[:, 2].any()
    assert (on <= before)[before.any(1)].all()
    assert on[~before.any(1)].sum(0)[[0, 1, 3]].min() > 10


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"exactly_one": ["a", "b"]}, "looks like"),
        ({"exactly_one": [["a", "b"], ["A", "d"]]}, "twice"),
        ({"exactly_one": [["a", "e"]], "columns": {"e": {"values": ["red"]}}}, "needs 'e'"),
        ({"exactly_one": [["e", "a"]], "columns": {"e": {"kind": "drop"}}}, "needs 'e'"),
        ({"columns": {"e": {"kind": "integer", "step": 2.5}}}, "multiple of 1"),
        ({"columns": {"e": {"kind": "date", "format": "%F", "step": 7}}}, "of 86400 seconds"),
        ({"columns": {"e": {"step": 5}}}, "give its kind"),
        ({"columns": {"e": {"kind": "date", "min": "08:00"}}}, "not a date"),
    ],
)
def test_a_wrong_group_or_step_is_refused(schema, message):
    with pytest.raises(InputError, match=message):
        relations.linked(read_schema(schema | {"columns": FLAGS | schema.get("columns", {})}))


def test_a_given_step_and_the_hours_of_a_clock_are_kept():
    columns = {
        "dose": {"kind": "float", "min": 1, "max": 10, "step": 2.5, "decimals": 1},
        "at": {"kind": "date", "format": "%H:%M", "min": "23:00", "max": "23:59", "step": 1800},
    }
    schema = read_schema(plain_schema(read_schema({"columns": columns})))
    sizes = [column.size for column in schema.values()]
    rng = np.random.default_rng(0)
    rows = relations.draw(schema, lambda n, _: rng.integers(sizes, size=(n, 2)), 99, rng)
    assert set(rows["dose"]) == {"2.5", "5.0", "7.5", "10.0"}
    assert set(rows["at"]) == {"23:00", "23:30"}


def test_a_difference_is_taken_within_one_row():
    number = Column(kind="float", decimals=2, format="0.0", bins=[0, 1], nullable=True)
    schema = {
        "a": number,
        "b": number,
        "sum": number.model_copy(update={"relative_to": ["a", "b"], "bins": [0, 1, 5]}),
        "count": Column(kind="integer", format="0", relative_to=["a"], bins=[0, 9], nullable=False),
        "lost": Column(kind="drop").model_copy(update={"relative_to": ["a"]}),
        "from": Column(kind="date", format="%Y-%m-%d %H:%M", bins=["2024-01-01", "2025-01-01"]),
        "to": Column(kind="date", format="%Y-%m-%d", relative_to=["from"], bins=[0, 9]),
    }
    table = {
        "a": cells("0.25", "-2"),
        "b": cells("0.1", ""),
        "sum": cells("0.5", "1"),
        "count": cells("3", "-3"),
        "from": cells("2024-03-01 23:00", ""),
        "to": cells("2024-03-04", "2024-03-04"),
    }
    gaps = relations.gaps(schema, table)
    found = [schema[n].quantity(gaps[n].texts)[gaps[n].index] for n in ("sum", "count", "to")]
    assert np.array_equal(found, [[0.15, 3], [3, -1], [3, np.nan]], equal_nan=True)
    codes = relations.encode(schema, table, 2)
    assert codes.dtype == np.int16 and codes[:, :3].tolist() == [[0, 0, 0], [0, 1, 1]]
    huge = relations.numbers_of(schema, {"a": cells("1e300", "-1e300")}, "a")
    assert huge.tolist() == [LARGEST, -LARGEST]  # so that a sum of them is finite


def test_bases_come_first_and_a_circle_is_refused_by_name():
    schema = {"b": Column(relative_to=["a"]), "lost": Column(kind="drop"), "a": Column()}
    assert relations.in_order(schema) == ["a", "b"]
    with pytest.raises(InputError, match="'a' is relative_to itself"):
        relations.in_order({"a": Column(relative_to=["a"])})


@pytest.mark.parametrize(
    ("kinds", "fits"),
    [
        (["integer", "float", None], True),
        (["date", None], True),
        (["date", "date", "date"], False),
        (["date", "float"], False),
        ([None, "category"], False),
    ],
)
def test_a_date_is_relative_to_one_date_and_a_number_to_numbers(kinds, fits):
    column, *bases = (Column(kind=kind) for kind in kinds)
    assert relations.fits(column, bases) == fits


NUMBERS, DATES = {"min": "1.5"}, {"max": "2024-01-01"}


@pytest.mark.parametrize(
    ("facts", "condition", "left"),
    [
        ({"values": ["a", "b"]}, ["lost", "B", "lost", ""], ["B", ""]),
        ({"values": ["a", "b"]}, ["lost"], None),
        ({"kind": "category"}, ["x"], ["x"]),
        ({"kind": "integer", "values": [1]}, ["2"], ["2"]),
        ({"kind": "drop"}, ["x"], None),
        ({"kind": "integer"}, NUMBERS, NUMBERS),
        ({"kind": "integer"}, DATES, None),
        ({"kind": "date"}, DATES, DATES),
        ({"kind": "date"}, NUMBERS, None),
        ({}, NUMBERS, NUMBERS),
        ({}, DATES, DATES),
    ],
)
def test_a_rule_keeps_only_what_a_row_could_meet(facts, condition, left):
    schema = {"a": Column(never=[{"a": ["x"], "b": condition}]), "b": Column(**facts)}
    relations.prune(schema)
    assert schema["a"].never == (left and [{"a": ["x"], "b": left}])


def test_a_rule_may_name_a_dropped_column_and_a_dropped_one_needs_no_base():
    columns = {"a": {"values": ["x", "y"], "nullable": False}, "b": {"kind": "drop"}}
    schema = read_schema({"columns": columns, "never": [{"a": "x", "b": "1"}]})
    schema["b"].relative_to = ["a"]
    rows = drawn(relations.linked(schema), [[0], [1]])
    assert rows.to_dict("list") == {"a": ["x", "y"]}


def drawn(schema, codes):
    """The rows that `codes` stand for, of which none may need drawing again."""
    batches = iter([np.array(codes)])
    return relations.draw(schema, lambda *_: next(batches), len(codes), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("facts", "condition", "left"),
    [
        ({"values": ["1", "5", "x"]}, {"min": 2}, {"1", "x"}),
        ({"kind": "integer", "min": 1, "max": 3, "format": "$0"}, {"min": 2}, {"$1"}),
        ({"kind": "integer", "min": 1, "max": 2, "format": "00"}, 2, {"01"}),
        (DATE | {"max": "2024-01-03", "format": "%d/%m/%Y"}, {"min": "2024-01-02"}, {"01/01/2024"}),
    ],
)
def test_a_rule_is_about_what_a_cell_means_however_it_is_spelt(facts, condition, left):
    assert set(anything({"a": facts | {"nullable": False}}, [{"a": condition}])["a"]) == left


@pytest.mark.parametrize(("base", "gap"), [(0, 0), (1e9, 0.1), (0.01, 1e9 + 0.1)])
def test_rounding_error_breaks_no_rule(base, gap):
    exact = {"kind": "float", "decimals": 2, "format": "0.0", "nullable": False, "bins": []}
    columns = {"a": exact | {"values": [base]}, "b": exact | {"values": [gap], "relative_to": "a"}}
    rows = drawn(read_schema({"columns": columns}), [[0, 0]])
    assert rows["b"].tolist() == [f"{base + gap:.2f}"]


def test_a_coarser_spelling_never_rounds_a_difference_past_its_bounds():
    months = DATE | {"relative_to": "a", "min": 0, "max": 40, "format": "%Y-%m"}
    rows = anything({"a": DATE, "b": months}).apply(pd.to_datetime)
    assert (rows["b"] - rows["a"]).min() == pd.Timedelta(0)
    wholes = {"kind": "integer", "relative_to": "a", "bins": [0, 3], "nullable": False}
    rows = anything({"a": MONEY | {"nullable": False}, "b": wholes}).astype(float)
    assert 0 <= (rows["b"] - rows["a"]).min() < (rows["b"] - rows["a"]).max() <= 2


def batches(n_rows, *good):
    """The sizes that `draw` asks for, and its rows, if each batch has so many `good` ones."""
    schema = read_schema({"columns": {"a": {"values": ["x", "y"]}}, "never": [{"a": "y"}]})
    sizes, left = [], iter(good)

    def sample(n, _):
        sizes.append(n)
        return (np.arange(n) >= next(left, 0)).astype(int)[:, None]

    try:
        return sizes, len(relations.draw(schema, sample, n_rows, np.random.default_rng(0)))
    except TooRare:
        return sizes, None


def test_batches_grow_and_are_given_up_sooner_if_no_row_was_ever_kept(monkeypatch):
    monkeypatch.setattr(relations, "_MAX_REDRAWS", 4)
    monkeypatch.setattr(relations, "_MAX_EMPTY_REDRAWS", 2)
    monkeypatch.setattr(relations, "_REDRAW_ROWS", (10, 35))
    assert batches(5, 4, 9) == ([5, 10], 5)
    assert batches(5, 4) == ([5, 10, 20, 30, 35], None)
    assert batches(50, 45) == ([50, 20, 40, 50, 50], None)
    assert batches(2) == ([2, 10, 20], None)
