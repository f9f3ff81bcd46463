"""Reading a private table, where the column names will be published and no one row has a say.

`read_table` guesses freely at a header and stops at a bad row. Here a wrong guess would publish a
person's row as the column names, and stopping would let one row decide whether there is a release.
"""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from lib.errors import InputError
from lib.runs.formats import SEPARATORS, Rows, filled, records
from lib.runs.reader import HEADER_WITHIN, Reader, first_rows, has
from lib.synth.tables.cells import date_spellings, matches, number_spellings

__all__: list[str] = []

_ENOUGH = 10  # rows that must agree before they count for anything
_TOTAL = r"(?i)\W*((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)\W*"


def _is_title(top: Rows) -> bool:
    """Whether the first row is at most half as full as most of those below it."""
    return len(top) > 1 and 2 * filled(top[0]) <= statistics.median_low(map(filled, top[1:]))


def _first_full(top: Rows) -> int:
    """The place of the first row that is more than half as full as most."""
    usual = statistics.median_low(map(filled, top[1:]))
    return next(i for i, row in enumerate(top) if 2 * filled(row) > usual)


def _below_title(top: Rows, named: Sequence[str], source: str) -> int:
    """The header's place under a title. It must be named by the user, or unlike the rows."""
    place = _first_full(top)
    header, *rows = top[place:]

    def has_digit(row: list[str], j: int) -> bool:
        return j < len(row) and any(map(str.isdigit, row[j]))

    unlike = len(rows) >= _ENOUGH and any(
        header[j].strip()
        and not has_digit(header, j)
        and sum(has_digit(row, j) for row in rows) > 0.9 * len(rows)
        for j in range(len(header))
    )
    if not (unlike or has(header, named)):
        raise InputError(
            f"Most rows of {source} have more cells than its first line, {top[0][0][:40]!r}. If "
            "that is a title, delete it, or name a column in the schema. If it is the header, put "
            "quotes around each cell that holds a separator."
        )
    return place


def _require_names(header: Sequence[str], named: Sequence[str], source: str) -> None:
    """Refuse a header that is more likely somebody's row."""
    names = pa.array([name.strip() for name in header], pa.large_string())
    values = (number_spellings(names)[0] >= 0) | (date_spellings(names)[0] >= 0)
    values |= matches(names, r"\S@\S+\.\S")
    count = filled(header)
    counted = names.to_pylist()[:count] == [str(i) for i in range(count)]
    for name in names.filter(values).to_pylist():
        if name not in named and not counted:
            raise InputError(
                f"The header of {source} holds {name[:40]!r}, which looks like a value, and column "
                "names are published. Add a line of names, or list that column in the schema."
            )


class _PrivateReader(Reader):
    errors = "replace"
    number = str

    def header(self, top: Rows) -> int:
        titled = _is_title(top) and not has(top[0], self.named)
        place = _below_title(top, self.named, self.source) if titled else 0
        _require_names(top[place], self.named, self.source)
        return place

    def delimited(self) -> Iterator[list[str]]:
        """The first line decides the separator, unless it is a title.

        Under a wrong separator, the lines of one quoted cell pass for many rows. So the rows are
        read whole, and of the headers that could follow a title the highest wins.
        """
        if any("\0" in line or "\ufffd" in line for line in self.first_lines(1)):
            raise self.wrong_encoding()
        firsts = {s: next(filter(filled, records(self.lines(), s)), []) for s in SEPARATORS}
        separator = max(firsts, key=lambda s: (has(firsts[s], self.named), len(firsts[s])))

        def header(s: str) -> tuple[bool, int, int]:
            place = _first_full(tops[s])
            return has(tops[s][place], self.named), -place, len(tops[s][place])

        if firsts[separator] and not has(firsts[separator], self.named):
            widths = [len(row) for row in first_rows(records(self.lines(), separator))]
            if widths[0] < 2 or (len(widths) > _ENOUGH and statistics.median(widths) < 2):
                tops = {s: first_rows(records(self.lines(), s)) for s in SEPARATORS}
                titled = [s for s in tops if _is_title(tops[s])]
                separator = max(titled, key=header, default=separator)
        return records(self.lines(), separator, self.source)

    def keys(self, orders: Counter[tuple[str, ...]]) -> list[str]:
        """The keys of most lines, and those that the user named."""
        # There is no header, so the first line is somebody's row, and cannot decide this alone.
        if {"\0" in line for line in self.first_lines(HEADER_WITHIN)} == {True}:
            raise self.wrong_encoding()
        keys: Counter[str] = Counter()
        for order, count in orders.items():
            keys.update(dict.fromkeys(order, count))
        half = orders.total() / 2
        names = [key for order, count in orders.items() if count > half for key in order]
        names += sorted({key for key, count in keys.items() if count > half} - set(names))
        names += [name for name in dict.fromkeys(self.named) if not has(names, [name])]
        if not names:
            raise InputError(
                f"{self.source} must hold one JSON object a line, most with the same keys."
            )
        rare = len(keys.keys() - set(names))
        if rare:
            self.warnings.append(
                f"Keys that most lines lack were left out ({rare:,}), since a key is published "
                "as a column name. Name one in the schema to keep it."
            )
        return names


def read_names(
    source: str | Path,
    *,
    named: Sequence[str] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> list[str]:
    """The columns that `read_private` would give. They are taken as public, so this costs no ε."""
    with _PrivateReader(source, named, encoding, sheet).opened() as (names, _):
        return list(filter(None, names))


def read_private(
    source: str | Path,
    *,
    named: Sequence[str] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
    check: Callable[[list[str]], object] = len,
) -> tuple[pd.DataFrame, list[str]]:
    """A file's well-formed rows as text, and warnings that are for the data holder alone.

    `named` are columns that the user has named. `check` is given the column names before the rows
    are read, and may refuse them.
    """
    reader = _PrivateReader(source, named, encoding, sheet)
    table = reader.read(lambda names: any(names) and check(list(filter(None, names))))
    warnings = reader.warnings
    malformed = reader.malformed
    if table.empty:
        raise InputError(f"{reader.source} has no rows below its header.")
    if malformed:
        first = next(iter(malformed.values()))
        if len(malformed) >= max(_ENOUGH, len(table) / 2):
            raise InputError(f"Most rows are malformed. {first}")
        warnings.append(
            f"Malformed rows were left out: {len(malformed):,}. {first} Mend the file before you "
            "publish: the guarantee does not cover a broken cell that was read as several rows."
        )
        table = table.drop(index=list(malformed)).reset_index(drop=True)
    if "" in table or reader.beside:
        warnings.append("A column with no name in the header was left out.")
        table = table.drop(columns="", errors="ignore")
    if reader.kind in ("csv", "xlsx") and len(table) > _ENOUGH:
        warnings += _not_people(table)
    return table, warnings + _doubts(table, reader.kind)


def _not_people(table: pd.DataFrame) -> list[str]:
    """Warnings of rows that are nobody's. They stay, or one row would decide what is read."""
    last = table.iloc[-1]
    totals = last[last.str.fullmatch(_TOTAL)]
    warnings = [
        f"The last row holds {word!r}, and looks like a total. It was kept. Delete it: a total is "
        "made of everybody's rows, which the guarantee does not cover."
        for name, word in totals.items()
        if (table[name] == word).to_numpy().sum() < _ENOUGH
    ][:1]
    numeric = table.iloc[1:HEADER_WITHIN].apply(lambda c: c.str.match(r"\W*\d").mean()) > 0.9
    first = table.iloc[0][numeric.to_numpy()]
    units = first[~first.str.fullmatch(r"(?i)\s*(n/?an?|null|none|\?)?\s*")]
    if len(units) and not units.str.match(r"\W*\d").any():
        warnings.append(
            f"The first row holds {units.iloc[0][:40]!r} above a column of numbers, and looks like "
            "a row of units or a second header. It was kept as one person's row, which barely "
            "moves the counts. Better to delete it."
        )
    return warnings


def _doubts(table: pd.DataFrame, kind: str) -> list[str]:
    warnings = []
    for name, column in table.items() if kind != "parquet" else ():
        if kind != "jsonl" and (column == name).sum() > max(1, len(table) / 100):
            warnings.append(
                f"The column name {name!r} is also a value in that column. If the file has no "
                "header, its first row is being published as the column names: do not release."
            )
        if damaged := column.str.contains("\ufffd", regex=False).sum():
            warnings.append(
                f"Cells of {name!r} ({damaged:,}) have a character that could not be decoded. Set "
                "encoding to the one the file was saved in, such as cp1252."
            )
        if kind == "csv" and (long := column.str.contains("\n", regex=False).sum()):
            warnings.append(
                f"Cells of {name!r} ({long:,}) run over several lines. Check that none is a pair "
                "of stray quote marks with other people's rows between them."
            )
    return warnings
