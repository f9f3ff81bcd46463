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
from lib.runs.tables.names import has, listed
from lib.runs.tables.source import Row, Source

#: Of two that fit as well the first wins, since cells hold the later ones more often.
_SEPARATORS = "\t;|,"
_MANY_LINES = 20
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

    fitting = [separator for separator in _SEPARATORS if fit(separator)[1]]
    if source.private and source.header is False and len(fitting) > 1:  # one row could tip it
        raise InputError(
            f"The rows of {source.name} could be split at {listed(fitting)}. Add a line of names."
        )
    return max(_SEPARATORS, key=fit)


def _has_no_quoting(source: Source) -> bool:
    """TSV is often written with no quoting, so that a text may start with a quote mark.

    One row can decide this for all the others, so it is not asked of a private table.
    """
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


class _Lines:
    """What the rows of a file are like, by the first ones that take a line each."""

    def __init__(self, source: Source, separator: str) -> None:
        self.separator = separator
        self.private = source.private
        rows = [row for row in split(source.first_lines(), separator) if "\n" not in "".join(row)]
        widths = Counter(map(len, rows))
        self.widths = {width for width, count in widths.items() if count > 2 and width > 1}
        usual = max(widths, key=widths.__getitem__, default=0)
        self.columns = Likeness.of_columns([row for row in rows if len(row) == usual][1:], usual)

    def swallowed(self, cells: list[str]) -> bool:
        """Whether the lines of this one row would be rows themselves, without its quote marks."""
        text = self.separator.join(cells)
        lines = [line.split(self.separator) for line in text.splitlines() if line.strip()]
        if len(lines) >= _MANY_LINES and len(cells) > 1:  # whatever they hold: a file may be sorted
            widths = self.widths | {len(cells)}
            return sum(len(line) in widths for line in lines) >= 0.8 * len(lines)
        if any(len(line) != len(cells) for line in lines):
            return False
        if self.private and len(lines) > 2:  # no person's row may be inside another's
            return True
        # A short text may have a separator in each line by chance, so the cells must fit as well.
        if len(lines) * (len(cells) - 1) < 3:
            return False
        judged = [
            (j, column)
            for j, (column, cell) in enumerate(zip(self.columns, cells, strict=False))
            if (column.few_values or column.few_shapes) and "\n" not in cell and "\r" not in cell
        ]
        return bool(judged) and all(
            line[j] == cells[j] or not column.rules_out(line[j])
            for line in lines
            for j, column in judged
        )


def delimited_rows(source: Source) -> Generator[Row, None, None]:
    separator = find_separator(source)
    plain = separator == "\t" and not source.private and _has_no_quoting(source)
    quoting = csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL
    reader = split(source.lines(), separator, strict=True, quoting=quoting)
    lines = None
    remedy = (
        'Delete it, or write it twice inside quotes, as in "5"" nail". If the cell is right as it '
        "is, save the table as xlsx or Parquet."
    )
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number:
                lines = lines or _Lines(source, separator)
                if lines.swallowed(cells):
                    raise InputError(
                        f"{source.at(number)} has a stray quote mark, which makes one cell of "
                        f"all the rows down to line {reader.line_num}. {remedy}"
                    )
            yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{source.at(number)} has a quote mark out of place. {remedy}") from None
