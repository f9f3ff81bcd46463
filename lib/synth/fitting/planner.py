"""The tuning of `marginals`: how many rounds to run, what to spend on each, and how to fit.

First each column's own counts are measured. Then each round chooses one count table that the model
gets wrong, measures it, and refits. A few checks count the pairs of values that the model makes
rare. The model is a mixture, in each component of which the columns are independent. A code is one
of a column's possible values, and a view of a column merges its neighbouring codes. Nothing here
sees a private row, only noisy counts, so `thm-marginals` holds however it is tuned. The constants
were tuned on the tables of the book's benchmarks.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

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
from lib.synth.fitting.offers import Offers, n_cells, offer_tables
from lib.synth.fitting.rare import RegionLoss, forbidden_cells, suspect_regions
from lib.synth.fitting.regression import MAX_CLASSES, with_regression
from lib.synth.mixture import Axes, CategoricalMixture, Check, Measurement, Regions, Round, View

# The budget. A pair of shares is a least and a most.
_ONE_WAY_SHARES = 0.1, 0.6  # of the whole, for the columns' own counts
_ONE_WAY_SCALE = 26  # larger: a small table gives more to its columns, and less to their links
_LEAST_TOP_UP = 0.02  # a smaller share is not worth measuring the columns again
_SELECTION_SHARES = 0.1, 0.25  # of a round, for choosing its table
_SELECTION_SCALE = 8  # larger: more of a round goes to choosing its table, and less to measuring
_TARGET_SELECTION_SCALE = 45  # the same in the target's rounds, where the right choice matters more
_CHECK_SHARE = 0.05  # of what the columns' own counts leave, for each check of the rare pairs
CHECK_TIMES = 0.5, 0.75, 1.0  # a check follows each of these shares of the rounds' budget
_CRUMB = 1e-6  # a share of the budget that is only rounding error
_SIGNAL_FOR_CHECKS = 100  # with fewer rows / noise in a check, the rounds get its budget

# The rounds. More of them measure more tables, each with more noise.
_ROUNDS_SCALE = 0.145  # times √(columns × rows / noise)
_SIGNAL_FOR_A_ROUND = 16  # run at least (rows / noise) / this many rounds, up to one a column
_MAX_ROUNDS, _MAX_ROUNDS_A_COLUMN = 120, 6
_PACES = 0.5, 2  # a round's budget, at least and at most, over that of equal rounds
_SIGNAL_FOR_THRIFT = 100  # the first rounds spend less only if they keep this many rows / noise
_SURPRISE, _GROWTH = 3, 1.2  # after a table with a lower mean squared error, rounds spend more
_TARGET_SHARES = 0.3, 0.6  # of the rounds, which offer only tables that hold the target

# The fit. Larger limits give a closer fit and a longer run.
_INFORMATION_WEIGHT = 0.3  # times rows / noise; larger: the columns are more nearly independent
_COMPONENTS = 32, 256  # of the mixture, at least and at most, unless one column needs more
_MAX_LOGITS = 1_000_000  # codes × components, unless the components are at their least
_STEPS_A_ROUND, _FINAL_STEPS = 10, 130
_MAX_ROUND_WORK = 3_000_000  # logits × steps; a very large model takes fewer steps in a round
_MAX_FITS = 3
_WEIGHT_ROWS = 8000  # synthetic rows that show what weight a real row gives its regions
_MAX_FIT_WORK, _CELLS_A_CODE = 300_000_000, 200  # components × cells; a code costs so many cells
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
        #: The tables of two or three columns, with their empty cells marked.
        self.marked: dict[Axes, Measurement] = {}
        self.checks: list[tuple[Regions, Measurement]] = []
        self.region_loss: RegionLoss | None = None
        self.fit: MixtureFit | None = None

    def learn(self, axes: Axes, new: Measurement) -> None:
        old = self.tables.get(axes)
        self.tables[axes] = new if old is None else pooled(old, new)
        self.n_rows = row_count(self.tables)
        if self.fit:
            self.surprise = np.mean((new.counts - self.expected(axes)) ** 2) / new.sigma**2
        if len(axes) > 1:
            chances = reduce(np.multiply.outer, (self.in_views.marginal([axis]) for axis in axes))
            self.marked[axes] = mark_empty_cells(self.tables[axes], self.n_rows * chances)

    def learn_regions(self, regions: Regions, new: Measurement) -> None:
        self.checks.append((regions, new))

    def name(self, axes: Axes) -> str:
        """What the ledger calls a table. Columns are numbered from 1."""
        parts = [
            f"{column + 1}" + (f" in {size} groups" if size < self.sizes[column] else "")
            for column, size, _ in sorted(self.views[axis] for axis in axes)
        ]
        return f"counts of columns {', '.join(parts)}"

    def expected(self, axes: Axes) -> NDArray:
        """A table's counts under the model so far."""
        return self.n_rows * self.in_views.marginal(axes)

    def rounds(self, rho_left: Callable[[], float]) -> Iterator[Round | Check]:
        """First each column's own counts, and then larger tables if any is above the noise."""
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

        budget = rho_left()
        rounds = _number_of_rounds(columns, self.n_rows / self.sigma(rho=budget))
        self.signal_to_noise = self.n_rows / self.sigma(rho=budget / rounds)
        shares = one_way_laws(shrink_one_way(self.tables), self.sizes, self.n_rows, floor=0.5)
        offers = offer_tables(
            self.views,
            {j: shares[j] for j in self.varied},
            orders=self.orders,
            target=self.target,
            signal_to_noise=self.signal_to_noise,
            rng=self.rng,
        )
        if all(len(axes) == 1 for axes in offers.for_any_round):
            yield from self._one_way_rounds(budget)
            return
        self.fit = self._new_fit(shares, offers.for_any_round)
        self.steps = min(_STEPS_A_ROUND, _MAX_ROUND_WORK // self.fit.logits.size)
        self._keep(self._independent(shares))
        yield from self._joint_rounds(offers, rounds, rho_left)

    def _joint_rounds(
        self, offers: Offers, rounds: int, rho_left: Callable[[], float]
    ) -> Iterator[Round | Check]:
        """About so many `rounds`, and up to twice as many while each one shows much that is new."""
        columns = len(self.varied)
        target_share = np.clip(_TARGET_SHARES[0] * columns / rounds, *_TARGET_SHARES)
        to_check = _CHECK_SHARE * rho_left()
        worth_checking = self.n_rows > _SIGNAL_FOR_CHECKS * self.sigma(rho=to_check)
        checks = list(CHECK_TIMES) if worth_checking else []
        budget = rho_left() - to_check * len(checks)
        thrift = (_SIGNAL_FOR_THRIFT / self.signal_to_noise) ** 2
        pace = min(max(_PACES[0], thrift, rounds / _MAX_ROUNDS), 1)
        done = 0.0  # the share of `budget` that is spent
        owed = 0.0  # the rounds that the target is due, which are spread among the others
        i = 0
        while (left := rho_left() - to_check * len(checks)) > _CRUMB * budget:
            rho = pace * budget / rounds
            rho = left if left < 1.5 * rho else rho
            owed += target_share
            if offers.target_pairs and owed > 0:
                owed -= 1
                # Early on, a triple would win for the link between its two other columns.
                triples = offers.target_triples if i >= columns and done >= 0.5 else []
                yield self._round(offers.target_pairs + triples, rho, _TARGET_SELECTION_SCALE)
            else:
                yield self._round(offers.for_any_round, rho, _SELECTION_SCALE)
                if self.surprise < _SURPRISE:
                    pace = min(pace * _GROWTH, _PACES[1])
            self._keep(self._run(steps=self.steps))
            done += rho / budget
            i += 1
            while checks and checks[0] < done + _CRUMB:
                checks.pop(0)
                yield from self._check(min(to_check, rho_left()))

    def _check(self, rho: float) -> Iterator[Check]:
        """Count the real rows in the cells that the model makes rare, if there are any."""
        if regions := suspect_regions(self.model, self.sigma(rho=rho)):
            yield Check(regions, rho)
            for _ in range(2):  # a closer model gives a closer guess at the rows' weights
                rows = self.model.sample(_WEIGHT_ROWS, self.rng)
                self.region_loss = RegionLoss(self.checks, self.sizes, rows)
                self._keep(self._run(steps=2 * self.steps))

    def mixture(self) -> CategoricalMixture:
        """An average of fits. Each invents some structure, and their average has far less."""
        if not self.fit:
            tables = shrink_one_way(self.tables) if len(self.varied) > 1 else self.tables
            return self._independent(one_way_laws(tables, self.sizes, self.n_rows, floor=0))
        components = self.fit.logits.shape[1]
        cells = sum(table.counts.size for table in self.tables.values())
        work = components * (cells + _CELLS_A_CODE * sum(self.sizes))
        fits = [self._run(steps=_FINAL_STEPS, decay=True)]
        while len(fits) < min(_MAX_FITS, _MAX_FIT_WORK // work):
            self.fit.restart(fits[0].sample(components, self.rng))
            fits.append(self._run(steps=_FINAL_STEPS, decay=True))
        laws = [np.hstack(parts) for parts in zip(*(fit.laws for fit in fits), strict=True)]
        mean = BalancedMixture(laws, self.n_rows)
        if self.checks:
            mean = replace(mean, forbidden=forbidden_cells(mean, *self.checks[-1]))
        if self.target is None or not 1 < self.sizes[self.target] <= MAX_CLASSES:
            return mean
        tables = self.tables | self.marked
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

    def _keep(self, model: CategoricalMixture) -> None:
        self.model = model
        self.in_views = model.in_views(self.views)

    def _new_fit(self, shares: list[NDArray], offers: list[Axes]) -> MixtureFit:
        """It has two values of z for each code, and four for each group of the largest axis."""
        codes = sum(self.sizes)
        largest = max(self.views[axis].size for axes in offers if axes[1:] for axis in axes)
        wanted = max(min(2 * codes, _COMPONENTS[1]), 4 * largest)
        components = max(min(wanted, _MAX_LOGITS // codes), _COMPONENTS[0])
        coarse = self.views[len(self.sizes) :]
        return MixtureFit(
            shares, components, self.rng, views=coarse, orders=self.orders, target=self.target
        )

    def _run(self, *, steps: int, decay: bool = False) -> CategoricalMixture:
        assert self.fit
        return self.fit.run(
            shrink_one_way(self.tables | self.marked),
            n=self.n_rows,
            weight=_INFORMATION_WEIGHT * max(self.signal_to_noise, 1),
            steps=steps,
            decay=decay,
            regions=self.region_loss,
        )


def _number_of_rounds(columns: int, signal_to_noise: float) -> int:
    """`signal_to_noise` is rows / noise, if all the budget that is left went to one table."""
    least = max(2, min(columns, signal_to_noise / _SIGNAL_FOR_A_ROUND))
    n_tables = math.comb(columns, 2) + math.comb(columns, 3)
    most = min(_MAX_ROUNDS_A_COLUMN * columns, _MAX_ROUNDS, n_tables)
    return min(most, round(max(least, _ROUNDS_SCALE * math.sqrt(columns * signal_to_noise))))
