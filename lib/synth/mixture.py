"""A decoder whose latent variable takes K equally likely values, and its fit to noisy count tables.

Nothing here sees a private row: all of it is post-processing (`thm-post-processing`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lib.errors import InputError, require_count

__all__: list[str] = []

Array = NDArray[np.float32]


class Measurement(NamedTuple):
    columns: tuple[int, ...]
    counts: NDArray
    sigma: float


def _joint(first: Array, second: Array) -> Array:
    return (first[:, None] * second).reshape(-1, first.shape[1])


@dataclass(frozen=True)
class Mixture:
    """`laws[j][v, k]` is the chance of value v in column j when the latent variable is k."""

    laws: list[Array]
    n_rows: int

    def marginal(self, columns: Sequence[int]) -> Array:
        """The exact joint law of `columns`, with an axis for each."""
        *others, last = (self.laws[j] for j in columns)
        joint = np.full((1, last.shape[1]), 1 / last.shape[1], np.float32)
        for law in others:
            joint = _joint(joint, law)
        return (joint @ last.T).reshape([len(self.laws[j]) for j in columns])

    def sample(self, n: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """`n` rows of codes."""
        require_count(n=n, least=0)
        components = self.laws[0].shape[1]
        latent = np.sort(rng.permutation(components)[np.arange(n) % components])
        starts = np.searchsorted(latent, np.arange(components + 1))
        codes = np.empty((n, len(self.laws)), np.int64)
        for j, law in enumerate(self.laws):
            edges = np.cumsum(law, axis=0, dtype=float)
            edges = np.ascontiguousarray((edges[:-1] / edges[-1]).T)
            for k in np.unique(latent):
                size = starts[k + 1] - starts[k]
                draws = (rng.permutation(size) + rng.random()) / size
                codes[starts[k] : starts[k + 1], j] = np.searchsorted(edges[k], draws, "right")
        return rng.permutation(codes)

    def tensors(self) -> dict[str, NDArray]:
        """Arrays for safetensors, from which `from_tensors` makes the same mixture."""
        sizes = np.array([len(law) for law in self.laws], np.int64)
        return {"laws": np.vstack(self.laws), "sizes": sizes, "n_rows": np.array([self.n_rows])}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray]) -> "Mixture":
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


class Fit:
    def __init__(self, sizes: Sequence[int], components: int, rng: np.random.Generator) -> None:
        self.sizes = sizes
        self.logits = 0.5 * rng.standard_normal((sum(sizes), components), np.float32)
        self.blocks = [slice(e - s, e) for s, e in zip(sizes, np.cumsum(sizes), strict=True)]

    def laws(self) -> list[Array]:
        weights = [np.exp(self.logits[b] - self.logits[b].max(0)) for b in self.blocks]
        return [w / w.sum(0) for w in weights]

    def run(self, tables: Sequence[Measurement], n: int, steps: int) -> Mixture:
        mean, square = np.zeros_like(self.logits), np.zeros_like(self.logits)
        size = self.logits.shape[1]
        for step in range(1, steps + 1):
            laws = self.laws()
            slopes = [30 * np.log(law + 1e-12) / size for law in laws]
            for columns, counts, sigma in tables:
                error = (Mixture(laws, n).marginal(columns) * n - counts) * (
                    2 * n / sigma**2 / size
                )
                for axis, j in enumerate(columns):
                    joint = np.ones((1, size), np.float32)
                    for i in columns[:axis] + columns[axis + 1 :]:
                        joint = _joint(joint, laws[i])
                    flat = np.moveaxis(error, axis, 0).reshape(len(laws[j]), -1)
                    slopes[j] += flat.astype(np.float32) @ joint
            slope = np.vstack([p * (g - (p * g).sum(0)) for p, g in zip(laws, slopes, strict=True)])
            mean += 0.2 * (slope - mean)
            square += 0.05 * (slope**2 - square)
            self.logits -= 0.2 * mean / (np.sqrt(square / (1 - 0.95**step)) + 1e-8)
        return Mixture(self.laws(), n)
