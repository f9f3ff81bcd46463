"""What a row of a private table becomes never depends on another row."""

import csv
import json
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from lib.errors import InputError
from lib.runs.tables.values import column_texts
from lib.synth.tables.cells import Cells
from tests.runs.tables.helpers import read_private, saved


@pytest.mark.parametrize(
    ("usual", "odd", "kind", "text"),
    [
        (0, 3_000_000, pa.date32(), "1970-01-01"),
        (0, 253402300799 * 10**6, pa.timestamp("us", "Europe/Berlin"), "1970-01-01 00:00:00+00:00"),
        (0, -62135596800 * 10**6, pa.timestamp("us", "US/Eastern"), "1970-01-01 00:00:00+00:00"),
        (1500 * 10**6, None, pa.timestamp("ns"), "1970-01-01 00:00:01.500000"),
        ([1, 2], [None], pa.list_(pa.int64()), "[1, 2]"),
        ({"x": 1}, {"x": None}, pa.struct({"x": pa.int64()}), "{x: 1}"),
        (10**17 + 1, None, pa.int64(), "100000000000000001"),
        (0.1, None, pa.float32(), "0.1"),
        (True, None, pa.bool_(), "True"),
        ("a", None, pa.dictionary(pa.int8(), pa.string()), "a"),
        (Decimal("1.5"), Decimal("1.001"), None, "1.5"),
        (10**6, 2**62, pa.time64("us"), "00:00:01"),
        (1, 2**62, pa.duration("s"), "0:00:01"),
        ([0], [3_000_000], pa.list_(pa.date32()), "[1970-01-01]"),
        (b"a", b"\xff", pa.binary(), "a"),
    ],
    ids=range(15),
)
def test_one_parquet_value_changes_no_other(tmp_path, usual, odd, kind, text):
    for values in ([usual], [usual, odd]):
        pq.write_table(pa.table({"a": pa.array(values, kind)}), path := tmp_path / "a.parquet")
        cells = Cells.of(read_private(path)["a"])
        assert len(cells.index) == len(values) and cells.texts[cells.index[0]].as_py() == text


ANY_CELL = st.one_of(
    st.sampled_from([None, True, False, 0, 1, 1.5, -0.0, 1e300, float("nan"), float("inf")]),
    st.sampled_from(["", " ", "NA", "#N/A", "=1/0", '"', 'a"b,\n"c', "\t;|", "\0", "\ud800", "n"]),
    st.sampled_from([Decimal("1.000001"), time(1, 2), timedelta(10**6), datetime(1, 1, 1)]),
    st.sampled_from([date(9999, 12, 31), datetime(2020, 1, 1, 0, 0, 0, 5), b"\xff", 10**30]),
    st.sampled_from([[None], [1.5], {"secret": 1}, datetime.fromisoformat("2020-01-01T00+05")]),
    st.text(max_size=5),
)
USUAL = {
    "n": [0, 1, 2],
    "flag": [True, False, None],
    "price": [Decimal("1.5"), Decimal("2"), Decimal("0.25")],
    "day": [datetime(2020, 1, 1), datetime(2021, 5, 6), None],
    "zoned": [datetime.fromisoformat("2020-01-01T12:00+01:00")] * 3,
    "word": ["00501", "NA", "a, b"],
    "list": [[1, 2], [], [3]],
    "record": [{"x": 1}, {"x": 2}, None],
}
ROWS = [list(row) for row in zip(*USUAL.values(), strict=True)] * 4


def as_delimited(rows, path):
    with path.open("w", newline="", encoding="utf-8", errors="surrogatepass") as file:
        csv.writer(file, delimiter=",\t"[path.suffix == ".tsv"]).writerows([USUAL, *rows])


def as_json_lines(rows, path):
    objects = (dict(zip([*USUAL, "extra"], row, strict=False)) for row in rows)
    path.write_text("\n".join(json.dumps(content, default=str) for content in objects))


def as_workbook(rows, path):
    def held(value):
        if isinstance(value, str | bytes | list | dict) or getattr(value, "tzinfo", None):
            return "".join(filter(str.isprintable, str(value)))
        return value

    book = Workbook()
    for row in [USUAL, *rows]:
        book.active.append(list(map(held, row)))
    book.save(path)


def as_parquet(rows, path):
    """Arrow chooses each column's type from all the rows. A value that fits none is left out."""

    def column(j):
        with suppress(pa.ArrowException, ValueError, OverflowError, TypeError):
            typed = pa.array([row[j] for row in rows])
            # Arrow itself makes dates of numbers, bytes of text, and the like.
            if (
                typed.type.id in (pa.array([row[j] for row in ROWS]).type.id, pa.float64().id)
                and j != 1
            ):
                return typed
        return pa.array([row[j] if any(row is r for r in ROWS) else None for row in rows])

    pq.write_table(pa.table({name: column(j) for j, name in enumerate(USUAL)}), path)


WRITERS = {"csv": as_delimited, "tsv": as_delimited, "jsonl": as_json_lines}
WRITERS |= {"xlsx": as_workbook, "parquet": as_parquet}


def cells_of(rows, suffix, folder):
    if suffix in WRITERS:
        WRITERS[suffix](rows, path := folder / f"a.{suffix}")
        table = read_private(path)
    else:
        table = pd.DataFrame([row[: len(USUAL)] for row in rows], dtype=object)
        with suppress(ValueError, OverflowError):
            table = table.infer_objects() if suffix == "frame" else table.convert_dtypes()
    texts = [column_texts(table[name]).to_pylist() for name in table]
    return list(table), list(zip(*texts, strict=True))


@cache
def usual_cells(suffix, folder):
    return cells_of(ROWS, suffix, folder)


@pytest.mark.parametrize("suffix", [*WRITERS, "frame", "nullable frame"])
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    row=st.lists(ANY_CELL, min_size=len(USUAL), max_size=len(USUAL) + 1),
    place=st.sampled_from([0, 1, len(ROWS)]),
)
@example(
    row=[True, 1, Decimal("1.000001"), datetime(1, 1, 1, 1), None, 5, [1.5], {"z": 1}], place=0
)
@example(
    row=[1.5, None, None, None, datetime.fromisoformat("2020-01-01T00+05"), "\ud800", [None], {}],
    place=0,
)
def test_any_one_row_is_refused_or_changes_no_other(tmp_path_factory, suffix, row, place):
    folder = tmp_path_factory.getbasetemp()
    names, before = usual_cells(suffix, folder)
    try:
        names_after, after = cells_of([*ROWS[:place], row, *ROWS[place:]], suffix, folder)
    except InputError:
        return
    if len(after) > len(before):
        del after[place]
    assert (names_after, after) == (names, before)


@pytest.mark.parametrize(
    ("name", "start", "rows", "added", "options"),
    [
        ("a.tsv", "age\ttown\n", '30\t"Oslo"\n', '33\t"Big" Apple\n', {}),
        ("a.csv", "age,note\n", '30,ok\n41,ok\n52,5"\n', '33,"tall\n', {}),
        ("a.csv", "note\n", 'ok\nok\n5"\n', '"tall\n', {"header": True}),
        ("a.csv", "0,1\n", "0,1\n1,1\n", "0,0\n", {}),
        ("a.csv", "", "7,5;blue\n", "3,5;red;blue\n", {"header": False}),
    ],
    ids=range(5),
)
def test_one_more_line_is_refused_or_changes_no_other(tmp_path, name, start, rows, added, options):
    with suppress(InputError):
        before = read_private(saved(tmp_path, start + rows * 40, name), **options)
        after = read_private(saved(tmp_path, start + added + rows * 40, name), **options)
        assert after[1:].to_numpy().tolist() == before.to_numpy().tolist()


def test_stata_codes_that_share_a_label_change_no_other_cell(tmp_path):
    labels = {"sex": {1: "male", 2: "female", 8: "missing", 9: "missing"}}
    table = pd.DataFrame({"sex": [1, 2, 8, 9, 5]})
    table.to_stata(path := tmp_path / "a.dta", write_index=False, value_labels=labels)
    assert read_private(path)["sex"].tolist() == ["male", "female", "missing", "missing", "5"]
