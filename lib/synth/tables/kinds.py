"""What discovery asks about a column's kind and spelling, and what it makes of the noisy answers.

A cell's label follows from its own text. The decisions read only noisy counts.
"""

import re

import numpy as np
from numpy.typing import NDArray

from lib.synth.tables import cells as spelling
from lib.synth.tables.cells import MAX_DECIMALS, Cells, matches
from lib.synth.tables.column import DAY, Column, Kind
from lib.synth.tables.values import SMALL

Labels = dict[
    str, tuple[NDArray, int]
]  # for each histogram, each text's bin and how many there are

KINDS = ["word", "empty", "date", "compact date", "small", "whole", "fraction"]
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_ZEROS = r"[.,]0+[^\deE]*$"
_WIDTHS, _ZERO_PLACES = MAX_DECIMALS + 1, MAX_DECIMALS + 19  # where those parts of "digits" start


def kind_labels(cells: Cells) -> NDArray:
    """Each text's place in `KINDS`."""
    formats, digits = spelling.number_spellings(cells.texts)
    tests = {
        "empty": cells.position([""]) == 0,
        "compact date": matches(cells.texts, _COMPACT),
        "small": cells.position([str(number) for number in range(SMALL + 1)]) >= 0,
        "whole": (digits == 0) | (digits > MAX_DECIMALS),
        "fraction": formats >= 0,
        "date": spelling.date_spellings(cells.texts)[0] >= 0,
    }
    return np.select(list(tests.values()), [KINDS.index(kind) for kind in tests])


def kind_of(counts: dict[str, float], sigma: float, *, quantity: bool) -> Kind:
    """A category, a date, or for now a float. A known `quantity` is never a category."""
    numbers = sum(counts[kind] for kind in KINDS[3:] if counts[kind] > sigma)
    most = max(numbers, counts["date"])
    if not quantity and most <= max(
        2.5 * sigma, min(counts["word"], 4 * sigma + counts["word"] / 4)
    ):
        return "category"
    compact = counts["compact date"] > max(3.5 * sigma, 0.6 * numbers)
    return "date" if compact or counts["date"] > max(numbers, 2 * sigma) else "float"


def spelling_labels(column: Column, cells: Cells, *, guessed: bool) -> Labels:
    """The plainest spelling is the default, so its cells are not counted and cost nothing."""
    if column.kind == "date":
        day, time, _ = spelling.date_spellings(cells.texts)
        return {
            "day": (np.where(day > 0, day, -1), len(spelling.DAY_FORMATS)),
            "time": (np.where(time > 0, time, -1), len(spelling.TIME_FORMATS)),
        }
    formats, digits = spelling.number_spellings(cells.texts)
    zeros = (digits > 0) & (digits <= MAX_DECIMALS) & matches(cells.texts, _ZEROS)
    digits = np.where(zeros, _ZERO_PLACES + digits, digits)
    if guessed or column.kind == "integer":
        digits[digits == 0] = -1
    return {
        "format": (np.where(formats > 0, formats, -1), len(spelling.NUMBER_FORMATS)),
        "digits": (digits, _ZERO_PLACES + MAX_DECIMALS + 1),
    }


def _last(counts: NDArray, bar: float, default: int = 0) -> int:
    """The last entry that is clearly there. A cell counts for the first spelling that reads it."""
    clear = np.flatnonzero(counts > max(bar, counts.max() / 50))
    return int(clear[-1]) if len(clear) else default


def spell_date(column: Column, day: NDArray, time: NDArray, bar: float) -> None:
    times = spelling.TIME_FORMATS[_last(time, bar)]
    ends = [column.number(e) for e in (column.min, *(column.bins or [])) if e and column.dated]
    if not times and any(end % DAY for end in ends):
        times = " %H:%M:%S"
    column.format = spelling.DAY_FORMATS[_last(day, bar)] + times


def spell_number(
    column: Column, format: NDArray, digits: NDArray, bar: float, *, guess: str | None
) -> None:
    """`guess` is the commonest of `KINDS` in a column whose kind was not given."""
    places, widths, zeros = np.split(digits, [_WIDTHS, _ZERO_PLACES])
    if column.kind == "float" and column.decimals is None:
        written = _last(zeros, bar)
        unsure = guess in (None, "fraction") and not written
        likely = int(places.argmax()) if places.max() > 0.7 * bar else 2
        needed = max(_last(places, bar, likely if unsure else 0), column.least_decimals)
        column.decimals = max(needed, written)
        if guess and not needed:  # whole numbers, perhaps spelt 123.0
            column.kind = "integer"
            column.decimals = written or None
    if column.format is None:
        column.format = spelling.NUMBER_FORMATS[_last(format, bar)]
        if column.kind == "integer" and not column.decimals:
            width = 1 + int(widths.argmax()) if widths.max() > bar else 1
            column.format = re.sub("0[.,]0", "0" * width, column.format)
