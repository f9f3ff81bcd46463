"""Sampling with less sampling error: rows are adjusted until their pair counts match the model's.

Independent draws miss a cell's expected count by about its square root. Here the columns are drawn
one at a time, and each is corrected against the columns that are already drawn. A code that would
put a row in a forbidden cell is passed over. Drawing that row again would take rows from some codes
far more than from others.
"""

import numpy as np
from numpy.typing import NDArray

from lib.synth.mixture import CategoricalMixture, Floats32

_RIDGE = 3  # in rows; larger: rare values are corrected less, and more stably
_STEP_SIZES = 1, 1, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1  # more steps: closer counts, slower sampling
_MAX_ROWS = 100_000  # a larger sample has little sampling error to remove
_MAX_WORK = 1e10  # rows × (codes of all columns)², to which the time is proportional


def draw_balanced(
    chances: Floats32,
    known: Floats32,
    gram: Floats32,
    wanted: Floats32,
    rng: np.random.Generator,
    *,
    keep_rare: bool = False,
) -> NDArray[np.int64]:
    """A code for each row i, drawn by `chances[:, i]` and then moved toward the `wanted` counts.

    `known[a, i]` is 1 if row i has the value a of an earlier column, and `gram` is known @ knownᵀ.
    `wanted[a, v]` is how many rows should have both that value and the code v. With `keep_rare`, a
    shortfall is made up by the rows in which that code is likely, so that rare pairs stay rare.
    """
    inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(gram), dtype=np.float32))
    # About how much a code's chance rises when its score rises by 1.
    response = np.maximum(chances, chances.mean(1, keepdims=True)) + 1e-6
    rise = chances / response if keep_rare else 1
    # The Gumbel-max trick: a row's highest score marks a draw from its chances.
    scores = np.log(chances + 1e-30) + rng.gumbel(size=chances.shape).astype(np.float32)
    for step in _STEP_SIZES:
        shortfall = wanted - known @ (scores == scores.max(0)).T
        # A ridge regression on `known` shares each shortfall out among the rows.
        move = np.clip((inverse @ shortfall).T @ known / response, -1, 1)
        scores += step * np.where(move > 0, rise * move, move)
    return scores.argmax(0)


def _within(laws: Floats32, allowed: NDArray[np.bool_]) -> Floats32:
    """Each column of `laws`, given that the code is `allowed`. If none is, it stays as it is."""
    kept = laws * np.where(allowed, np.float32(1), np.float32(1e-12))
    return kept / kept.sum(0)


class BalancedMixture(CategoricalMixture):
    """A mixture whose rows come from `draw_balanced`, unless they are very few or very many."""

    def worth_balancing(self, n: int) -> bool:
        n_codes = sum(map(len, self.laws))
        return n_codes <= n <= min(_MAX_WORK / n_codes**2, _MAX_ROWS)

    def _draw(self, latent: NDArray, rng: np.random.Generator) -> NDArray[np.int64]:
        if not self.worth_balancing(len(latent)):
            return super()._draw(latent, rng)
        # These have a row for each code of each column, after a first that stands for "any value".
        stacked = np.vstack([np.ones_like(self.laws[0][:1]), *self.laws])
        one_hot = np.zeros((len(stacked), len(latent)), np.float32)
        one_hot[0] = 1
        gram = np.full((len(stacked), len(stacked)), len(latent), np.float32)
        codes = np.empty((len(latent), len(self.laws)), np.int64)
        starts = np.cumsum([1, *map(len, self.laws)])
        for j, law in enumerate(self.laws):
            done = starts[j]  # how many of their rows are filled in
            joint = stacked[:done] @ law.T + 1e-30
            joint /= joint.sum(1, keepdims=True)
            chances = law[:, latent]
            allowed = np.ones(chances.shape, bool)
            for a in range(j):
                if (a, j) in self.forbidden:
                    free = (self.forbidden[a, j] == 0).T
                    beside = _within(joint[starts[a] : starts[a + 1]].T, free)
                    joint[starts[a] : starts[a + 1]] = beside.T
                    # The forbidden codes' chance goes to those that are usual beside the row's code
                    # in column a. Its latent value's other codes may be absurd there.
                    free_in_row = free[:, codes[:, a]]
                    lost = (chances * ~free_in_row).sum(0)
                    allowed &= free_in_row
                    chances = _within(chances + lost * beside[:, codes[:, a]], allowed)
            wanted = joint * gram[:done, :1]
            codes[:, j] = draw_balanced(
                chances,
                one_hot[:done],
                gram[:done, :done],
                wanted,
                rng,
                keep_rare=bool(self.forbidden),
            )
            one_hot[done + codes[:, j], np.arange(len(latent))] = 1
            new = slice(done, done + len(law))
            done += len(law)
            gram[:done, new] = one_hot[:done] @ one_hot[new].T
            gram[new, :done] = gram[:done, new].T
        return codes

    def tensors(self) -> dict[str, NDArray]:
        return super().tensors() | {"balanced": np.array([True])}
