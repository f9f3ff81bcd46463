"""Which row is the header. If a person's row were taken for it, that row would be published."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from lib.errors import InputError
from lib.runs.tables.likeness import EMAIL_SHAPE, MISSING, NUMBER_SHAPE, Likeness, is_value, shape
from lib.runs.tables.names import has, listed
from lib.runs.tables.source import TOP, Row, Source
from lib.runs.tables.values import column_texts

#: Titles and notes above the header may take up this many rows.
HEADER_WITHIN = 50
_PLAIN = 2  # a row is clearly a header if so many columns of numbers have a word on top
_LABEL = re.compile(r"(?i)name|\bnom|名|имя|address|street|city|town|title|word|text|\bid\b")
_ENOUGH = 20  # with fewer rows, names that resemble their cells are no evidence of a row


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _length(cells: Sequence[str]) -> int:
    return max((j + 1 for j, cell in enumerate(cells) if cell.strip()), default=0)


def header_place(top: Sequence[list[str]], named: Sequence[str]) -> int:
    """The first row that names the `named` columns, or else that is about as full as most."""
    top = top[:HEADER_WITHIN]
    for place, cells in enumerate(top):
        if has(cells, named) and not all(map(str.isdecimal, named)):
            return place
    usual_length = Counter(map(_length, top)).most_common(1)[0][0]
    usual_filled = Counter(map(filled, top)).most_common(1)[0][0]
    for place, cells in enumerate(top):
        # pandas and R number the rows in a first column, and leave its name blank.
        names = filled(cells) + (not cells[0].strip())
        if _length(cells) >= usual_length and 2 * names > usual_filled:
            return place
    return 0


def _columns(names: list[str], rows: list[list[str]], named: Sequence[str]) -> dict[str, Likeness]:
    """The columns whose names are in question."""
    if names == [str(j) for j in range(len(names))]:  # as pandas writes a frame with no names
        return {}
    columns = dict(zip(names, Likeness.of_columns(rows, len(names)), strict=True))
    known = [name for name in columns if has(named, [name]) and name not in columns[name].values]
    if any(not is_value(name) for name in known):  # the user knows it as a column's name
        return {}
    return {name: column for name, column in columns.items() if name and name not in known}


def _words_over_numbers(columns: dict[str, Likeness]) -> int:
    return sum(
        column.usual_shape() == NUMBER_SHAPE
        and not (is_value(name) or name in column.values or name.lower() in MISSING)
        for name, column in columns.items()
    )


def _value_among(columns: dict[str, Likeness]) -> str:
    """Which name seems to be a cell, and why; or "" if none does."""
    plain = _words_over_numbers(columns) >= _PLAIN
    for name, column in columns.items():
        is_code = "9" in shape(name) and shape(name) == column.usual_shape()
        if name in column.values and not plain:
            return f"{name[:40]!r} is also a value in its column"
        if shape(name) == EMAIL_SHAPE or ((is_value(name) or is_code) and not plain):
            return f"{name[:40]!r} looks like a value"
    return ""


def _doubt(names: list[str], below: list[list[str]], named: Sequence[str]) -> str:
    """Why `names` may be one more row like those `below`, or "" if they are plainly a header."""
    # Files that were joined end to end repeat their header.
    rows = [cells for cells in below if [cell.strip() for cell in cells] != names]
    columns = _columns(names, rows, named)
    if doubt := _value_among(columns):
        return doubt
    evidence = _words_over_numbers(columns)
    if not columns or evidence >= _PLAIN:
        return ""
    if not evidence and len(below) - len(rows) > max(1, len(below) / 50):
        return "it recurs among the rows"
    if len(rows) < _ENOUGH:
        return ""
    for name, column in columns.items():
        # Such as Ann Smith above other people's names, beside her rare illness.
        varied = column.few_shapes and not column.few_values
        alike = varied and _outline(shape(name)) == _outline(column.usual_shape())
        if alike and (" " in name or not evidence) and not _LABEL.search(name):
            return f"{name[:40]!r} is shaped like the cells below it"
    if evidence or any(_stands_out(name, column) for name, column in columns.items()):
        return ""
    return "each of its cells is shaped like the cells below it"


def _outline(shape: str) -> tuple[str, bool]:
    """What Ann Smith and Sean O'Brien have in common."""
    return shape[:2], " " in shape


def _stands_out(name: str, column: Likeness) -> bool:
    """Whether it would be a surprise as a cell, as one word is above sentences."""
    short = sum(count for text, count in column.values.items() if text and " " not in text)
    return column.rules_out(name) or (" " not in name and short < column.values.total() / 20)


def require_header(top: list[Row], place: int, source: Source) -> None:
    """Refuse a header at `place` that may be a row, unless it comes first and `header` is true."""
    number, cells = top[place]
    names = [cell.strip() for cell in cells]
    if source.header and not place:
        return
    doubt = _doubt(names, [cells for _, cells in top[place + 1 :]], source.named)
    if doubt and place:
        raise InputError(
            f"{source.at(top[0][0])} has fewer cells than most rows. If it is the header, name "
            "every column, row names too, and put quotes around each cell that holds the "
            f"separator. If it is a title, delete it: {source.unit.lower()} {number} may not be a "
            f"header, as {doubt}."
        )
    if doubt:
        raise InputError(
            f"{source.at(number)} may be a row and not a header, as {doubt}. It holds "
            f"{listed(names)}. If those are column names, set header to true. If not, add a line "
            "of names, or set header to false to number the columns."
        )


def require_names(table: pd.DataFrame, named: Sequence[str], source: str) -> None:
    """Refuse a table that was made from a file with no header, so that a row became its names."""
    columns = [column_texts(column).to_pylist() for _, column in table.head(TOP).items()]
    # A number for a name is pandas' own, and says nothing.
    names = [n if isinstance(n, str) and n != str(j) else "" for j, n in enumerate(table.columns)]
    if doubt := _value_among(_columns(names, list(map(list, zip(*columns, strict=True))), named)):
        raise InputError(
            f"The column names of {source} may be somebody's row, as {doubt}. They would be "
            "published. Rename them or, if they are names, set header to true."
        )
