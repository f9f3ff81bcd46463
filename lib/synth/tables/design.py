"""From a formula and a table's cells to the rows of a regression.

The categories, the kind of model, the scales and the periods come from the generator and its
copy. So a real row's numbers depend on that row alone, and no cell can raise an error.
"""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lib.dp.checks import Floats
from lib.synth.analysis import Unanswerable
from lib.synth.regression import Family, Rows
from lib.synth.tables.cells import Cells, NumberFormat
from lib.synth.tables.column import OTHER
from lib.synth.tables.formula import COMPARISONS, Factor, Formula
from lib.synth.tables.schema import Schema

MAX_TERMS = 40
PERIODS = 4  # of a hazard. More: nearer to Cox's model, and more noise
_LEAST_COPY_ROWS = 100

Table = Mapping[str, Cells]


class Design:
    """A formula, as the `copy` says to read it. A row with a cell that it cannot use is left out.

    Raises `Unanswerable` if the copy cannot carry the formula.
    """

    def __init__(self, formula: Formula, schema: Schema, copy: Table) -> None:
        self.formula = formula
        self.schema = schema
        for factor in formula.factors:
            self._check(factor, copy)
        usable = np.isfinite([self._values(f, copy) for f in formula.factors]).all(0)
        if usable.sum() < _LEAST_COPY_ROWS:
            raise Unanswerable("Almost no row of the copy has a usable cell in all these columns.")
        self._seen = {f: np.unique(self._values(f, copy)[usable]) for f in formula.factors}
        for factor, seen in self._seen.items():
            if len(seen) < 2:
                raise Unanswerable(f"{factor} never varies in the copy. A schema may help.")
        self._binary = len(self._seen[formula.outcome]) == 2
        if not self._binary and (formula.time or self._words(formula.outcome)):
            raise Unanswerable(f"{formula.outcome} has over two values. Compare it with one.")
        self.family: Family = "logistic" if self._binary and formula.terms else "linear"
        #: Whether the outcome is an event or none. A number's mean counts its rare values too.
        self._is_event = self._binary and bool(formula.terms or self._words(formula.outcome))
        self._check_products()

        if sum(math.prod(len(self._levels(f)) for f in term) for term in formula.terms) > MAX_TERMS:
            raise Unanswerable(f"With its categories, the model has over {MAX_TERMS} terms.")
        #: For each slope, its factors, each with the category that it marks or with None.
        self._slopes = [
            list(zip(term, levels, strict=True))
            for term in formula.terms
            for levels in product(*map(self._levels, term))
        ]
        x, y, time = self._read(copy)
        self._centre, self._spread = x.mean(0), x.std(0)
        if not y.any() or not self._spread.all():
            raise Unanswerable("The copy has no row with one of these combinations of values.")
        if formula.time:
            self.family = "hazards"
            ends = np.unique(np.quantile(time[y == 1], np.arange(1, PERIODS) / PERIODS))
            self._starts = np.r_[0, ends[(ends > 0) & (ends < time[y == 1].max())]]
            self._time_unit = time.sum() / y.sum() or 1.0

    def _check(self, factor: Factor, copy: Table) -> None:
        if factor.column not in copy:
            raise Unanswerable("The copy lacks one of these columns. Describe it in a schema.")
        if isinstance(factor.constant, str) and factor.operation in COMPARISONS:
            if self.schema[factor.column].other and factor.constant.lower() == OTHER:
                raise Unanswerable(f"{OTHER} stands for many values. Compare with a listed one.")
            if (copy[factor.column].position([factor.constant]) < 0).all():
                raise Unanswerable(f"In the copy, {factor.column} is never {factor.constant!r}.")
        elif self.schema[factor.column].kind == "date":
            raise Unanswerable(f"{factor.column} is a date. Give a column of numbers instead.")
        elif factor == self.formula.time and self._words(factor):
            raise Unanswerable(f"{factor.column} holds words, and not times.")

    def _check_products(self) -> None:
        """`x:g` is each category's slope less the first one's, which the model must then have."""
        listed = {frozenset(term) for term in self.formula.terms}
        for term in self.formula.terms:
            for factor in filter(self._words, term):
                rest = [other for other in term if other != factor]
                if rest and frozenset(rest) not in listed:
                    raise Unanswerable(f"Add the term {':'.join(map(str, rest))} to the formula.")

    def _words(self, factor: Factor) -> list[str]:
        """Its categories in order, or none if it is a number. The stand-in is no category."""
        column = self.schema[factor.column]
        if factor.operation or column.kind != "category":
            return []
        texts = [text for text in column.texts if text != column.stand_in]
        numbers = NumberFormat.of("0").read(pa.array(texts, pa.large_string()))
        return sorted(texts) if np.isnan(numbers).any() else []

    def _levels(self, factor: Factor) -> list[float | None]:
        """The categories that get a slope: all but the first."""
        return self._seen[factor][1:].tolist() if self._words(factor) else [None]

    def _values(self, factor: Factor, table: Table) -> Floats:
        """Each row's number, or the place of its category. Not finite if it has neither."""
        cells = table[factor.column]
        if words := self._words(factor):
            places = cells.position(words)
            return np.where(places < 0, np.nan, places)[cells.index]
        values = NumberFormat.of("0").read(cells.texts)
        if self.schema[factor.column].kind in ("integer", "float"):
            values = self.schema[factor.column].read(cells.texts)
        if factor.operation in COMPARISONS:
            compare = COMPARISONS[factor.operation]
            if isinstance(factor.constant, str):
                met = compare(cells.position([factor.constant]), 0)
                values = np.where(cells.position([""]) < 0, met, np.nan)
            else:
                values = np.where(np.isnan(values), np.nan, compare(values, factor.constant))
        elif factor.operation:
            with np.errstate(all="ignore"):
                values = np.log(values) if factor.operation == "log" else np.log1p(values)
        return values[cells.index]

    def usable(self, table: Table) -> NDArray[np.bool_]:
        """Which rows the formula can use."""
        tests = []
        for factor, seen in self._seen.items():
            values = self._values(factor, table)
            listed = self._words(factor) or (factor == self.formula.outcome and self._is_event)
            tests.append(np.isin(values, seen) if listed else np.isfinite(values))
            if factor == self.formula.time:
                tests.append(values >= 0)
        return np.all(tests, 0)

    def _read(self, table: Table) -> tuple[Floats, Floats, Floats]:
        """The terms, outcome and time of each usable row."""
        outcome = self.formula.outcome
        values = {factor: self._values(factor, table) for factor in self._seen}
        y = values[outcome]
        time = values[self.formula.time] if self.formula.time else np.ones(len(y))
        usable = self.usable(table)
        x = np.ones((len(y), len(self._slopes)))
        with np.errstate(all="ignore"):
            for j, slope in enumerate(self._slopes):
                for factor, level in slope:
                    x[:, j] *= values[factor] if level is None else values[factor] == level
        if self._is_event:
            y = (y == self._seen[outcome][1]).astype(float)
        return x[usable], y[usable], time[usable]

    def rows(self, table: Table) -> Rows:
        """The usable rows, with each term standardised as in the copy."""
        x, y, time = self._read(table)
        with np.errstate(all="ignore"):
            x = (x - self._centre) / self._spread
            if self.family != "hazards":
                return Rows(self.family, x, y[:, None], time[:, None])
            lengths = np.diff(self._starts, append=np.inf)
            exposure = (time[:, None] - self._starts).clip(0, lengths) / self._time_unit
        period = np.searchsorted(self._starts[1:], time)
        events = y[:, None] * (period[:, None] == np.arange(len(lengths)))
        return Rows(self.family, x, events, exposure)

    def _label(self, factor: Factor, value: float) -> str:
        words = self._words(factor)
        return words[int(value)] if words else f"{value:g}"

    def _name(self, factor: Factor, level: float | None) -> str:
        if level is None:
            return str(factor)
        first = self._label(factor, self._seen[factor][0])
        return f"{factor}[{self._label(factor, level)} vs {first}]"

    @property
    def terms(self) -> dict[str, Floats]:
        """Each reported term, with the weights that give it from the coefficients of `rows`."""
        periods = len(self._starts) if self.family == "hazards" else 1
        weights = np.hstack([np.zeros((len(self._spread), periods)), np.diag(1 / self._spread)])
        names = [":".join(self._name(*part) for part in slope) for slope in self._slopes]
        terms = dict(zip(names, weights, strict=True))
        if self.family == "hazards":
            return terms
        return {"Intercept": np.r_[1, -self._centre / self._spread]} | terms

    @property
    def scale(self) -> str:
        """What the coefficients add up to."""
        outcome = self.formula.outcome
        if not self._is_event:
            return f"mean of {outcome}"
        event = f"{outcome} = {self._label(outcome, self._seen[outcome][1])}"
        kind = {"linear": "share", "logistic": "log odds", "hazards": "log hazard"}[self.family]
        return f"{kind} of {outcome if outcome.operation in COMPARISONS else event}"
