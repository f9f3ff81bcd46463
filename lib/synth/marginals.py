"""The `marginals` method: choose a count table, measure it, refit the decoder (`thm-marginals`).

The rows are read in one place, `count`, and what it returns goes only to the curator. Everything
else, including how many rounds there are and what each may spend, follows from the curator's
answers and from public facts.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from lib.errors import InputError
from lib.synth.curator import Curator
from lib.synth.mixture import Fit, Measurement, Measurements, Mixture

__all__: list[str] = []

MAX_COLUMNS = 100
MAX_CATEGORIES = 256

Columns = tuple[int, ...]

# These were tuned on Adult's training rows. None of them bears on privacy.
_ONE_WAY_SHARE = 0.1  # of the budget, at least
_CHOICE_SHARE = 0.1  # of each round
_ROUNDS = 0.145  # times the root of (columns × rows / the noise of one table bought with it all)
_SIMPLICITY = 0.45  # the weight of the information term, in units of rows / sigma
_STEPS_A_ROUND, _FINAL_STEPS, _MOST_FITS = 25, 400, 8


def misfit(counts: NDArray, expected: NDArray, *, sigma: float) -> int:
    """How many rows of error a measurement with noise `sigma` could remove from `expected`.

    One row moves it by at most 1 (`lem-misfit`), exactly, because the counts meet only integers.

    >>> misfit(np.array([90, 10, 0]), np.array([50.0, 49.0, 1.0]), sigma=10)
    63
    """
    noise = np.minimum(expected, math.sqrt(2 / math.pi) * sigma).sum()
    return int(np.abs(counts - np.rint(expected).astype(np.int64)).sum()) - round(float(noise))


def fit_marginals(
    codes: NDArray, sizes: Sequence[int], curator: Curator, *, target: int | None = None
) -> Mixture:
    """A mixture fitted to noisy count tables of `codes`. It spends all that the ledger has left.

    Column j holds integers from 0 to `sizes[j] - 1`. The sizes must be public or paid for, and each
    row of codes must depend on one row of the table alone. Tables that hold the column `target` are
    favoured. There may be no rows.
    """
    _check(codes, sizes, target)
    ledger, rng, by_column = curator.ledger, curator.rng, np.ascontiguousarray(codes.T, np.int32)
    tables: dict[Columns, Measurement] = {}

    @cache
    def count(columns: Columns) -> NDArray:
        cells, shape = by_column[columns[0]], [sizes[j] for j in columns]
        for j in columns[1:]:
            cells = cells * int(sizes[j]) + by_column[j]
        return np.bincount(cells, minlength=math.prod(shape)).astype(np.int32).reshape(shape)

    def measure(columns: Columns, rho: float) -> None:
        what = f"counts of columns {', '.join(str(j + 1) for j in sorted(columns))}"
        new = Measurement(*curator.measure(what, count(columns), rho=rho))
        tables[columns] = _pooled(tables[columns], new) if columns in tables else new

    varied = sorted((j for j, size in enumerate(sizes) if size > 1), key=lambda j: sizes[j])
    first = varied or [0]
    portions = np.array([sizes[j] for j in first]) ** (2 / 3)
    portions *= ledger.rho_left * max(_ONE_WAY_SHARE, 1 / len(first)) / portions.sum()
    for j, rho in zip(first, portions, strict=True):
        measure((j,), rho)
    n = _row_count(tables)
    if len(varied) < 2:
        return Mixture([law[:, None] for law in _one_way_laws(tables, sizes, n, floor=0)], n)

    signal = n / curator.sigma(rho=ledger.rho_left)
    most = min(6 * len(varied), 120, math.comb(len(varied), 2) + math.comb(len(varied), 3))
    rounds = min(most, max(len(varied), round(_ROUNDS * math.sqrt(signal * len(varied)))))
    rho = ledger.rho_left / rounds
    choosing = _CHOICE_SHARE * rho if len(varied) > 2 else 0.0
    sigma = curator.sigma(rho=rho - choosing)
    triples = _triples(varied, sizes, target, rng, most_cells=min(2000, 0.5 * n / sigma))
    weight = _SIMPLICITY * max(n / sigma, 1)
    components = max(32, 4 * max(sizes), min(256, 2 * sum(sizes)))
    shares = _one_way_laws(tables, sizes, n, floor=0.5)
    fit = Fit(shares, components, rng)
    model = Mixture([share[:, None] for share in shares], n)
    for _ in range(rounds):
        pairs = _affordable(list(combinations(varied, 2)), sizes, rng, cells=3_000_000)
        options, chosen = pairs + triples, 0
        if choosing:
            options += [(j,) for j in varied]
            favour = [3 if target is None or target in columns else 2 for columns in options]
            scores = [
                factor * misfit(count(columns), n * model.marginal(columns), sigma=sigma)
                for factor, columns in zip(favour, options, strict=True)
            ]
            chosen = curator.choose("choice of a table", scores, rho=choosing, sensitivity=3)
        measure(options[chosen], rho - choosing)
        n = _row_count(tables)
        model = fit.run(_sharpened(tables), n=n, weight=weight, steps=_STEPS_A_ROUND)

    # Each fit invents some structure that no table speaks of. Their average has far less.
    work = components * (sum(table.counts.size for table in tables.values()) + 100 * sum(sizes))
    fits = max(1, min(_MOST_FITS, len(varied) // 2 + 1, 300_000_000 // work))
    shares = [np.maximum(model.marginal([j]), 1e-6) for j in range(len(sizes))]
    models = [
        (Fit(shares, components, rng) if i else fit).run(
            _sharpened(tables), n=n, weight=weight, steps=_FINAL_STEPS, settle=True
        )
        for i in range(fits)
    ]
    return Mixture([np.hstack([m.laws[j] for m in models]) for j in range(len(sizes))], n)


def _check(codes: NDArray, sizes: Sequence[int], target: int | None) -> None:
    if not 1 <= len(sizes) <= MAX_COLUMNS:
        raise InputError(f"marginals takes 1 to {MAX_COLUMNS} columns, not {len(sizes)}.")
    if not all(1 <= size <= MAX_CATEGORIES for size in sizes):
        raise InputError(f"marginals takes 1 to {MAX_CATEGORIES} categories or bins a column.")
    if target is not None and target not in range(len(sizes)):
        raise InputError(f"target must be the position of a column, not {target!r}.")
    # A caller that encodes rows within `sizes` never meets this, whatever the table holds.
    shaped = codes.ndim == 2 and codes.shape[1] == len(sizes) and codes.dtype.kind in "iu"
    if not shaped or (codes < 0).any() or (codes >= np.array(sizes)).any():
        raise InputError("codes must have a column for each size, of integers below that size.")


def _pooled(old: Measurement, new: Measurement) -> Measurement:
    """Two measurements of one table as one, weighted by precision."""
    a, b = old.sigma**-2, new.sigma**-2
    return Measurement((a * old.counts + b * new.counts) / (a + b), (a + b) ** -0.5)


def _row_count(tables: Measurements) -> int:
    """Every table adds up to the number of rows. This is their best average, and at least 1."""
    totals = [table.counts.sum() for table in tables.values()]
    precisions = [1 / (table.counts.size * table.sigma**2) for table in tables.values()]
    return max(1, round(float(np.average(totals, weights=precisions))))


def _one_way_laws(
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


def _affordable(
    options: list[Columns], sizes: Sequence[int], rng: np.random.Generator, *, cells: int
) -> list[Columns]:
    """All of `options`, or as many of them as have `cells` cells in all, picked at random."""
    shuffled = [options[i] for i in rng.permutation(len(options))]
    totals = np.cumsum([math.prod(sizes[j] for j in columns) for columns in shuffled])
    return shuffled[: np.searchsorted(totals, cells, "right")]


def _triples(
    varied: list[int],
    sizes: Sequence[int],
    target: int | None,
    rng: np.random.Generator,
    *,
    most_cells: float,
) -> list[Columns]:
    """Up to 1,000 three-way tables of at most `most_cells` cells, those with `target` first."""
    small: list[Columns] = [
        c for c in combinations(varied, 3) if math.prod(sizes[j] for j in c) <= most_cells
    ]
    shuffled = [small[i] for i in rng.permutation(len(small))]
    return sorted(shuffled, key=lambda columns: target not in columns)[:1000]


def _sharpened(tables: Measurements) -> Measurements:
    """`tables`, but where one column seems to determine another, the other cells pull to zero.

    Least squares would keep the positive half of the noise in those cells, and they are many. A
    value qualifies if exactly one of its cells stands out from the noise. The rule applies if no
    value has two, they do not all point to one place, and what they leave over could be noise.
    """
    result = dict(tables)
    for columns, (counts, sigma) in tables.items():
        if len(columns) != 2:
            continue
        large = counts > sigma * math.sqrt(2 * math.log(20 * counts.size))
        empty = np.zeros_like(large)
        for axis in (0, 1):
            found = large.sum(axis, keepdims=True)
            if found.max() != 1 or large.any(1 - axis).sum() < 2:
                continue
            rest, one_way = ~large & (found == 1), tables[(columns[1 - axis],)]
            direct = Measurement(counts[rest].sum(), sigma * math.sqrt(rest.sum()))
            by_difference = Measurement(
                one_way.counts[found.ravel() == 1].sum() - counts[large].sum(),
                math.hypot(sigma, one_way.sigma) * math.sqrt(large.sum()),
            )
            left_over = _pooled(direct, by_difference)
            if left_over.counts < 2.5 * left_over.sigma:
                empty |= rest
        result[columns] = Measurement(np.where(empty, -4 * sigma, counts), sigma)
    return result
