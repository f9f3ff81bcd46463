"""A few regressions, fitted to the real rows and to the copy. None of it is for release.

They show the holder what becomes of an analyst who takes the copy for the table.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpbook.jobs.synthesize.comparison import ComparedColumn, Comparison
from lib.synth.analysis import Unanswerable
from lib.synth.tables.cells import Cells
from lib.synth.tables.design import Design, Table
from lib.synth.tables.formula import parse
from lib.synth.tables.generator import Estimate
from lib.synth.tables.schema import Schema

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
    #: The published estimate, if the term is a named analysis's and has one.
    named: Coefficient | None = None

    def place(self, value: float) -> str:
        """Where `value` lies across a plot that holds every interval, with zero in the middle."""
        reach = np.abs([*self.real, *self.copy, *(self.named or [])]).max()
        return f"{0.5 + 0.45 * value / (reach or 1):.1%}"

    @property
    def covered(self) -> bool:
        return self.copy.low <= self.real.estimate <= self.copy.high

    @property
    def missed(self) -> bool:
        """Whether it has a published interval, which does not hold the real coefficient."""
        return bool(self.named and not self.named.low <= self.real.estimate <= self.named.high)

    @property
    def reversed(self) -> bool:
        """Whether it is significant in both tables, with opposite signs."""
        return self.real.high < 0 < self.copy.low or self.copy.high < 0 < self.real.low


class Regression(NamedTuple):
    #: Its outcome, or its formula.
    title: str
    terms: list[Term]

    @property
    def n_reversed(self) -> int:
        return sum(term.reversed for term in self.terms)

    @property
    def n_covered(self) -> int:
        return sum(term.covered for term in self.terms)

    @property
    def misleads(self) -> bool:
        wrong = any(term.reversed or term.missed for term in self.terms)
        return wrong or 2 * self.n_covered < len(self.terms)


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


def _without_privacy(design: Design, table: Table) -> list[Coefficient]:
    """Each of the design's terms, with a robust (sandwich) interval."""
    rows = design.rows(table)
    theta = rows.fit()
    weights = np.array(list(design.terms.values()))
    influence = rows.scores(theta) @ np.linalg.solve(rows.hessian(theta), weights.T)
    margins = _Z * np.linalg.norm(influence, axis=0) / len(rows)
    return [Coefficient(b, b - m, b + m) for b, m in np.c_[weights @ theta, margins].tolist()]


def named_regressions(
    estimates: list[Estimate], schema: Schema, real: pd.DataFrame, copy: pd.DataFrame
) -> list[Regression]:
    """The named analyses that both tables can carry, beside their latest estimates."""
    published = {
        (row["analysis"], row["term"]): Coefficient(row["estimate"], row["low"], row["high"])
        for row in estimates
        if row["estimate"] is not None and row["low"] is not None and row["high"] is not None
    }
    fitted = []
    for text in dict.fromkeys(analysis for analysis, _ in published):
        (formula,) = parse(text, list(real))
        used = {factor.column for factor in formula.factors}
        tables = [{name: Cells.of(table[name]) for name in used} for table in (real, copy)]
        with suppress(Unanswerable, np.linalg.LinAlgError), np.errstate(all="ignore"):
            design = Design(formula, schema, tables[1])
            fits = [_without_privacy(design, table) for table in tables]
            if np.isfinite(fits).all():
                named = [published.get((text, term)) for term in design.terms]
                fitted.append(Regression(text, list(map(Term, design.terms, *fits, named))))
    return fitted
