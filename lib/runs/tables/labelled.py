"""Texts with labels, which are often published with no header, or with no separator."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice, zip_longest

import pandas as pd

from lib.errors import InputError
from lib.runs.tables.delimited import find_separator, first_rows, split
from lib.runs.tables.grid import read_grid
from lib.runs.tables.header import HEADER_WITHIN, filled, header_place
from lib.runs.tables.names import column_named, columns_like, has, listed
from lib.runs.tables.reader import gather, read_file, reading
from lib.runs.tables.source import Row, Source
from lib.runs.tables.workbook import sheet_rows

_FASTTEXT = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s*,)?")


def _could_be_labels(cells: Sequence[str]) -> bool:
    """Whether nearly all are short, filled, and not alone of their kind."""
    counts = Counter(cell.strip() for cell in cells)
    common = sum(count for cell, count in counts.items() if count > 1 and 0 < len(cell) < 100)
    return common >= max(1, 0.95 * len(cells) - 1)


def _label_columns(rows: list[list[str]]) -> list[tuple[str, ...]]:
    columns = list(zip_longest(*(row[:50] for row in rows), fillvalue=""))
    return list(filter(_could_be_labels, columns)) if len(columns) > 1 else []


def _names_a_column(top: list[list[str]], source: Source) -> bool:
    header = top[header_place(top, source.named)] if top else []
    return any(has(header, [name]) for name in source.named if not name.isdecimal())


def _fasttext(source: Source) -> Iterator[Row]:
    for number, line in enumerate(source.lines(), start=1):
        labels = _FASTTEXT.findall(line)
        if len(labels) > 1:
            raise InputError(f"{source.at(number)} has {len(labels)} labels; a text can have one.")
        yield number, ["".join(labels), _FASTTEXT.sub("", line).strip()]


def _label_then_text(source: Source) -> Iterator[Row]:
    for number, line in enumerate(source.lines(), start=1):
        label, _, text = line.strip().replace("\t", " ", 1).partition(" ")
        yield number, [label, text.lstrip()]


def _unseparated(source: Source) -> tuple[Iterator[Row], bool] | None:
    """The rows, and whether there is a header, of `__label__x text` or of `label text` lines."""
    start = source.first_lines()
    rows = list(filter(filled, split(start, find_separator(source))))
    if not rows or (source.header is not False and _names_a_column(rows, source)):
        return None
    if 2 * sum(bool(_FASTTEXT.search(line)) for line in start) > len(start):
        return _fasttext(source), False
    words = [line.split()[0] for line in start]
    # Texts with no label repeat their first words too: What, How, The.
    prose = source.header is None and 2 * sum(map(str.istitle, words)) > len(words)
    if prose or _label_columns(rows) or not _could_be_labels(words):
        return None
    named = has(start[0].split()[:3], source.named)
    return _label_then_text(source), named if source.header is None else source.header


def _has_header(source: Source) -> bool:
    """A first line that names no column is a row if its label is another row's too."""
    if source.kind == "xlsx":
        with closing(sheet_rows(source)) as rows:
            top = [cells for _, cells in islice(rows, HEADER_WITHIN)]
    else:
        top = first_rows(source.first_lines(), find_separator(source))
    if not top or top[0] == [str(j) for j in range(len(top[0]))] or _names_a_column(top, source):
        return True
    others = [row for row in top if row != top[0]]
    if any(cells[0] and cells[0] in cells[1:] for cells in _label_columns([top[0], *others])):
        return False
    raise InputError(
        f"{source.name} has no column {source.named[0]!r}, and starts with {listed(top[0])}. If "
        "that is a row, set header to false. If it is the header, name its columns, or set "
        "header to true and give their positions."
    )


def _places(table: pd.DataFrame, source: Source) -> list[int]:
    """Where the text and the label are. Of two columns with no names, the text is the longer."""
    names = list(table)
    positions = {str(j): j for j in range(len(names))}
    headless = source.header is False and source.kind in ("csv", "xlsx")
    if headless and len(names) == 2 and positions.keys().isdisjoint(source.named):
        return sorted([0, 1], key=lambda j: -table.iloc[:, j].str.len().mean())
    if headless and not positions.keys() >= set(source.named):
        raise InputError(
            f"{source.name} has no header, so give the columns of the text and the label by "
            f"position, from 0. Its first row is {listed(list(table.iloc[0]))}."
        )
    return [
        positions[name]
        if name in positions and not columns_like(names, name)
        else names.index(column_named(names, name, source.name))
        for name in source.named
    ]


def read_labelled(source: Source) -> pd.DataFrame:
    """The two `named` columns, of the text and of its label. Each is a name or a position."""
    source = replace(source, only_named=True)
    with reading(source):
        if source.kind == "csv" and (found := _unseparated(source)):
            rows, source.header = found
            table = gather(read_grid(rows, source), source)
        else:
            if source.header is None and source.kind in ("csv", "xlsx") and not _has_header(source):
                source.header = False
            table = read_file(source)
    table = table.iloc[:, _places(table, source)].set_axis(list(source.named), axis=1)
    return table.astype(str).reset_index(drop=True)
