"""A decoder whose latent variable takes K equally likely values, and the tables that it fits.

A column's values are *codes*, counted from 0. Given the latent value, the columns are independent.
Nothing here sees a private row: all of it is post-processing (`thm-post-processing`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lib.errors import InputError

Floats32 = NDArray[np.float32]
#: A count table, by the number of the view along each of its axes.
Axes = tuple[int, ...]


class Measurement(NamedTuple):
    """A table of counts, each with independent noise of scale `sigma`."""

    counts: NDArray
    sigma: float


class View(NamedTuple):
    """A column at some resolution: its code v falls in `groups[v]`, of `size` groups."""

    column: int
    size: int
    groups: tuple[int, ...]

    def grouping(self) -> Floats32:
        """The matrix that adds up the codes of each group."""
        return np.equal.outer(range(self.size), self.groups).astype(np.float32)


Measurements = Mapping[Axes, Measurement]


class Round(NamedTuple):
    """The tables on offer, what is taken off their scores, and the budgets of the two steps."""

    candidates: list[Axes]
    handicaps: list[int]
    rho_to_choose: float
    rho_to_measure: float


def pair_law(first: Floats32, second: Floats32) -> Floats32:
    """The law of a pair of values under each latent value."""
    return (first[:, None] * second).reshape(-1, first.shape[1])


@dataclass(frozen=True)
class CategoricalMixture:
    """`laws[j][v, k]` is the chance of value v in column j when the latent variable is k."""

    laws: list[Floats32]
    n_rows: int

    def marginal(self, columns: Sequence[int]) -> Floats32:
        """The exact joint law of `columns`, with an axis for each."""
        *others, last = (self.laws[j] for j in columns)
        joint = reduce(pair_law, others) if others else np.ones_like(last[:1])
        return (joint @ last.T / last.shape[1]).reshape([len(self.laws[j]) for j in columns])

    def in_views(self, views: Sequence[View]) -> "CategoricalMixture":
        """The same model with a column for each view, from which to take one view of a column."""
        laws = [view.grouping() @ self.laws[view.column] for view in views]
        return CategoricalMixture(laws, self.n_rows)

    def sample(self, n: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """`n` rows of codes, whose counts stray from the mixture's less than chance would."""
        components = self.laws[0].shape[1]
        latent = np.sort(rng.permutation(components)[np.arange(n) % components])
        return rng.permutation(self._draw(latent, rng))

    def _draw(self, latent: NDArray, rng: np.random.Generator) -> NDArray[np.int64]:
        """A row for each of the sorted `latent` values, with exactly that value's law.

        This is systematic sampling: the rows of one latent value take evenly spaced quantiles of a
        column's law. They take them in a fresh order for each column, since one order for all
        columns would invent dependence between them.
        """
        n = len(latent)
        components = self.laws[0].shape[1]
        rank = np.arange(n) - np.searchsorted(latent, latent)
        peers = np.bincount(latent)[latent]
        codes = np.empty((n, len(self.laws)), np.int64)
        for j, law in enumerate(self.laws):
            # Latent value k has its cumulative law on [k, k + 1), so one search serves every row.
            edges = np.cumsum(law, axis=0, dtype=float)
            edges = (edges[:-1] / edges[-1] + np.arange(components)).T.ravel()
            draws = latent + (rank + np.take(rng.random(components), latent)) / peers
            values = np.searchsorted(edges, draws, "right") - latent * (len(law) - 1)
            codes[:, j] = values.clip(0, len(law) - 1)[np.argsort(latent + rng.random(n))]
        return codes

    def tensors(self) -> dict[str, NDArray]:
        """Arrays for safetensors, from which `from_tensors` makes the same mixture."""
        sizes = np.array([len(law) for law in self.laws], np.int64)
        laws = np.ascontiguousarray(np.vstack(self.laws))  # safetensors assumes row order
        return {"laws": laws, "sizes": sizes, "n_rows": np.array([self.n_rows])}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray]) -> "CategoricalMixture":
        try:
            stacked, sizes, (n_rows,) = (tensors[name] for name in ("laws", "sizes", "n_rows"))
            laws = np.split(stacked, np.cumsum(sizes)[:-1])
            sound = stacked.ndim == 2 and stacked.size and len(stacked) == sizes.sum()
            sound = sound and n_rows >= 0 and (stacked >= 0).all()
            if sound and all(np.allclose(law.sum(0), 1, atol=1e-3) for law in laws):
                return cls(laws, int(n_rows))
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError("These arrays are not those of a saved mixture.")
