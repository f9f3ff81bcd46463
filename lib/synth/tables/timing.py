"""What discovery asks about dates beyond their range: which follows which, and at what hours."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from lib.dp.checks import Floats
from lib.synth.tables.schema import Schema
from lib.synth.tables.tallies import Tally

MOST_DATES = 8  # only the first so many date columns are compared
Pair = tuple[str, str]


def _span(schema: Schema, name: str) -> Floats:
    """The first and last of a column's dates, or NaN twice."""
    dates = np.r_[schema[name].edges(), schema[name].points, np.nan]
    return np.array([np.fmin.reduce(dates), np.fmax.reduce(dates)])


def overlapping(schema: Schema) -> list[Pair]:
    """The pairs of dates whose ranges alone would not keep them in order."""
    spans = {name: _span(schema, name) for name, column in schema.items() if column.dated}
    pairs = combinations(list(spans)[:MOST_DATES], 2)
    return [(a, b) for a, b in pairs if spans[a][0] < spans[b][1] and spans[b][0] < spans[a][1]]


def order_tally(first: Floats, second: Floats) -> Tally:
    """Each row counts for: first is earlier, second is earlier, a tie, only first, only second."""
    cases = [first < second, second < first, first == second, ~np.isnan(first), ~np.isnan(second)]
    return Tally(np.select(cases, range(5), -1), np.arange(len(first)), 5)


def followers(
    schema: Schema, answers: Mapping[Pair, tuple[NDArray, float]]
) -> Iterator[tuple[str, str, bool]]:
    """A column, one that it could be relative to, and whether it is the later. Nearest come first.

    The later is relative to the earlier, unless it is far narrower, as a visit is beside a birth.
    """
    orders = []
    for (a, b), (counts, sigma) in answers.items():
        wrong, right = sorted(counts[:2])
        if wrong < 3 * sigma and right > 5 * sigma and right + counts[2] > 8 * sigma:
            alone = {a: counts[3] > 3 * sigma, b: counts[4] > 3 * sigma}
            orders.append((a, b, alone) if counts[0] > counts[1] else (b, a, alone))
    rank = {name: sum(late == name for _, late, _ in orders) for name in schema}
    for early, late, alone in sorted(orders, key=lambda order: rank[order[1]] - rank[order[0]]):
        narrow = 3 * np.ptp(_span(schema, late)) < np.ptp(_span(schema, early))
        if not alone[early] and (narrow or alone[late]):  # a base must be there when it is needed
            yield early, late, False
        elif not alone[late]:
            yield late, early, True


def profile(counts: NDArray, sigma: float) -> list[float] | None:
    """Percentages by hour or by weekday, if they are uneven and stand out from the noise."""
    low = counts < 2 * sigma
    if counts.std() < 1.7 * sigma or counts[~low].sum() < max(0.6 * counts.sum(), 8 * sigma):
        return None
    quiet = counts[low].sum() > 2 * sigma * np.sqrt(low.sum())  # and not closed
    shares = np.where(low, counts[low].mean() if quiet else 0, counts)
    return np.round(100 * shares / shares.sum(), 1).tolist()
