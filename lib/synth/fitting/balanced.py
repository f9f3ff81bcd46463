"""Samples whose pairs of columns stray from the mixture's far less than chance would."""

import numpy as np
from numpy.typing import NDArray

from lib.synth.mixture import Array, Mixture


def nudged(
    chances: Array, known: Array, gram: Array, wanted: Array, rng: np.random.Generator
) -> NDArray[np.int64]:
    """A code for each row i, by `chances[:, i]`, but nudged toward the `wanted` counts.

    `wanted[a, v]` counts the rows that have code v and the indicator `known[a]`. The nudge is a
    regression of what is lacking on those indicators, whose Gram matrix is `gram`.
    """
    inverse = np.linalg.inv(gram + 3 * np.eye(len(gram), dtype=np.float32))
    response = np.maximum(chances, chances.mean(1, keepdims=True)) + 1e-6
    scores = np.log(chances + 1e-30) + rng.gumbel(size=chances.shape).astype(np.float32)
    for step in (1, 1, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1):
        lacking = wanted - known @ (scores == scores.max(0)).T
        scores += step * np.clip((inverse @ lacking).T @ known / response, -1, 1)
    return scores.argmax(0)


class Balanced(Mixture):
    """A mixture with another way to draw rows. The first release saved plain ones."""

    def worth_balancing(self, n: int) -> bool:
        """Whether a sample of `n` rows is neither too small to balance nor too large."""
        width = sum(map(len, self.laws))
        return width <= n <= min(1e10 / width**2, 1e5)

    def _draw(self, latent: NDArray, rng: np.random.Generator) -> NDArray[np.int64]:
        """Rows drawn column by column, and nudged until the pairs' counts are near the model's."""
        if not self.worth_balancing(len(latent)):
            return super()._draw(latent, rng)
        stacked = np.vstack([np.ones_like(self.laws[0][:1]), *self.laws])
        hot = np.zeros((len(stacked), len(latent)), np.float32)
        hot[0] = 1
        gram = np.full((len(stacked), len(stacked)), len(latent), np.float32)
        codes = np.empty((len(latent), len(self.laws)), np.int64)
        done = 1
        for j, law in enumerate(self.laws):
            joint = stacked[:done] @ law.T + 1e-30
            wanted = joint / joint.sum(1, keepdims=True) * gram[:done, :1]
            codes[:, j] = nudged(law[:, latent], hot[:done], gram[:done, :done], wanted, rng)
            hot[done + codes[:, j], np.arange(len(latent))] = 1
            new = slice(done, done + len(law))
            done += len(law)
            gram[:done, new] = hot[:done] @ hot[new].T
            gram[new, :done] = gram[:done, new].T
        return codes

    def tensors(self) -> dict[str, NDArray]:
        return super().tensors() | {"balanced": np.array([True])}
