"""The first release's discovery. A row adds at most 1 to one count of each histogram."""

import math
import re
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lib.errors import InputError
from lib.synth.curator import Curator
from lib.synth.tables import cells as spelling
from lib.synth.tables.cells import Cells
from lib.synth.tables.column import DAY, FEW, MAX_VALUES, Column
from lib.synth.tables.discovery import IDENTIFIER
from lib.synth.tables.grids import first_edges, heavy_span
from lib.synth.tables.outlook import missing
from lib.synth.tables.schema import Schema, version
from lib.synth.tables.tallies import threshold
from lib.synth.tables.version1 import grids

__all__: list[str] = []

Key = TypeVar("Key")


def _count(cells: Cells, labels: NDArray, size: int) -> NDArray[np.int64]:
    """The rows with each label below `size`, given one for each text. -1 is not counted."""
    return np.bincount(labels[cells.index] + 1, minlength=size + 1)[1:]


def common_values(
    columns: Mapping[str, Cells], curator: Curator, *, rho: float, delta: float, skip: int
) -> tuple[dict[str, dict[str, int]], int]:
    """Each column's common texts with their noisy counts, and the count that it took.

    It costs (`rho`, `delta`) (`thm-thresholding`). `skip` is taken off every count first, so that
    a million texts that occur once need no noise. It must not depend on the data.
    """
    keys, counts = [], []
    for name, cells in columns.items():
        excess = np.bincount(cells.index, minlength=len(cells.texts)) - skip
        listed = np.flatnonzero((excess > 0) & (cells.position([""]) < 0))
        listed = listed[pc.sort_indices(cells.texts.take(listed)).to_numpy()]
        keys += [(name, text) for text in cells.texts.take(listed).to_pylist()]
        counts += excess[listed].tolist()
    noisy, sigma = curator.measure(
        "common values", counts, rho=rho, sensitivity=math.sqrt(len(columns)), delta=delta
    )
    rows = curator.rows_per_person
    bar = threshold(sigma=sigma, delta=delta, new_keys=rows * len(columns), most=rows)
    found: dict[str, dict[str, int]] = {name: {} for name in columns}
    for i in np.argsort(-noisy, kind="stable"):  # by noisy count, then by spelling: not by row
        if noisy[i] >= bar:
            found[keys[i][0]][keys[i][1]] = int(noisy[i]) + skip
    return found, bar + skip


class Discovery:
    """Fills in `schema`, and keeps in `notes` why a column was dropped or needs a look."""

    def __init__(self, cells: Mapping[str, Cells], schema: Schema, curator: Curator) -> None:
        if version(schema) > 1:
            raise InputError("The journal is older than this schema's keys, so it cannot resume.")
        self.cells = cells
        self.curator = curator
        self.budget = curator.ledger.rho_left
        self.schema = {name: column.model_copy() for name, column in schema.items()}
        self.notes: dict[str, str] = {}
        self.n = 0.0  # the noisy row count
        self.bar = 0  # the count that a value needed
        self._guessed: set[str] = set()
        self._empty: set[str] = set()

    def _columns(self, *kinds: str | None) -> Schema:
        return {name: column for name, column in self.schema.items() if column.kind in kinds}

    def _rho(self, histograms: int, *, noise: float, share: float) -> float:
        """What brings the noise down to `noise` times the rows, but at most `share` of it all."""
        wanted = histograms * self.curator.rows_per_person**2 / (2 * (noise * self.n) ** 2)
        return min(max(wanted, share / 5 * self.budget), share * self.budget)

    def _measure(
        self, what: str, histograms: Mapping[Key, NDArray], *, noise: float, share: float
    ) -> tuple[dict[Key, NDArray], float]:
        if not histograms:
            return {}, 0.0
        rho = self._rho(len(histograms), noise=noise, share=share)
        counts = list(histograms.values())
        noisy, sigma = self.curator.measure(
            what, np.concatenate(counts), rho=rho, sensitivity=math.sqrt(len(counts))
        )
        parts = np.split(noisy, np.cumsum([len(part) for part in counts])[:-1])
        return dict(zip(histograms, parts, strict=True)), max(sigma, 1.0)

    def _drop(self, name: str, reason: str) -> None:
        self.schema[name] = Column(kind="drop")
        self.notes[name] = reason

    def run(self, n_rows: int) -> Schema:
        if any(map(missing, self.schema.values())):
            noisy, sigma = self.curator.measure("row count", [n_rows], rho=self.budget / 200)
            self.n = max(float(noisy[0]), sigma, 1.0)
            self.kinds()
            self.spellings()
            self.values()
            self.ranges()
            self.empties()
        for name, column in self.schema.items():
            if column.kind != "drop" and not column.size:
                self._drop(name, "the schema allows it no value")
        return self.schema

    def kinds(self) -> None:
        counts = {}
        for name in self._columns(None):
            cells = self.cells[name]
            labels = np.where(spelling.date_spellings(cells.texts)[0] >= 0, 2, 0)
            labels[spelling.number_spellings(cells.texts)[0] >= 0] = 1
            labels[cells.position([""]) == 0] = 3
            counts[name] = _count(cells, labels, 4)
        noisy, sigma = self._measure("kinds", counts, noise=0.025, share=0.05)
        for name, (words, numbers, dates, empty) in noisy.items():
            column = self.schema[name]
            most = max(numbers, dates)
            column.kind = "category"
            if most > max(2 * sigma, min(words, 4 * sigma + words / 4)):
                column.kind = "date" if dates > numbers else "float"
                self._guessed.add(name)
            elif empty > max(5 * sigma, 0.9 * self.n) and words < 3 * sigma:
                self._empty.add(name)

    def spellings(self) -> None:
        counts: dict[tuple[str, str], NDArray] = {}
        for name, column in self._columns("integer", "float", "date").items():
            cells = self.cells[name]
            if column.kind == "date" and column.format is None:
                day, time, _ = spelling.date_spellings(cells.texts)
                counts[name, "day"] = _count(cells, day, len(spelling.DAY_FORMATS))
                counts[name, "time"] = _count(cells, time, len(spelling.TIME_FORMATS))
            elif column.kind != "date" and {"format", "decimals"} & set(missing(column)):
                formats, digits = spelling.number_spellings(cells.texts)
                counts[name, "format"] = _count(cells, formats, len(spelling.NUMBER_FORMATS))
                counts[name, "digits"] = _count(cells, digits, spelling.MAX_DECIMALS + 19)
        noisy, sigma = self._measure("spellings", counts, noise=0.025, share=0.06)

        def last(counts: NDArray, default: int, bar: float = 4.5) -> int:
            """The last entry that is clearly there, else the largest if it is probably there."""
            clear = np.flatnonzero(counts > max(bar * sigma, counts.max() / 50))
            likely = int(counts.argmax()) if counts.max() > (bar - 1.2) * sigma else default
            return int(clear[-1]) if len(clear) else likely

        for name in dict.fromkeys(name for name, _ in noisy):
            column = self.schema[name]
            if column.kind == "date":
                days = spelling.DAY_FORMATS[last(noisy[name, "day"], 0, 4)]
                if days[1] == "m":
                    self.notes[name] = "read as month before day; if that is wrong, give its format"
                times = spelling.TIME_FORMATS[last(noisy[name, "time"], 0)]
                ends = [column.number(e) for e in (column.min, *(column.bins or [])) if e]
                column.format = days + (times or " %H:%M:%S" * any(end % DAY for end in ends))
                continue
            places, widths = np.split(noisy[name, "digits"], [spelling.MAX_DECIMALS + 1])
            if column.kind == "float" and column.decimals is None:
                guessed = name in self._guessed
                column.decimals = max(last(places, 0 if guessed else 2, 4), column.least_decimals)
                if guessed and not column.decimals:
                    column.kind = "integer"
                    column.decimals = None
            if column.format is None:
                column.format = spelling.NUMBER_FORMATS[last(noisy[name, "format"], 0, 5.5)]
                if column.kind == "integer":
                    width = 1 + int(widths.argmax()) if widths.max() > 4.5 * sigma else 1
                    column.format = re.sub("0[.,]0", "0" * width, column.format)

    def values(self) -> None:
        asked = {n: self.cells[n] for n, c in self.schema.items() if "values" in missing(c)}
        if not asked:
            return
        found, self.bar = common_values(
            asked,
            self.curator,
            rho=self._rho(len(asked), noise=0.001, share=0.3 if self.n < 20_000 else 0.2),
            delta=self.curator.ledger.threshold_delta,
            skip=int(self.n // 5000),
        )
        for name, counts in found.items():
            column = self.schema[name]
            texts = list(counts)
            if column.kind == "category":
                column.values = texts[:MAX_VALUES]
                if not texts and name in self._empty:
                    column.nullable = True
                elif not texts:
                    self._drop(name, "no value is common: identifiers, free text or too few rows")
                continue
            numbers = column.read(pa.array(texts, pa.string()))
            low, high = column.limits
            shares = np.array(list(counts.values())) / self.n
            points, first = np.unique(numbers, return_index=True, equal_nan=False)
            points = points[~np.isnan(points)]
            scattered = len(points) > FEW and np.ptp(points) > 4 * len(points) * column.step
            discrete = shares.sum() > 0.5 and (len(points) <= FEW or scattered)
            wanted = (discrete | np.isnan(numbers) | (shares > 0.04)) & ~(numbers < low)
            wanted &= ~(numbers > high) & np.isin(np.arange(len(texts)), first)  # 1.0 is 1
            column.values = np.array(texts, object)[wanted][: MAX_VALUES - 2 * FEW].tolist()
            named = name in self._guessed and column.kind == "integer" and IDENTIFIER.search(name)
            if named and shares.sum() < 0.5:
                self._drop(name, "an identifier, by its name and since few values are common")

    def ranges(self) -> None:
        """Look at a wide grid, and then up to three times more, closer where the rows are."""
        columns = {n: c for n, c in self.schema.items() if "bins" in missing(c)}
        if not columns:
            return
        rho = self._rho(len(columns), noise=0.002, share=0.08)
        coarse = self.n < 14 * self.curator.sigma(rho=rho, sensitivity=math.sqrt(len(columns)))
        edges = {}
        numbers = {}
        for name, column in columns.items():
            listed = column.points[~np.isnan(column.points)]
            if len(grid := first_edges(column, coarse=coarse, small=False, yearlike=True)) > 1:
                edges[name] = grid
            numbers[name] = column.read(self.cells[name].texts)
            numbers[name][np.isin(numbers[name], listed)] = np.nan
            column.bins = []
            column.min = None
            column.max = None
        for look, share in enumerate((0.08, 0.06, 0.03, 0.03)):
            counts = {}
            for name, grid in edges.items():
                labels = np.searchsorted(grid[1:-1], numbers[name], "right")
                labels[np.isnan(numbers[name])] = -1
                counts[name] = _count(self.cells[name], labels, len(grid) - 1)
            share *= len(edges) / len(columns)
            noisy, sigma = self._measure(
                f"ranges, look {look + 1}", counts, noise=0.002, share=share
            )
            for name, mass in noisy.items():
                column = columns[name]
                grid = edges.pop(name)
                toll, bar = (0.6, 4) if look else (1.25, 3 if coarse else 3.5)
                if span := heavy_span(mass, toll=toll * sigma, bar=bar * sigma):
                    mass = mass[span]
                    grid = grid[span.start : span.stop + 1]
                    lumped = mass.max() > max(mass.sum() / 4, 4 * sigma)
                    rich = look < 2 and mass.sum() > 100 * sigma
                    bins = grids.refined(column, grid, mass, sigma, last=True)
                    column.bins = [column.end(edge) for edge in grids.trimmed(column, bins)]
                    if look < 3 and (not look or lumped or rich):
                        edges[name] = grids.refined(column, grid, mass, sigma, last=False)
        for name, column in columns.items():
            if not column.bins and not column.values:
                self._drop(name, "too few rows to find its range")

    def empties(self) -> None:
        counts = {
            name: _count(self.cells[name], np.where(column.place(self.cells[name]) < 0, 0, -1), 1)
            for name, column in self.schema.items()
            if "nullable" in missing(column)
        }
        noisy, sigma = self._measure("empty cells", counts, noise=0.005, share=0.06)
        for name, (count,) in noisy.items():
            self.schema[name].nullable = bool(count > 3.5 * sigma)
