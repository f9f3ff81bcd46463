"""Reading a formula such as `Surv(days, died) ~ age + log(dose) + (stage >= 3)`.

A formula is data. It is matched against a few patterns, and no part of it is ever run.
"""

import operator
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lib.errors import InputError
from lib.runs.tables.names import column_named

MAX_ANALYSES = 10
MAX_CHARACTERS = 2000
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}

_QUOTED = r"""`[^`]+`|'[^']*'|"[^"]*\""""
_NAME = r"(?P<name>`[^`]+`|[^\W\d][\w.]*)"
_CONSTANT = r"""(?P<constant>[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?|'[^']*'|"[^"]*")"""
_COMPARISON = rf"{_NAME}\s*(?P<operation>{'|'.join(COMPARISONS)})\s*{_CONSTANT}"
_FACTORS = [
    _NAME,
    rf"(?P<operation>log|log1p)\(\s*{_NAME}\s*\)",
    _COMPARISON,
    rf"I?\(\s*{_COMPARISON}\s*\)",
]
_ALLOWED = (
    "A formula looks like y ~ a + b or Surv(time, event) ~ a + b. It may hold columns, a:b, "
    "log(x), log1p(x), and comparisons such as (x > 5) or (x == 'yes'). Put a name with spaces or "
    "signs between backticks."
)


class Factor(NamedTuple):
    """A column, its logarithm, or its comparison with a constant."""

    column: str
    operation: str = ""
    constant: float | str = ""

    def __str__(self) -> str:
        if self.operation in COMPARISONS:
            constant = repr(self.constant).removesuffix(".0")
            return f"{self.column} {self.operation} {constant}"
        return f"{self.operation}({self.column})" if self.operation else self.column


class Formula(NamedTuple):
    text: str
    outcome: Factor  # or the event
    time: Factor | None
    terms: list[tuple[Factor, ...]]  # each is the product of its factors

    @property
    def factors(self) -> list[Factor]:
        left = [self.time, self.outcome] if self.time else [self.outcome]
        return left + [factor for term in self.terms for factor in term]


def _split(text: str, mark: str) -> list[str]:
    """The parts between the marks that are outside quotes."""
    masked = re.sub(_QUOTED, lambda found: "_" * len(found[0]), text)
    cuts = [-1, *(i for i, character in enumerate(masked) if character == mark), len(text)]
    return [text[start + 1 : end].strip() for start, end in pairwise(cuts)]


def _factor(text: str, names: Sequence[str] | None) -> Factor:
    found = next(filter(None, (re.fullmatch(pattern, text) for pattern in _FACTORS)), None)
    if found is None:
        raise InputError(f"The analysis cannot hold {text[:60]!r}. {_ALLOWED}")
    parts = found.groupdict()
    name = parts["name"].strip("`")
    column = name if names is None else column_named(names, name)
    operation = parts.get("operation", "")
    if "constant" not in parts:
        return Factor(column, operation)
    if parts["constant"][0] not in "'\"":
        return Factor(column, operation, float(parts["constant"]))
    if operation not in ("==", "!="):
        raise InputError(f"In {text[:60]!r}, a text can be compared only by == or !=.")
    return Factor(column, operation, parts["constant"][1:-1].strip())


def _formula(text: str, names: Sequence[str] | None) -> Formula:
    sides = _split(text, "~")
    if len(sides) != 2:
        raise InputError(f"The analysis {text[:60]!r} needs one ~. {_ALLOWED}")
    left, right = sides
    time = None
    survival = re.fullmatch(r"Surv\((.*)\)", left)
    if survival and len(arguments := _split(survival[1], ",")) == 2:
        time, left = _factor(arguments[0], names), arguments[1]
    outcome = _factor(left, names)
    terms = [
        tuple(_factor(factor, names) for factor in _split(term, ":"))
        for term in _split(right, "+")
        if term != "1"
    ]
    if time and (time.operation or not terms):
        raise InputError(f"In {text[:60]!r}, Surv needs a plain column of times, and a term.")
    if len({frozenset(term) for term in terms}) < len(terms) or (outcome,) in terms:
        raise InputError(f"The analysis {text[:60]!r} holds a term twice.")
    return Formula(text, outcome, time, terms)


def parse(analysis: str, names: Sequence[str] | None = None) -> list[Formula]:
    """The formulas between the semicolons. Given the table's `names`, it must have each column.

    >>> [str(factor) for factor in parse("log(pay) ~ age + sex:(hours > 40)")[0].factors]
    ['log(pay)', 'age', 'sex', 'hours > 40']
    """
    if len(analysis) > MAX_CHARACTERS:
        raise InputError(f"analysis can have at most {MAX_CHARACTERS:,} characters.")
    texts = list(dict.fromkeys(filter(None, _split(analysis, ";"))))
    if not 1 <= len(texts) <= MAX_ANALYSES:
        raise InputError(f"analysis must hold 1 to {MAX_ANALYSES} formulas, separated by ;.")
    return [_formula(text, names) for text in texts]
