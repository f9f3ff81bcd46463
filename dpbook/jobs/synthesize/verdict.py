"""Whether a copy is fit to use, overall and by column. It reads real rows: not for release.

Every rule compares the copy with its own table, in shares of rows or of what the real rows show.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dpbook.jobs.synthesize.comparison import BARS, STRONG, Comparison
from dpbook.jobs.synthesize.summary import ColumnVerdict, Score, TableVerdict
from dpbook.report import Level
from lib.runs.tables.likeness import MISSING
from lib.synth.tables import identifiers
from lib.synth.tables.cells import Cells, date_spellings, matches, number_spellings
from lib.synth.tables.generator import Generator

_GIVE_A_SCHEMA = (
    "Give public facts in a schema: the categories or codes of a code book, and the ranges of "
    "numbers. Then less of the budget goes to finding them. dry_run writes a schema to fill in."
)
_LESS_NOISE = "Leave less to the noise: drop the columns that you do not need, or raise epsilon."
_DECLARE_ORDER = "If an order always holds, declare it with relative_to in a schema."
_NAME_THE_PERSON = (
    "If one person has many rows, set person_column: without it their values are published."
)
# Where a flaw begins, and where it is grave. They are conventions: lower ones pass fewer copies.
_OVERSHOOT = (1, 10)  # of the farthest number, in widths of the real range
_SHIFT = (0.25, 0.5)  # of the mean, in real standard deviations
_SPREAD = (1.5, 2)  # the factor by which the standard deviation is off, either way
_DISTANCE = (0.1, 0.25)  # a column's total variation from the real one
_PAIRS_WORSE = (0.02, 0.1)  # how much further off pairs are than those of shuffled columns
_SKILL_KEPT = (0.85, 0.5)  # of what a model gains from the real rows' other columns
_MADE_UP = (0.01, 0.1)  # of a column with few values; one with many may make up the second share
# Shares of rows. A flaw begins at each of these.
_MISSED = 0.05  # real ones in a lost category, or beyond the copy's range
_NOT_CONSTANT = 0.005  # real ones that differ from a constant column
_OUT_OF_ORDER = 0.05  # synthetic ones that break an order,
_ORDER_EXCEPTIONS = 0.001  # which at most this share of real ones break
# Prediction is judged only if real rows gain this much in score, and the copy loses this much.
_LEAST_GAIN, _LEAST_LOSS = 0.05, 0.02

_PERSONAL = re.compile(
    r"(?i)^(person|patient|customer|client|employee|student|member|user|contact)?[\W_]?"
    r"(full|first|last|given|family|middle|maiden|nick|sur|fore|[fl])?[\W_]?name$"
    r"|(e-?mail|address|street|comments?|notes?|remarks?)$"
)
_MAIL_OR_SENTENCE = r"^\S+@\S+\.\w+$|\S+( +\S+){5}"
_FULL_NAME = r"^\p{Lu}[\pL'.-]*(,? \p{Lu}[\pL'.-]*){1,3}$"
_ANSWERS = {
    "fit": "The copy is fit to use, by every check made here.",
    "partly": "The copy is fit for some uses only.",
    "unfit": "The copy is not fit to use.",
    "unchecked": "The copy was not compared with a real table.",
}


class Flaw(NamedTuple):
    """A `grave` one makes its column unfit, or the whole copy if it has no column."""

    column: str | None
    grave: bool
    text: str
    remedy: str


def _identifies(name: str, column: pd.Series) -> bool:
    """Whether it holds identifiers, names or free text, which no copy should have."""
    cells = Cells.of(column)
    texts = cells.texts.filter(cells.position(MISSING) < 0)
    rows = int(np.sum(cells.position(MISSING)[cells.index] < 0))
    if len(texts) > BARS and (identifiers.NAME.search(name) or _PERSONAL.search(name)):
        return True
    if not len(texts):
        return False
    some = texts.slice(0, 1000)
    formats = number_spellings(some)[0]
    if np.mean((formats >= 0) | (date_spellings(some)[0] >= 0)) > 0.5:
        return len(texts) > 0.99 * rows and _numbered(texts)
    if len(texts) > BARS and matches(some, _MAIL_OR_SENTENCE).mean() > 0.5:
        return True
    return len(texts) > rows / (10 if matches(some, _FULL_NAME).mean() > 0.8 else 2)


def _numbered(texts: pa.Array) -> bool:
    """Whether distinct numbers are serials, or codes of one length, and so are not amounts."""
    whole = texts.filter(matches(texts, r"^\d{1,18}(\.0)?$"))
    if 2 * len(whole) <= len(texts):
        return False
    gaps = np.diff(np.sort(whole.cast(pa.float64()).to_numpy()))
    return bool(np.median([*gaps, 0]) <= 10 or len(set(map(len, whole.to_pylist()))) == 1)


def _distance_flaws(found: Comparison, name: str) -> Iterator[Flaw]:
    """Numbers that are few, and so far off that they would mislead a mean or a model."""
    if (widths := found.overshoot(name)) > _OVERSHOOT[0]:
        text = f"It has values beyond the real range by {widths:.3g} times that range's width."
        yield Flaw(name, widths > _OVERSHOOT[1], text, _GIVE_A_SCHEMA)
    shift, ratio = found.moments(name)
    if shift > _SHIFT[0]:
        text = f"Its mean is off by {shift:.2g} standard deviations."
        yield Flaw(name, shift > _SHIFT[1], text, _GIVE_A_SCHEMA)
    if ratio and (factor := max(ratio, 1 / ratio)) > _SPREAD[0]:
        text = f"Its standard deviation is {ratio:.2g} times the real one."
        yield Flaw(name, factor > _SPREAD[1], text, _GIVE_A_SCHEMA)


def _column_flaws(found: Comparison, name: str, listed: bool) -> Iterator[Flaw]:
    pair = found.columns[name]
    real, copy = pair.shares()
    remedy = _LESS_NOISE if listed else _GIVE_A_SCHEMA
    others = 1 - real[copy.argmax()]
    if copy.max() == 1 and others >= _NOT_CONSTANT:
        yield Flaw(name, True, f"It is constant, and {others:.1%} of real rows differ.", remedy)
    elif found.distance(name) > _DISTANCE[0]:
        text = f"{found.distance(name):.0%} of its cells would have to change to match the table."
        yield Flaw(name, found.distance(name) > _DISTANCE[1], text, remedy)
    lost = real[copy == 0].sum()
    if lost > _MISSED and not pair.ordered and copy.max() < 1:
        yield Flaw(name, False, f"It lacks the categories of {lost:.0%} of real rows.", remedy)
    if found.outside(name) > _MISSED:
        text = f"{found.outside(name):.0%} of real rows lie beyond its range."
        yield Flaw(name, False, text, remedy)
    real, copy = (numbers[~np.isnan(numbers)] for numbers in pair.numbers)
    if len(real) and len(copy):
        # New real rows would bring unseen values about as often as a value occurs just once.
        values, counts = np.unique(real, return_counts=True)
        novel = np.sum(counts == 1) / len(real)
        invented = np.mean(~np.isin(copy, values))
        few = len(values) <= BARS
        like_codes = few or (novel < 0.05 and np.all(values % 1 == 0))
        if like_codes and invented - novel > (_MADE_UP[0] if few else _MADE_UP[1]):
            text = f"{invented:.0%} of its values are made up, which matters if they are codes."
            yield Flaw(name, bool(few and invented > _MADE_UP[1]), text, _GIVE_A_SCHEMA)


def _pair_flaws(found: Comparison) -> Iterator[Flaw]:
    links = sorted(found.links().items(), key=lambda link: -abs(link[1][1] - link[1][2]))
    strong = [pair for pair, (_, real, _) in links if abs(real) >= STRONG]
    lost = []
    told: set[str] = set()
    for (a, b), (measure, real, copy) in links:
        weakened = abs(real) >= STRONG and copy / real < 0.5
        if weakened:
            lost.append(f"{a!r} with {b!r}, from {real:.2f} to {copy:z.2f}")
        if weakened or abs(copy) - abs(real) >= STRONG:
            for name in {a, b} - told:
                other = b if name == a else a
                text = f"Its {measure} with {other!r} is {copy:z.2f}, and {real:z.2f} in the table."
                yield Flaw(name, False, text, _LESS_NOISE)
            told |= {a, b}
    if lost:
        text = f"Of {len(strong)} strong links between columns, {len(lost)} lost over half their "
        text += f"strength. The worst is {lost[0]}."
        yield Flaw(None, 2 * len(lost) > len(strong), text, _LESS_NOISE)
    distance = found.pair_distance
    shuffled = found.shuffled_distance
    if distance > shuffled + _PAIRS_WORSE[0]:
        text = f"Pairs of columns are further from the table ({distance:.0%}) than its own "
        text += f"columns would be if shuffled ({shuffled:.0%})."
        yield Flaw(None, distance > shuffled + _PAIRS_WORSE[1], text, _LESS_NOISE)


def _order_flaws(found: Comparison) -> Iterator[Flaw]:
    """A number or date that is never below another in the table, and is so in the copy."""
    numbers = {name: pair.numbers for name, pair in found.columns.items() if pair.ordered}
    for a in numbers:
        for b in numbers:
            real, copy = (np.mean(x < y) for x, y in zip(numbers[a], numbers[b], strict=True))
            if real <= _ORDER_EXCEPTIONS and copy > _OUT_OF_ORDER:
                text = f"It is below {b!r} in {copy:.0%} of rows, and in {real:.1%} of real ones."
                yield Flaw(a, False, text, _DECLARE_ORDER)
                break


def _prediction_flaws(target: str, scores: list[Score]) -> Iterator[Flaw]:
    if not scores:
        yield Flaw(
            None, True, f"Too little is left to predict the target {target!r}.", _GIVE_A_SCHEMA
        )
        return
    measure = next(name for name in ("auc", "r2", "accuracy") if name in scores[0])
    copy, real, blind = (float(score[measure]) for score in scores)
    kept = (copy - blind) / max(real - blind, 1e-9)
    if real - copy > _LEAST_LOSS and real - blind > _LEAST_GAIN and kept < _SKILL_KEPT[0]:
        text = f"A model of {target!r} that learns from the copy has {measure} {copy:.2f}. From "
        text += f"real rows it has {real:.2f}, and with no other column {blind:z.2f}."
        yield Flaw(None, kept < _SKILL_KEPT[1], text, _LESS_NOISE)


class Fitness:
    """`fit` is `fit`, `partly`, `unfit`, or `unchecked` where there is nothing to compare."""

    def __init__(
        self,
        generator: Generator,
        real: pd.DataFrame | None,
        found: Comparison | None,
        target: str | None,
        scores: list[Score],
    ) -> None:
        self.facts = facts = generator.facts
        self.names = list(generator.schema["columns"])
        self.found = found
        drawn = generator.sample(1000, rng=np.random.default_rng(0), text=True)
        self.kept = [str(name) for name in drawn]
        self.flaws = [
            Flaw(name, True, "It was dropped.", _GIVE_A_SCHEMA)
            for name, note in facts["notes"].items()
            if name not in self.kept and real is not None
            if not (note.startswith(identifiers.NOTE) or _identifies(name, real[name]))
        ]
        if not self.kept:
            self.flaws.append(Flaw(None, True, "No column is left, and so no row.", _LESS_NOISE))
        elif target and target not in self.kept:
            self.flaws.append(
                Flaw(None, True, f"The target {target!r} was dropped.", _GIVE_A_SCHEMA)
            )
        if self.kept and len(drawn.drop_duplicates()) == 1:
            self.flaws.append(Flaw(None, True, "All its rows are the same.", _NAME_THE_PERSON))
        if found:
            for name in found.columns:
                listed = {"values", "min", "bins"} & set(facts["given"][name])
                self.flaws += _column_flaws(found, name, bool(listed))
            for name in found.extremes:
                self.flaws += _distance_flaws(found, name)
            if found.pairs:
                self.flaws += [*_pair_flaws(found), *_order_flaws(found)]
            if target in found.columns and len(self.names) > 1:
                self.flaws += _prediction_flaws(target, scores)
        self.fit = self._overall(target)

    def _overall(self, target: str | None) -> str:
        """A grave flaw in the whole, the target or over a quarter of the columns makes it unfit."""
        grave = {flaw.column for flaw in self.flaws if flaw.grave}
        if grave & {None, target} or 4 * len(grave) > len(grave | {*self.kept}):
            return "unfit"
        if not self.found:
            return "unchecked"
        return "partly" if self.flaws else "fit"

    @property
    def level(self) -> Level:
        return "good" if self.fit == "fit" else "bad" if self.fit == "unfit" else "caution"

    def column(self, name: str) -> ColumnVerdict:
        flaws = [flaw for flaw in self.flaws if flaw.column == name]
        fit = "left out" if name not in self.kept else "fit" if self.found else "unchecked"
        if flaws:
            fit = "unfit" if any(flaw.grave for flaw in flaws) else "partly"
        return {"fit": fit, "problems": [flaw.text for flaw in flaws]}

    def reasons(self) -> list[str]:
        whole = [flaw for flaw in self.flaws if flaw.column is None]
        reasons = [flaw.text for flaw in sorted(whole, key=lambda flaw: not flaw.grave)]
        for fit, words in {"unfit": "Unfit", "partly": "Partly fit"}.items():
            names = [repr(name) for name in self.names if self.column(name)["fit"] == fit]
            more = f" and {len(names) - 8} more" if len(names) > 8 else ""
            if names:
                reasons.append(f"{words} columns: {', '.join(names[:8])}{more}.")
        return reasons

    def advice(self) -> list[str]:
        return list(dict.fromkeys(flaw.remedy for flaw in self.flaws))

    def summary(self) -> TableVerdict:
        return {
            "fit": self.fit,
            "answer": _ANSWERS[self.fit],
            "reasons": self.reasons(),
            "advice": self.advice(),
            "columns": {name: self.column(name) for name in self.names},
        }
