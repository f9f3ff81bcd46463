"""`strptime` for a whole column, with the same result on every system.

Arrow's own calls the C library's, or on Windows a stand-in that lacks %z, %p and %B. Python's is
slow. So Arrow's regular expressions cut each text into fields, and NumPy adds them up.
"""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lib.dp.checks import Floats

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
#: What each directive matches.
_FIELDS = {
    "Y": r"\d{4}",
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    "b": _MONTH,
    "p": "(?i:[ap]m)",
    "z": r"Z|[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?",
}
_SAME_AS = {"B": "%b", "e": "%d", "F": "%Y-%m-%d", "D": "%m/%d/%y", "R": "%H:%M", "T": "%H:%M:%S"}


def _pattern(format: str) -> str | None:
    """A regular expression with a group for each directive, or None if one is rare or repeated."""
    spelt_out = re.sub(r"%[-#]?(.)", lambda found: _SAME_AS.get(found[1], f"%{found[1]}"), format)
    parts = re.findall(r"%.|\s+|.", spelt_out)
    pattern = ""
    for part, following in zip(parts, [*parts[1:], ""], strict=True):
        if part.isspace():
            pattern += r"\s*"
        elif len(part) == 1:
            pattern += rf"\x{{{ord(part):x}}}"
        elif part[1] in _FIELDS and parts.count(part) == 1:
            field = _FIELDS[part[1]]
            # Only its width can end this number. A spreadsheet drops the first 0 of 01022024.
            lenient = not pattern and spelt_out in ("%d%m%Y", "%m%d%Y")
            if re.fullmatch("%[YymdHIMS]", following) and not lenient:
                field = field.replace(r"\d\d?", r"\d\d")
            pattern += rf"\s*(?P<{part[1]}>{field})"
        else:
            return None
    return f"^{pattern}$"


def _offset(zone: str) -> int:
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return (-1 if zone[0] == "-" else 1) * (3600 * int(digits[:2]) + 60 * int(digits[2:]))


def _value(directive: str, text: str) -> int:
    if directive == "b":
        return 1 + _MONTHS.index(text[:3].casefold())
    if directive == "p":
        return 12 * (text.casefold() == "pm")
    return _offset(text) if directive == "z" else int(text)


def _seconds(fields: pa.StructArray) -> Floats:
    """Seconds since 1970, or NaN for a day or a time that does not exist."""
    found = {}
    for directive in (field.name for field in fields.type):
        coded = pc.struct_field(fields, directive).dictionary_encode()
        values = [_value(directive, text) for text in coded.dictionary.to_pylist()]
        found[directive] = np.array(values, np.int64)[coded.indices.to_numpy()]
    zero = np.zeros(len(fields), np.int64)
    year = found.get("Y", zero + 1900)
    if "y" in found:
        year = found["y"] + np.where(found["y"] < 69, 2000, 1900)
    month = found.get("m", found.get("b", zero + 1))
    hour, minute, second = (found.get(directive, zero) for directive in "HMS")
    exists = (month >= 1) & (month <= 12) & (hour < 24) & (minute < 60) & (second <= 60)
    if "I" in found:
        exists &= (found["I"] >= 1) & (found["I"] <= 12)
        hour = found["I"] % 12 + found.get("p", 0)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (found.get("d", 1) - 1)
    exists &= days.astype("datetime64[M]") == months
    seconds = 86_400 * days.astype(np.int64) + 3600 * hour + 60 * minute + second
    return np.where(exists, seconds - found.get("z", 0), np.nan)


def _by_python(text: str, format: str) -> float:
    try:
        date = datetime.strptime(text, format)
    except (ValueError, re.error):
        return np.nan
    return date.replace(tzinfo=date.tzinfo or UTC, microsecond=0).timestamp()


def strptime(texts: pa.Array, format: str) -> Floats:
    """Each text's seconds since 1970, or NaN. A time with no zone is taken as UTC.

    >>> strptime(pa.array(["2 January 1970 1:00 AM", "30 Feb 1970 1:00 AM"]), "%d %B %Y %I:%M %p")
    array([90000.,    nan])
    """
    if pattern := _pattern(format):
        fields = pc.extract_regex(texts, pattern)
        matched = fields.is_valid().to_numpy(zero_copy_only=False)
        seconds = np.full(len(texts), np.nan)
        seconds[matched] = _seconds(fields.filter(matched))
    else:
        seconds = np.array([_by_python(text, format) for text in texts.to_pylist()], float)
    return seconds
