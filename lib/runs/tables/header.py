"""Which row is the header. If a person's row were taken for it, that row would be published."""

from collections import Counter
from collections.abc import Sequence

from lib.errors import InputError
from lib.runs.tables.likeness import MISSING, Likeness, is_value, shape
from lib.runs.tables.names import has, listed
from lib.runs.tables.source import Row, Source

#: Titles and notes above the header may take up this many rows.
HEADER_WITHIN = 50
_ENOUGH = 20  # with fewer rows, it says nothing that no name stands out from its column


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


def _doubt(names: list[str], below: list[list[str]], named: Sequence[str]) -> str:
    """Why `names` may be one more row like those `below`, or "" if they are plainly a header."""
    if names == [str(j) for j in range(len(names))]:  # as pandas writes a frame with no names
        return ""
    if any(has(names, [name]) and not is_value(name) for name in named):
        return ""
    # Files that were joined end to end repeat their header.
    rows = [cells for cells in below if [cell.strip() for cell in cells] != names]
    likenesses = Likeness.of_columns(rows, len(names))
    columns = [
        (name, column)
        for name, column in zip(names, likenesses, strict=True)
        if name and name not in named
    ]
    for name, column in columns:
        if name in column.values:
            return f"{name[:40]!r} is also a value in its column"
        if is_value(name) or ("9" in shape(name) and shape(name) == column.usual_shape()):
            return f"{name[:40]!r} looks like a value"
    if any(column.usual_shape() == "9" and name.lower() not in MISSING for name, column in columns):
        return ""
    if len(below) - len(rows) > max(1, len(below) / 50):
        return "it recurs among the rows"
    stands_out = any(_stands_out(name, column) for name, column in columns)
    if columns and len(rows) >= _ENOUGH and not stands_out:
        return "each of its cells is shaped like the cells below it"
    return ""


def _stands_out(name: str, column: Likeness) -> bool:
    """Whether it would be a surprise as a cell, as one word is above sentences."""
    short = sum(count for text, count in column.values.items() if text and " " not in text)
    return column.rules_out(name) or (" " not in name and short < column.values.total() / 20)


def require_header(top: list[Row], place: int, source: Source) -> None:
    """Refuse a header at `place` that may be a row, unless the user has said that it is none."""
    number, cells = top[place]
    names = [cell.strip() for cell in cells]
    if source.header and not place:
        return
    doubt = _doubt(names, [cells for _, cells in top[place + 1 :]], source.named)
    if doubt and place:
        raise InputError(
            f"{source.at(top[0][0])} has fewer cells than most rows. If it is the header, name "
            "every column, and put quotes around each cell that holds the separator. If it is a "
            f"title, delete it: {source.unit.lower()} {number} may not be a header, as {doubt}."
        )
    if doubt:
        raise InputError(
            f"{source.at(number)} may be a row and not a header, as {doubt}. It holds "
            f"{listed(names)}. If those are column names, set header to true. If not, add a line "
            "of names, or set header to false to number the columns."
        )
