"""One column's search for its range, look by look. It sees only noisy counts.

The looks follow faint signs, so as to miss nothing, and noise can mislead them. So a range is kept
only once rows were seen beyond doubt, and only near them.
"""

from collections.abc import Sequence

import numpy as np

from lib.dp.checks import Floats
from lib.synth.tables import grids
from lib.synth.tables.column import Column, round_step
from lib.synth.tables.values import SMALL

WINDOWS = (1, 2, 4)  # so many neighbouring bins are tested together, to see rows that are spread
_GRAINS = 50  # the ends of a range are rounded outwards, by about one part in so many
_REPEAT_SIGMAS = 3.6  # a first look that shows this much is repeated. Lower: more are paid for
# A fence lies beyond a quartile by this many times the quartile's distance from the median.
# Larger: a small table keeps more of a long tail, and overshoots a short one further.
FENCE = 3.5
REST = 1.5  # the rest may reach so many widths beyond all that is sure, with the same trade
NEAR = 0.7  # a tail may add so much of a range's width on faint signs, with the same trade


def clear_windows(noisy: Floats, threshold: float) -> list[tuple[int, int]]:
    """The start and stop of each run of bins that stands out as far as one bin does at `threshold`.

    >>> clear_windows(np.array([0, 3, 3, 0, 0]), threshold=4)
    [(1, 3)]
    """
    below = np.r_[0, np.cumsum(noisy)]
    return [
        (int(start), int(start) + size)
        for size in WINDOWS
        for start in np.flatnonzero(below[size:] - below[:-size] > threshold * np.sqrt(size))
    ]


def clearest(noisy: Floats) -> slice:
    """The run of bins that stands out most from the noise.

    >>> clearest(np.array([2, 0, 0, 3, 2, 0]))
    slice(3, 5, None)
    """
    below = np.r_[0, np.cumsum(noisy)]
    starts, stops = np.triu_indices(len(below), 1)
    best = np.argmax((below[stops] - below[starts]) / np.sqrt(stops - starts))
    return slice(int(starts[best]), int(stops[best]))


def _part(edges: Floats, mass: Floats, span: slice) -> tuple[Floats, Floats]:
    return edges[span.start : span.stop + 1], mass[span]


class RangeSearch:
    """`grid` is that of the next look, or empty. `edges` and `mass` are the range found so far.

    It is beyond doubt that some row lies below `low`, and some row at or above `high`. The search
    is for the `rest` of a column if most of its rows have a listed value.
    """

    def __init__(self, column: Column, grid: Floats, *, rest: bool = False) -> None:
        self.column = column
        self._listed = column.points[~np.isnan(column.points)] if rest else np.empty(0)
        self.grid = grid
        self.edges = self.mass = np.empty(0)
        self.low, self.high = np.inf, -np.inf
        self.clustered = False
        self._unclear: tuple[Floats, float] | None = None  # an earlier answer on the same grid
        self._bulk: Floats | None = None  # where most rows were first seen
        self._quartiles = np.full(3, np.nan)

    def confirm(self, edges: Floats, noisy: Floats, threshold: float) -> None:
        """Move `low` and `high` as far as a histogram shows, in which one bin needs `threshold`."""
        for start, stop in clear_windows(noisy, threshold):
            self.low = min(self.low, edges[stop])
            self.high = max(self.high, edges[start])

    def look(self, noisy: Floats, sigma: float, *, sigmas: float) -> None:
        """Take in the counts on `grid`. One that stands out by `sigmas` is beyond doubt."""
        if self._unclear:
            earlier, scale = self._unclear
            noisy = np.average([earlier, noisy], 0, [scale**-2, sigma**-2])
            sigma = (scale**-2 + sigma**-2) ** -0.5
        grid, first = self.grid, np.isinf(self.low)
        self.confirm(grid, noisy, sigmas * sigma)
        self._unclear = noisy, sigma  # unless the grid changes below, the look is repeated
        if np.isinf(self.low):
            self.grid = grid if clear_windows(noisy, _REPEAT_SIGMAS * sigma) else grid[:0]
            return
        span = grids.occupied(noisy, sigma, first=first)
        if self.clustered:  # a small cluster at an end can fade when its bins are split
            span = slice(0, len(noisy))
        grid, mass = _part(grid, noisy, span or clearest(noisy))
        self._keep(grid, mass, sigma)
        if span:
            self._unclear = None
            self.grid = grid[:0]
            self.clustered |= grids.has_clusters(grid, mass, sigma)
            crowded = grids.needs_closer_look(self.column, grid, mass, sigma, first=first)
            if crowded or self.clustered:
                closer = grids.next_grid(self.column, grid, mass, sigma, clustered=self.clustered)
                self.grid = np.union1d(closer, self.clip(grid[[0, -1]]))

    def _keep(self, edges: Floats, mass: Floats, sigma: float) -> None:
        """Estimate the quartiles without the counts that lie apart, and cut the range to them."""
        if self._bulk is None:
            self._bulk = _part(edges, mass, clearest(mass - sigma))[0][[0, -1]]
        inner, counts = _part(edges, mass, clearest(mass))
        below = np.r_[0, np.cumsum(np.maximum(counts, 1))]
        self._quartiles = np.interp([0.25, 0.5, 0.75], below / below[-1], inner).clip(*self._bulk)
        edges = self.clip(edges)
        if (inside := np.diff(edges) > 0).any():
            self.edges, self.mass = np.unique(edges), mass[inside]

    def clip(self, edges: Floats, *, near: Sequence[float] = ()) -> Floats:
        """`edges`, moved to within the fences, or as far again as rows were seen, or as `near`.

        A few whole numbers may be codes, and get no such room. A minus sign must have been seen.
        """
        column = self.column
        first, median, third = self._quartiles
        low, high = min(first, self.low - column.step), max(third, self.high + column.step)
        few = column.kind == "integer" and third - first <= SMALL / 2
        if not (few and (len(column.texts) > 1 or 0 <= first <= third <= SMALL)):
            room = max(self.high - self.low, 0)
            low = min(low, self.low - room, first - FENCE * (median - first), *near)
            high = max(high, self.high + room, third + FENCE * (third - median), *near)
        if len(self._listed):  # the rest are few, so their own quartiles are rough
            least, most = self._listed.min(initial=self.low), self._listed.max(initial=self.high)
            room = REST * (most - least) + column.step
            low, high = max(low, least - room), min(high, most + room)
        if self.low > 0 and not column.dated:
            low = max(low, 0)
        grain = column.step * round_step(max((high - low) / column.step / _GRAINS, 1))
        return column.snap(edges.clip(np.floor(low / grain) * grain, np.ceil(high / grain) * grain))

    def with_tails(self, tails: Floats, noisy: Floats, sigma: float, *, sigmas: float) -> Floats:
        """The column's bins, with those of `grids.tail_grid` in which rows seem to be."""
        self.confirm(tails, noisy, sigmas * sigma)
        edges = self.column.edges()
        near = edges[[0, -1]] + NEAR * np.ptp(edges) * np.array([-1, 1])
        wider = self.clip(grids.occupied_tails(edges, tails, noisy, sigma), near=near.tolist())
        return np.unique([*wider[wider < edges[0]], *edges, *wider[wider > edges[-1]]])
