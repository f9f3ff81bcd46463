"""A decoder whose latent variable takes K equally likely values, and the tables that it fits.

A column's values are *codes*, counted from 0. Given the latent value, the columns are independent.
Nothing here sees a private row: all of it is post-processing (`thm-post-processing`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lib.errors import InputError
from lib.synth.rejection import enough_rows

Floats32 = NDArray[np.float32]
#: A count table, by the number of the view along each of its axes.
Axes = tuple[int, ...]
#: For some pairs of columns, a label for each pair of codes: its region, from 1, or 0 for none.
Regions = Mapping[tuple[int, int], NDArray[np.uint8]]
#: The code that every row must have, in each of some columns.
Given = Mapping[int, int]


class Measurement(NamedTuple):
    """A table of counts, each with independent noise of scale `sigma`."""

    counts: NDArray
    sigma: float


class View(NamedTuple):
    """A column at some resolution: its code v falls in `groups[v]`, of `size` groups."""

    column: int
    size: int
    groups: tuple[int, ...]

    @property
    def whole(self) -> bool:
        return self.groups == tuple(range(self.size))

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


class Check(NamedTuple):
    """A round that counts the rows in all of `regions` at once, and its budget."""

    regions: Regions
    rho: float


def pair_law(first: Floats32, second: Floats32) -> Floats32:
    """The law of a pair of values under each latent value."""
    return (first[:, None] * second).reshape(-1, first.shape[1])


@dataclass(frozen=True)
class CategoricalMixture:
    """`laws[j][v, k]` is the chance of value v in column j when the latent variable is k.

    No sampled row is in a `forbidden` region.
    """

    laws: list[Floats32]
    n_rows: int
    forbidden: Regions = field(default_factory=dict)

    def marginal(self, columns: Sequence[int]) -> Floats32:
        """The exact joint law of `columns`, with an axis for each, before any row is forbidden."""
        *others, last = (self.laws[j] for j in columns)
        joint = reduce(pair_law, others) if others else np.ones_like(last[:1])
        return (joint @ last.T / last.shape[1]).reshape([len(self.laws[j]) for j in columns])

    def in_views(self, views: Sequence[View]) -> "CategoricalMixture":
        """The same model with a column for each view, from which to take one view of a column."""
        laws = [self.laws[view.column] for view in views]
        laws = [law if v.whole else v.grouping() @ law for v, law in zip(views, laws, strict=True)]
        return CategoricalMixture(laws, self.n_rows)

    def sample(
        self, n: int, rng: np.random.Generator, given: Given | None = None
    ) -> NDArray[np.int64]:
        """`n` rows of codes, whose counts stray from the mixture's less than chance would.

        With `given`, they have the model's law among the rows with those codes (`prop-given`).
        """
        given = given or {}

        def allowed(size: int) -> NDArray[np.int64]:
            codes = self._propose(size, rng, given)
            keep = (codes[:, list(given)] == list(given.values())).all(1)
            for (a, b), labels in self.forbidden.items():
                keep &= labels[codes[:, a], codes[:, b]] == 0
            return codes[keep]

        return np.concatenate(enough_rows(allowed, n))

    def _propose(self, n: int, rng: np.random.Generator, given: Given) -> NDArray[np.int64]:
        """`n` rows, forbidden or not. Those that have the `given` codes have the right law."""
        components = self.laws[0].shape[1]
        if not given:
            latent = np.sort(rng.permutation(components)[np.arange(n) % components])
            return rng.permutation(self._draw(latent, rng))
        # Bayes' rule gives the law of the latent value, and given that, columns are independent.
        below = np.cumsum(np.prod([self.laws[j][v] for j, v in given.items()], 0, float))
        if not below[-1]:
            return np.empty((0, len(self.laws)), np.int64)
        latent = np.searchsorted(below[:-1], (np.arange(n) + rng.random()) / n * below[-1], "right")
        codes = CategoricalMixture._draw(self, latent, rng)
        codes[:, list(given)] = list(given.values())
        return rng.permutation(codes)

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
        forbidden = {f"forbidden {a} {b}": labels for (a, b), labels in self.forbidden.items()}
        return {"laws": laws, "sizes": sizes, "n_rows": np.array([self.n_rows]), **forbidden}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray]) -> "CategoricalMixture":
        try:
            stacked, sizes, (n_rows,) = (tensors[name] for name in ("laws", "sizes", "n_rows"))
            laws = np.split(stacked, np.cumsum(sizes)[:-1])
            sound = stacked.ndim == 2 and stacked.size and len(stacked) == sizes.sum()
            sound = sound and n_rows >= 0 and (stacked >= 0).all()
            names = [name.split() for name in tensors if name.startswith("forbidden")]
            forbidden = {(int(a), int(b)): tensors[f"{word} {a} {b}"] for word, a, b in names}
            sound = sound and all(m.shape == (*sizes[[*pair]],) for pair, m in forbidden.items())
            if sound and all(np.allclose(law.sum(0), 1, atol=1e-3) for law in laws):
                return cls(laws, int(n_rows), forbidden)
        except (LookupError, TypeError, ValueError):
            pass
        raise InputError("These arrays are not those of a saved mixture.")
