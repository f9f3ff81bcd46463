"""Drawing rows that have some given values. It reads no real row, and so costs no privacy.

The rows have the generator's law among its rows with those values (`prop-given`). The one exception
is a row that lacks a flag of an `exactly_one` group: it gets one as the other given rows have them.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from lib.errors import InputError
from lib.runs.tables.names import column_named, listed
from lib.runs.tables.values import cell_text
from lib.synth.methods import Model
from lib.synth.mixture import CategoricalMixture
from lib.synth.rejection import TooRare, enough_rows
from lib.synth.tables import relations
from lib.synth.tables.cells import Cells
from lib.synth.tables.column import Column, hour_of_week
from lib.synth.tables.schema import Schema


def spelt(schema: Schema, given: Mapping[str, object] | Mapping[int, object]) -> dict[str, str]:
    """`given`, with the columns' own names and each value as a synthetic row would spell it."""
    if not isinstance(given, Mapping):
        raise InputError('given looks like {"ward": "A"}: one value for each of some columns.')
    kept = [name for name, column in schema.items() if column.kind != "drop"]
    names = [column_named(kept, str(name), "The generator") for name in given]
    if len(set(names)) < len(names):
        raise InputError("given names one column twice.")
    values = zip(names, given.values(), strict=True)
    return {name: _spelling(name, schema[name], value) for name, value in values}


def _spelling(name: str, column: Column, value: object) -> str:
    if not pd.api.types.is_scalar(value):
        raise InputError(f"given takes one value for {name!r}, and not a {type(value).__name__}.")
    text = "" if pd.isna(value) else cell_text(value).strip()
    if not text and (column.nullable or column.relative_to):
        return ""
    place = Cells.of(pd.Series([text])).position(column.texts)[0]
    if place < 0 and isinstance(value, bool | np.bool_):
        return _spelling(name, column, int(value))
    if place >= 0 and not column.relative_to:
        return column.texts[place]
    number = column.read(pa.array([text]))
    if np.isnan(number[0]) and column.dated:
        with suppress(ValueError):  # a date may also be given as 2024-01-31
            number = np.array([column.number(text)])
    if column.kind == "date" and np.isfinite(number[0]):
        week = np.outer(column.weekdays or np.ones(7), column.hours or np.ones(24)).ravel()
        if not week[hour_of_week(number)[0]] and number[0] not in column.points:
            raise InputError(
                f"The generator gives {name!r} no value on the weekday or hour of {text!r}."
            )
    edges = column.edges()
    if column.relative_to:
        possible = np.isfinite(number[0])
    elif number[0] in column.points:
        return column.texts[list(column.points).index(number[0])]
    else:
        inside = len(edges) and edges[0] <= number[0] < edges[-1]
        possible = inside and column.snap(number)[0] - number[0] < 1e-6 * column.step
    if possible and column.read(written := column.write(number))[0] == number[0]:
        return written[0].as_py()
    known = [listed(column.texts)] if column.texts else []
    if len(edges):
        known.append(f"{column.end(edges[0])} to {column.end(edges[-1] - column.step)}")
        known[-1] += f", in steps of {column.step:g}" * (not column.dated)
    hint = f" It has {' and '.join(known)}." if known and not column.relative_to else ""
    raise InputError(f"The generator never gives {name!r} the value {text!r}.{hint}")


def rows_with(schema: Schema, table: pd.DataFrame, texts: Mapping[str, str]) -> NDArray[np.bool_]:
    """Which rows of `table` have all of `texts`, as a word or as a number."""
    found = np.ones(len(table), bool)
    for name, text in texts.items():
        cells, column = Cells.of(table[name]), schema[name]
        same = cells.position([text]) == 0
        same |= column.read(cells.texts) == column.read(pa.array([text]))
        if text == column.stand_in:
            same |= cells.position([*column.texts, ""]) < 0
        found &= same[cells.index]
    return found


def draw_given(
    schema: Schema, model: Model, texts: Mapping[str, str], n_rows: int, rng: np.random.Generator
) -> pd.DataFrame:
    """`n_rows` rows of text that have the `texts` of `spelt`."""
    kept = {name: column for name, column in schema.items() if column.kind != "drop"}
    # The cell of a relative column, or of a flag in a group, depends on other columns' codes too.
    flags = {name for column in kept.values() for name in column.exactly_one or []}
    checked = {n: text for n, text in texts.items() if kept[n].relative_to or n in flags}
    codes = {}
    fixed = dict(kept)
    for name in texts.keys() - checked.keys():
        codes[list(kept).index(name)] = int(
            kept[name].encode(Cells.of(pd.Series([texts[name]])))[0]
        )
        # All else is independent of where a number lies in its bin, so its column can be constant.
        only = {"values": [texts[name]], "bins": [], "min": None, "max": None, "nullable": False}
        fixed[name] = kept[name].model_copy(update=only)

    def sample(n: int, rng: np.random.Generator) -> NDArray:
        def matching(size: int) -> NDArray:
            rows = model.sample(size, rng)
            return rows[(rows[:, list(codes)] == list(codes.values())).all(1)]

        if isinstance(model, CategoricalMixture):
            rows = model.sample(n, rng, codes)
        else:
            rows = np.concatenate(enough_rows(matching, n))
        rows[:, list(codes)] = 0
        return rows

    def draw(size: int) -> pd.DataFrame:
        rows = relations.draw(fixed, sample, size, rng)
        return rows[rows_with(kept, rows, checked)]

    try:
        return pd.concat(enough_rows(draw, n_rows), ignore_index=True)
    except TooRare:
        values = " and ".join(f"{name} = {text!r}" for name, text in texts.items())
        raise InputError(
            f"The generator draws no rows with {values}, or next to none. A rule of its schema "
            "forbids them, or it found that real rows seldom or never have them."
        ) from None
