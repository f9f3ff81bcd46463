"""A few regressions, fitted to the real rows and to the copy. None of it is for release.

They show the holder what becomes of an analyst who takes the copy for the table.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpbook.jobs.synthesize.comparison import ComparedColumn, Comparison

_OUTCOMES, _PREDICTORS = 3, 4  # regressions, and the columns that each one has as predictors
_LEVELS = 4  # of a category that get a term, besides the commonest
_FEWEST_ROWS = 30  # real ones, in a level and for each term of a regression
_Z = 1.96  # half the width of a 95% interval, in standard errors

#: Each term's name, with its values in the real rows and in the copy. NaN is an empty cell.
Features = dict[str, list[NDArray]]


class Coefficient(NamedTuple):
    estimate: float
    low: float
    high: float


class Term(NamedTuple):
    name: str
    real: Coefficient
    copy: Coefficient

    @property
    def covered(self) -> bool:
        return self.copy.low <= self.real.estimate <= self.copy.high

    @property
    def reversed(self) -> bool:
        """Whether it is significant in both tables, with opposite signs."""
        return self.real.high < 0 < self.copy.low or self.copy.high < 0 < self.real.low


class Regression(NamedTuple):
    outcome: str
    terms: list[Term]

    @property
    def n_reversed(self) -> int:
        return sum(term.reversed for term in self.terms)

    def place(self, value: float) -> str:
        """Where `value` lies across a plot that holds zero and every interval, with margins."""
        ends = [0.0, *(end for term in self.terms for end in (*term.real, *term.copy))]
        return f"{0.05 + 0.9 * (value - min(ends)) / (np.ptp(ends) or 1):.1%}"


def least_squares(x: NDArray, y: NDArray) -> list[Coefficient]:
    """The slopes, with robust (HC0) intervals. There are none if the rows do not determine them."""
    complete = ~np.isnan(x).any(1) & ~np.isnan(y)
    x = np.column_stack([np.ones(len(x)), x])[complete]
    y = y[complete]
    if len(x) < _FEWEST_ROWS * x.shape[1] or np.linalg.matrix_rank(x) < x.shape[1]:
        return []
    inverse = np.linalg.pinv(x)
    fitted = inverse @ y
    margins = _Z * np.sqrt(inverse**2 @ (y - x @ fitted) ** 2)
    return [Coefficient(b, b - m, b + m) for b, m in np.c_[fitted, margins][1:].tolist()]


def _features(name: str, pair: ComparedColumn) -> Features:
    """A number in real standard deviations, or indicators of a category's commoner levels."""
    sides = [pair.real_values, pair.synthetic_values]
    if pair.ordered:
        known = sides[0][~np.isnan(sides[0])]
        if 2 * len(known) < len(sides[0]) or not np.ptp(known):
            return {}
        return {name: [(side - known.mean()) / known.std() for side in sides]}
    empty = pair.labels.index("(empty)")
    counts = np.bincount(pair.real, minlength=len(pair.labels))[:empty]
    if 2 * counts.sum() < len(pair.real):
        return {}
    return {
        f"{name} = {pair.labels[level]}": [np.where(s == empty, np.nan, s == level) for s in sides]
        for level in np.argsort(-counts, kind="stable")[1 : 1 + _LEVELS]
        if counts[level] >= _FEWEST_ROWS and level in pair.synthetic
    }


def _regression(outcome: Features, predictors: Features) -> Regression:
    name, sides = next(iter(outcome.items()))
    fits = [
        least_squares(np.column_stack([x[i] for x in predictors.values()]), y / np.nanstd(sides[0]))
        for i, y in enumerate(sides)
    ]
    return Regression(name, list(map(Term, predictors, *fits)))


def regressions(found: Comparison, target: str | None) -> list[Regression]:
    """The first outcome is the target. All other columns are drawn by lot, and not by their fit."""
    usable = {name: f for name, pair in found.columns.items() if (f := _features(name, pair))}
    if len(usable) < 2:
        return []
    rng = np.random.default_rng(0)
    names = list(usable)
    rng.shuffle(names)
    fitted = []
    for outcome in sorted(names, key=lambda name: name != target)[: 2 * _OUTCOMES]:
        others = [name for name in names if name != outcome]
        rng.shuffle(others)
        predictors = {term: x for name in others[:_PREDICTORS] for term, x in usable[name].items()}
        fitted.append(_regression(usable[outcome], predictors))
    return [regression for regression in fitted if regression.terms][:_OUTCOMES]
