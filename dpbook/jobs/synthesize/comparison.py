"""Real against synthetic rows. All of it reads the real rows without noise: none is for release."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpbook.jobs.synthesize.summary import Score
from dpbook.scores import joint_shares, prediction_scores, total_variation, unseen_cells
from lib.synth.tables import relations
from lib.synth.tables.cells import LARGEST, Cells
from lib.synth.tables.column import Column
from lib.synth.tables.schema import Schema

MOST_ROWS = 100_000  # of each table, for the distances and the scores
_MODEL_ROWS = 20_000  # for a model or a rank correlation; more: steadier, and a slower report
_ROUNDS, _TREES = (5, 60), 300  # of boosting: rounds at least and at most, and trees in all
_LEAF_PENALTY = 30  # of a classifier; with none, a leaf with one row of a rare class runs wild
BARS = 14  # a column with more distinct numbers is compared by deciles
_FEWEST_ROWS = 10  # values of fewer rows meet by luck, and make no link
STRONG = 0.3  # a link between two columns that an analyst would miss


class ComparedColumn(NamedTuple):
    """One column of both tables, as codes in the order of `labels` and as features."""

    labels: list[str]
    real: NDArray
    synthetic: NDArray
    real_values: NDArray
    synthetic_values: NDArray
    ordered: bool
    #: The cells of each table as numbers, or NaN.
    numbers: list[NDArray]

    def shares(self) -> list[NDArray]:
        return [joint_shares([side], [len(self.labels)]) for side in (self.real, self.synthetic)]

    def rest(self) -> list[NDArray] | None:
        """Each table's other numbers, if most real cells are empty or one number, such as 0."""
        sides = [np.where(np.isnan(numbers), np.inf, numbers) for numbers in self.numbers]
        values, counts = np.unique(sides[0], return_counts=True)
        if 2 * counts.max() <= counts.sum():
            return None
        return [side[np.isfinite(side) & (side != values[counts.argmax()])] for side in sides]

    def shown(self) -> NDArray:
        """The codes that a report has room for: the commonest, in their own order."""
        weight = np.add(*self.shares())
        return np.sort(np.argsort(-weight, kind="stable")[: min(BARS + 2, (weight > 0).sum())])


class Lost(NamedTuple):
    """A column's real categories that no synthetic row has."""

    categories: int
    rows: int
    share: float  # of all the real rows
    #: The commonest, each with its number of rows.
    listed: str


class Unseen(NamedTuple):
    """A pair of values that no real row has, and how many synthetic rows have it."""

    rows: int
    first: str
    first_value: str
    second: str
    second_value: str


def _label(column: Column, number: float) -> str:
    if column.kind != "date":
        return f"{number:.6g}"
    day, time = str(np.datetime64(int(number), "s")).split("T")
    return time if column.clock else day


def _compare(
    column: Column, sides: list[Cells], read: list[NDArray], rows: list[NDArray]
) -> ComparedColumn:
    """Numbers go in at most `BARS` groups, and lost categories in the stand-in or their own.

    Each list has an entry for each table. `read` has the number of each of its texts.
    """
    values = [x[cells.index[r]] for x, cells, r in zip(read, sides, rows, strict=True)]
    numbers = np.concatenate(values)
    numbers = numbers[~np.isnan(numbers)]
    words = [t for t, point in zip(column.texts, column.points, strict=True) if np.isnan(point)]
    tops, counts = np.unique(numbers, return_counts=True)
    labels = []
    if len(tops) > BARS:
        deciles = np.quantile(numbers, np.linspace(0, 1, 11)[1:], method="lower")
        tops = np.union1d(deciles, tops[:-1][counts[1:] > len(numbers) / 4])  # a spike stands alone
    for i, top in enumerate(tops):
        group = numbers[(numbers <= top) & (numbers > (tops[i - 1] if i else -np.inf))]
        ends = [_label(column, x) for x in (group.min(), top)]
        labels.append(" to ".join(dict.fromkeys(ends)))
    lost = words.index(column.stand_in) if column.stand_in else len(words) + 1
    codes = []
    for cells, kept, value in zip(sides, rows, values, strict=True):
        place = cells.position([*words, ""])[cells.index[kept]]
        other = len(tops) + np.where(place < 0, lost, place)
        codes.append(np.where(np.isnan(value), other, np.searchsorted(tops, value)))
    features = codes
    known = np.sort(values[0][~np.isnan(values[0])])
    if len(known):  # without the farthest in a thousand, or one wild row would decide a score
        wild = min(len(known) // 1000 + 1, len(known) // 4)
        features = [value.clip(known[wild], known[-1 - wild]) for value in values]
    labels += [*words, "(empty)", "(lost)"]
    return ComparedColumn(
        labels, codes[0], codes[1], features[0], features[1], len(known) > 0, values
    )


def _cramers_v(joint: NDArray, n: int) -> float:
    """The strength of a link, from 0 to 1, less what `n` independent rows would show by chance."""
    joint = joint[n * joint.sum(1) >= _FEWEST_ROWS][:, n * joint.sum(0) >= _FEWEST_ROWS]
    joint = joint[joint.any(1)][:, joint.any(0)]
    joint = joint / max(joint.sum(), 1 / n)
    independent = np.outer(joint.sum(1), joint.sum(0))
    chance = (joint.shape[0] - 1) * (joint.shape[1] - 1) / n
    excess = ((joint - independent) ** 2 / independent).sum() - chance
    return float(np.sqrt(max(excess, 0) / max(min(joint.shape) - 1, 1)))


class Comparison:
    def __init__(self, real: pd.DataFrame, synthetic: pd.DataFrame, schema: Schema) -> None:
        rng = np.random.default_rng(0)
        rows = [rng.permutation(len(table))[:MOST_ROWS] for table in (real, synthetic)]
        self._real = real
        self._rows = rows[0]
        self.schema = {name: schema[name] for name in synthetic}
        self.columns: dict[str, ComparedColumn] = {}
        self.lost: dict[str, Lost] = {}
        #: Of each column of numbers, the least and the greatest of all real and all synthetic rows.
        self.extremes: dict[str, list[NDArray]] = {}
        for name in synthetic:
            column = schema[name]
            sides = [Cells.of(table[name]) for table in (real, synthetic)]
            read = [column.read(cells.texts) for cells in sides]
            self.columns[name] = _compare(column, sides, read, rows)
            self._losses(name, sides[0], read[0], synthetic[name])
            if all(np.isfinite(numbers).any() for numbers in self.columns[name].numbers):
                self.extremes[name] = [np.array([np.nanmin(x), np.nanmax(x)]) for x in read]
        self.pairs = {
            names: total_variation(*self.joint(*names)) for names in combinations(self.columns, 2)
        }
        self.dependence = {names: self._dependence(*names) for names in self.pairs}
        self.furthest = max(self.columns, key=self.distance)
        self.pair_distance = sum(self.pairs.values()) / max(len(self.pairs), 1)
        self.shuffled_distance = sum(self.dependence.values()) / max(len(self.pairs), 1)
        self.unseen_share, self.unseen = self._unseen()

    def _unseen(self) -> tuple[float, list[Unseen]]:
        """The share of synthetic rows with an unseen pair, and each two columns' commonest one."""
        hit = np.zeros(len(self.columns[self.furthest].synthetic), bool)
        examples = []
        for first, second in self.pairs:
            a, b = self.columns[first], self.columns[second]
            real, copy = self.joint(first, second)
            unseen = copy * unseen_cells(real, len(a.real))
            if unseen.any():
                hit |= unseen[a.synthetic, b.synthetic] > 0
                i, j = divmod(int(unseen.argmax()), len(b.labels))
                rows = round(unseen[i, j] * len(hit))
                examples.append(Unseen(rows, first, a.labels[i], second, b.labels[j]))
        return float(hit.mean()), sorted(examples, reverse=True)

    def without_noise(self) -> "Comparison":
        """With the real rows, put in the schema's bins and drawn from them, as the copy."""
        real = self._real.iloc[self._rows]
        schema = {name: c.model_copy(update={"never": None}) for name, c in self.schema.items()}
        codes = relations.encode(schema, {name: Cells.of(real[name]) for name in schema}, len(real))
        rng = np.random.default_rng(0)
        binned = relations.draw(schema, lambda n, rng: rng.choice(codes, n), len(real), rng)
        return Comparison(real, binned, schema)

    def _losses(self, name: str, cells: Cells, numbers: NDArray, synthetic: pd.Series) -> None:
        column = self.schema[name]
        seen = ["", *synthetic.unique()] if column.kind == "category" else ["", *column.texts]
        lost = np.flatnonzero((cells.position(seen) < 0) & np.isnan(numbers))
        if len(lost):
            counts = cells.counts()
            commonest = lost[np.argsort(-counts[lost], kind="stable")[:30]]
            texts = zip(cells.texts.take(commonest).to_pylist(), counts[commonest], strict=True)
            least = min(2, counts.sum() / 200)  # a value that names one row of many is left out
            listed = [f"{text[:40]} ({count:,})" for text, count in texts if count >= least]
            if rest := len(lost) - len(listed):
                listed.append(f"{rest:,} {'rarer' if listed else 'that only one row has'}")
            rows = int(counts[lost].sum())
            self.lost[name] = Lost(len(lost), rows, rows / len(cells.index), ", ".join(listed))

    def counts_as(self, name: str) -> str:
        """What the copy has in place of a word that its schema does not list."""
        column = self.schema[name]
        if column.stand_in:
            return column.stand_in
        if column.nullable and (column.other is None or not column.values):
            return "empty"
        return f"its first value, {column.texts[0]}" if column.values else "its middle bin"

    def outside(self, name: str) -> float:
        """The share of real rows whose number lies beyond all those of the copy."""
        real, copy = self.columns[name].numbers
        low = np.nanmin(copy, initial=np.inf)
        high = np.nanmax(copy, initial=-np.inf)
        return float(np.mean((real < low) | (real > high)))

    def overshoot(self, name: str) -> float:
        """How far the copy's numbers reach beyond the real range, in widths of that range."""
        (low, high), (least, most) = self.extremes[name]
        return float(max(low - least, most - high, 0) / (high - low or max(abs(high), 1)))

    def moments(self, name: str) -> tuple[float, float]:
        """How far the copy's mean is off, in real standard deviations, and the ratio of those.

        The real rows are taken with or without their wildest, whichever is nearer to the copy,
        since a copy is right to leave out what only a few people have.
        """
        pair = self.columns[name]
        copy = pair.numbers[1][~np.isnan(pair.numbers[1])]
        shifts, ratios = [], []
        for numbers in (pair.numbers[0], pair.real_values):
            real = numbers[~np.isnan(numbers)].clip(-LARGEST, LARGEST)
            if not np.ptp(real):  # a constant has no spread to compare with
                return 0.0, 1.0
            shifts.append(abs(copy.mean() - real.mean()) / real.std())
            ratios.append(copy.std() / real.std())
        return float(min(shifts)), float(np.clip(1, min(ratios), max(ratios)))

    def distance(self, name: str) -> float:
        return total_variation(*self.columns[name].shares())

    def joint(self, first: str, second: str) -> list[NDArray]:
        a, b = self.columns[first], self.columns[second]
        sizes = [len(a.labels), len(b.labels)]
        sides = [a.real, b.real], [a.synthetic, b.synthetic]
        return [joint_shares(side, sizes) for side in sides]

    def _dependence(self, first: str, second: str) -> float:
        """How far the real pair is from independent, in total variation."""
        real = self.joint(first, second)[0]
        return total_variation(real, np.outer(real.sum(1), real.sum(0)))

    def telling_pairs(self) -> dict[tuple[str, str], str]:
        strongest = sorted(self.pairs, key=lambda pair: -self.dependence[pair])[:2]
        worst = max(self.pairs, key=self.pairs.__getitem__)
        return dict.fromkeys(strongest, "Most strongly linked") | {worst: "Kept worst"}

    def links(self) -> dict[tuple[str, str], tuple[str, float, float]]:
        """For each pair, a measure of its link, and that in the real rows and in the copy.

        It is the rank correlation where that is clear in either, and else Cramér's V.
        """
        ordered = {
            name: pair.numbers
            for name, pair in self.columns.items()
            if pair.ordered and len(pair.real) - np.bincount(pair.real).max() >= _FEWEST_ROWS
        }
        ranks = [
            pd.DataFrame({name: sides[i][:_MODEL_ROWS] for name, sides in ordered.items()})
            .rank()
            .corr(min_periods=100)
            .fillna(0)
            for i in (0, 1)
        ]
        links = {}
        for a, b in self.pairs:
            both = a in ordered and b in ordered
            real, copy = (float(table[a][b]) if both else 0.0 for table in ranks)
            links[a, b] = "correlation", real, copy
            if max(abs(real), abs(copy)) < STRONG:
                sizes = len(self.columns[a].real), len(self.columns[a].synthetic)
                real, copy = map(_cramers_v, self.joint(a, b), sizes)
                links[a, b] = "association", real, copy
        return links

    def scores(self, target: str) -> list[Score]:
        """Boosting that predicts `target`, scored on a quarter of the real rows, or nothing."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        goal = self.columns[target]
        others = [p for n, p in self.columns.items() if n != target]
        regression = goal.ordered and len(np.unique(goal.real)) > 2
        if not others:
            return []
        y_real, y = (goal.real_values, goal.synthetic_values) if regression else goal[1:3]
        x_real, y_real = _labelled([pair.real_values for pair in others], y_real)
        x, y = _labelled([pair.synthetic_values for pair in others], y)
        cut = len(y_real) // 4
        if min(len(y), cut) < _FEWEST_ROWS:
            return []
        sources = {
            "synthetic rows": (x, y),
            "other real rows": (x_real[cut:], y_real[cut:]),
            "no other column": (np.zeros_like(x_real[cut:]), y_real[cut:]),
        }
        boosting = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
        scores: list[Score] = []
        for source, (x, y) in sources.items():
            x = np.where(np.isnan(x).all(0), 0, x)  # boosting refuses a column that is all empty
            # A round of boosting grows a tree for each class.
            rounds = _ROUNDS[1] if regression else int(np.clip(_TREES // len(set(y)), *_ROUNDS))
            model = boosting(max_iter=rounds, early_stopping=False, random_state=0)
            model.set_params(l2_regularization=0 if regression else _LEAF_PENALTY)
            found = prediction_scores(model, (x, y), (x_real[:cut], y_real[:cut]))
            scores.append({"trained on": source, **found})
        return scores


def _labelled(columns: list[NDArray], target: NDArray) -> tuple[NDArray, NDArray]:
    """The features and the target of the first rows whose target is not empty."""
    rows = np.flatnonzero(~np.isnan(target))[:_MODEL_ROWS]
    return np.column_stack(columns).astype(float)[rows], target[rows]
