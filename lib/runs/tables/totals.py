"""Rows that are nobody's: totals, which are made of everybody's rows, and a row of units."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lib.errors import InputError
from lib.runs.tables.likeness import MISSING, Likeness
from lib.runs.tables.source import TOP
from lib.runs.tables.values import column_texts

_TOTALS = "(grand|sub)?[- ]?(total(s|e|es|aal)?|summe|summa|suma|somme|gesamt|insgesamt)"
_LABEL = rf"(?i)^\W*({_TOTALS}|sum|average|mean|итого|合计|合計)\W*$"
_SUBTOTAL = rf"(?i)\b{_TOTALS}\b"
_ENOUGH = 10  # rows; among fewer, one may be the sum of the others by chance
_END = 3  # a row with a total's label is suspect among so many at either end


def _where(texts: pa.Array, pattern: str) -> NDArray:
    return np.flatnonzero(pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False))


def _amounts(texts: pa.Array) -> NDArray:
    """Each cell as a number, or 0. Marks for thousands and currency are ignored."""
    plain = pc.replace_substring_regex(texts, r"[,'\s$€£¥]", "")
    plain = pc.if_else(pc.match_substring_regex(plain, r"^-?\d{1,18}(\.\d*)?$"), plain, "0")
    return plain.cast(pa.float64()).to_numpy()


def _is_sum(amount: float, parts: NDArray) -> bool:
    """Amounts that cancel out, as in a ledger, add up to one of them too often to count."""
    enough = np.count_nonzero(parts) >= _ENOUGH and amount > np.abs(parts).max()
    return bool(enough and np.isclose(amount, parts.sum(), rtol=1e-6, atol=0))


def _total(columns: dict[str, pa.Array], numeric: list[str]) -> tuple[int, str] | None:
    """The place of a row that is a total, and what shows it."""
    labelled: set[int] = set()
    for name, texts in columns.items():
        places = _where(texts, _LABEL)
        at_an_end = places[(places < _END) | (places >= len(texts) - _END)]
        if len(at_an_end) == len(places) > 0 and len(texts) > _ENOUGH:
            return places[0], f"it holds {texts[places[0]].as_py()!r}"
        if name not in numeric:
            labelled.update(_where(texts, _SUBTOTAL)[:100].tolist())
    for name in numeric:
        amounts = _amounts(columns[name])
        largest = int(amounts.argmax())
        if _is_sum(amounts[largest], np.delete(amounts, largest)):
            return largest, f"its {name!r} is the sum of all the other rows"
        start = 0
        for place in sorted(labelled):
            if _is_sum(amounts[place], amounts[start:place]):
                return place, f"its {name!r} is the sum of the rows above it"
            start = place + 1
    return None


def _are_units(first: list[str], below: list[Likeness]) -> bool:
    """Whether a row has no number above any column of numbers, and words that no other row has."""
    cells = [(text.strip(), column) for text, column in zip(first, below, strict=True)]
    filled = [(text, column) for text, column in cells if text.lower() not in MISSING]
    if not filled or not all(column.rules_out(text) for text, column in filled):
        return False
    return len(filled) > 1 or filled[0][0].startswith(("(", "["))


def require_no_totals(table: pd.DataFrame, name: str) -> None:
    """Refuse a table with such a row. Its index numbers the rows, and is named for the unit."""
    if len(table) <= _ENOUGH:
        return
    columns = {str(label): column_texts(column) for label, column in table.items()}
    below = {label: Likeness(texts[1 : TOP // 10].to_pylist()) for label, texts in columns.items()}
    numeric = [label for label in columns if below[label].usual_shape() == "9"]
    first = [columns[label][0].as_py() for label in numeric]
    unit = table.index.name
    dashes = {texts[0].as_py().strip() for texts in columns.values()} - {""} == {"-"}
    if numeric and (dashes or _are_units(first, [below[label] for label in numeric])):
        raise InputError(
            f"{unit} {table.index[0]} of {name} has no number in any column of numbers, like a "
            "row of units or a second header. Delete it or, if it is a person's, move it down."
        )
    if found := _total(columns, numeric):
        raise InputError(
            f"{unit} {table.index[found[0]]} of {name} looks like a total, as {found[1]}. A total "
            "is made of everybody's rows, so no guarantee can cover it. Delete it or, if it is a "
            "person's, move it to the middle."
        )
