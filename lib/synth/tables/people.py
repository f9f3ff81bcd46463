"""Noticing that one person has several rows. It reads the real cells, so only the holder is told.

The guarantee hides one row unless a `person_column` is given. A person with many rows would show.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lib.errors import InputError
from lib.runs.tables.likeness import MISSING
from lib.synth.tables.cells import Cells, matches

# These are matched against a column's name as `_words` gives it.
_PERSON = (
    "patient|pat|pt|person|pers|individual|subject|subj|participant|respondent|customer|cust|"
    "client|user|member|employee|emp|staff|worker|student|pupil|child|donor|voter|passenger|guest|"
    "driver|visitor|subscriber|applicant|borrower|beneficiary|account|acct|card|household|hh|"
    "nhs|medical record|paciente|cliente|patienten|kunden|kunde|personal"
)
_KEY = "id|identifier|uuid|guid|key|no|nr|num|number|code|ref|hash"
_PERSON_KEY = re.compile(
    rf"(.* )?(({_PERSON}) ?({_KEY})|id ?({_PERSON})|[pu]id|usubjid|eid|mrn|ssn|seqn)|id|uuid"
)
_CONTACT = re.compile(
    rf"({_PERSON})|(.* )?(user ?name|login|e ?mail( address)?|(tele)?phone|mobile|passport|iban)"
    rf"( ?({_KEY}))?"
)
_NAME = re.compile(rf"(({_PERSON}) ?)?(full|first|last|given|family|sur|fore|middle)? ?name")
_ANY_KEY = re.compile(r"(.* )?(id|uuid|guid)( .*)?")
_THING = re.compile(
    r"zip|post|plz|fips|tract|area|region|city|town|county|site|location|store|shop|branch|school|"
    r"hospital|ward|clinic|product|item|sku|article|movie|film|book|model|category|type|class|"
    r"diag|icd|procedure|drug|job|occupation|industry|flight|date|day|time|year"
)
#: A cell such as P00012, a long hash, or an e-mail address.
_LIKE_A_KEY = r"^(\pL{1,10}[-_ ]?\d{4,}|[[:xdigit:]-]{16,}|\S+@\S+\.\w+)$"

#: A column has many values if it has this many, and one for every `_ROWS_EACH` rows.
_MANY = 100
_ROWS_EACH = 20
_FEW = 10  # a column named `phone` or `member` with fewer values holds answers, such as yes


def _words(name: str) -> str:
    """
    >>> _words("PatientID"), _words("patient_no.")
    ('patient id', 'patient no')
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _keys(cells: Cells) -> NDArray:
    """A number for each row's text, or -1 if it names nobody."""
    return np.where(cells.position(MISSING)[cells.index] < 0, cells.index, -1)


def _ties(keys: NDArray, other: Cells) -> bool:
    """Whether rows with one key nearly always agree in `other`, and rows in general do not."""
    order = np.argsort(keys, kind="stable")
    order = order[keys[order] >= 0]
    same_key = np.diff(keys[order]) == 0
    agree = np.diff(other.index[order]) == 0
    return bool(same_key.sum() >= _FEW and agree[same_key].mean() > 0.9 > 3 * _chance(other))


def _chance(cells: Cells) -> float:
    return float(np.sum((np.bincount(cells.index) / len(cells.index)) ** 2))


def _is_serial(cells: Cells, others: list[Cells]) -> bool:
    """Whether it holds nearly consecutive numbers, each with an unrelated trait of its own."""
    whole = matches(cells.texts, r"^\d{1,15}$")
    if whole.mean() < 0.99:
        return False
    numbers = np.full(len(whole), -1)
    numbers[whole] = cells.texts.filter(whole).cast("int64").to_numpy()
    if np.median(np.diff(np.sort(numbers))) > 2:
        return False
    keys = numbers[cells.index]
    order = np.argsort(keys)
    # An amount ties its bands and its multiples too, but those change slowly as it grows.
    return any(
        _ties(keys, other) and np.count_nonzero(np.diff(other.index[order])) > 3 * len(other.texts)
        for other in others
    )


def _identifies(name: str, columns: dict[str, Cells], distinct: int) -> bool:
    cells = columns[name]
    words = _words(name)
    if _PERSON_KEY.fullmatch(words) or (_CONTACT.fullmatch(words) and distinct >= _FEW):
        return True
    if distinct >= _FEW and matches(cells.texts, r"^\S+@\S+\.\w+$").mean() > 0.9:
        return True
    if distinct < max(_MANY, len(cells.index) / _ROWS_EACH) or _THING.search(words):
        return False
    if _ANY_KEY.fullmatch(words) or matches(cells.texts, _LIKE_A_KEY).mean() > 0.9:
        return True
    return _is_serial(cells, [other for other in columns.values() if other is not cells])


def _repeated_name(columns: dict[str, Cells]) -> tuple[str, NDArray] | None:
    """Two people may share a name. Rows that share more than that are one person's."""
    parts = [name for name in columns if _NAME.fullmatch(_words(name))]
    if not parts:
        return None
    keys = pd.DataFrame({name: _keys(columns[name]) for name in parts})
    whole = np.where((keys >= 0).any(axis=1), keys.groupby(parts).ngroup(), -1)
    counts = np.bincount(whole[whole >= 0])
    if len(counts) < _FEW:
        return None
    tied = any(_ties(whole, cells) for name, cells in columns.items() if name not in parts)
    stands_out = counts.max() > _ROWS_EACH * max(1, np.quantile(counts, 0.99))
    return (parts[0], whole) if tied or stands_out else None


def _repeated_key(columns: dict[str, Cells]) -> tuple[str, NDArray] | None:
    for name, cells in columns.items():
        keys = _keys(cells)
        counts = np.bincount(keys[keys >= 0])
        if counts.max(initial=0) > 1 and _identifies(name, columns, int(np.sum(counts > 0))):
            return name, keys
    return None


def require_one_row_each(table: pd.DataFrame, source: str) -> None:
    """Refuse a table in which a column looks like a person's identifier, and repeats."""
    columns = {str(name): Cells.of(column) for name, column in table.items()}
    if found := _repeated_key(columns) or _repeated_name(columns):
        name, keys = found
        counts = np.bincount(keys[keys >= 0])
        raise InputError(
            f"The column {name!r} of {source} looks like a person's identifier, and one value is "
            f"in {counts.max():,} rows. The guarantee would hide each row, and not that person. "
            "Set person_column to it, with max_rows_per_person. If each row is a different "
            "person's after all, set one_row_per_person to true."
        )
