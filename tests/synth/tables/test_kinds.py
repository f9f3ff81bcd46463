import numpy as np
import pytest

from lib.synth.tables import kinds
from lib.synth.tables.cells import (
    CLOCK_FORMATS,
    COMPACT_FORMATS,
    DAY_FORMATS,
    NUMBER_FORMATS,
    TIME_FORMATS,
)
from lib.synth.tables.column import Column
from tests.synth.tables.helpers import cells, repeated


def test_each_text_has_one_kind(monkeypatch):
    monkeypatch.setattr("lib.runs.tables.coded.SLICE", 5)
    expected = {"x": "word", "": "empty", "2024-01-31": "date", "31/01/2024": "date"}
    expected |= {"20240131": "compact date", "09:30": "clock", "20": "small", "0": "small"}
    expected |= {"21": "whole", "007": "whole", "1.5": "fraction", "0." + "1" * 15: "fraction"}
    expected |= {"100:30": "duration"}
    texts = cells(*expected)
    found = kinds.kind_labels(texts)[texts.index]
    assert [kinds.KINDS[label] for label in found] == [*expected.values()]


def spellings(texts, kind, *, guessed):
    column = cells(*texts)
    parts = kinds.spelling_labels(Column(kind=kind), column, guessed=guessed)
    assert all(labels.max() < size for labels, size in parts.values())
    return {part: (labels[column.index].tolist(), size) for part, (labels, size) in parts.items()}


def test_the_plainest_spelling_of_a_number_is_not_counted():
    texts = ["x", "5", "1,000", "1.5", "2.0", "2." + "0" * 15, "007"]
    found = spellings(texts, "float", guessed=True)
    assert found["format"] == ([-1, -1, 1, -1, -1, -1, -1], len(NUMBER_FORMATS))
    assert found["digits"] == ([-1, -1, -1, 1, 34 + 1, 34 + 15, 15 + 3], 50)
    assert spellings(texts, "integer", guessed=False) == found
    assert spellings(["5"], "float", guessed=False)["digits"] == ([0], 50)


def test_the_plainest_spelling_of_a_date_is_counted_only_if_its_kind_was_given():
    texts = ["x", "2024-01-31", "2024/01/31 09:30", "202401", "20240131", "09:30", "09:30:15"]
    compact, clock = len(DAY_FORMATS), len(DAY_FORMATS) + len(COMPACT_FORMATS)
    for guessed, plainest in ((True, -1), (False, 0)):
        days = [-1, plainest, 1, compact, compact + 1, clock, clock + 1]
        assert spellings(texts, "date", guessed=guessed) == {
            "day": (days, clock + len(CLOCK_FORMATS)),
            "time": ([-1, -1, 1, -1, -1, -1, -1], len(TIME_FORMATS)),
        }


def counts(**rows):
    """Noisy counts by kind. The tests take the noise's scale to be 10."""
    return {kind: rows.get(kind.split()[0], 0) for kind in kinds.KINDS}


@pytest.mark.parametrize(
    ("rows", "kind", "if_quantity"),
    [
        ({}, "category", "float"),
        ({"small": 15, "whole": 15}, "float", "float"),
        ({"compact": 15, "fraction": 15}, "float", "float"),
        ({"small": 9, "whole": 9, "fraction": 9}, "category", "float"),  # all three are noise
        ({"whole": 30, "empty": 40}, "float", "float"),
        ({"whole": 30, "empty": 60}, "category", "float"),
        ({"whole": 40, "empty": 60}, "float", "float"),
        ({"whole": 45, "word": 40}, "float", "float"),
        ({"whole": 145, "word": 400}, "float", "float"),
        ({"whole": 135, "word": 400}, "category", "float"),
        ({"date": 100, "whole": 90}, "date", "date"),
        ({"date": 90, "whole": 100}, "float", "float"),
        ({"date": 22}, "category", "date"),
        ({"date": 18}, "category", "float"),
        ({"compact": 70, "whole": 30}, "date", "date"),
        ({"compact": 50, "whole": 50}, "float", "float"),
        ({"compact": 30}, "float", "float"),
        ({"clock": 40, "duration": 20}, "date", "date"),
        ({"clock": 40, "duration": 40}, "category", "date"),
        ({"clock": 30}, "category", "float"),
        ({"clock": 40, "whole": 50}, "float", "float"),
        ({"clock": 40, "word": 50}, "category", "float"),
        ({"clock": 40, "duration": 40, "date": 50}, "date", "date"),
    ],
)
def test_the_kind_of_a_column(rows, kind, if_quantity):
    found = [kinds.kind_of(counts(**rows), 10, quantity=known) for known in (False, True)]
    assert found == [kind, if_quantity]


@pytest.mark.parametrize(
    ("kind", "rows", "commonest"),
    [
        ("date", {"date": 25, "clock": 30, "compact": 30}, "date"),
        ("date", {"date": 25, "clock": 50, "compact": 40}, "clock"),
        ("float", {"small": 10, "whole": 20, "fraction": 15, "word": 50}, "whole"),
        ("category", {"small": 30, "word": 70}, "small"),
        ("category", {"small": 20, "word": 80}, "word"),
        ("category", {"empty": 125, "word": 20}, "empty"),
        ("category", {"empty": 115, "word": 20}, "word"),
        ("category", {"empty": 200, "word": 40}, "word"),
        ("category", {"empty": 45, "word": -60}, "word"),
    ],
)
def test_what_most_cells_are(kind, rows, commonest):
    assert kinds.commonest_kind(kind, counts(**rows), 10, n=200) == commonest


def spelt(rows, guess, **facts):
    """The column as exact counts of the texts in `rows` spell it, where a spelling needs 10."""
    column, texts = Column(**facts), cells(*repeated(rows))
    parts = kinds.spelling_labels(column, texts, guessed=bool(guess)).values()
    noisy = [np.bincount(at[texts.index] + 1, minlength=size + 1)[1:] for at, size in parts]
    spell = kinds.spell_date if column.kind == "date" else kinds.spell_number
    spell(column, *noisy, 10, guess=guess)
    return column


@pytest.mark.parametrize(
    ("rows", "guess", "facts", "format"),
    [
        ({"2024-01-31": 20}, "date", {}, "%Y-%m-%d"),
        ({"01/02/2024": 90, "31/01/2024": 11}, "date", {}, "%d/%m/%Y"),
        ({"01/02/2024": 90, "31/01/2024": 10}, "date", {}, "%m/%d/%Y"),
        ({"01/02/2024": 900, "31/01/2024": 11}, "date", {}, "%m/%d/%Y"),
        ({"2024-01-31T09:30": 20}, "date", {}, "%Y-%m-%dT%H:%M"),
        ({"20240131": 5, "09:30": 20}, "compact date", {}, "%Y%m%d"),
        ({"01022024": 90, "31012024": 11}, "compact date", {}, "%d%m%Y"),
        ({"01022024": 8, "31012024": 5}, "compact date", {}, "%m%d%Y"),
        ({"09:30:15": 20, "2024-01-31": 15}, None, {}, "%H:%M:%S"),
        ({"09:30:15": 9}, None, {}, "%Y-%m-%d"),
        ({"2024-01-31": 20}, None, {"min": "2024-01-01"}, "%Y-%m-%d"),
        ({"2024-01-31": 20}, None, {"min": "2024-01-01 09:00"}, "%Y-%m-%d %H:%M:%S"),
        ({"x": 1}, None, {"bins": ["2024-01-01", "2024-01-01 09:00"]}, "%Y-%m-%d %H:%M:%S"),
        ({"2024-01-31T09:30": 20}, None, {"min": "2024-01-01 09:00"}, "%Y-%m-%dT%H:%M"),
        ({"2024-01-31": 20}, None, {"relative_to": ["a"], "min": 1}, "%Y-%m-%d"),
    ],
)
def test_the_format_of_a_date(rows, guess, facts, format):
    assert spelt(rows, guess, kind="date", **facts).format == format


@pytest.mark.parametrize(
    ("rows", "guess", "facts", "expected"),
    [
        ({"5": 20}, "small", {}, ("integer", None, "0")),
        ({"5.00": 20}, "fraction", {}, ("integer", 2, "0.0")),
        ({"007": 11}, "whole", {}, ("integer", None, "000")),
        ({"007": 10}, "whole", {}, ("integer", None, "0")),
        ({"$1,000": 20}, "whole", {}, ("integer", None, "$#,##0")),
        ({"1,5": 90, "1,125": 5, "1,25": 11}, "fraction", {}, ("float", 2, "0,0")),
        ({"1.5": 20, "1.000": 20}, "fraction", {}, ("float", 3, "0.0")),
        ({"1.125": 8}, "fraction", {}, ("float", 3, "0.0")),  # nearly clear
        ({"1.125": 6}, "fraction", {}, ("float", 2, "0.0")),
        ({"1.125": 8}, "whole", {}, ("integer", None, "0")),
        ({"5": 20}, None, {}, ("float", 0, "0.0")),
        ({"x": 1}, None, {}, ("float", 2, "0.0")),
        ({"5": 20}, None, {"min": 0.125}, ("float", 3, "0.0")),
        ({"1.125": 20}, None, {"decimals": 1}, ("float", 1, "0.0")),
        ({"1.5": 20}, None, {"format": "0,0"}, ("float", 1, "0,0")),
        ({"1.5": 20}, None, {"kind": "integer"}, ("integer", None, "0")),
    ],
)
def test_the_kind_decimals_and_format_of_a_number(rows, guess, facts, expected):
    column = spelt(rows, guess, **{"kind": "float"} | facts)
    assert (column.kind, column.decimals, column.format) == expected
