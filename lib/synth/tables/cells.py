"""Cells as text, numbers and dates, and back.

Whatever is computed for a cell depends on that cell and on a format, and never on another cell.
A library's guess of a column's type would let one row change how all the others are read.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lib.dp.checks import Floats
from lib.runs.tables.coded import dictionary_of, in_slices
from lib.runs.tables.values import plain_numbers
from lib.synth.tables.dates import strptime

LARGEST = 1e18  # a longer string of digits is read as text
MAX_DECIMALS = 15
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FIRST_DATE, LAST_DATE = -30_610_224_000, 253_402_300_799  # the years 1000 to 9999, in seconds

# In each list a cell counts for the first format that reads it, and a column takes the last format
# that has many cells. For example 01/02/2020 counts as month first, and 13/02/2020 as day first.
MARKS = ["0.0", "#,##0.0", "0,0", "#.##0,0", "# ##0.0", "# ##0,0", "#'##0.0"]
AFFIXES = ["{}", "${}", "€{}", "£{}", "¥{}", "{}%", "{} %", "{}€", "{} €"]
NUMBER_FORMATS = [affix.format(marks) for affix in AFFIXES for marks in MARKS]
DAY_FORMATS = [
    *["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y"],
    *["%d.%m.%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y"],
    *["%b %d, %Y", "%d %B %Y", "%B %d, %Y", "%Y-%m"],
]
TIME_FORMATS = [
    *["", " %H:%M", "T%H:%M", " %I:%M %p", " %H:%M:%S", "T%H:%M:%S", " %I:%M:%S %p"],
    *[" %H:%M%z", "T%H:%M%z", " %H:%M:%S%z", "T%H:%M:%S%z"],
]
# These spell a whole cell: a date in digits alone, and a time of day with no date.
COMPACT_FORMATS = ["%Y%m", "%Y%m%d", "%m%d%Y", "%d%m%Y", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]
CLOCK_FORMATS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"]
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
COMPACT = (
    rf"^({_YEAR}{_MONTH}({_DAY}(([01]\d|2[0-3])([0-5]\d){{1,2}})?)?"
    rf"|({_DAY}|[1-9]){_MONTH}{_YEAR}|({_MONTH}|[1-9]){_DAY}{_YEAR})$"
)
CLOCK = r"^([01]?\d|2[0-3])(:[0-5]\d){1,2}( ?(?i:[ap]m))?$"
_ISO = "%Y-%m-%d %H:%M:%S"
_LIKE_A_NUMBER = r"^[-−+($€£¥]*[.,]?\d([\d.,' \x{a0}\x{202f}]|[eE][-+]?){0,60}[%€]?[-)]?$"
_DIGITS_AND_SIGNS = "0123456789eE+-−() \xa0\u202f"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_NUMBER_FORMAT = re.compile(r"([^\d#]*)(?:#([,. '])##)?(0{1,18})(?:([.,])0)?([^\d#]*)")


@dataclass(frozen=True)
class Cells:
    """A column as its distinct texts, without outer spaces, and each row's place among them."""

    texts: pa.Array
    index: NDArray[np.signedinteger]  # it may have as few as 8 bits

    @classmethod
    def of(cls, column: pd.Series) -> "Cells":
        coded = dictionary_of(column)
        return cls(coded.dictionary, coded.indices.to_numpy())

    def counts(self) -> NDArray[np.int32]:
        """How many rows have each text."""
        counts = np.zeros(len(self.texts), np.int32)
        np.add.at(counts, self.index, np.int32(1))
        return counts

    def position(self, values: Sequence[str]) -> NDArray[np.int32]:
        """Each text's place in `values`, or -1. With no exact match, `NO` is `no` and `1.0` `1`."""
        wanted = pa.array(values, pa.large_string())
        folded = _folded(wanted)

        def place(texts: pa.Array) -> NDArray:
            found = pc.index_in(texts, wanted)
            if any(values):
                found = pc.coalesce(found, pc.index_in(_folded(texts), folded))
            return found.fill_null(-1).to_numpy()

        return in_slices(place, self.texts)


def _folded(texts: pa.Array) -> pa.Array:
    """In lower case and one Unicode form, with `1.0` as `1`. The tests only save time."""
    if pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.ascii_lower(texts)
    else:
        texts = pc.utf8_normalize(pc.utf8_lower(texts), "NFKD")
    zeros = pc.ends_with(pc.ascii_rtrim(texts, "0"), ".")
    if not zeros.true_count:
        return texts
    whole = pc.replace_substring_regex(texts.filter(zeros), r"^(-?\d+)\.0+$", r"\1")
    return pc.replace_with_mask(texts, zeros, whole)


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


class NumberFormat(NamedTuple):
    """A spelling as spreadsheets write it: `0`, `00000`, `$#,##0.0`, `0,0`, `0.0%`.

    >>> NumberFormat.of("$#,##0.0").write(np.array([-1234.5]), decimals=2).to_pylist()
    ['-$1,234.50']
    """

    prefix: str
    group: str
    width: int
    point: str
    suffix: str

    @classmethod
    def of(cls, format: str) -> "NumberFormat":
        found = _NUMBER_FORMAT.fullmatch(format)
        if not found or (found[2] or "?") == found[4]:
            raise ValueError("a number's format looks like 0, 00000, 0,0 or $#,##0.0")
        prefix, group, zeros, point, suffix = found.groups("")
        return cls(prefix, group, len(zeros), point or ("," if group == "." else "."), suffix)

    def _numbers_as_they_are(self, texts: pa.Array) -> Floats | None:
        """A short cut where no text needs mending. Each gets what it would get the long way."""
        simple = self.point == "." and not self.prefix and not self.suffix
        return plain_numbers(texts) if simple else None

    def plain(self, texts: pa.Array) -> pa.Array:
        """Each text as Python would spell it, or null if it is no number in this format."""
        if self._numbers_as_they_are(texts) is not None:
            return pc.if_else(pc.equal(texts, ""), None, texts)
        # Unicode's minus and spaces become ASCII, and (5) and 5- become -5. The test saves time.
        if matches(texts, "[−\xa0\u202f(]|-$").any():
            for old, new in (("−", "-"), ("[\xa0\u202f]", " "), (r"^\((.*)\)$|^(.*)-$", r"-\1\2")):
                texts = pc.replace_substring_regex(texts, old, new)
        prefix, group, point, suffix = (  # escaped for a regular expression
            "".join(f"\\x{{{ord(mark):x}}}" for mark in part)
            for part in (self.prefix, self.group, self.point, self.suffix)
        )
        whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+" if group else r"\d+"
        digits = rf"(({whole})({point}\d*)?|{point}\d+)([eE][-+]?\d{{1,3}})?"
        pattern = rf"^([-+]?({prefix})?|{prefix}[-+]){digits}({suffix})?$"
        texts = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
        for old in filter(None, (self.prefix, self.suffix, self.group)):
            texts = pc.replace_substring(texts, old, "")
        return texts if self.point == "." else pc.replace_substring(texts, self.point, ".")

    def read(self, texts: pa.Array) -> Floats:
        """NaN for whatever is no number in this format, `inf` among them."""
        return in_slices(self._read, texts)

    def _read(self, texts: pa.Array) -> Floats:
        if (numbers := self._numbers_as_they_are(texts)) is None:
            marks = _DIGITS_AND_SIGNS + self.prefix + self.group + self.point + self.suffix
            maybe = pc.equal(pc.utf8_trim(texts, marks), "")  # which saves time on words
            plain = self.plain(texts.filter(maybe))  # a prefix such as E is also taken out of 1E+05
            plain = pc.if_else(pc.match_substring_regex(plain, _PLAIN), plain, None)
            numbers = np.full(len(texts), np.nan)
            numbers[maybe.to_numpy(False)] = plain.cast(pa.float64()).to_numpy(False)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def write(self, numbers: Floats, *, decimals: int) -> pa.Array:
        plain = (self.prefix, self.group, self.point, self.suffix) == ("", "", ".", "")
        scaled = numbers.clip(-LARGEST, LARGEST) * 10.0**decimals
        units = np.rint(scaled)  # of the last digit
        if plain and self.width == 1 and ((abs(scaled - units) < 0.1) & (abs(units) < 1e14)).all():
            return _with_point(units.astype(np.int64), decimals)
        width = self.width + (decimals + 1 if decimals else 0)
        spell = f"{{:z0{width}{',' * bool(self.group)}.{decimals}f}}".format
        distinct, index = np.unique_inverse(numbers)
        texts = list(map(spell, distinct.tolist()))
        if not plain:
            marks = str.maketrans({",": self.group, ".": self.point})
            texts = [
                "-" * text.startswith("-")
                + f"{self.prefix}{text.lstrip('-').translate(marks)}{self.suffix}"
                for text in texts
            ]
        return pa.array(texts, pa.large_string()).take(index)


def _with_point(units: NDArray[np.int64], decimals: int) -> pa.Array:
    """Numbers that are given in units of their last decimal, as Python would spell them."""
    texts = pc.ascii_lpad(pa.array(abs(units)).cast(pa.large_string()), decimals + 1, "0")
    if decimals:
        texts = pc.binary_replace_slice(texts, -decimals, -decimals, ".")
    signed = pc.binary_replace_slice(texts.filter(units < 0), 0, 0, "-")
    return pc.replace_with_mask(texts, pa.array(units < 0), signed) if len(signed) else texts


def decimal_places(number: str) -> int:
    """The decimals that it takes to write `number` without an exponent or trailing zeros."""
    return min(max(-int(Decimal(number).normalize().as_tuple().exponent), 0), MAX_DECIMALS)


def number_spellings(texts: pa.Array) -> NDArray:
    """Each text's first format in `NUMBER_FORMATS` and its digits, or -1 twice if it has none.

    The digits are the number of decimals, or `MAX_DECIMALS` plus the width of a padded integer.
    """
    return in_slices(_number_spellings, texts)


def _number_spellings(texts: pa.Array) -> NDArray:
    formats, digits = spellings = np.full((2, len(texts)), -1, np.int8)
    left = np.flatnonzero(matches(texts, _LIKE_A_NUMBER))
    for i, format in enumerate(NUMBER_FORMATS):
        if not len(left):
            break
        spelling = NumberFormat.of(format)
        marked = left
        if affix := spelling.prefix + spelling.suffix.strip():
            marked = left[matches(texts.take(left), f"[{affix}]")]
        plain = spelling.plain(texts.take(marked))
        good = plain.is_valid().to_numpy(zero_copy_only=False)
        plain = plain.filter(good)
        read = marked[good]
        length = pc.binary_length(plain).to_numpy()
        point = pc.find_substring(plain, ".").to_numpy()
        found = np.where(point < 0, 0, length - point - 1)
        powers = np.flatnonzero(matches(plain, "[eE]"))
        found[powers] = [decimal_places(text) for text in plain.take(powers).to_pylist()]
        found = found.clip(0, MAX_DECIMALS)
        padded = matches(plain, r"^0\d{1,17}$")
        formats[read] = i
        digits[read] = np.where(padded, MAX_DECIMALS + length, found)
        left = left[formats[left] < 0]
    return spellings


def _seconds_in_range(texts: pa.Array, format: str) -> Floats:
    seconds = strptime(texts, format)
    return np.where((seconds >= FIRST_DATE) & (seconds <= LAST_DATE), seconds, np.nan)


def _first_reading(texts: pa.Array, formats: Sequence[str]) -> tuple[NDArray, Floats]:
    """Each text's first format that reads it, or -1, and its seconds since 1970, or NaN."""
    coded = texts.dictionary_encode()
    which = np.full(len(coded.dictionary), -1)
    seconds = np.full(len(coded.dictionary), np.nan)
    for i, format in enumerate(formats):
        left = np.flatnonzero(which < 0)
        if not len(left):
            break
        part = coded.dictionary.take(left)
        seconds[left] = _seconds_in_range(part, format)
        if "%b" in format:  # strptime takes a month's full name for its short one
            seconds[left[matches(part, "[A-Za-z]{4}")]] = np.nan
        which[left[~np.isnan(seconds[left])]] = i
    index = coded.indices.to_numpy()
    return which[index], seconds[index]


def whole_spellings(texts: pa.Array, formats: Sequence[str], shape: str) -> NDArray:
    """Each text's first format in `formats` if it has the `shape`, or else -1."""
    which = np.full(len(texts), -1)
    maybe = np.flatnonzero(matches(texts, shape))
    which[maybe] = _first_reading(texts.take(maybe), formats)[0]
    return which


def _between(texts: pa.Array, low: bytes, high: bytes) -> bool:
    """Whether each byte of every text is between those of `low` and `high`. It beats a pattern."""
    try:
        fixed = texts.cast(pa.binary(len(low)))
    except pa.ArrowInvalid:  # a text has another length
        return False
    if not len(fixed) or fixed.null_count:
        return False
    found = np.frombuffer(fixed.buffers()[1], np.uint8)[fixed.offset * len(low) :]
    least, most = (np.frombuffer(end * len(fixed), np.uint8) for end in (low, high))
    found = found[: len(least)]
    return bool((found >= least).all() and (found <= most).all())


def _iso_seconds(texts: pa.Array) -> Floats | None:
    """A short cut where every text is a time such as `2024-01-31 16:30:00`."""
    if _between(texts, b"1000-00-00 00:00:00", b"9999-99-99 99:99:99"):
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp("s")).cast(pa.int64()).to_numpy().astype(float)
    return None


def date_spellings(texts: pa.Array, days: Sequence[str] = DAY_FORMATS) -> tuple[NDArray, ...]:
    """Each text's first format in `days` and in `TIME_FORMATS`, and its seconds since 1970.

    They are -1, -1 and NaN for a text that is no date. A time with no zone is taken as UTC.
    """
    day, time = np.full((2, len(texts)), -1)
    if _ISO[:8] in days and (seconds := _iso_seconds(texts)) is not None:
        day[:], time[:] = days.index(_ISO[:8]), TIME_FORMATS.index(_ISO[8:])
        return day, time, seconds
    seconds = np.full(len(texts), np.nan)
    shape = r"^(\d{1,4}[-/. ]\w{1,9}[-/. ]|\pL{3,9} \d\d?, )\d{1,4}([ T]\d\d?:.{2,30})?$"
    maybe = np.flatnonzero(matches(texts, shape + r"|^\d{4}-\d\d$"))
    parts = pc.extract_regex(texts.take(maybe), r"^(?P<day>.*?)(?P<time>[ T]\d\d?:.*)?$")
    # The time is read as one on 1 January 1970, without fractions of a second.
    clock = pc.replace_substring_regex(parts.field("time"), r"[.,]\d+", "")
    clock = pc.replace_substring_regex(clock, r" ?(UTC|GMT|Z)$", "+0000")
    clock = pc.replace_substring_regex(clock, "^", "1970-01-01", max_replacements=1)
    days_read, midnight = _first_reading(parts.field("day"), days)
    times_read, later = _first_reading(clock, ["%Y-%m-%d" + format for format in TIME_FORMATS])
    good = (days_read >= 0) & (times_read >= 0)
    day[maybe[good]] = days_read[good]
    time[maybe[good]] = times_read[good]
    seconds[maybe] = midnight + later
    return day, time, seconds


def read_dates(texts: pa.Array, format: str) -> Floats:
    """Seconds since 1970, by `format` or else by any known one, and NaN for the rest."""
    return in_slices(partial(_read_dates, format=format), texts)


def _read_dates(texts: pa.Array, format: str) -> Floats:
    if format == _ISO and (seconds := _iso_seconds(texts)) is not None:
        return seconds
    seconds = _seconds_in_range(texts, format)
    left = np.flatnonzero(np.isnan(seconds))
    days = sorted(DAY_FORMATS, key=lambda day: not format.startswith(day))
    if format in CLOCK_FORMATS:
        seconds[left] = _first_reading(texts.take(left), CLOCK_FORMATS)[1]
    else:
        seconds[left] = date_spellings(texts.take(left), days)[2]
    return seconds


def write_dates(seconds: Floats, format: str) -> pa.Array:
    """The dates in UTC.

    >>> write_dates(np.array([86_400.0]), "%d/%m/%Y %H:%M%z").to_pylist()
    ['02/01/1970 00:00+00:00']
    """
    if format == _ISO:
        times = pa.array(np.floor(seconds).astype("datetime64[s]"))
        return times.cast(pa.large_string())
    format = format.replace("%z", "+00:00")
    distinct, index = np.unique_inverse(seconds)
    texts = [(EPOCH + timedelta(seconds=s)).strftime(format) for s in distinct.tolist()]
    return pa.array(texts, pa.large_string()).take(index)
