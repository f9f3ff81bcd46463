"""The first release's `marginals`. The rows are read only by `count`, for the curator."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from lib.synth.fitting import descent
from lib.synth.fitting.counts import one_way_laws, pooled, row_count, sharpened
from lib.synth.marginals import counter, misfit
from lib.synth.methods import Task
from lib.synth.mixture import Measurement, Mixture, View

__all__: list[str] = []

Columns = tuple[int, ...]

_ONE_WAY_SHARE = 0.1  # of the budget, at least
_CHOICE_SHARE = 0.1  # of each round
_ROUNDS = 0.145  # times the root of (columns × rows / the noise of one table bought with it all)
_SIMPLICITY = 0.45  # the weight of the information term, in units of rows / sigma
_STEPS_A_ROUND = 25
_FINAL_STEPS = 400
_MOST_FITS = 8


class Fit(descent.Fit):
    """With no views, orders or target, this leaves the loss of that release."""

    rarity = 0.0


def fit_marginals(task: Task) -> Mixture:
    codes = task.codes
    sizes = task.sizes
    curator = task.curator
    target = task.target
    ledger = curator.ledger
    rng = curator.rng
    count = counter(codes, [View.whole(j, size) for j, size in enumerate(sizes)])
    tables: dict[Columns, Measurement] = {}

    def measure(columns: Columns, rho: float) -> None:
        what = f"counts of columns {', '.join(str(j + 1) for j in sorted(columns))}"
        new = Measurement(*curator.measure(what, count(columns), rho=rho))
        tables[columns] = pooled(tables[columns], new) if columns in tables else new

    varied = sorted((j for j, size in enumerate(sizes) if size > 1), key=lambda j: sizes[j])
    first = varied or [0]
    portions = np.array([sizes[j] for j in first]) ** (2 / 3)
    portions *= ledger.rho_left * max(_ONE_WAY_SHARE, 1 / len(first)) / portions.sum()
    for j, rho in zip(first, portions, strict=True):
        measure((j,), rho)
    n = row_count(tables)
    if len(varied) < 2:
        return Mixture([law[:, None] for law in one_way_laws(tables, sizes, n, floor=0)], n)

    signal = n / curator.sigma(rho=ledger.rho_left)
    most = min(6 * len(varied), 120, math.comb(len(varied), 2) + math.comb(len(varied), 3))
    rounds = min(most, max(len(varied), round(_ROUNDS * math.sqrt(signal * len(varied)))))
    rho = ledger.rho_left / rounds
    choosing = _CHOICE_SHARE * rho if len(varied) > 2 else 0.0
    sigma = curator.sigma(rho=rho - choosing)
    triples = _triples(varied, sizes, target, rng, most_cells=min(2000, 0.5 * n / sigma))
    weight = _SIMPLICITY * max(n / sigma, 1)
    components = max(32, 4 * max(sizes), min(256, 2 * sum(sizes)))
    shares = one_way_laws(tables, sizes, n, floor=0.5)
    fit = Fit(shares, components, rng)
    model = Mixture([share[:, None] for share in shares], n)
    for _ in range(rounds):
        pairs = _affordable(list(combinations(varied, 2)), sizes, rng, cells=3_000_000)
        options = pairs + triples
        chosen = 0
        if choosing:
            options += [(j,) for j in varied]
            favour = [3 if target is None or target in columns else 2 for columns in options]
            scores = [
                factor * misfit(count(columns), n * model.marginal(columns), sigma=sigma)
                for factor, columns in zip(favour, options, strict=True)
            ]
            chosen = curator.choose("choice of a table", scores, rho=choosing, sensitivity=3)
        measure(options[chosen], rho - choosing)
        n = row_count(tables)
        model = fit.run(sharpened(tables), n=n, weight=weight, steps=_STEPS_A_ROUND)

    # Each fit invents some structure that no table speaks of. Their average has far less.
    work = components * (sum(table.counts.size for table in tables.values()) + 100 * sum(sizes))
    fits = max(1, min(_MOST_FITS, len(varied) // 2 + 1, 300_000_000 // work))
    shares = [np.maximum(model.marginal([j]), 1e-6) for j in range(len(sizes))]
    models = [
        (Fit(shares, components, rng) if i else fit).run(
            sharpened(tables), n=n, weight=weight, steps=_FINAL_STEPS, settle=True
        )
        for i in range(fits)
    ]
    return Mixture([np.hstack([m.laws[j] for m in models]) for j in range(len(sizes))], n)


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
