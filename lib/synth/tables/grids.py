"""The bins on which `Discovery` looks for a column's range.

The search zooms in. A *look* is one noisy histogram, and its counts, the `mass`, decide the grid of
the next. Nothing here sees a private row, so the constants bear on quality and not on privacy.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lib.dp.checks import Floats
from lib.synth.tables.cells import FIRST_DATE, LARGEST, LAST_DATE
from lib.synth.tables.column import CLOCK_DAY, DAY, HOUR, Column, round_edges, round_step
from lib.synth.tables.values import SMALL

# In sigmas of the noise. Lower values keep thinner tails, and mistake more noise for rows.
_FIRST_DRIFT, _FIRST_THRESHOLD = 1.25, 3.3  # of `heavy_span`, in the first look
_LATER_DRIFT, _LATER_THRESHOLD = 0.6, 4
_THIN_END = 2.5  # for the sum of all the bins on one side

# Each is a share of the rows and a number of sigmas, and a bin must hold more than both. Lower
# values give a finer picture, for more looks or more noisy bins.
_CROWDED = (1 / 4, 4), (1 / 12, 14)  # either is worth another look
_LIGHT = 1 / 100, 2  # up to this, a bin is merged with its neighbour
_HEAVY = 1 / 20, 6  # a bin is split in two for each time that it holds this
_DOMINANT = 0.4, 4  # its rows may lie in a far narrower range, so it gets many pieces
_MAX_PIECES = 20
_OUTER_SIGMAS = 5  # a first or last bin above this is split, to find where the rows end
_PROBE_PIECES = 3  # of such a bin, and of a full one among clusters

# A column lies in clusters if many rows lie on each side of an empty stretch, and the full bins
# beside it would lead one to expect many there too. In sigmas; lower: more columns get extra bins.
_FULL, _MANY = 3, 9
_CLUSTERED_BINS = 1.25  # times the usual number
_MOST_BINS = 52  # with the tails' 12, this is the room that a column keeps for bins
_FENCES = 3, 12  # a wide bin is cut at so many of its neighbour's widths from that neighbour

# In `final_bins`, what each row of a joined bin costs, where a misplaced row costs 1.
_ROW_COST, _CLUSTERED_ROW_COST = 1 / 3, 1 / 20
_OUTER_WIDTH = 2.5  # times what its neighbour's density needs; larger: tails are exaggerated
_TAIL_REACHES = 0.04, 0.12, 0.3, 0.7, 1.4, 2.8  # of the tails' bins, in widths of the range


def _level(mass: NDArray, sigma: float, share_and_sigmas: tuple[float, float]) -> float:
    share, sigmas = share_and_sigmas
    return max(share * mass.sum(), sigmas * sigma)


def heavy_span(noisy: NDArray, *, drift: float, threshold: float) -> slice | None:
    """From the first to the last run of bins whose counts, less `drift` each, sum to `threshold`.

    This is a CUSUM test. A run ends when its sum falls to 0, or `threshold` below its best.

    >>> heavy_span(np.array([2, 0, 0, 4, 4, 0]), drift=1, threshold=3)
    slice(3, 5, None)
    """
    first = None
    last = 0
    start = 0
    total = 0.0
    best = 0.0
    for i, count in enumerate(noisy):
        if total <= 0:
            start = i
            total = 0.0
            best = 0.0
        total += count - drift
        if total > max(best, threshold):
            first = start if first is None else first
            last = i
            best = total
        elif best and total < best - threshold:
            total = 0.0
    return None if first is None else slice(first, last + 1)


def occupied(noisy: Floats, sigma: float, *, first: bool) -> slice | None:
    """The bins that seem to hold the rows. After the `first` look, so do thin ends that add up."""
    if first:
        return heavy_span(noisy, drift=_FIRST_DRIFT * sigma, threshold=_FIRST_THRESHOLD * sigma)
    span = heavy_span(noisy, drift=_LATER_DRIFT * sigma, threshold=_LATER_THRESHOLD * sigma)
    if not span:
        return None
    low, high = (
        end.sum() > _THIN_END * sigma * np.sqrt(len(end) + 1)
        for end in (noisy[: span.start], noisy[span.stop :])
    )
    return slice(0 if low else span.start, len(noisy) if high else span.stop)


def first_edges(column: Column, *, coarse: bool, small: bool, yearlike: bool) -> Floats:
    """A grid that holds any column: round numbers of every size, periods of ten years, or hours.

    A `coarse` one has only powers of ten. `small` is for a column of small whole numbers, and
    `yearlike` for one that could hold years.
    """
    if column.dated and column.clock:
        edges = CLOCK_DAY + np.arange(0.0, DAY + 1, 2 * HOUR)
    elif column.dated:
        years = np.array([*range(1000, 1900, 100), *range(1900, 2100, 10), 2100, 2200, 9999])
        edges = (years - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(float) * DAY
    else:
        powers = 10.0 ** np.arange(round(np.log10(column.step)), 19)
        sizes = np.outer(powers, [1] if coarse else [1, 2, 5]).ravel()
        edges = np.array([*-sizes, 0, *sizes, *([1900, 2050] if yearlike else [])])
        listed = column.points[~np.isnan(column.points)]
        if small and len(listed):  # rare codes lie next to the common ones
            edges = np.append(edges, np.arange(SMALL + 1))
            top = listed.max()
            if np.isin(top - np.arange(3), listed).all():  # a count, whose tail is thinly spread
                wider = top + np.array([1, 4, 12])
                edges = np.r_[edges[(edges <= top) | (edges > top + SMALL)], wider]
        elif len(listed) > 2 and np.ptp(listed) < np.abs(listed).min() / 4:  # the rest may be near
            near = listed.min() - 1.5 * np.ptp(listed), listed.max() + 1.5 * np.ptp(listed)
            edges = np.append(edges[(edges < near[0]) | (edges > near[1])], near)
        edges = edges.clip(-LARGEST, LARGEST)
    low, high = column.limits
    return np.unique(column.snap(np.clip(edges, low, high + column.step)))


def _split(column: Column, low: float, high: float, pieces: float) -> Floats:
    step = max(DAY, column.step) if column.dated and high - low > DAY else column.step
    return (
        round_edges(low, high, pieces=pieces, step=step) if pieces >= 2 else np.array([low, high])
    )


def needs_closer_look(
    column: Column, edges: Floats, mass: NDArray, sigma: float, *, first: bool
) -> bool:
    """Whether another look is worth its price: a bin that could be split holds many of the rows."""
    most = mass[np.diff(edges) > 1.5 * column.step].max(initial=0)
    if first:
        return bool(most > 0)
    return bool(most > min(_level(mass, sigma, crowded) for crowded in _CROWDED))


def has_clusters(edges: Floats, mass: NDArray, sigma: float) -> bool:
    """Whether an empty stretch lies between two full bins, as between the results of two tests.

    >>> has_clusters(np.array([0, 1, 9, 10]), np.array([190, 5, 170]), sigma=10)
    True
    """
    density = mass / np.diff(edges)
    for a, b in pairwise(np.flatnonzero(mass > _FULL * sigma)):
        expected = min(density[a], density[b]) * (edges[b] - edges[a + 1])
        many = min(expected, mass[: a + 1].sum(), mass[b:].sum()) > _MANY * sigma
        if many and mass[a + 1 : b].sum() < sigma * np.sqrt(b - a):
            return True
    return False


def _fenced(column: Column, edges: Floats) -> Floats:
    """`edges`, with the ends cut off each bin that is far wider than its neighbours.

    The last rows of a cluster then get a bin near it, and are not spread over the gap beyond.
    """
    widths = np.diff(edges)
    reach = np.outer(_FENCES, np.r_[widths[:-1], -widths[1:]])  # into the next bin, and the last
    cuts = (np.tile(edges[1:-1], 2) + reach).ravel()
    room = (np.r_[widths[1:], widths[:-1]] / np.abs(reach)).ravel()
    sharpest = np.argsort(-room, kind="stable")[: max(_MOST_BINS - len(widths), 0)]
    return np.union1d(edges, column.snap(cuts[sharpest[room[sharpest] > 1.5]]))


def next_grid(
    column: Column, edges: Floats, mass: NDArray, sigma: float, *, clustered: bool
) -> Floats:
    """The next look's grid: light bins merged, and heavy ones split as far as the noise allows.

    In a `clustered` column any full bin may hide a gap, so each is split, and the bins
    before it stay apart.
    """
    mass = np.maximum(mass, 1)
    light = _level(mass, sigma, _LIGHT)
    heavy = _level(mass, sigma, _HEAVY)
    kept = [edges[0]]
    gathered = 0.0
    for i, count in enumerate(mass):
        gathered += count
        if count > light:
            outer = i in (0, len(mass) - 1) and count > _OUTER_SIGMAS * sigma
            probed = outer or (clustered and count > _FULL * sigma)
            pieces = max(2 * count / heavy, _PROBE_PIECES * probed)
            if count > _level(mass, sigma, _DOMINANT):
                pieces = max(pieces, min(count / sigma, _MAX_PIECES))
            kept += list(_split(column, edges[i], edges[i + 1], pieces))
        if gathered > light or (clustered and mass[i : i + 3].max() > _FULL * sigma):
            kept.append(edges[i + 1])
            gathered = 0.0
    return np.unique(column.snap([*kept, edges[-1], np.clip(0, edges[0], edges[-1])]))


def final_bins(
    column: Column, edges: Floats, mass: NDArray, most: int, *, clustered: bool
) -> Floats:
    """At most `most` bins of about equal mass, but cut where the density jumps or thins out.

    It starts from three times too many bins, and removes the edge that matters least until few
    enough are left. An edge matters if rows would be misplaced without it, or if the joined bin
    would be heavy or wide. Among clusters, a heavy bin does less harm than one with a gap in it.
    """
    below = np.r_[0, np.cumsum(np.maximum(mass, 1))]
    pieces = 3 * most * np.diff(below) / below[-1]
    parts = [_split(column, edges[i], edges[i + 1], pieces[i]) for i in range(len(mass))]
    fine = np.unique(column.snap(np.concatenate(parts)))
    spread = np.ptp(np.interp([0.05, 0.95], below / below[-1], edges))
    heavy = _CLUSTERED_ROW_COST if clustered else _ROW_COST
    most = round(most * _CLUSTERED_BINS) if clustered else most
    while len(fine) > most + 1:
        height = np.interp(fine, edges, below)
        joined = height[2:] - height[:-2]
        width = fine[2:] - fine[:-2]
        even = height[:-2] + joined * (fine[1:-1] - fine[:-2]) / width
        misplaced = np.abs(height[1:-1] - even)  # by a uniform draw, if that edge went
        misplaced[fine[1:-1] == 0] = np.inf
        fine = np.delete(fine, 1 + np.argmin(misplaced + joined * (heavy + width / spread)))
    if len(fine) > 4:  # an outer bin holds a thin tail, which a uniform draw would exaggerate
        mass = np.diff(np.interp(fine, edges, below))
        reach = _OUTER_WIDTH * mass[[0, -1]] / (mass / np.diff(fine))[[1, -2]]
        reach = np.maximum([round_step(width / 1.5) for width in reach], column.step)
        fine[0] = max(fine[0], fine[1] - reach[0])
        fine[-1] = min(fine[-1], fine[-2] + reach[1])
    fine = np.unique(column.snap(fine))
    return _fenced(column, fine) if clustered else fine


def tail_grid(column: Column, limits: tuple[float, float]) -> Floats:
    """The range as one bin, and ever wider ones on each side, within `limits`. Zero is an edge."""
    low, high = column.edges()[[0, -1]]
    reach = (high - low) * np.array(_TAIL_REACHES)
    grain = max(column.step, round_step(reach[0] / 3))
    outer = np.rint(np.r_[low - reach, high + reach] / grain) * grain
    outer = np.r_[outer, np.clip(0, outer.min(), outer.max())]
    least, most = (FIRST_DATE, LAST_DATE - DAY) if column.dated else (-LARGEST, LARGEST)
    outer = column.snap(outer.clip(max(limits[0], least), min(limits[1] + column.step, most)))
    return np.unique([*outer[outer < low], low, high, *outer[outer > high]])


def occupied_tails(edges: Floats, tails: Floats, counts: NDArray, sigma: float) -> Floats:
    """The edges of `tail_grid`, as far out from the range of `edges` as rows seem to be.

    A false tail does more harm the farther out it is, so there it takes more rows.
    """
    middle = int(np.searchsorted(tails, edges[0]))
    spans = [
        heavy_span(side - sigma / 4 * np.arange(len(side)), drift=sigma, threshold=2 * sigma)
        for side in (counts[:middle][::-1], counts[middle + 1 :])
    ]
    below, above = (span.stop if span else 0 for span in spans)
    return tails[middle - below : middle + 2 + above]
