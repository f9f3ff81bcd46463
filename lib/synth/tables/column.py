"""What is known about one column, and how that turns its cells into codes and back."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from lib.dp.checks import Floats
from lib.runs.tables.coded import in_slices
from lib.runs.tables.values import cell_text
from lib.synth.marginals import MAX_CATEGORIES
from lib.synth.tables import cells as spelling
from lib.synth.tables.cells import Cells, NumberFormat

MAX_VALUES = MAX_CATEGORIES - 1  # one code is kept for the empty cell
MAX_BINS = 32  # a range is cut into about this many, with as many again kept for zero and tails
OTHER = "(other)"  # the stand-in for the categories that are not listed
HOUR = 3600
DAY = 86_400
CLOCK_DAY = -2_208_988_800  # a time with no date is read as one on 1 January 1900
# A number is drawn again while it is a listed value, or at a wrong hour, up to so many times.
_DRAWS, _TIMED_DRAWS = 20, 300

_TIME = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d))?")

Kind = Literal["integer", "float", "date", "category", "drop"]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
#: What a cell must be to meet a rule: one of some texts, or within a `min` and a `max`.
Condition = list[str] | dict[str, str]
#: A condition for each of some columns. No row may meet them all.
Rule = dict[str, Condition]


def round_step(width: float) -> float:
    """The least of 1, 2, 5, 10, 20... times a power of ten that is at least `width`."""
    power = 10.0 ** math.floor(math.log10(width))
    return next(power * k for k in (1, 2, 5, 10, 20) if power * k >= width)


def round_edges(low: float, high: float, *, pieces: float, step: float) -> Floats:
    """Round multiples of `step` that cut the range into at most about `pieces`, with its ends."""
    width = step * round_step(max(1.0, (high - low) / step / pieces))
    inner = np.arange(math.floor(low / width), math.ceil(high / width) + 1) * width
    return np.array([low, *inner[(inner > low + step / 2) & (inner < high - step / 2)], high])


def hour_of_week(seconds: Floats) -> NDArray[np.int64]:
    """From 0, the first hour of Monday, to 167. The year 1970 began on a Thursday."""
    return ((seconds // HOUR + 3 * 24) % (7 * 24)).astype(np.int64)


class Column(BaseModel):
    """The facts about one column. `None` means that a fact is still to be found.

    A complete column has a code for each of its `values`, then one for each bin, then one for the
    empty cell if it is `nullable`. The codes describe its *quantity*: the cell's own number, or in
    a column that is `relative_to` others, its difference from their sum.
    """

    model_config = ConfigDict(extra="forbid")

    kind: Kind | None = None
    values: list[object] | None = None
    min: object = None
    max: object = None
    bins: list[object] | None = None
    decimals: Annotated[int, Field(ge=0, le=spelling.MAX_DECIMALS)] | None = None
    #: The schema's `step`. The property of that name has a default for it.
    multiple_of: Annotated[float, Field(gt=0, le=spelling.LARGEST)] | None = Field(
        default=None, alias="step"
    )
    format: str | None = None
    nullable: bool | None = None
    #: What a category that is not listed counts as: if true `OTHER`, which is then among the
    #: `values`; if false the first value; and if unset an empty cell.
    other: bool | None = None
    relative_to: Annotated[list[str], Field(min_length=1)] | None = None
    hours: Annotated[list[Weight], Field(min_length=24, max_length=24)] | None = None
    weekdays: Annotated[list[Weight], Field(min_length=7, max_length=7)] | None = None
    never: list[Rule] | None = None  # the schema's rules that name this column first
    exactly_one: list[str] | None = None  # the schema's group of flags that begins with this one

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_ends = bool(self._ends)
        has_spelling = self.format or self.decimals is not None or self.multiple_of
        listing = self.values is not None or self.other is not None
        if self.kind is None and listing and not (has_ends or self.relative_to):
            self.kind = "category"
        if self.other is not None and self.kind not in ("category", "drop"):
            raise ValueError("only a category has other")
        if self.kind is None and (has_spelling or (has_ends and not self.relative_to)):
            raise ValueError("give its kind: integer, float or date")
        if self.kind == "category" and (has_ends or has_spelling or self.relative_to):
            raise ValueError("a category has only values, nullable and other")
        if self.kind != "drop":
            self._check_values()
            self._check_spelling()
            self._check_range()
        return self

    def _check_values(self) -> None:
        if self.values is None:
            return
        if self.kind != "category" and not self._ends:
            self.bins = []
        if any(isinstance(value, list | dict) for value in self.values):
            raise ValueError("each of its values must be one word or number")
        if "" in self.texts:
            self.values = [v for v in self.values if cell_text(v).strip()]
            self.nullable = True
        if len(set(self.texts)) < len(self.texts):
            raise ValueError("it lists a value twice")
        if self.other and self.stand_in is None:
            self.values = [*self.values, OTHER]

    def _check_spelling(self) -> None:
        if self.kind == "date" and self.format is not None:
            sample = spelling.write_dates(np.array([1e9]), self.format)
            if "%" not in self.format or np.isnan(spelling.read_dates(sample, self.format)[0]):
                raise ValueError("a date's format looks like %d/%m/%Y or %Y-%m-%d %H:%M:%S")
        elif self.format is not None:
            NumberFormat.of(self.format)
        if self.decimals and self.kind == "date":
            raise ValueError("only a number has decimals")
        if self.multiple_of and (self.kind != "float" or self.decimals is not None):
            grains = self.multiple_of / self.grain
            if abs(grains - round(grains)) > 1e-9 * grains:
                unit = " seconds" * self.dated
                raise ValueError(f"its step must be a multiple of {self.grain:g}{unit}")
        for weights in (self.hours, self.weekdays):
            if weights and (self.kind != "date" or not any(weights)):
                raise ValueError("only a date has hours and weekdays, and they cannot all be 0")
        if self.relative_to and np.isnan(self.points).any():
            raise ValueError("its values are differences, so they must be numbers")

    def _check_range(self) -> None:
        numbers = [self.number(end) for end in self._ends]
        if self.bins is not None and (self.min is not None or self.max is not None):
            raise ValueError("give bins or a range, not both")
        if self.bins and (len(numbers) < 2 or any(a >= b for a, b in pairwise(numbers))):
            raise ValueError("its bins must be at least two edges, in rising order")
        if numbers != sorted(numbers):
            raise ValueError("its min is above its max")
        if self.has_range and self.kind and (self.kind != "float" or self.decimals is not None):
            self.edges()  # refuses an empty range
        bins = len(self.bins) - 1 if self.bins else 2 * MAX_BINS * (self.kind != "category")
        if len(self.texts) + (0 if self.bins == [] else bins) > MAX_VALUES:
            raise ValueError(f"it has more than {MAX_VALUES} values and bins, which is the limit")

    @property
    def _ends(self) -> list[object]:
        return [end for end in (self.min, self.max, *(self.bins or [])) if end is not None]

    @property
    def dated(self) -> bool:
        """Whether its quantity is a date. The difference of two dates is a plain number."""
        return self.kind == "date" and not self.relative_to

    @property
    def clock(self) -> bool:
        """Whether its cells are times of day, with no date."""
        return self.kind == "date" and self.format in spelling.CLOCK_FORMATS

    def number(self, end: object) -> float:
        """An end of a range or a bin, with dates in seconds since 1970."""
        with suppress(ValueError):
            if self.dated and (time := _TIME.fullmatch(cell_text(end))):
                hours, minutes, seconds = map(int, time.groups("0"))
                if self.clock:
                    return CLOCK_DAY + hours * HOUR + minutes * 60 + seconds
            elif self.dated:
                date = datetime.fromisoformat(cell_text(end))
                value = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
                if spelling.FIRST_DATE <= value < spelling.LAST_DATE:
                    return value
            elif abs(value := float(cell_text(end))) <= spelling.LARGEST:
                return value
        wanted = "a date such as 2024-01-31" if self.dated else "a number up to 1e18"
        wanted = "a time such as 16:30" if self.dated and self.clock else wanted
        raise ValueError(f"{end!r} is not {wanted}")

    def end(self, number: float) -> str | float:
        """The inverse of `number`, as a schema file shows it."""
        if self.dated and self.clock and 0 <= (time := round(number) - CLOCK_DAY) <= DAY:
            return f"{time // HOUR:02}:{time // 60 % 60:02}:{time % 60:02}".removesuffix(":00")
        if self.dated:
            return cell_text(pd.Timestamp(round(number), unit="s"))
        return round(float(number), self.decimals) if self.grain < 1 else round(float(number))

    @property
    def texts(self) -> list[str]:
        return [cell_text(value).strip() for value in self.values or []]

    @property
    def stand_in(self) -> str | None:
        """The listed value that is `OTHER`, in any letter case, if the column has `other`."""
        return next((t for t in self.texts if t.lower() == OTHER), None) if self.other else None

    def list_other(self) -> None:
        """Add the stand-in to the values that were found. A full list loses its last for it."""
        self.other = True
        if self.stand_in is None:
            self.values = [*(self.values or [])[: MAX_VALUES - 1], OTHER]

    @property
    def points(self) -> Floats:
        """Each of the `values` as a number, or NaN if it is a word."""
        return self.quantity(pa.array(self.texts, pa.string())) if self.values else np.empty(0)

    @property
    def has_range(self) -> bool:
        return self.bins is not None or (self.min is not None and self.max is not None)

    @property
    def limits(self) -> tuple[float, float]:
        """`min` and `max` as numbers. By default they are infinite, or a clock's whole day."""
        timed = self.dated and self.clock
        low, high = (CLOCK_DAY, CLOCK_DAY + DAY - self.step) if timed else (-np.inf, np.inf)
        low = low if self.min is None else self.number(self.min)
        return low, high if self.max is None else self.number(self.max)

    @property
    def least_decimals(self) -> int:
        """The decimals that it takes to write the ends and the step that were given."""
        given = [*map(self.number, self._ends), self.multiple_of or 0]
        return max(spelling.decimal_places(repr(number)) for number in given)

    @property
    def grain(self) -> float:
        """The least change in its quantity that its spelling can show."""
        if self.kind == "float":
            return 10.0 ** -(self.decimals or 0)
        return self.resolution if self.dated else 1.0

    @property
    def step(self) -> float:
        """The gap between neighbouring values of its quantity."""
        return max(self.multiple_of or 0, self.grain)

    @property
    def unit(self) -> int:
        """A difference of dates is in days, or in seconds if the format shows the time."""
        return DAY if self.kind == "date" and self.relative_to and self.resolution == DAY else 1

    @property
    def resolution(self) -> int:
        """The least time that a date's format shows, in seconds."""
        format = self.format or "%S"
        return 1 if re.search("%[ST]", format) else 60 if re.search("%[HIMR]", format) else DAY

    def snap(self, numbers: ArrayLike) -> Floats:
        """The least multiple of `step` at or above each number, forgiving rounding error."""
        steps = np.asarray(numbers, float) / self.step
        exact = np.abs(steps - np.rint(steps)) <= 1e-14 * np.abs(steps)
        above = np.where(exact, np.rint(steps), np.ceil(steps)) * self.step
        return np.array([float(f"{x:z.15g}") for x in above.ravel()]).reshape(above.shape)

    def edges(self) -> Floats:
        """The edges of the bins. Those of a range follow from the range, and from no data."""
        if self.kind == "category" or self.bins == []:
            return np.empty(0)
        step = self.step
        if self.bins:
            edges = self.snap([self.number(edge) for edge in self.bins])
        else:
            low, high = self.snap(self.number(self.min)), step - self.snap(-self.number(self.max))
            edges = round_edges(float(low), float(high), pieces=MAX_BINS, step=step)
            # Amounts crowd near zero, so zero gets a bin, and the bins beside it shrink by thirds.
            if not self.dated and low <= 0 < high:
                near = (high - low) / MAX_BINS / 3.0 ** np.arange(6)
                edges = np.clip([*edges, 0, step, *near, *-near], low, high)
            edges = np.unique(self.snap(edges))
        if len(edges) < 2 or (np.diff(edges) <= 0).any():
            raise ValueError("its range, or one of its bins, holds no value of its kind")
        return edges

    @property
    def size(self) -> int:
        return len(self.texts) + max(len(self.edges()) - 1, 0) + bool(self.nullable)

    @property
    def centres(self) -> Floats:
        """Each code's listed number or the middle of its bin. NaN for a word or the empty cell."""
        edges = self.edges()
        return np.r_[self.points, (edges[:-1] + edges[1:]) / 2, [np.nan] * bool(self.nullable)]

    @property
    def has_bins(self) -> bool:
        """Whether numbers are drawn from inside bins, and so need not occur in the table."""
        return len(self.edges()) > 0

    def quantity(self, texts: pa.Array) -> Floats:
        """As `read`, but the texts of a relative column are its differences (`relations.gaps`)."""
        return NumberFormat.of("0").read(texts) if self.relative_to else self.read(texts)

    def read(self, texts: pa.Array) -> Floats:
        """Each cell as a number, or NaN."""
        if self.kind == "category":
            return np.full(len(texts), np.nan)
        if self.kind == "date":
            return spelling.read_dates(texts, self.format or "%Y-%m-%d")
        return NumberFormat.of(self.format or "0").read(texts)

    def write(self, numbers: Floats) -> pa.Array:
        """The inverse of `read`."""
        if self.kind == "date":
            seconds = numbers.clip(spelling.FIRST_DATE, spelling.LAST_DATE)
            return spelling.write_dates(seconds, self.format or "%Y-%m-%d")
        numbers = numbers.round() if self.kind == "integer" else numbers
        return NumberFormat.of(self.format or "0").write(numbers, decimals=self.decimals or 0)

    def place(self, cells: Cells) -> NDArray[np.int16]:
        """The code of each distinct text, or -1 if it counts as empty.

        A number that is not listed takes the nearest bin or, with no bins, the nearest listed one.
        """
        return in_slices(lambda texts: self._place(replace(cells, texts=texts)), cells.texts)

    def _place(self, cells: Cells) -> NDArray[np.int16]:
        numbers = self.quantity(cells.texts)
        listed = self.points
        edges = self.edges()
        words = np.flatnonzero(np.isnan(numbers))
        codes = np.full(len(numbers), -1, np.int16)
        codes[words] = replace(cells, texts=cells.texts.take(words)).position(self.texts)
        if self.other is not None and self.values:
            unlisted = (codes < 0) & (cells.position([""]) < 0)
            codes[unlisted] = self.texts.index(self.stand_in) if self.stand_in else 0
        points, first = np.unique(listed, return_index=True)
        points, first = points[~np.isnan(points)], first[~np.isnan(points)]
        left = ~np.isnan(numbers)
        if len(edges):
            codes[left] = len(listed) + np.searchsorted(edges[1:-1], numbers[left], "right")
            left &= np.isin(numbers, points)
        if len(points):
            codes[left] = first[np.searchsorted((points[1:] + points[:-1]) / 2, numbers[left])]
        return codes

    def encode(self, cells: Cells) -> NDArray[np.int16]:
        """Each row's code, which depends on its own cell alone, whatever that holds."""
        codes = self.place(cells)
        # With no code for an empty cell, it counts as the first value, or else as the middle bin.
        codes[codes < 0] = self.size - 1 if self.nullable else 0 if self.values else self.size // 2
        return codes[cells.index]

    def decode(
        self, codes: NDArray, rng: np.random.Generator, base: Floats | None = None
    ) -> pd.Series:
        """A text for each code. A relative column needs each row's `base`, to add its draw to."""
        edges = self.edges()
        codes = np.ascontiguousarray(codes)
        start = len(self.texts)
        base = np.zeros(len(codes)) if base is None else base
        listed = [""] * start if self.relative_to else self.texts
        texts = pa.array(listed + [""] * (self.size - start), pa.large_string()).take(codes)
        if len(edges) or self.relative_to:
            numbers = self.centres[codes]
            drawn = (codes >= start) & (codes < start + len(edges) - 1)
            bins = codes[drawn] - start
            numbers[drawn] = self._draw(edges[bins], np.diff(edges)[bins], base[drawn], rng)
            if self.relative_to:
                numbers = base + numbers * self.unit
                drawn = ~np.isnan(numbers)
            if drawn.any():
                texts = pc.replace_with_mask(texts, pa.array(drawn), self.write(numbers[drawn]))
        return pd.Series(pd.arrays.ArrowStringArray(texts))

    def _draw(self, low: Floats, width: Floats, base: Floats, rng: np.random.Generator) -> Floats:
        """A number from each bin, less the `values`: uniform, or by the `hours` and `weekdays`."""
        numbers = low.copy()
        again = np.arange(len(low))
        listed = np.sort(np.r_[self.points, np.nan])
        week = np.outer(self.weekdays or np.ones(7), self.hours or np.ones(24)).ravel()
        timed = bool(self.hours or self.weekdays)
        for _ in range(_TIMED_DRAWS if timed else _DRAWS):
            steps = np.floor(rng.random(len(again)) * np.rint(width[again] / self.step))
            numbers[again] = (low[again] + steps * self.step).round(self.decimals or 0)
            refused = listed[np.searchsorted(listed, numbers[again])] == numbers[again]
            if timed:
                seconds = np.nan_to_num(base[again]) + numbers[again] * self.unit
                refused |= rng.random(len(again)) * week.max() >= week[hour_of_week(seconds)]
            if not len(again := again[refused]):
                break
        return numbers

    def typed(self, texts: pd.Series) -> pd.Series:
        """Decoded texts as numbers, dates or the listed objects, unless that loses a spelling."""
        if self.kind == "category":
            return texts.astype(object).map(dict(zip(self.texts, self.values or [], strict=True)))
        words = np.isnan(self.points).any()
        if words or self.clock or (self.kind != "date" and self.format not in (None, "0", "0.0")):
            return texts.astype(object).where(texts != "")
        cells = Cells.of(texts)
        numbers = pd.Series(self.read(cells.texts)[cells.index])
        if self.kind == "date":
            return pd.to_datetime(numbers, unit="s", utc="%z" in (self.format or ""))
        if self.kind == "integer" and (numbers.dropna() % 1 == 0).all():
            return numbers.astype("Int64" if self.nullable else "int64")
        return numbers
