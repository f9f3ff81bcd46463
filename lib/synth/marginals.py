"""The `marginals` method: choose a count table, measure it, refit the decoder (`thm-marginals`)."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from lib.errors import InputError
from lib.synth.curator import Curator
from lib.synth.mixture import Fit, Measurement, Mixture

__all__: list[str] = []

MAX_COLUMNS = 100
MAX_CATEGORIES = 256


def fit_marginals(
    codes: NDArray, sizes: Sequence[int], curator: Curator, *, target: int | None = None
) -> Mixture:
    """A mixture fitted to noisy count tables of `codes`. It spends all that the ledger has left."""
    if not 1 <= len(sizes) <= MAX_COLUMNS or not all(1 <= s <= MAX_CATEGORIES for s in sizes):
        raise InputError(f"At most {MAX_COLUMNS} columns of {MAX_CATEGORIES} categories each.")

    def count(columns: tuple[int, ...]) -> NDArray:
        shape = [sizes[j] for j in columns]
        cells = np.ravel_multi_index([codes[:, j] for j in columns], shape)
        return np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape)

    def measure(columns: tuple[int, ...], rho: float) -> Measurement:
        return Measurement(columns, *curator.measure(f"table {columns}", count(columns), rho=rho))

    pairs = list(combinations(range(len(sizes)), 2))
    rounds = min(len(pairs), 2 * len(sizes))
    rho = curator.ledger.rho_left / (len(sizes) + rounds)
    tables = [measure((j,), rho) for j in range(len(sizes))]
    totals = [table.counts.sum() for table in tables]
    n = max(1, round(np.average(totals, weights=1 / np.array(sizes))))
    fit = Fit(sizes, 128, curator.rng)
    model = fit.run(tables, n, 40)
    exact = [count(pair) for pair in pairs]
    for _ in range(rounds):
        scores = [
            np.maximum(abs(c - np.rint(n * model.marginal(p))) - round(tables[0].sigma), 0).sum()
            for p, c in zip(pairs, exact, strict=True)
        ]
        tables.append(measure(pairs[curator.choose("choice", scores, rho=rho / 10)], 0.9 * rho))
        model = fit.run(tables, n, 20)
    return fit.run(tables, n, 100)
