"""Real against synthetic rows. All of it reads the real rows without noise: none is for release."""

import re
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score

from lib.synth.cells import LARGEST, Cells
from lib.synth.schema import Column, Schema

__all__: list[str] = []

MOST_ROWS = 100_000  # of each table, for the distances and the scores
_BARS = 14


def plot_text(text: str, most: int = 22) -> str:
    """`text` cut short, with a mark for each character that the plots' font cannot draw."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = re.sub(r"\s+", " ", text)
    text = text if len(text) <= most else text[: most - 1] + "…"
    return "".join(c if c.isprintable() and font.get_char_index(ord(c)) else "?" for c in text)


class Pair(NamedTuple):
    """One column of both tables, as codes in the order of `labels` and as features."""

    labels: list[str]
    real: NDArray
    synthetic: NDArray
    real_values: NDArray
    synthetic_values: NDArray
    ordered: bool

    def shares(self) -> list[NDArray]:
        counts = [np.bincount(c, minlength=len(self.labels)) for c in (self.real, self.synthetic)]
        return [count / max(count.sum(), 1) for count in counts]


def _pair(column: Column, sides: list[Cells], rows: list[NDArray]) -> Pair:
    """Numbers go in at most `_BARS` groups, and lost categories in one of their own."""
    values = [column.read(c.texts)[c.index[r]] for c, r in zip(sides, rows, strict=True)]
    numbers = np.concatenate(values)
    numbers = numbers[~np.isnan(numbers)]
    words = [t for t, point in zip(column.texts, column.points, strict=True) if np.isnan(point)]
    (tops, counts), labels = np.unique(numbers, return_counts=True), []
    if len(tops) > _BARS:
        deciles = np.quantile(numbers, np.linspace(0, 1, 11)[1:], method="lower")
        tops = np.union1d(deciles, tops[:-1][counts[1:] > len(numbers) / 4])  # a spike stands alone
    for i, top in enumerate(tops):
        group = numbers[(numbers <= top) & (numbers > (tops[i - 1] if i else -np.inf))]
        ends = [
            column.end(x)[:10] if column.kind == "date" else f"{x:.6g}" for x in (group.min(), top)
        ]
        labels.append(" to ".join(dict.fromkeys(ends)))
    codes = []
    for cells, kept, value in zip(sides, rows, values, strict=True):
        place = cells.position([*words, ""])[cells.index[kept]]
        other = len(tops) + np.where(place < 0, len(words) + 1, place)
        codes.append(np.where(np.isnan(value), other, np.searchsorted(tops, value)))
    known = np.append(column.edges(), column.points[~np.isnan(column.points)])
    features = codes
    if len(tops) and len(known):  # clamped as in the fit, or one wild row would decide a score
        known = known.clip(-LARGEST, LARGEST)
        features = [value.clip(known.min(), known.max()) for value in values]
    labels += [*words, "(empty)", "(lost)"]
    return Pair(labels, codes[0], codes[1], features[0], features[1], features is not codes)


class Comparison:
    def __init__(self, real: pd.DataFrame, synthetic: pd.DataFrame, schema: Schema) -> None:
        rng = np.random.default_rng(0)
        rows = [rng.permutation(len(table))[:MOST_ROWS] for table in (real, synthetic)]
        self.columns: dict[str, Pair] = {}
        self.lost: list[dict[str, Any]] = []
        self.outside: dict[str, float] = {}
        for name in synthetic:
            column, cells = schema[name], Cells.of(real[name])
            self.columns[name] = _pair(column, [cells, Cells.of(synthetic[name])], rows)
            self._losses(name, column, cells, synthetic[name])
        self.pairs = {
            names: float(np.abs(np.subtract(*self.joint(*names))).sum() / 2)
            for names in combinations(self.columns, 2)
        }

    def _losses(self, name: str, column: Column, cells: Cells, synthetic: pd.Series) -> None:
        """Real categories that no synthetic row has, and the share of numbers out of range."""
        counts, numbers = np.bincount(cells.index), column.read(cells.texts)
        seen = ["", *synthetic.unique()] if column.kind == "category" else ["", *column.texts]
        lost = np.flatnonzero((cells.position(seen) < 0) & np.isnan(numbers))
        if len(lost):
            commonest = lost[np.argsort(-counts[lost], kind="stable")[:30]]
            texts = zip(cells.texts.take(commonest).to_pylist(), counts[commonest], strict=True)
            least = min(2, counts.sum() / 200)  # a value that names one row of many is left out
            listed = [f"{text[:40]} ({count:,})" for text, count in texts if count >= least]
            rest = len(lost) - len(listed)
            others = [f"{rest:,} {'rarer' if listed else 'that only one row has'}"] * bool(rest)
            row = {"column": name, "categories lost": len(lost), "rows": int(counts[lost].sum())}
            self.lost.append(row | {"which (rows)": ", ".join(listed + others)})
        edges = column.edges() if len(column.edges()) else [np.inf, np.inf]
        outside = ((numbers < edges[0]) | (numbers >= edges[-1])) & ~np.isin(numbers, column.points)
        self.outside[name] = float(counts[outside].sum() / counts.sum())

    def distance(self, name: str) -> float:
        return float(np.abs(np.subtract(*self.columns[name].shares())).sum() / 2)

    def joint(self, first: str, second: str) -> list[NDArray]:
        a, b = self.columns[first], self.columns[second]
        shape = len(a.labels), len(b.labels)
        cells = [a.real * shape[1] + b.real, a.synthetic * shape[1] + b.synthetic]
        return [np.bincount(c, minlength=np.prod(shape)).reshape(shape) / len(c) for c in cells]

    def _shown(self, name: str) -> NDArray:
        """The codes that a plot has room for: the commonest, in their own order."""
        weight = np.add(*self.columns[name].shares())
        return np.sort(np.argsort(-weight, kind="stable")[: min(_BARS + 2, (weight > 0).sum())])

    def key(self, name: str) -> str:
        """A column's labels in words, if its plot had to cut one or could not draw it."""
        labels = [self.columns[name].labels[code] for code in self._shown(name)]
        if len({plot_text(label, 24) for label in labels}) == len(labels) and all(
            plot_text(text).count("?") <= text.count("?") for text in (name, *labels)
        ):
            return ""
        return f" From the top, {name!r} has {', '.join(repr(text[:60]) for text in labels)}."

    @rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 8})
    def columns_figure(self, names: list[str]) -> Figure:
        grid = [names[i : i + 2] for i in range(0, len(names), 2)]
        heights = [0.6 + 0.17 * max(len(self._shown(name)) for name in row) for row in grid]
        figure = Figure(figsize=(6.8, 0.3 + sum(heights)), layout="constrained")
        layout = figure.add_gridspec(len(grid), 2, height_ratios=[h - 0.45 for h in heights])
        for i, name in enumerate(names):
            axes, shown = figure.add_subplot(layout[i // 2, i % 2]), self._shown(name)
            pair, y = self.columns[name], np.arange(len(shown))
            real, synthetic = (share[shown] for share in pair.shares())
            axes.barh(y, real, color="0.78", label="real")
            axes.plot(synthetic, y, "D", color="#0072B2", markersize=3.5, label="synthetic")
            axes.set_yticks(y, [plot_text(pair.labels[code], 24) for code in shown])
            axes.set(title=plot_text(name, 30), ylim=(len(y) - 0.4, -0.6), xlim=(0, None))
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
            axes.grid(axis="y", visible=False)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
        figure.supxlabel("share of rows", fontsize=8)
        return figure

    @rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 8})
    def pair_figure(self, first: str, second: str) -> Figure:
        down, across = self._shown(first), self._shown(second)
        tables = [table[np.ix_(down, across)] for table in self.joint(first, second)]
        figure = Figure(figsize=(6.8, 1.9 + 0.14 * len(down)), layout="constrained")
        panels = figure.subplots(1, 2, sharey=True)
        for axes, table, title in zip(panels, tables, ("real", "synthetic"), strict=True):
            top = max(np.max(tables), 1e-9)
            image = axes.imshow(table, cmap="Blues", vmin=0, vmax=top, aspect="auto")
            labels = [plot_text(self.columns[second].labels[code], 16) for code in across]
            axes.set_xticks(range(len(across)), labels, rotation=90)
            axes.set(title=title, xlabel=plot_text(second, 30))
            axes.grid(visible=False)
        panels[0].set_yticks(
            range(len(down)), [plot_text(self.columns[first].labels[code]) for code in down]
        )
        panels[0].set_ylabel(plot_text(first))
        figure.colorbar(image, ax=panels, label="share of rows", format=PercentFormatter(1))
        return figure

    def dependence(self, first: str, second: str) -> float:
        """How far the real pair is from independent, in total variation."""
        real = self.joint(first, second)[0]
        return float(np.abs(real - np.outer(real.sum(1), real.sum(0))).sum() / 2)

    def scores(self, target: str) -> list[dict[str, Any]]:
        """Boosting that predicts `target`, scored on a quarter of the real rows, or nothing."""
        goal, others = self.columns[target], [p for n, p in self.columns.items() if n != target]
        regression = goal.ordered and len(np.unique(goal.real)) > 2
        if not others:
            return []
        x_real = np.column_stack([pair.real_values for pair in others]).astype(float)
        x = np.column_stack([pair.synthetic_values for pair in others]).astype(float)
        y_real, y = (goal.real_values, goal.synthetic_values) if regression else goal[1:3]
        x_real, y_real, x, y = (
            part[~np.isnan(labels)][:20_000]
            for part, labels in ((x_real, y_real), (y_real, y_real), (x, y), (y, y))
        )
        if min(len(y), cut := len(y_real) // 4) < 10:
            return []
        x_test, y_test, scores = x_real[:cut], y_real[:cut], []
        sources = {"synthetic rows": (x, y), "other real rows": (x_real[cut:], y_real[cut:])}
        blind = np.zeros_like(x_real[cut:])
        for source, (x, y) in (sources | {"no other column": (blind, y_real[cut:])}).items():
            x = np.where(np.isnan(x).all(0), 0, x)
            options = {"max_iter": max(5, min(60, 300 // len(set(y)) + 60 * regression))}
            options |= {"early_stopping": False, "random_state": 0}
            row: dict[str, Any] = {"trained on": source}
            if regression:
                guesses = HistGradientBoostingRegressor(**options).fit(x, y).predict(x_test)
                row["r2"] = float(r2_score(y_test, guesses))
            else:
                model = HistGradientBoostingClassifier(**options).fit(x, y)
                row["accuracy"] = float(np.mean(model.predict(x_test) == y_test))
                if len(classes := np.unique(y_test)) == 2:
                    chance = model.predict_proba(x_test)[:, : len(model.classes_)]
                    chance = chance @ (model.classes_ == classes[1])
                    row["auc"] = float(roc_auc_score(y_test, chance))
            scores.append(row)
        return scores
