"""What discovery asks about a column's kind and spelling, and what it makes of the noisy answers.

A cell's label follows from its own text. The decisions read only noisy counts.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lib.runs.tables.coded import in_slices
from lib.synth.tables import cells as spelling
from lib.synth.tables.cells import MAX_DECIMALS, Cells, matches
from lib.synth.tables.column import DAY, Column, Kind
from lib.synth.tables.values import SMALL

#: For each histogram, each text's bin, and the number of bins.
Labels = dict[str, tuple[NDArray, int]]

NUMBER_KINDS = ["small", "whole", "fraction"]
#: What a cell can be. A compact date is like 20240131, a clock is like 16:30, and a duration is
#: like 48:10. Small is a whole number up to `SMALL`.
KINDS = ["word", "empty", "date", "compact date", "clock", "duration", *NUMBER_KINDS]
#: The formats of each kind of date, in the order of the histogram "day".
_FORMATS = {
    "date": spelling.DAY_FORMATS,
    "compact date": spelling.COMPACT_FORMATS,
    "clock": spelling.CLOCK_FORMATS,
}
_FORMAT_ENDS = np.cumsum([len(formats) for formats in _FORMATS.values()])
_ZEROS = r"[.,]0+\D*$"
# The histogram "digits" has three parts: numbers of decimals, widths of zero-padded integers, and
# numbers of decimals that are all 0. These are where the second and the third start.
_WIDTHS, _ZERO_PLACES = MAX_DECIMALS + 1, MAX_DECIMALS + 19

# What numbers or dates need, in sigmas of the noise. Lower: a column of words more often passes.
_NUMBER_SIGMAS, _DATE_SIGMAS, _COMPACT_SIGMAS = 2.5, 2, 3.5
_PRESENT_SIGMAS = 3  # below this, a column is taken to have no cells of a kind
_BLANK_SIGMAS = 5  # lower: a column of rare words is more often kept, as an empty one
_COMPACT_SHARE = 0.6  # of a column's numbers must read as dates, for it to be one of dates
_RARE_SPELLING = 50  # a spelling that is this many times rarer than the commonest is ignored


def kind_labels(cells: Cells) -> NDArray:
    """Each text's place in `KINDS`."""
    return in_slices(lambda texts: _kind_labels(replace(cells, texts=texts)), cells.texts)


def _kind_labels(cells: Cells) -> NDArray:
    formats, digits = spelling.number_spellings(cells.texts)
    may_be_time = matches(cells.texts, r"^\d+(:|$)")  # one pass over all texts, in place of three

    def like(pattern: str) -> NDArray:
        found = may_be_time.copy()
        found[may_be_time] = matches(cells.texts.filter(may_be_time), pattern)
        return found

    tests = {
        "empty": cells.position([""]) == 0,
        "compact date": like(spelling.COMPACT),
        "clock": like(spelling.CLOCK),
        "duration": like(r"^\d+(:[0-5]\d){1,2}$"),
        "small": cells.position([str(number) for number in range(SMALL + 1)]) >= 0,
        "whole": (digits == 0) | (digits > MAX_DECIMALS),
        "fraction": formats >= 0,
        "date": spelling.date_spellings(cells.texts)[0] >= 0,
    }
    return np.select(list(tests.values()), [KINDS.index(kind) for kind in tests]).astype(np.int8)


def kind_of(counts: dict[str, float], sigma: float, *, quantity: bool) -> Kind:
    """A category, a date, or for now a float. A known `quantity` is never a category."""
    numbers = sum(counts[kind] for kind in ["compact date", *NUMBER_KINDS] if counts[kind] > sigma)
    # Numbers prevail over words if they are more, or clearly over a quarter as many.
    words = min(counts["word"], 4 * sigma + counts["word"] / 4)
    if counts["clock"] > max(_COMPACT_SIGMAS * sigma, numbers, counts["date"], words):
        # Beside 48:10, 21:30 is minutes and seconds.
        durations = counts["duration"] > _PRESENT_SIGMAS * sigma
        return "category" if durations and not quantity else "date"
    sparse = counts["empty"] > _BLANK_SIGMAS * sigma  # then the column may have no cells at all
    least = (_COMPACT_SIGMAS if sparse else _NUMBER_SIGMAS) * sigma
    if not quantity and max(numbers, counts["date"]) <= max(least, words):
        return "category"
    compact = counts["compact date"] > max(_COMPACT_SIGMAS * sigma, _COMPACT_SHARE * numbers)
    return "date" if compact or counts["date"] > max(numbers, _DATE_SIGMAS * sigma) else "float"


def commonest_kind(kind: Kind, counts: dict[str, float], sigma: float, *, n: float) -> str:
    """Which of `KINDS` most cells are. A category with no codes is `word` or `empty`."""
    if kind == "date":
        clear = [k for k in _FORMATS if k == "date" or counts[k] > _COMPACT_SIGMAS * sigma]
        return max(clear, key=counts.__getitem__)
    if kind != "category" or counts["small"] >= _PRESENT_SIGMAS * sigma:
        return max(NUMBER_KINDS, key=counts.__getitem__)
    blank = counts["empty"] > max(_BLANK_SIGMAS * sigma, counts["word"] + n / 2)
    return "empty" if blank and counts["word"] < _PRESENT_SIGMAS * sigma else "word"


def _date_labels(texts: pa.Array, *, guessed: bool) -> NDArray:
    """Each text's place among all the `_FORMATS`, and in `TIME_FORMATS`."""
    day, time, _ = spelling.date_spellings(texts)
    compact = spelling.whole_spellings(texts, spelling.COMPACT_FORMATS, spelling.COMPACT)
    clock = spelling.whole_spellings(texts, spelling.CLOCK_FORMATS, spelling.CLOCK)
    # Where the kind was given, the plainest is counted too, to show which kind of date it is.
    counted = [day >= int(guessed), compact >= 0, clock >= 0]
    labels = [day, _FORMAT_ENDS[0] + compact, _FORMAT_ENDS[1] + clock]
    return np.array([np.select(counted, labels, -1), np.where(time > 0, time, -1)], np.int8)


def spelling_labels(column: Column, cells: Cells, *, guessed: bool) -> Labels:
    """The plainest spelling is the default, so its cells are not counted and cost nothing."""
    if column.kind == "date":
        day, time = in_slices(partial(_date_labels, guessed=guessed), cells.texts)
        return {"day": (day, int(_FORMAT_ENDS[-1])), "time": (time, len(spelling.TIME_FORMATS))}
    formats, digits = spelling.number_spellings(cells.texts)
    zeros = (digits > 0) & (digits <= MAX_DECIMALS) & matches(cells.texts, _ZEROS)
    digits = np.where(zeros, _ZERO_PLACES + digits, digits)
    if guessed or column.kind == "integer":
        digits[digits == 0] = -1
    return {
        "format": (np.where(formats > 0, formats, -1), len(spelling.NUMBER_FORMATS)),
        "digits": (digits, _ZERO_PLACES + MAX_DECIMALS + 1),
    }


def _last(counts: NDArray, threshold: float, default: int = 0) -> int:
    """The last entry that is clearly there. A cell counts for the first spelling that reads it."""
    clear = np.flatnonzero(counts > max(threshold, counts.max() / _RARE_SPELLING))
    return int(clear[-1]) if len(clear) else default


def spell_date(
    column: Column, day: NDArray, time: NDArray, threshold: float, *, guess: str | None
) -> None:
    """`guess` is the commonest of `KINDS` in a column whose kind was not given."""
    counts = dict(zip(_FORMATS, np.split(day, _FORMAT_ENDS[:-1]), strict=True))
    kind = guess or max(counts, key=lambda kind: max(counts[kind].max(), threshold))
    if kind != "date":
        column.format = _FORMATS[kind][_last(counts[kind], threshold, int(counts[kind].argmax()))]
        return
    times = spelling.TIME_FORMATS[_last(time, threshold)]
    ends = [column.number(e) for e in (column.min, *(column.bins or [])) if e and column.dated]
    if not times and any(end % DAY for end in ends):
        times = " %H:%M:%S"
    column.format = spelling.DAY_FORMATS[_last(counts["date"], threshold)] + times


def spell_number(
    column: Column, format: NDArray, digits: NDArray, threshold: float, *, guess: str | None
) -> None:
    """`guess` is the commonest of `KINDS` in a column whose kind was not given."""
    places, widths, zeros = np.split(digits, [_WIDTHS, _ZERO_PLACES])
    if column.kind == "float" and column.decimals is None:
        written = _last(zeros, threshold)
        unsure = guess in (None, "fraction") and not written
        # With no clear count of decimals, take a nearly clear one, or else 2.
        likely = int(places.argmax()) if places.max() > 0.7 * threshold else 2
        needed = max(_last(places, threshold, likely if unsure else 0), column.least_decimals)
        column.decimals = max(needed, written)
        if guess and not needed:  # whole numbers, perhaps spelt 123.0
            column.kind = "integer"
            column.decimals = written or None
    if column.format is None:
        column.format = spelling.NUMBER_FORMATS[_last(format, threshold)]
        if column.kind == "integer" and not column.decimals:
            width = 1 + int(widths.argmax()) if widths.max() > threshold else 1
            column.format = re.sub("0[.,]0", "0" * width, column.format)
