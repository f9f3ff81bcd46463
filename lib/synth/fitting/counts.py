"""Better estimates of the real counts, from the noisy tables alone."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lib.synth.mixture import Measurement, Measurements

_MEAN_OVER_SPREAD = 5  # at most, in the prior of a column's counts; larger: flatter under noise
_FALSE_CELL_ODDS = 20  # noise makes a cell stand out in under one table in this many
_LEFT_OVER_SIGMAS = 2.5  # larger: more real exceptions to a rule are taken for noise
_EMPTY_CELL_SIGMAS = -4  # the count given to an empty cell; lower: the fit empties it harder


def pooled(old: Measurement, new: Measurement) -> Measurement:
    """Two measurements of one table as one, weighted by precision."""
    a, b = old.sigma**-2, new.sigma**-2
    return Measurement((a * old.counts + b * new.counts) / (a + b), (a + b) ** -0.5)


def row_count(tables: Measurements) -> int:
    """Every table adds up to the number of rows. This is their best average, and at least 1."""
    totals = [table.counts.sum() for table in tables.values()]
    precisions = [1 / (table.counts.size * table.sigma**2) for table in tables.values()]
    return max(1, round(float(np.average(totals, weights=precisions))))


def shrink_one_way(tables: Measurements) -> Measurements:
    """`tables`, with each column's own counts shrunk toward their mean, by empirical Bayes."""
    result = dict(tables)
    for axes, table in tables.items():
        if len(axes) == 1 and table.counts.size > 3:  # as with James-Stein, fewer cannot gain
            mean = table.counts.mean()
            observed = table.counts.var(ddof=1) - table.sigma**2
            variance = max(observed, (mean / _MEAN_OVER_SPREAD) ** 2, 1)
            result[axes] = pooled(table, Measurement(mean, math.sqrt(variance)))
    return result


def one_way_laws(
    tables: Measurements, sizes: Sequence[int], n: int, *, floor: float
) -> list[NDArray]:
    """Each column's law, from its own noisy counts.

    The counts are projected on those that add up to `n` with none negative. Then any that is below
    `floor` times the noise is raised to that.
    """
    laws = []
    for j, size in enumerate(sizes):
        counts, sigma = tables.get((j,), (np.ones(size), 0.0))
        excess = np.max((np.cumsum(np.sort(counts)[::-1]) - n) / np.arange(1, size + 1))
        kept = np.maximum(counts - excess, floor * sigma)
        laws.append((kept / kept.sum()).astype(np.float32))
    return laws


def mark_empty_cells(tables: Measurements) -> Measurements:
    """`tables`, with a negative count in each cell that a rule between two columns leaves empty.

    A town determines its county, so most cells of their table hold only noise. Least squares would
    keep the positive half of it, and put towns in the wrong county.
    """
    result = dict(tables)
    for columns, (counts, sigma) in tables.items():
        if len(columns) != 2 or any((axis,) not in tables for axis in columns):
            continue
        large = counts > sigma * math.sqrt(2 * math.log(_FALSE_CELL_ODDS * counts.size))
        empty = np.zeros_like(large)
        for county_axis in (0, 1):
            town_axis = 1 - county_axis
            counties = large.sum(county_axis, keepdims=True)
            # No town may stand out in two counties, and the towns may not all be in one.
            if counties.max() != 1 or large.any(town_axis).sum() < 2:
                continue
            # Two estimates of the rows that break the rule, which must be few enough to be noise.
            breaking = ~large & (counties == 1)
            towns = tables[(columns[town_axis],)]
            direct = Measurement(counts[breaking].sum(), sigma * math.sqrt(breaking.sum()))
            by_difference = Measurement(
                towns.counts[counties.ravel() == 1].sum() - counts[large].sum(),
                math.hypot(sigma, towns.sigma) * math.sqrt(large.sum()),
            )
            left_over = pooled(direct, by_difference)
            if left_over.counts < _LEFT_OVER_SIGMAS * left_over.sigma:
                empty |= breaking
        result[columns] = Measurement(np.where(empty, _EMPTY_CELL_SIGMAS * sigma, counts), sigma)
    return result
