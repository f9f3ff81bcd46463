"""Rows that are nobody's: totals, which are made of everybody's rows, and a row of units."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lib.errors import InputError
from lib.runs.tables.coded import dictionary_of, in_slices
from lib.runs.tables.likeness import MISSING, NUMBER_SHAPE, Likeness
from lib.runs.tables.source import TOP
from lib.runs.tables.values import plain_numbers

_TOTALS = (
    "(grand|sub)?[- ]?total(s|e|es|aal)?|summe|summa|suma|somme|(ins)?gesamt|(gesamt)?ergebnis"
)
_MEANS = "sum|averages?|mean|median|mittelwert|moyenne|promedio|итого|合计|合計"
_LABEL = re.compile(rf"(?i)\W*(({_TOTALS})\b.{{0,20}}|({_MEANS})\W*)")
_SUBTOTAL = rf"(?i)\b({_TOTALS})\b"
_MARKS = ",' \t\n\f\r$€£¥"  # of thousands and of currency
_ENOUGH = 10  # rows; among fewer, one may be the sum of the others by chance
_END = 3  # a row with a total's label is suspect among so many at either end


def _amounts(column: pa.DictionaryArray) -> NDArray:
    """Each cell as a number, or 0. Marks for thousands and currency are ignored."""
    texts = column.dictionary
    comma = pc.any(pc.match_substring_regex(texts[:TOP], r",\d\d?\D*$")).as_py()  # a decimal one

    def read(plain: pa.Array) -> NDArray:
        if comma:
            plain = pc.replace_substring(pc.replace_substring(plain, ".", ""), ",", ".")
        if (numbers := plain_numbers(plain)) is not None:
            return np.where(np.abs(numbers) < 1e18, numbers, 0)
        # Times and words fail this test, which is quicker than the patterns.
        maybe = pc.equal(pc.utf8_trim(plain, f"-.0123456789{_MARKS}"), "")
        plain = pc.replace_substring_regex(plain.filter(maybe), f"[{_MARKS}]", "")
        plain = pc.if_else(pc.match_substring_regex(plain, r"^-?\d{1,18}(\.\d*)?$"), plain, "0")
        numbers = np.zeros(len(maybe))
        numbers[maybe.to_numpy(zero_copy_only=False)] = plain.cast(pa.float64()).to_numpy()
        return numbers

    return in_slices(read, texts)[column.indices.to_numpy()]


def _holding(column: pa.DictionaryArray, pattern: str) -> NDArray:
    """The places of the cells in which `pattern` is found."""
    index = column.indices.to_numpy()
    texts = column.dictionary[: int(index.max()) + 1]
    found = pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
    return np.flatnonzero(found[index])


def _is_sum(amount: float, parts: NDArray, *, least: int, times: int = 1) -> bool:
    """Whether `least` or more parts add up to `times` the amount.

    Parts that cancel out, as in a ledger, add up to one of them too often to count.
    """
    enough = np.count_nonzero(parts) >= least and amount > np.abs(parts).max()
    return bool(enough and np.isclose(times * amount, parts.sum(), rtol=1e-6, atol=0))


def _labelled_total(columns: dict[str, pa.Array]) -> tuple[int, str] | None:
    """A row at either end with a word such as Total, in a column that has none between them."""
    for texts in columns.values():
        for place in (*range(_END), *range(len(texts) - _END, len(texts))):
            if _LABEL.fullmatch(label := texts[place].as_py()):
                word = re.findall(r"\w+", label)[0]
                if not len(_holding(texts[_END:-_END], f"(?i){word}")):
                    return place, f"it holds {label!r}"
    return None


def _summed_total(columns: dict[str, pa.Array], numeric: list[str]) -> tuple[int, str] | None:
    labelled: set[int] = set()
    for texts in columns.values():
        found = _holding(texts[: 50 * TOP], _SUBTOTAL)  # one would be near the top
        labelled.update(found[:100].tolist())
    for name in numeric:
        amounts = _amounts(columns[name])
        largest = int(amounts.argmax())
        others = np.delete(amounts, largest)
        # Beside subtotals, the others add up to twice the grand total.
        if any(_is_sum(amounts[largest], others, least=_ENOUGH * k, times=k) for k in (1, 2)):
            return largest, f"its {name!r} is the sum of the other rows"
        ends = sorted(labelled)
        sums = [
            end
            for before, end in pairwise([-1, *ends])
            if _is_sum(amounts[end], amounts[before + 1 : end], least=2)
        ]
        if 2 * len(sums) > len(ends):
            return sums[0], f"its {name!r} is the sum of the rows above it"
    return None


def _are_units(first: list[str], below: list[Likeness]) -> bool:
    """Whether a row has no number above any column of numbers, and words that no other row has."""
    cells = [(text.strip(), column) for text, column in zip(first, below, strict=True)]
    filled = [(text, column) for text, column in cells if text.lower() not in MISSING]
    if not filled or not all(column.rules_out(text) for text, column in filled):
        return False
    return len({text for text, _ in filled}) > 1 or filled[0][0].startswith(("(", "["))


def require_no_totals(table: pd.DataFrame, name: str) -> None:
    """Refuse a table with such a row. Its index numbers the rows, and is named for the unit."""
    if len(table) <= _ENOUGH:
        return
    columns = {str(label): dictionary_of(column) for label, column in table.items()}
    below = {label: Likeness(texts[1 : TOP // 10].to_pylist()) for label, texts in columns.items()}
    numeric = [label for label in columns if below[label].usual_shape() == NUMBER_SHAPE]
    first = [columns[label][0].as_py() for label in numeric]
    unit = table.index.name
    dashes = {texts[0].as_py().strip() for texts in columns.values()} - {""} == {"-"}
    if numeric and (dashes or _are_units(first, [below[label] for label in numeric])):
        raise InputError(
            f"{unit} {table.index[0]} of {name} has no number in any column of numbers, like a "
            "row of units or a second header. Delete it or, if it is a person's, move it down."
        )
    if found := _labelled_total(columns) or _summed_total(columns, numeric):
        raise InputError(
            f"{unit} {table.index[found[0]]} of {name} looks like a total, as {found[1]}. A total "
            "is made of everybody's rows, so no guarantee can cover it. Delete it or, if it is a "
            "person's, move it to the middle."
        )
