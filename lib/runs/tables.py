"""The one reader of users' tables, and cells that are safe to open in a spreadsheet."""

import csv
import io
import itertools
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from lib.errors import InputError

__all__ = ["read_table"]

Rows = list[list[str]]
Read = tuple[pd.DataFrame, dict[int, str]]

SEPARATORS = ",\t;|"
HEADER_WITHIN = 50
_SWALLOWED = re.compile(r"\t[^\t]*[\r\n]|[\r\n][^\r\n]*\t")
_KINDS = {".csv": "csv", ".tsv": "csv", ".tab": "csv", ".txt": "csv", ".xlsx": "xlsx"}
_KINDS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}


class Misquoted(list[str]):
    """The cells of a line that has a quote mark out of place."""

    line: int


def _key(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def has(row: Sequence[str], columns: Sequence[str]) -> bool:
    return bool(columns) and {_key(name) for name in columns} <= {_key(cell) for cell in row}


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_index(rows: Rows, columns: Sequence[str]) -> int:
    """The first row that names `columns`, or else that is as full as most. Titles are above it."""
    top = rows[:HEADER_WITHIN]
    named = (i for i, row in enumerate(top) if has(row, columns))
    usual = Counter(filter(None, map(filled, top))).most_common(1)
    full = (i for i, row in enumerate(top) if usual and filled(row) >= usual[0][0])
    return next(itertools.chain(named, full), 0)


def _frame_of(rows: Iterable[Sequence[str]], names: Sequence[str]) -> pd.DataFrame:
    """The rows as a table, a few at a time, so that it never holds a Python string a cell."""
    rows, chunks = iter(rows), [[pa.array([], pa.large_string())] * len(names)]
    while chunk := list(itertools.islice(rows, 2000)):
        chunks.append([pa.array(cells, pa.large_string()) for cells in zip(*chunk, strict=True)])
    columns = [pa.chunked_array(parts) for parts in zip(*chunks, strict=True)]
    table = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))))
    return table.set_axis(list(names), axis=1)


def table_below(rows: Iterable[list[str]], header: list[str], source: str, start: int) -> Read:
    """The table of `rows`, which are numbered from `start`. Each is read by itself."""
    malformed, width = {}, len(header)

    def body() -> Iterator[list[str]]:
        kept = 0
        for number, row in enumerate(rows, start):
            if isinstance(row, Misquoted):
                malformed[kept] = f"{source} has a quote mark out of place in line {row.line}."
            elif len(row) > width and filled(row[width:]):
                malformed[kept] = (
                    f"Row {number} of {source} has {len(row)} cells, but the header has {width}. "
                    "Put quotes around a cell that holds the separator."
                )
            elif row == header or not row or not (width == 1 or any(map(str.strip, row))):
                continue
            kept += 1
            yield row if len(row) == width else row[:width] + [""] * (width - len(row))

    return _frame_of(body(), [name.strip() for name in header]), malformed


def _frame(rows: Iterable[list[str]], columns: Sequence[str], path: Path) -> Read:
    rows, again = itertools.tee(rows)
    numbered = ((number, row) for number, row in enumerate(again, start=1) if filled(row))
    top = list(itertools.islice(numbered, HEADER_WITHIN))
    del again, numbered  # or the tee would keep every row
    if not top:
        return pd.DataFrame(), {}
    number, header = top[_header_index([row for _, row in top], columns)]
    below = (row if any(map(str.strip, row)) else [] for row in rows)
    return table_below(itertools.islice(below, number, None), header, path.name, number + 1)


def records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """The rows of delimited text. A quote mark out of place spoils its own line, and no other."""
    csv.field_size_limit(2**31 - 1)
    lines, waiting, taken, number = iter(lines), deque[str](), list[str](), 1

    def feed() -> Iterator[str]:
        while line := waiting.popleft() if waiting else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for row in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
                number += len(taken)
                taken.clear()
                yield row
            return
        except csv.Error:
            waiting.extendleft(reversed(taken[1:]))
            row = Misquoted(taken[0].rstrip("\r\n").split(separator))
            row.line, number = number, number + 1
            taken.clear()
            yield row


def first_rows(lines: Iterable[str], separator: str) -> Rows:
    return list(itertools.islice(filter(filled, records(lines, separator)), HEADER_WITHIN))


def likely_separator(start: str, columns: Sequence[str]) -> str:
    """The one that finds `columns` in the start of a file, or else makes most rows alike."""

    def fit(separator: str) -> tuple[bool, int]:
        top = first_rows(io.StringIO(start, newline=""), separator)
        width = len(top[_header_index(top, columns)]) if top else 0
        alike = sum(len(row) == width for row in top)
        return names_columns(top, columns), alike * (width > 1 and 2 * alike > len(top))

    return max(SEPARATORS, key=fit)


def _delimited(path: Path, columns: Sequence[str], encoding: str) -> Iterator[list[str]]:
    def lines() -> Iterator[str]:
        return text_lines(path, encoding)

    def unquoted() -> Iterator[list[str]]:
        return csv.reader(lines(), delimiter="\t", skipinitialspace=True, quoting=csv.QUOTE_NONE)

    separator = likely_separator("".join(itertools.islice(lines(), 2000)), columns)
    # Tab-separated files are often written with no quoting, so a text may start with a quote mark.
    if separator == "\t" and any(
        isinstance(row, Misquoted) or any(map(_SWALLOWED.search, row))
        for row in records(lines(), separator)
    ):
        widths = itertools.dropwhile(lambda width: width < 2, map(len, filter(filled, unquoted())))
        usual = next(widths, 0)
        if all(width >= usual for width in widths):  # no cell goes on in the next line
            return unquoted()
    return records(lines(), separator)


def _cell(value: Any) -> str:
    text = "" if value is None or value != value else str(value)
    return text.encode(errors="replace").decode()


def cell_text(value: Any) -> str:
    """A value as text that does not betray its column's type, which other rows may have decided.

    >>> cell_text(5.0), cell_text(pd.Timestamp("2024-01-31")), cell_text(pd.NA)
    ('5', '2024-01-31', '')
    """
    if isinstance(value, float | np.floating):
        return "" if value != value else str(value + 0).removesuffix(".0")
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).encode(errors="replace").decode()


def json_objects(lines: Iterable[str], **options: Any) -> Iterator[tuple[int, dict | None]]:
    """The number of each line that is not blank, and its object, or `None` if it is not one."""
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                content = json.loads(line, **options)
            except (ValueError, RecursionError):
                content = None
            yield number, content if isinstance(content, dict) else None


def json_table(
    objects: Iterable[tuple[int, dict | None]], names: Sequence[str], source: str
) -> Read:
    malformed = {}

    def body() -> Iterator[list[str]]:
        for place, (number, content) in enumerate(objects):
            if content is None:
                malformed[place] = f"Line {number} of {source} is not one JSON object."
            yield [_cell((content or {}).get(name)) for name in names]

    return _frame_of(body(), names), malformed


def _json_lines(path: Path, encoding: str) -> Read:
    def objects() -> Iterator[tuple[int, dict | None]]:
        return json_objects(text_lines(path, encoding))

    names = dict.fromkeys(name for _, content in objects() for name in content or {})
    return json_table(objects(), list(names), path.name)


def sheets(path: Path, text: Callable[[Any], str] = _cell) -> dict[str, Rows]:
    book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    return {name: [list(map(text, row)) for row in book[name].to_numpy()] for name in book}


def names_columns(rows: Rows, columns: Sequence[str]) -> bool:
    return any(has(row, columns) for row in rows[:HEADER_WITHIN])


def text_lines(path: Path, encoding: str, *, errors: str = "strict") -> Iterator[str]:
    try:
        with path.open(encoding=encoding, errors=errors, newline="") as file:
            yield next(file, "").removeprefix("\ufeff")
            yield from file
    except LookupError:
        raise InputError(
            f"encoding {encoding!r} is unknown. Try utf-8, cp1252 or utf-16."
        ) from None
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None


def wrong_encoding(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Set encoding to the one it was saved in, such as "
        "cp1252 or utf-16."
    )


@contextmanager
def reading(path: Path) -> Iterator[str]:
    """Yields the kind of a table's file, and turns a failure to read it into an `InputError`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (suffix := path.suffix.lower()) not in _KINDS:
        raise InputError(f"{path} must end in .csv, .tsv, .jsonl, .parquet or .xlsx.")
    try:
        yield _KINDS[suffix]
    except InputError:
        raise
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a {suffix} file: {error}") from None


def select_columns(table: pd.DataFrame, columns: Sequence[str], source: object) -> pd.DataFrame:
    """The named columns. An exact name wins; otherwise case and spacing are ignored."""
    names, chosen = [str(name) for name in table.columns], []
    for wanted in columns:
        found = [i for i, name in enumerate(names) if name == wanted]
        found = found or [i for i, name in enumerate(names) if _key(name) == _key(wanted)]
        if len(found) != 1:
            problem = "more than one" if found else "no"
            listed = ", ".join(repr(name[:40]) for name in names[:20])
            raise InputError(f"{source} has {problem} column {wanted!r}. Its columns: {listed}.")
        chosen += found
    return table.iloc[:, chosen].set_axis(list(columns), axis=1)


def _read(path: Path, columns: Sequence[str], encoding: str) -> Read:
    with reading(path) as kind:
        if kind == "csv":
            table, malformed = _frame(_delimited(path, columns, encoding), columns, path)
        elif kind == "jsonl":
            table, malformed = _json_lines(path, encoding)
        elif kind == "xlsx":
            rows = max(sheets(path).values(), key=lambda rows: names_columns(rows, columns))
            table, malformed = _frame(rows, columns, path)
        else:
            table, malformed = pd.read_parquet(path, dtype_backend="numpy_nullable"), {}
            table = table.astype("string").fillna("")
    if not len(table.columns) and malformed:
        raise InputError(next(iter(malformed.values())))
    keep = (table != "").any(axis=1).to_numpy(bool, copy=True)
    keep[list(malformed)] = True
    if not keep.any():
        raise InputError(f"{path} has no rows below its header.")
    places = np.cumsum(keep) - 1
    table = (table if keep.all() else table[keep]).astype(str).reset_index(drop=True)
    return table, {int(places[row]): reason for row, reason in malformed.items()}


def read_rows(path: str | Path, *, columns: Sequence[str] = (), encoding: str = "utf-8") -> Read:
    """`read_table`'s table with the malformed rows left in place, and the reason for each by index.

    A malformed row has too many cells or a quote mark out of place, or is not a JSON object. Its
    cells are whatever could be read.
    """
    table, malformed = _read(path := Path(path).expanduser(), columns, encoding)
    return select_columns(table, columns, path) if columns else table, malformed


def read_table(
    path: str | Path, *, columns: Sequence[str] = (), encoding: str = "utf-8"
) -> pd.DataFrame:
    """Read a CSV, TSV, JSON Lines, Parquet or xlsx file, with every cell as a string.

    `NA` stays text and an empty cell is "". Empty rows and titles above the header are dropped,
    and the separator may be a comma, tab, semicolon or bar. With `columns`, only those are
    returned, and they help to find the header.
    """
    table, malformed = _read(path := Path(path).expanduser(), columns, encoding)
    if malformed:
        raise InputError(next(iter(malformed.values())))
    return select_columns(table, columns, path) if columns else table


def spreadsheet_safe(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> spreadsheet_safe("=SUM(A1:A9)"), spreadsheet_safe("-1")
    ("'=SUM(A1:A9)", '-1')
    """
    runs = isinstance(value, str) and re.match(r"[\t\r]|\s*[-=+@]", value)
    return f"'{value}" if runs and not re.fullmatch(r"[-+]\d+(\.\d+)?", str(value)) else value
