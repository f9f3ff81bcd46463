"""The tuning of `marginals`: how many rounds to run, what to spend on each, and how to fit.

First each column's own counts are measured. Then each round chooses one count table that the model
gets wrong, measures it, and refits. The model is a mixture, in each component of which the columns
are independent. A code is one of a column's possible values, and a view of a column merges its
neighbouring codes. Nothing here sees a private row, only noisy counts, so `thm-marginals` holds
however it is tuned. The constants were tuned on the training rows of five tables.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from lib.synth.fitting.balanced import BalancedMixture
from lib.synth.fitting.counts import (
    mark_empty_cells,
    one_way_laws,
    pooled,
    row_count,
    shrink_one_way,
)
from lib.synth.fitting.descent import MixtureFit
from lib.synth.fitting.offers import n_cells, offer_tables
from lib.synth.fitting.regression import MAX_CLASSES, with_regression
from lib.synth.mixture import Axes, CategoricalMixture, Measurement, Round, View

# The budget. A pair of shares is a least and a most.
_ONE_WAY_SHARES = 0.1, 0.6  # of the whole, for the columns' own counts
_ONE_WAY_SCALE = 15  # larger: a small table gives more to its columns, and less to their links
_LEAST_TOP_UP = 0.02  # a smaller share is not worth measuring the columns again
_SELECTION_SHARES = 0.1, 1 / 3  # of a round, for choosing its table
_SELECTION_SCALE = 8  # larger: more of a round goes to choosing its table, and less to measuring
_TARGET_SELECTION_SCALE = 45  # the same in the target's rounds, where the right choice matters more

# The rounds. More of them measure more tables, each with more noise.
_ROUNDS_SCALE = 0.145  # times √(columns × rows / noise)
_SIGNAL_FOR_A_ROUND = 16  # run at least (rows / noise) / this many rounds, up to one a column
_MAX_ROUNDS, _MAX_ROUNDS_A_COLUMN = 120, 6
_TARGET_SHARES = 0.3, 0.6  # of the rounds, which offer only tables that hold the target

# The fit. Larger limits give a closer fit and a longer run.
_INFORMATION_WEIGHT = 0.3  # times rows / noise; larger: the columns are more nearly independent
_COMPONENTS = 32, 256  # of the mixture, at least and at most, unless one column needs more
_STEPS_A_ROUND, _FINAL_STEPS = 15, 220
_MAX_FITS = 3
_MAX_FIT_WORK, _CELLS_A_CODE = 300_000_000, 100  # components × cells; a code costs so many cells
_MAX_SCORED_CELLS, _CELLS_A_TABLE = 3_000_000, 500  # in one round, likewise with a table's overhead


class Planner:
    """Plans each round from the noisy tables so far. `sigma(rho=...)` is the noise for a budget.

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
        #: The columns with more than one code, smallest first.
        self.varied = sorted((j for j, size in enumerate(sizes) if size > 1), key=sizes.__getitem__)
        self.target = target
        self.orders = orders
        self.sigma = sigma
        self.rng = rng
        self.views = [View(j, size, tuple(range(size))) for j, size in enumerate(sizes)]
        self.tables: dict[Axes, Measurement] = {}

    def learn(self, axes: Axes, new: Measurement) -> None:
        old = self.tables.get(axes)
        self.tables[axes] = new if old is None else pooled(old, new)
        self.n_rows = row_count(self.tables)

    def name(self, axes: Axes) -> str:
        """What the ledger calls a table. Columns are numbered from 1."""
        parts = [
            f"{column + 1}" + (f" in {size} groups" if size < self.sizes[column] else "")
            for column, size, _ in sorted(self.views[axis] for axis in axes)
        ]
        return f"counts of columns {', '.join(parts)}"

    def expected(self, axes: Axes) -> NDArray:
        """A table's counts under the model so far."""
        return self.n_rows * self.model.marginal(axes)

    def rounds(self, rho_left: Callable[[], float]) -> Iterator[Round]:
        """First each column's own counts, then equal rounds that offer larger tables."""
        columns = max(len(self.varied), 1)
        budget = rho_left()
        share = max(_ONE_WAY_SHARES[0], 1 / columns)
        yield from self._one_way_rounds(share * budget)
        if columns == 1:
            return
        # Where rows are few, a column's own counts are most of what can be kept.
        wanted = _ONE_WAY_SCALE * self.sigma(rho=budget / columns) / self.n_rows
        top_up = min(wanted, _ONE_WAY_SHARES[1]) - share
        if top_up > _LEAST_TOP_UP:
            yield from self._one_way_rounds(top_up * budget)

        rounds = _number_of_rounds(columns, self.n_rows / self.sigma(rho=rho_left()))
        target_share = np.clip(_TARGET_SHARES[0] * columns / rounds, *_TARGET_SHARES)
        rho = rho_left() / rounds
        self.signal_to_noise = self.n_rows / self.sigma(rho=rho)
        shares = one_way_laws(shrink_one_way(self.tables), self.sizes, self.n_rows, floor=0.5)
        general, target_pairs, target_triples = offer_tables(
            self.views,
            {j: shares[j] for j in self.varied},
            orders=self.orders,
            target=self.target,
            signal_to_noise=self.signal_to_noise,
            rng=self.rng,
        )
        self.fit = self._new_fit(shares)
        self.model = self._independent(shares).in_views(self.views)
        for i in range(rounds):
            # The target's rounds are spread evenly among the others.
            if target_pairs and math.ceil((i + 1) * target_share) > math.ceil(i * target_share):
                # Early on, a triple would win for the link between its two other columns.
                triples = target_triples if i >= max(columns, rounds / 2) else []
                yield self._round(target_pairs + triples, rho, _TARGET_SELECTION_SCALE)
            else:
                yield self._round(general, rho, _SELECTION_SCALE)
            self.model = self._run(self.fit, steps=_STEPS_A_ROUND).in_views(self.views)

    def mixture(self) -> CategoricalMixture:
        """An average of fits. Each invents some structure, and their average has far less."""
        if len(self.varied) < 2:
            return self._independent(one_way_laws(self.tables, self.sizes, self.n_rows, floor=0))
        shares = [np.maximum(self.model.marginal([j]), 1e-6) for j in range(len(self.sizes))]
        cells = sum(table.counts.size for table in self.tables.values())
        work = self.fit.logits.shape[1] * (cells + _CELLS_A_CODE * sum(self.sizes))
        n_fits = min(_MAX_FITS, _MAX_FIT_WORK // work)
        fits = [self.fit] + [self._new_fit(shares) for _ in range(n_fits - 1)]
        fitted = [self._run(fit, steps=_FINAL_STEPS, decay=True).laws for fit in fits]
        mean = BalancedMixture([np.hstack(laws) for laws in zip(*fitted, strict=True)], self.n_rows)
        if self.target is None or not 1 < self.sizes[self.target] <= MAX_CLASSES:
            return mean
        tables = mark_empty_cells(self.tables)
        return with_regression(
            mean, tables, self.views, target=self.target, orders=self.orders, rng=self.rng
        )

    def _one_way_rounds(self, rho: float) -> Iterator[Round]:
        """A round for each column. Budgets in proportion to size^(2/3) give the least L1 error."""
        columns = self.varied or [0]
        portions = np.array([self.sizes[j] for j in columns]) ** (2 / 3)
        for j, portion in zip(columns, portions / portions.sum(), strict=True):
            yield Round([(j,)], [0], rho_to_choose=0.0, rho_to_measure=rho * portion)

    def _round(self, offers: list[Axes], rho: float, selection_scale: float) -> Round:
        """A choice among as many of `offers` as can be scored quickly."""
        shuffled = [offers[i] for i in self.rng.permutation(len(offers))]
        work = np.cumsum([n_cells(axes, self.views) + _CELLS_A_TABLE for axes in shuffled])
        candidates = shuffled[: np.searchsorted(work, _MAX_SCORED_CELLS, "right")]
        to_choose = float(np.clip(selection_scale / self.signal_to_noise, *_SELECTION_SHARES)) * rho
        # With this handicap, all the triples together win by luck about as often as one pair.
        is_triple = [len(axes) == 3 for axes in candidates]
        handicap = round(self.sigma(rho=to_choose) * math.log1p(sum(is_triple)))
        handicaps = [handicap * triple for triple in is_triple]
        return Round(candidates, handicaps, rho_to_choose=to_choose, rho_to_measure=rho - to_choose)

    def _independent(self, shares: list[NDArray]) -> CategoricalMixture:
        return CategoricalMixture([share[:, None] for share in shares], self.n_rows)

    def _new_fit(self, shares: list[NDArray]) -> MixtureFit:
        """It has two values of z for each code, and four for each code of the largest column."""
        components = max(int(np.clip(2 * sum(self.sizes), *_COMPONENTS)), 4 * max(self.sizes))
        coarse = self.views[len(self.sizes) :]
        return MixtureFit(
            shares, components, self.rng, views=coarse, orders=self.orders, target=self.target
        )

    def _run(self, fit: MixtureFit, *, steps: int, decay: bool = False) -> CategoricalMixture:
        tables = shrink_one_way(mark_empty_cells(self.tables))
        weight = _INFORMATION_WEIGHT * max(self.signal_to_noise, 1)
        return fit.run(tables, n=self.n_rows, weight=weight, steps=steps, decay=decay)


def _number_of_rounds(columns: int, signal_to_noise: float) -> int:
    """`signal_to_noise` is rows / noise, if all the budget that is left went to one table."""
    least = max(2, min(columns, signal_to_noise / _SIGNAL_FOR_A_ROUND))
    n_tables = math.comb(columns, 2) + math.comb(columns, 3)
    most = min(_MAX_ROUNDS_A_COLUMN * columns, _MAX_ROUNDS, n_tables)
    return min(most, round(max(least, _ROUNDS_SCALE * math.sqrt(columns * signal_to_noise))))
