"""The fit of a mixture to noisy tables, by descent on `def-marginals-loss`."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lib.synth.mixture import Array, Measurement, Measurements, Mixture, View, pair_law

# The weights of `def-marginals-loss`.
_TARGET_CHARGE = 0.2
_SMOOTHNESS = 1 / 500


class Fit:
    """Gradient descent on the logits of a mixture, which can go on as more tables come in."""

    rarity = 0.5  # the weight of the last term of `def-marginals-loss`

    def __init__(
        self,
        shares: Sequence[NDArray],
        components: int,
        rng: np.random.Generator,
        *,
        views: Sequence[View] = (),
        orders: Mapping[int, Sequence[int]] | None = None,
        target: int | None = None,
    ) -> None:
        """Start near independent columns with the positive one-way laws `shares`.

        A table's axes number the columns and then the `views`. `orders[j]` lists the codes of
        column j that have an order, from the least.
        """
        sizes = [len(share) for share in shares]
        ends = np.cumsum([0, *sizes, *(view.size for view in views)])
        self.blocks = [slice(*pair) for pair in pairwise(ends)]
        self.column = np.repeat(np.arange(len(sizes)), sizes)
        self.adder = np.equal.outer(range(len(sizes)), self.column).astype(np.float32)
        self.mergers = {len(sizes) + i: (v.column, v.merger()) for i, v in enumerate(views)}
        runs = [ends[j] + np.array(order, int) for j, order in (orders or {}).items()]
        neighbours = [pair for run in runs for pair in pairwise(run)]
        self.lower, self.upper = np.array(neighbours, int).reshape(-1, 2).T
        self.width = np.repeat(sizes, sizes).astype(np.float32)[:, None]
        self.charge = np.where(self.column == target, _TARGET_CHARGE, 1).astype(np.float32)[:, None]
        start = np.concatenate(shares).astype(np.float32)[:, None]
        jitter = 0.5 * rng.standard_normal((len(start), components), np.float32)
        self.logits = np.log(start) + jitter
        self.mean = np.zeros_like(self.logits)
        self.square = np.zeros_like(self.logits)
        self.clock = 0

    def laws(self) -> Array:
        """The softmax of each column's logits, stacked. The logits become its logarithms."""
        laws = np.exp(self.logits)
        totals = self.adder @ laws
        self.logits -= np.log(totals)[self.column]
        np.maximum(self.logits, -16, out=self.logits)
        return laws * (1 / totals)[self.column]

    def slope(self, laws: Array, tables: Measurements, *, n: int, weight: float) -> Array:
        """K times the gradient of the loss (`def-marginals-loss`) at `laws`, from `self.laws()`."""
        components = laws.shape[1]
        shares = laws.mean(1, keepdims=True)
        lift = self.logits - np.log(shares)
        slope = lift * (weight * self.charge) - self.rarity / (self.width * shares)
        slope += self._roughness(lift, laws, shares) * (_SMOOTHNESS * weight * self.width)
        for axes, (counts, sigma) in tables.items():
            if len(axes) == 1:
                block = self.blocks[axes[0]]
                slope[block] += (n * shares[block] - counts[:, None]) * (n / sigma**2)
                continue
            *others, last = (self._merged(axis, laws) for axis in axes)
            joint = reduce(pair_law, others)
            error = joint @ last.T
            error *= n / components
            error -= counts.reshape(error.shape)
            error *= n / sigma**2
            back = error @ last
            pulls = [back, error.T @ joint]
            if len(others) == 2:
                back = back.reshape(*counts.shape[:2], components)
                pulls[:1] = (back * others[1]).sum(1), (back * others[0][:, None]).sum(0)
            for axis, pull in zip(axes, pulls, strict=True):
                column, merger = self.mergers.get(axis, (axis, None))
                slope[self.blocks[column]] += pull if merger is None else merger.T @ pull
        return slope

    def _merged(self, axis: int, laws: Array) -> Array:
        column, merger = self.mergers.get(axis, (axis, None))
        law = laws[self.blocks[column]]
        return law if merger is None else merger @ law

    def _roughness(self, lift: Array, laws: Array, shares: Array) -> Array:
        """The slope of the squared Hellinger distances between neighbouring codes' laws of z."""
        root = np.exp(lift / 2)
        gap = root[self.upper] - root[self.lower]
        pull = np.zeros_like(root)
        pull[self.upper] = gap
        pull[self.lower] -= gap
        pull *= root
        return pull / (laws + 1e-7) - pull.mean(1, keepdims=True) / shares

    def run(
        self, tables: Measurements, *, n: int, weight: float, steps: int, settle: bool = False
    ) -> Mixture:
        """Take `steps` steps of Adam. With `settle` the step size falls to zero."""
        tables = {
            c: Measurement(t.counts.astype(np.float32), float(t.sigma)) for c, t in tables.items()
        }
        for step in range(steps):
            laws = self.laws()
            slope = self.slope(laws, tables, n=n, weight=weight)
            slope -= (self.adder @ (slope * laws))[self.column]
            slope *= np.sqrt(laws)  # the gradient has `laws` here; the root revives rare values
            slope /= weight
            self.clock += 1
            self.mean += 0.15 * (slope - self.mean)
            self.square += 0.01 * (slope * slope - self.square)
            size = 0.15 * (1 - 0.99**self.clock) ** 0.5 * (1 - step / steps if settle else 1)
            self.logits -= size * self.mean / (np.sqrt(self.square) + 1e-5)
        laws = self.laws()
        return Mixture([laws[block] for block in self.blocks[: len(self.adder)]], n)
