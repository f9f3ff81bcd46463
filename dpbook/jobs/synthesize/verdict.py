"""Whether a copy is fit to use, overall and by column. It reads real rows: not for release.

Every rule compares the copy with its own table, in shares of rows or of what the real rows show.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dpbook.jobs.synthesize.comparison import BARS, STRONG, ComparedColumn, Comparison
from dpbook.jobs.synthesize.summary import ColumnVerdict, Score, TableVerdict
from dpbook.report import Level
from lib.runs.tables.likeness import EMAIL, MISSING
from lib.synth.tables import identifiers
from lib.synth.tables.cells import Cells, date_spellings, matches, number_spellings
from lib.synth.tables.generator import Generator
from lib.synth.tables.settings import FitSettings

_GIVE_A_SCHEMA = (
    "Give public facts in a schema: the categories or codes of a code book, and the ranges of "
    "numbers. Then less of the budget goes to finding them. dry_run writes a schema to fill in."
)
_LIST_THE_CATEGORIES = (
    "If a code book lists a column's categories, give them as its values in a schema. Otherwise "
    "merge its rare categories into larger groups first."
)
_LESS_NOISE = "Leave less to the noise: drop the columns that you do not need, or raise epsilon."
_NARROW_THE_RANGE = (
    "Noise puts rows in bins that the table leaves empty. Narrow the range in your schema as far "
    "as public facts allow, or raise epsilon."
)
_MEND_THE_SCHEMA = (
    "Your schema is at fault for {}: the flaws are there with no noise at all, so a larger epsilon "
    "would not help. List all the categories or codes. For a number, give more bins, or only its "
    "kind, so that bins are found."
)
_BEST_METHOD = FitSettings.model_fields["method"].default
_CHANGE_THE_METHOD = f"Use method {_BEST_METHOD}, which is the most accurate."
_DECLARE_ORDER = "If an order always holds, declare it in a schema, with relative_to and min: 0."
_DECLARE_NEVER = (
    "If it is publicly known that two values never go together, say so in a schema, with never."
)
_GIVE_LESS = (
    "The generator knows little about a small group. Draw from it again, at no cost, with fewer or "
    "commoner given values."
)
_NAME_THE_PERSON = (
    "If one person has many rows, set person_column: without it their values are published."
)
# Where a flaw begins, and where it is grave. They are conventions: lower ones pass fewer copies.
_OVERSHOOT = (1, 10)  # of the farthest number, in widths of the real range
_SHIFT = (0.25, 0.5)  # of the mean, in real standard deviations
_SPREAD = (1.5, 2)  # the factor by which the standard deviation is off, either way
_DISTANCE = (0.1, 0.25)  # a column's total variation from the real one
_REST_SHARE = (1.5, 2)  # the factor by which the share of rows that are not 0 is off, either way
_REST_DISTANCE = (0.1, 0.25)  # between those rows' distribution functions, beyond chance
_PAIRS_WORSE = (0.02, 0.1)  # how much further off pairs are than those of shuffled columns
UNSEEN = (0.02, 0.5)  # the share of rows with a pair of values that no real row has
_SKILL_KEPT = (0.85, 0.5)  # of what a model gains from the real rows' other columns
_MADE_UP = (0.01, 0.1)  # of a column with few values; one with many may make up the second share
# Shares of rows. A flaw begins at each of these.
_MISSED = 0.05  # real ones in a lost category, or beyond the copy's range
_NOT_CONSTANT = 0.005  # real ones that differ from a constant column
_OUT_OF_ORDER = 0.05  # synthetic ones that break an order,
_ORDER_EXCEPTIONS = 0.001  # which at most this share of real ones break
_FEWEST_REST = 100  # real rows that are not 0; fewer say too little to be judged alone
_CHANCE = 1.36  # the 95% point of Kolmogorov's distribution
# Prediction is judged only if real rows gain this much in score, and the copy loses this much.
_LEAST_GAIN, _LEAST_LOSS = 0.05, 0.02

_PERSONAL = re.compile(
    r"(?i)^(person|patient|customer|client|employee|student|member|user|contact)?[\W_]?"
    r"(full|first|last|given|family|middle|maiden|nick|sur|fore|[fl])?[\W_]?name$"
    r"|(e-?mail|address|street|comments?|notes?|remarks?)$"
)
_MAIL_OR_SENTENCE = rf"^{EMAIL.pattern}$|\S+( +\S+){{5}}"
_FULL_NAME = r"^\p{Lu}[\pL'.-]*(,? \p{Lu}[\pL'.-]*){1,3}$"
_ANSWERS = {
    "fit": "The copy passed every check of its columns and their pairs.",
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


def listed(names: list[str], most: int = 8) -> str:
    """The first names, in quotes.

    >>> listed(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def _identifies(name: str, column: pd.Series) -> bool:
    """Whether it holds identifiers, names or free text, which no copy should have."""
    cells = Cells.of(column)
    texts = cells.texts.filter(cells.position(MISSING) < 0)
    rows = int(np.sum(cells.position(MISSING)[cells.index] < 0))
    if len(texts) > BARS and (identifiers.is_named(name) or _PERSONAL.search(name)):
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


def _distance_flaws(found: Comparison, name: str, remedy: str) -> Iterator[Flaw]:
    """Numbers that are few, and so far off that they would mislead a mean or a model."""
    if (widths := found.overshoot(name)) > _OVERSHOOT[0]:
        text = f"It has values beyond the real range by {widths:.3g} times that range's width."
        yield Flaw(name, widths > _OVERSHOOT[1], text, remedy)
    shift, ratio = found.moments(name)
    if shift > _SHIFT[0]:
        text = f"Its mean is off by {shift:.2g} standard deviations."
        yield Flaw(name, shift > _SHIFT[1], text, remedy)
    if ratio and (factor := max(ratio, 1 / ratio)) > _SPREAD[0]:
        text = f"Its standard deviation is {ratio:.2g} times the real one."
        yield Flaw(name, factor > _SPREAD[1], text, remedy)


def _rest_flaws(pair: ComparedColumn, name: str, remedy: str) -> Iterator[Flaw]:
    """A column that is mostly 0, or mostly empty, can match overall and be wrong in the rest."""
    rest = pair.rest()
    if rest is None or len(rest[0]) < _FEWEST_REST or not len(rest[1]):
        return
    real, copy = map(np.sort, rest)
    shares = len(real) / len(pair.real), len(copy) / len(pair.synthetic)
    if (factor := max(shares) / min(shares)) > _REST_SHARE[0]:
        text = f"{shares[1]:.1%} of its rows have a number other than its commonest value, and "
        text += f"{shares[0]:.1%} of real ones do."
        yield Flaw(name, factor > _REST_SHARE[1], text, remedy)
    below = [np.searchsorted(side, np.r_[real, copy], "right") / len(side) for side in (real, copy)]
    gap = np.abs(below[0] - below[1]).max()
    excess = gap - _CHANCE * np.sqrt(1 / len(real) + 1 / len(copy))
    if excess > _REST_DISTANCE[0]:
        text = f"Its commonest value aside, at least {gap:.0%} of its numbers would have to change "
        text += "to match the table."
        yield Flaw(name, bool(excess > _REST_DISTANCE[1]), text, remedy)


def _column_flaws(found: Comparison, name: str, remedy: str) -> Iterator[Flaw]:
    pair = found.columns[name]
    real, copy = pair.shares()
    others = 1 - real[copy.argmax()]
    if copy.max() == 1 and others >= _NOT_CONSTANT:
        yield Flaw(name, True, f"It is constant, and {others:.1%} of real rows differ.", remedy)
    elif found.distance(name) > _DISTANCE[0]:
        text = f"{found.distance(name):.0%} of its cells would have to change to match the table."
        yield Flaw(name, found.distance(name) > _DISTANCE[1], text, remedy)
    lost = real[copy == 0].sum()
    stand_in = found.schema[name].stand_in
    if stand_in and name in found.lost and (share := found.lost[name].share) > _MISSED:
        # The distance takes the stand-in for a match, so this flaw must be as grave as that one.
        text = f"It lacks the categories of {share:.0%} of real rows, and has {stand_in} for them."
        yield Flaw(name, share > _DISTANCE[1], text, _LIST_THE_CATEGORIES)
    elif lost > _MISSED and not pair.ordered and copy.max() < 1:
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
            yield Flaw(name, bool(few and invented > _MADE_UP[1]), text, remedy)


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


def _unseen_flaws(found: Comparison) -> Iterator[Flaw]:
    """Rows that could not be real, such as those of pregnant men."""
    if (share := found.unseen_share) > UNSEEN[0]:
        _, first, a, second, b = found.unseen[0]
        text = f"{share:.0%} of its rows have a pair of values that no real row has. The commonest "
        text += f"is {first!r} {a[:40]} with {second!r} {b[:40]}."
        yield Flaw(None, share > UNSEEN[1], text, _DECLARE_NEVER)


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


def group_flaws(group: Comparison | None, names: list[str]) -> Iterator[Flaw]:
    """Of rows drawn with `given`. `group` compares them with the real rows that have those values.

    None is grave, since the generator that is released with them may be sound.
    """
    for name in names:
        if group is None:
            text = "It could not be checked, since no real row has the given values."
            yield Flaw(name, False, text, _GIVE_LESS)
        elif (distance := group.distance(name)) > _DISTANCE[0]:
            text = f"Among rows with the given values, {distance:.0%} of its cells would have to "
            yield Flaw(name, False, text + "change to match the table.", _GIVE_LESS)


class Skill(NamedTuple):
    """The score of a model that learns from the copy, from real rows, and from no other column."""

    measure: str
    copy: float
    real: float
    blind: float

    @classmethod
    def of(cls, scores: list[Score]) -> "Skill":
        measure = next(name for name in ("auc", "r2", "accuracy") if name in scores[0])
        return cls(measure, *(float(score[measure]) for score in scores))

    @property
    def judged(self) -> bool:
        return self.real - self.blind > _LEAST_GAIN

    @property
    def kept(self) -> float:
        """The copy's share of what real rows gain. A loss that is very small counts as none."""
        if not self.judged or self.real - self.copy <= _LEAST_LOSS:
            return 1.0
        return (self.copy - self.blind) / (self.real - self.blind)

    @property
    def enough(self) -> bool:
        return self.kept >= _SKILL_KEPT[0]


def _prediction_flaws(target: str, scores: list[Score]) -> Iterator[Flaw]:
    if not scores:
        yield Flaw(
            None, True, f"Too little is left to predict the target {target!r}.", _GIVE_A_SCHEMA
        )
    elif not (skill := Skill.of(scores)).enough:
        measure, copy, real, blind = skill
        text = f"A model of {target!r} that learns from the copy has {measure} {copy:.2f}. From "
        text += f"real rows it has {real:.2f}, and with no other column {blind:z.2f}."
        yield Flaw(None, skill.kept < _SKILL_KEPT[1], text, _LESS_NOISE)


class Fitness:
    """`fit` is `fit`, `partly`, `unfit`, or `unchecked` where there is nothing to compare."""

    def __init__(
        self,
        generator: Generator,
        real: pd.DataFrame | None,
        found: Comparison | None,
        target: str | None,
        scores: list[Score],
        more_flaws: Iterable[Flaw] = (),
    ) -> None:
        self.facts = facts = generator.facts
        self.names = list(generator.schema["columns"])
        self.found = found
        self.target = target
        #: The columns whose categories or range the user's schema gave.
        self.given = [n for n in self.names if {"values", "min", "bins"} & set(facts["given"][n])]
        drawn = generator.sample(1000, rng=np.random.default_rng(0), text=True)
        self.kept = [str(name) for name in drawn]
        self.flaws = [
            Flaw(name, True, "It was dropped.", _GIVE_A_SCHEMA)
            for name, note in facts["notes"].items()
            if name not in self.kept and real is not None
            if not (note.startswith(identifiers.NOTE) or _identifies(name, real[name]))
        ]
        if not self.kept:
            self.flaws.append(Flaw(None, True, "No column is left, and so no row.", _GIVE_A_SCHEMA))
        elif target and target not in self.kept:
            self.flaws.append(
                Flaw(None, True, f"The target {target!r} was dropped.", _GIVE_A_SCHEMA)
            )
        if self.kept and len(drawn.drop_duplicates()) == 1:
            remedy = _LESS_NOISE if set(self.kept) <= set(self.given) else _GIVE_A_SCHEMA
            if not facts["person_column"] and (real is None or real.duplicated().mean() > 0.5):
                remedy = _NAME_THE_PERSON
            self.flaws.append(Flaw(None, True, "All its rows are the same.", remedy))
        if found:
            self.flaws += self._blame_the_schema(found, list(self._differences(found, scores)))
        self.flaws += more_flaws
        self.fit = self._overall(target)

    def _differences(self, found: Comparison, scores: list[Score]) -> Iterator[Flaw]:
        for name, pair in found.columns.items():
            remedy = _LESS_NOISE if name in self.given else _GIVE_A_SCHEMA
            yield from _column_flaws(found, name, remedy)
            yield from _rest_flaws(pair, name, remedy)
            if name in found.extremes:
                remedy = _NARROW_THE_RANGE if name in self.given else _GIVE_A_SCHEMA
                yield from _distance_flaws(found, name, remedy)
        if found.pairs:
            yield from _pair_flaws(found)
            yield from _unseen_flaws(found)
            yield from _order_flaws(found)
        if self.target in found.columns and len(self.names) > 1:
            yield from _prediction_flaws(self.target, scores)

    def _blame_the_schema(self, found: Comparison, flaws: list[Flaw]) -> list[Flaw]:
        """Where the real rows are flawed as soon as they are binned, less noise is no remedy."""
        if not (flaws and self.given):
            return flaws
        exact = found.without_noise()
        scores = exact.scores(self.target) if self.target in exact.columns else []
        rules = _DECLARE_ORDER, _DECLARE_NEVER
        spoilt = {f.column for f in self._differences(exact, scores) if f.remedy not in rules}
        names = [name for name in self.given if name in spoilt]
        if not names:
            return flaws
        remedy = _MEND_THE_SCHEMA.format(listed(names))
        blamed = {*names} | (spoilt & {None})
        return [
            flaw._replace(remedy=remedy)
            if flaw.column in blamed and flaw.remedy not in rules
            else flaw
            for flaw in flaws
        ]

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
            names = [name for name in self.names if self.column(name)["fit"] == fit]
            if names:
                reasons.append(f"{words} columns: {listed(names)}.")
        return reasons

    def advice(self) -> list[str]:
        remedies = [flaw.remedy for flaw in sorted(self.flaws, key=lambda flaw: not flaw.grave)]
        if self.facts["method"] != _BEST_METHOD:
            noise = (_LESS_NOISE, _NARROW_THE_RANGE)
            remedies = [_CHANGE_THE_METHOD if each in noise else each for each in remedies]
        return list(dict.fromkeys(remedies))

    def summary(self) -> TableVerdict:
        return {
            "fit": self.fit,
            "answer": _ANSWERS[self.fit],
            "reasons": self.reasons(),
            "advice": self.advice(),
            "columns": {name: self.column(name) for name in self.names},
        }
