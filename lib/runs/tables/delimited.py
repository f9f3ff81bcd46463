"""The rows of a CSV or TSV file: its separator, and quote marks that swallow rows."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterable
from itertools import dropwhile, islice
from typing import Any

from lib.errors import InputError
from lib.runs.tables.header import HEADER_WITHIN, filled, header_place
from lib.runs.tables.likeness import Likeness
from lib.runs.tables.names import has
from lib.runs.tables.source import Row, Source

#: Of two that fit as well the first wins, since cells hold the later ones more often.
_SEPARATORS = "\t;|,"
_TAB_AND_BREAK = re.compile(r"\t[^\t]*[\r\n]|[\r\n][^\r\n]*\t")


def split(lines: Iterable[str], separator: str, **options: Any) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)


def first_rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    return list(islice(filter(filled, split(lines, separator)), HEADER_WITHIN))


def find_separator(source: Source) -> str:
    """The one that finds the named columns, or else under which most rows fit their header."""
    start = source.first_lines()

    def fit(separator: str) -> tuple[bool, int, int, bool]:
        top = first_rows(start, separator)
        if not top:
            return False, 0, 0, False
        rows = top[header_place(top, source.named) :]
        width = len(rows[0])
        fitting = sum(1 < len(row) <= width for row in rows)
        if 2 * fitting <= len(top):
            return has(rows[0], source.named), 0, 0, width > 1
        return has(rows[0], source.named), fitting, sum(len(row) == width for row in rows), True

    return max(_SEPARATORS, key=fit)


def _has_no_quoting(source: Source) -> bool:
    """TSV is often written with no quoting, so that a text may start with a quote mark."""
    try:
        rows = split(source.lines(), "\t", strict=True)
        if not any(_TAB_AND_BREAK.search(cell) for row in rows for cell in row):
            return False
    except csv.Error:
        pass
    rows = filter(filled, split(source.lines(), "\t", quoting=csv.QUOTE_NONE))
    widths = dropwhile(lambda width: width < 2, map(len, rows))
    usual = next(widths, 0)
    return all(width >= usual for width in widths)  # no cell goes on in the next line


def _likenesses(source: Source, separator: str) -> list[Likeness]:
    """What the columns are like, by the first rows that take one line each."""
    rows = [row for row in split(source.first_lines(), separator) if "\n" not in "".join(row)]
    width = max(Counter(map(len, rows)).items(), key=lambda item: item[1], default=(0, 0))[0]
    return Likeness.of_columns([row for row in rows if len(row) == width][1:], width)


def _swallows_rows(cells: list[str], separator: str, columns: list[Likeness]) -> bool:
    """Whether nearly every line of this one row would be a row itself, without its quote marks."""
    lines = [line.split(separator) for line in separator.join(cells).splitlines() if line.strip()]
    # The cell between the stray marks is not like any, so it is not judged.
    judged = [
        j
        for j, (column, cell) in enumerate(zip(columns, cells, strict=False))
        if (column.few_values or column.few_shapes) and "\n" not in cell and "\r" not in cell
    ]
    whole = [parts for parts in lines if len(parts) == len(cells)]
    rows = sum(not any(columns[j].rules_out(parts[j]) for j in judged) for parts in whole)
    return rows >= max(0.9 * len(lines), 2 if judged else 5)


def delimited_rows(source: Source) -> Generator[Row, None, None]:
    separator = find_separator(source)
    plain = separator == "\t" and _has_no_quoting(source)
    quoting = csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL
    reader = split(source.lines(), separator, strict=True, quoting=quoting)
    columns: list[Likeness] | None = None
    remedy = 'A quote mark in a cell is written twice, inside quotes, as in "5"" nail".'
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number:
                columns = _likenesses(source, separator) if columns is None else columns
                if _swallows_rows(cells, separator, columns):
                    raise InputError(
                        f"{source.at(number)} has a stray quote mark, which makes one cell of "
                        f"all the rows down to line {reader.line_num}. {remedy}"
                    )
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{source.at(number)} has a quote mark out of place. {remedy}") from None
