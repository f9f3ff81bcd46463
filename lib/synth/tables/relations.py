"""Whole rows to codes and back, so that the schema's rules hold in every synthetic row.

A difference is taken between cells of one row, so a row's codes still depend on that row alone.
Drawing rows is post-processing.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lib.dp.checks import Floats
from lib.errors import InputError
from lib.runs.tables.names import column_named
from lib.synth.rejection import TooRare
from lib.synth.tables import flags
from lib.synth.tables.cells import LARGEST, Cells
from lib.synth.tables.column import Column, Condition
from lib.synth.tables.schema import Schema

Table = Mapping[str, Cells]

_MAX_REDRAWS = 100  # more: stricter rules can be met, and impossible ones take longer to refuse
_MAX_EMPTY_REDRAWS = 20  # the same, if no row at all has been kept
_REDRAW_ROWS = 2000, 20_000  # in a batch, at least and at most, unless more rows are wanted


def in_order(schema: Schema) -> list[str]:
    """The columns that are kept, each after those that it is relative to."""
    graph = {name: c.relative_to or [] for name, c in schema.items() if c.kind != "drop"}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(f"The schema's {error.args[1][0]!r} is relative_to itself.") from None


def fits(column: Column, bases: list[Column]) -> bool:
    """Whether it can be relative to them: a date to one date, or a number to numbers."""
    kinds = {c.kind for c in (column, *bases)} - {None}
    return kinds <= {"integer", "float"} or (kinds == {"date"} and len(bases) == 1)


def linked(schema: Schema) -> Schema:
    """`schema`, which has all the table's columns, with its relations checked and naming those."""
    names = list(schema)
    result = {name: column.model_copy() for name, column in schema.items()}
    for name, column in result.items():
        if column.relative_to and column.kind != "drop":
            column.relative_to = [column_named(names, base) for base in column.relative_to]
            if not fits(column, [schema[base] for base in column.relative_to]):
                raise InputError(
                    f"The schema's {name!r} cannot be relative_to those columns. A date can be "
                    "relative to one date, and a number to numbers, that are not dropped."
                )
        rules = [{column_named(names, n): c for n, c in r.items()} for r in column.never or []]
        for other, condition in (item for rule in rules for item in rule.items()):
            if schema[other].kind != "drop" and _possible(schema[other], condition) != condition:
                raise InputError(  # a misspelt rule would hold in silence
                    f"The schema's never has a value that {other!r} does not list, or a wrong min "
                    "or max for it."
                )
        column.never = rules or None
        column.exactly_one = [column_named(names, n) for n in column.exactly_one or []] or None
        for other in column.exactly_one or []:
            if not flags.may_be_flag(schema[other]):
                raise InputError(
                    f"The schema's exactly_one needs {other!r} to be kept, and to hold only 0 and "
                    "1, false and true, or no and yes."
                )
    in_order(result)
    return result


def prune(schema: Schema) -> None:
    """Take out of `never` what no synthetic row could hold anyway, such as a lost category."""
    for column in schema.values():
        rules = [{n: _possible(schema[n], c) for n, c in r.items()} for r in column.never or []]
        column.never = [rule for rule in rules if all(rule.values())] or None


def _possible(column: Column, condition: Condition) -> Condition:
    """The part of a rule's condition that a cell of `column` could meet."""
    if column.kind == "drop":
        return []
    if isinstance(condition, dict):
        kinds = [column.kind] if column.kind else ["date", "float"]
        return condition if any(_range(kind, condition) for kind in kinds) else {}
    if column.kind != "category" or column.values is None:
        return condition
    cells = Cells.of(pd.Series(condition))
    return list(compress(condition, cells.position([*column.texts, ""])[cells.index] >= 0))


def _range(kind: str | None, condition: dict[str, str]) -> tuple[float, float] | None:
    try:
        return Column.model_validate(
            {"kind": "date" if kind == "date" else "float"} | condition
        ).limits
    except ValueError:
        return None


def _meets(column: Column, cells: Cells, condition: Condition) -> NDArray[np.bool_]:
    reader = Column(kind="float") if column.kind == "category" else column
    numbers = reader.read(cells.texts)
    if isinstance(condition, dict):
        low, high = _range(column.kind, condition) or (np.nan, np.nan)
        return ((numbers >= low) & (numbers <= high))[cells.index]
    wanted = column.read(Cells.of(pd.Series(condition)).texts)
    return ((cells.position(condition) >= 0) | np.isin(numbers, wanted))[cells.index]


def numbers_of(schema: Schema, table: Table, name: str) -> Floats:
    """Each row's number or date in one column, or NaN."""
    return schema[name].read(table[name].texts).clip(-LARGEST, LARGEST)[table[name].index]


def _base(schema: Schema, table: Table, name: str) -> Floats:
    """What each row of a relative column adds to: a date, or a sum, with an empty part as 0."""
    parts = [numbers_of(schema, table, base) for base in schema[name].relative_to or []]
    if schema[name].kind == "date":
        unit = schema[name].unit  # a day is compared with a time by that time's day
        return np.floor(parts[0] / unit) * unit
    return reduce(np.add, map(np.nan_to_num, parts))  # np.sum's order depends on the rows' number


def _gap(schema: Schema, table: Table, name: str) -> Floats:
    return (numbers_of(schema, table, name) - _base(schema, table, name)) / schema[name].unit


def gaps(schema: Schema, table: Table) -> dict[str, Cells]:
    """`table`, with each relative column's differences in place of its cells."""
    return dict(table) | {
        name: Cells.of(pd.Series(_gap(schema, table, name).round(column.decimals or 0)))
        for name, column in schema.items()
        if column.relative_to and column.kind != "drop"
    }


def encode(schema: Schema, table: Table, n_rows: int) -> NDArray[np.int16]:
    """The codes of the columns that are kept. Each row's depend on that row alone."""
    kept = [name for name in schema if schema[name].kind != "drop"]
    table = gaps(schema, table)
    codes = np.empty((n_rows, len(kept)), np.int16, order="F")
    for j, name in enumerate(kept):
        codes[:, j] = schema[name].encode(table[name])
    return codes


def _decode(schema: Schema, codes: NDArray, rng: np.random.Generator) -> pd.DataFrame:
    """The rows that `codes` stand for, less those that break a rule as they are spelt."""
    places = {name: j for j, name in enumerate(schema)}
    rules = [r for c in schema.values() for r in c.never or [] if set(r) <= set(schema)]
    related = {name for rule in rules for name in rule}
    related.update(*([name, *c.relative_to] for name, c in schema.items() if c.relative_to))
    for group in filter(None, (column.exactly_one for column in schema.values())):
        if set(group) <= set(schema):
            codes = flags.mended(codes, {places[name]: schema[name] for name in group}, rng)
    texts = {}
    table: dict[str, Cells] = {}
    broken = np.zeros(len(codes), bool)
    for name in in_order(schema):
        column = schema[name]
        base = _base(schema, table, name) if column.relative_to else None
        texts[name] = column.decode(codes[:, places[name]], rng, base)
        if name in related:
            table[name] = Cells.of(texts[name])
        if base is not None:  # a format that shows less than its base's can round past a bound
            edges = column.edges()
            gap = _gap(schema, table, name)
            allowed = np.r_[column.points, edges[:1], edges[-1:] - column.step, np.nan]
            slack = 1e-14 * (np.abs(base) / column.unit + np.abs(gap) + 1)
            broken |= gap < np.fmin.reduce(allowed) - slack
            broken |= gap > np.fmax.reduce(allowed) + slack
    for rule in rules:
        broken |= np.all([_meets(schema[n], table[n], c) for n, c in rule.items()], axis=0)
    return pd.DataFrame({name: texts[name] for name in schema})[~broken]


def draw(
    schema: Schema,
    sample: Callable[[int, np.random.Generator], NDArray],
    n_rows: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """`n_rows` rows of text from a model's `sample` of codes. One that breaks a rule is redrawn."""
    kept = {name: column for name, column in schema.items() if column.kind != "drop"}
    parts = [_decode(kept, sample(n_rows, rng), rng)]
    while (left := n_rows - sum(map(len, parts))) > 0:
        if len(parts) > (_MAX_REDRAWS if left < n_rows else _MAX_EMPTY_REDRAWS):
            raise TooRare(
                "The schema's never and relative_to rule out nearly every row that the generator "
                "draws. Loosen them in its generator.json, which costs no privacy."
            )
        size = min(max(4 * left, _REDRAW_ROWS[0]) * len(parts), max(n_rows, _REDRAW_ROWS[1]))
        parts.append(_decode(kept, sample(size, rng), rng)[:left])
    return pd.concat(parts, ignore_index=True)
