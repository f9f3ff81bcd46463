"""Better estimates of the real counts, from the noisy tables alone."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lib.synth.mixture import Measurement, Measurements


def flattened(tables: Measurements) -> Measurements:
    """`tables`, with each column's own counts shrunk toward their mean, by empirical Bayes."""
    result = dict(tables)
    for axes, table in tables.items():
        if len(axes) == 1 and table.counts.size > 3:
            mean = table.counts.mean()
            spread = max(table.counts.var(ddof=1) - table.sigma**2, (mean / 5) ** 2, 1)
            result[axes] = pooled(table, Measurement(mean, math.sqrt(spread)))
    return result


def pooled(old: Measurement, new: Measurement) -> Measurement:
    """Two measurements of one table as one, weighted by precision."""
    a, b = old.sigma**-2, new.sigma**-2
    return Measurement((a * old.counts + b * new.counts) / (a + b), (a + b) ** -0.5)


def row_count(tables: Measurements) -> int:
    """Every table adds up to the number of rows. This is their best average, and at least 1."""
    totals = [table.counts.sum() for table in tables.values()]
    precisions = [1 / (table.counts.size * table.sigma**2) for table in tables.values()]
    return max(1, round(float(np.average(totals, weights=precisions))))


def one_way_laws(
    tables: Measurements, sizes: Sequence[int], n: int, *, floor: float
) -> list[NDArray]:
    """The nearest counts that are not negative and add up to `n`, raised to `floor` sigmas."""
    laws = []
    for j, size in enumerate(sizes):
        counts, sigma = tables.get((j,), (np.ones(size), 0.0))
        cut = np.max((np.cumsum(np.sort(counts)[::-1]) - n) / np.arange(1, size + 1))
        kept = np.maximum(counts - cut, floor * sigma)
        laws.append((kept / kept.sum()).astype(np.float32))
    return laws


def sharpened(tables: Measurements) -> Measurements:
    """`tables`, but where one column seems to determine another, the other cells pull to zero.

    Least squares would keep the positive half of the noise in those cells, and they are many. A
    value qualifies if exactly one of its cells stands out from the noise. The rule applies if no
    value has two, they do not all point to one place, and what they leave over could be noise.
    """
    result = dict(tables)
    for columns, (counts, sigma) in tables.items():
        if len(columns) != 2 or any((axis,) not in tables for axis in columns):
            continue
        large = counts > sigma * math.sqrt(2 * math.log(20 * counts.size))
        empty = np.zeros_like(large)
        for axis in (0, 1):
            found = large.sum(axis, keepdims=True)
            if found.max() != 1 or large.any(1 - axis).sum() < 2:
                continue
            rest = ~large & (found == 1)
            one_way = tables[(columns[1 - axis],)]
            direct = Measurement(counts[rest].sum(), sigma * math.sqrt(rest.sum()))
            by_difference = Measurement(
                one_way.counts[found.ravel() == 1].sum() - counts[large].sum(),
                math.hypot(sigma, one_way.sigma) * math.sqrt(large.sum()),
            )
            left_over = pooled(direct, by_difference)
            if left_over.counts < 2.5 * left_over.sigma:
                empty |= rest
        result[columns] = Measurement(np.where(empty, -4 * sigma, counts), sigma)
    return result
