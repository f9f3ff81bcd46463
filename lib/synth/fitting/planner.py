"""The tuning of `marginals`: which tables to offer, what to spend on each, and how to fit them.

Nothing here sees a private row, so `thm-marginals` holds for any tuning that stays a `Plan`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from lib.synth.fitting.balanced import Balanced
from lib.synth.fitting.counts import flattened, one_way_laws, pooled, row_count, sharpened
from lib.synth.fitting.descent import Fit
from lib.synth.fitting.regression import MAX_CLASSES, regressed
from lib.synth.mixture import Axes, Measurement, Mixture, Round, View

# These were tuned on splits of the training rows of five tables.
_ONE_WAY_SHARES = 0.1, 0.6  # of the budget, at least and at most
_CHOICE_SHARES = 0.1, 1 / 3  # of each round, likewise
_TARGET_SHARES = 0.3, 0.6  # of the rounds, likewise
_ROUNDS = 0.145  # times the root of columns × rows / the noise of one table bought with it all
_SIMPLICITY = 0.3  # the weight of the information term, in units of rows / sigma
_LEVELS = 3, 6, 12, 24  # the numbers of groups in the coarse views of a column
_STEPS_A_ROUND = 15
_FINAL_STEPS = 220
_MOST_FITS = 3


class Planner:
    """Plans each round from the noisy tables so far. `sigma(rho=...)` is what a budget buys.

    A table is given by its axes, which are positions in `views`. The whole columns come first.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        target: int | None,
        orders: Mapping[int, Sequence[int]],
        sigma: Callable[..., float],
        rng: np.random.Generator,
    ) -> None:
        self.sizes = sizes
        self.varied = sorted((j for j, size in enumerate(sizes) if size > 1), key=sizes.__getitem__)
        self.target = target
        self.orders = orders
        self.sigma = sigma
        self.rng = rng
        self.views = [View.whole(j, size) for j, size in enumerate(sizes)]
        self.tables: dict[Axes, Measurement] = {}

    def learn(self, axes: Axes, new: Measurement) -> None:
        old = self.tables.get(axes)
        self.tables[axes] = new if old is None else pooled(old, new)
        self.n = row_count(self.tables)

    def name(self, axes: Axes) -> str:
        """What the ledger calls a table. Columns are numbered from 1."""
        parts = [
            f"{column + 1}" + (f" in {size} groups" if size < self.sizes[column] else "")
            for column, size, _ in sorted(self.views[axis] for axis in axes)
        ]
        return f"counts of columns {', '.join(parts)}"

    def expected(self, axes: Axes) -> NDArray:
        """A table's counts under the model so far."""
        return self.n * self.model.marginal(axes)

    def rounds(self, rho_left: Callable[[], float]) -> Iterator[Round]:
        """First each column's own counts, then equal rounds that offer larger tables."""
        columns = max(len(self.varied), 1)
        budget = rho_left()
        share = max(_ONE_WAY_SHARES[0], 1 / columns)
        yield from self._one_way(share * budget)
        if columns == 1:
            return
        # Where rows are few, a column's own counts are most of what can be kept.
        wanted = 15 * self.sigma(rho=budget / columns) / self.n
        more = min(wanted, _ONE_WAY_SHARES[1]) - share
        if more > 0.02:
            yield from self._one_way(more * budget)

        strength = self.n / self.sigma(rho=rho_left())
        least = max(2, min(columns, strength / 16))
        most = min(6 * columns, 120, math.comb(columns, 2) + math.comb(columns, 3))
        rounds = min(most, round(max(least, _ROUNDS * math.sqrt(columns * strength))))
        turns = np.clip(_TARGET_SHARES[0] * columns / rounds, *_TARGET_SHARES)
        rho = rho_left() / rounds
        self.signal = self.n / self.sigma(rho=rho)
        shares = one_way_laws(flattened(self.tables), self.sizes, self.n, floor=0.5)
        offers, pairs, triples = self._offers(shares)
        self.fit = self._start(shares)
        self._adopt([share[:, None] for share in shares])
        for i in range(rounds):
            if pairs and math.ceil((i + 1) * turns) > math.ceil(i * turns):
                # Triples wait, or a strong pair of other columns would win the target's turn.
                late = i >= max(columns, rounds / 2)
                yield self._round(pairs + triples if late else pairs, rho, care=45)
            else:
                yield self._round(offers, rho, care=8)
            self._adopt(self._run(self.fit, steps=_STEPS_A_ROUND))

    def mixture(self) -> Mixture:
        """An average of fits. Each invents some structure, and their average has far less."""
        if len(self.varied) < 2:
            shares = one_way_laws(self.tables, self.sizes, self.n, floor=0)
            return Mixture([share[:, None] for share in shares], self.n)
        shares = [np.maximum(self.model.marginal([j]), 1e-6) for j in range(len(self.sizes))]
        cells = sum(table.counts.size for table in self.tables.values())
        work = self.fit.logits.shape[1] * (cells + 100 * sum(self.sizes))
        count = min(_MOST_FITS, 300_000_000 // work)
        fits = [self.fit] + [self._start(shares) for _ in range(count - 1)]
        ends = [self._run(fit, steps=_FINAL_STEPS, settle=True) for fit in fits]
        mean = Balanced([np.hstack(laws) for laws in zip(*ends, strict=True)], self.n)
        if self.target is None or not 1 < self.sizes[self.target] <= MAX_CLASSES:
            return mean
        tables = sharpened(self.tables)
        return regressed(
            mean, tables, self.views, target=self.target, orders=self.orders, rng=self.rng
        )

    def _one_way(self, rho: float) -> Iterator[Round]:
        columns = self.varied or [0]
        portions = np.array([self.sizes[j] for j in columns]) ** (2 / 3)
        for j, portion in zip(columns, portions / portions.sum(), strict=True):
            yield Round([(j,)], [0], choosing=0.0, measuring=rho * portion)

    def _offers(self, shares: list[NDArray]) -> tuple[list[Axes], list[Axes], list[Axes]]:
        """The tables for any round, and the pairs and the triples for the target's turns."""
        ladders = {}
        for j in self.varied:
            coarse = (_coarse(j, shares[j], self.orders.get(j, []), level) for level in _LEVELS)
            ladder = [v if 1 < v.size <= 0.75 * self.sizes[j] else self.views[j] for v in coarse]
            self.views += [view for view in dict.fromkeys(ladder) if view != self.views[j]]
            ladders[j] = [*map(self.views.index, ladder), j]

        def resolutions(columns: Axes) -> list[Axes]:
            return list(dict.fromkeys(zip(*(ladders[j] for j in columns), strict=True)))

        def readable(columns: Axes, margin: float = 2) -> list[Axes]:
            """The resolutions, coarsest first, whose mean count is `margin` times the noise."""
            most = min(2000, self.signal / margin)
            return [axes for axes in resolutions(columns) if self._cells(axes) <= most]

        offers: list[Axes] = [(j,) for j in self.varied]
        aimed: list[Axes] = []
        for pair in combinations(self.varied, 2):
            coarser = readable(pair)[-2:] or resolutions(pair)[:1]
            offers += [pair] if pair in coarser else [pair, *coarser]
            if self.target in pair:  # in a fine table, a column's own error would hide its effect
                aimed += resolutions(pair)[: max(2, len(readable(pair, margin=8)))][-2:]
        sets = list(combinations(self.varied, 3))
        self.rng.shuffle(sets)
        sets.sort(key=lambda columns: self.target not in columns)
        finest = (axes for columns in sets for axes in readable(columns)[-1:])
        triples = list(islice(finest, min(500, int(self.signal))))
        with_target = [t for t in triples if self.target in [self.views[a].column for a in t]]
        return offers + triples, aimed, with_target

    def _round(self, offers: list[Axes], rho: float, *, care: float) -> Round:
        """As many of `offers` as can be scored quickly. All triples weigh as much as one pair.

        Choosing takes a larger share where the signal is weak, and the more so with more `care`.
        """
        shuffled = [offers[i] for i in self.rng.permutation(len(offers))]
        work = np.cumsum([self._cells(axes) + 500 for axes in shuffled])
        candidates = shuffled[: np.searchsorted(work, 3_000_000, "right")]
        choosing = float(np.clip(care / self.signal, *_CHOICE_SHARES)) * rho
        triples = [len(axes) == 3 for axes in candidates]
        handicap = round(self.sigma(rho=choosing) * math.log1p(sum(triples)))
        handicaps = [handicap * triple for triple in triples]
        return Round(candidates, handicaps, choosing=choosing, measuring=rho - choosing)

    def _cells(self, axes: Axes) -> int:
        return math.prod(self.views[axis].size for axis in axes)

    def _start(self, shares: list[NDArray]) -> Fit:
        components = max(32, 4 * max(self.sizes), min(256, 2 * sum(self.sizes)))
        coarse = self.views[len(self.sizes) :]
        return Fit(
            shares, components, self.rng, views=coarse, orders=self.orders, target=self.target
        )

    def _run(self, fit: Fit, *, steps: int, settle: bool = False) -> list[NDArray]:
        tables = flattened(sharpened(self.tables))
        weight = _SIMPLICITY * max(self.signal, 1)
        return fit.run(tables, n=self.n, weight=weight, steps=steps, settle=settle).laws

    def _adopt(self, laws: list[NDArray]) -> None:
        """Take `laws` for the model, and give it a column for each view."""
        self.model = Mixture([view.merger() @ laws[view.column] for view in self.views], self.n)


def _coarse(column: int, shares: NDArray, order: Sequence[int], level: int) -> View:
    """The codes in `order` in up to `level` runs of like weight, and the rare others in a group."""
    labels = np.where(shares < 0.5 / level, -1, level + np.arange(len(shares)))
    mass = np.minimum(shares[list(order)], 1 / level)
    labels[list(order)] = level * (np.cumsum(mass) - mass / 2) / mass.sum()
    kept, groups = np.unique_inverse(labels)
    return View(column, len(kept), tuple(groups.tolist()))
