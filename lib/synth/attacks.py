"""Membership inference: a score for each target, and the errors of every threshold on it.

As in Wunder and Groß (2022), the null hypothesis is "member", and a low score accepts it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lib.dp import hoeffding_width
from lib.errors import InputError, require_count, require_probability

_BATCH = 256  # targets whose distances are held at a time


def _finite(name: str, values: ArrayLike, ndim: int) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=float)
    if array.ndim != ndim or not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} must be a non-empty {ndim}-dimensional array of finite numbers.")
    return array


def reconstruction_distance(
    targets: ArrayLike, synthetic: ArrayLike, *, neighbours: int = 1
) -> NDArray[np.float64]:
    """Each target's mean Euclidean distance to its `neighbours` nearest synthetic records.

    This is the score of `def-reconstruction-attack`, found by exhaustive search.

    >>> reconstruction_distance([[0, 0]], [[3, 4], [0, 1], [9, 9]], neighbours=2).tolist()
    [3.0]
    """
    targets = _finite("targets", targets, 2)
    synthetic = _finite("synthetic", synthetic, 2)
    require_count(neighbours=neighbours)
    if targets.shape[1] != synthetic.shape[1] or neighbours > len(synthetic):
        raise InputError(f"Expected at least {neighbours} synthetic rows as wide as the targets.")
    # Far from the origin, the expanded square below would lose the distances to rounding.
    origin = synthetic[0]
    targets = targets - origin
    synthetic = synthetic - origin
    lengths = np.square(synthetic).sum(1)
    scores = []
    for part in np.split(targets, range(_BATCH, len(targets), _BATCH)):
        squares = -2 * part @ synthetic.T
        squares += np.square(part).sum(1)[:, None]
        squares += lengths
        squares.partition(neighbours - 1)
        nearest = np.sort(squares[:, :neighbours])
        scores.append(np.sqrt(nearest.clip(min=0)).mean(1))
    return np.concatenate(scores)


@dataclass(frozen=True)
class AttackCurve:
    """Error rates at each threshold, by rising type I error, and how far each may be wrong."""

    type_one: NDArray[np.float64]
    type_two: NDArray[np.float64]
    margin_one: float
    margin_two: float

    @property
    def auc(self) -> float:
        """The share of (member, non-member) pairs ranked rightly, a tie counting one half."""
        return 1 - float(np.trapezoid(self.type_two, self.type_one))


def attack_curve(members: ArrayLike, non_members: ArrayLike, *, alpha: float = 0.05) -> AttackCurve:
    """The trade-off curve of the rule "member if the score is at most t", from two sets of scores.

    If each set is an independent sample, then with probability 1 - `alpha` both error rates are
    within their margins at every t at once (`thm-attack-band`). The curve is that of one attack:
    it lies on or above the trade-off function, and so can show a leak but never privacy.

    >>> attack_curve([1, 2], [2, 3]).auc
    0.875
    """
    inside = np.sort(_finite("members", members, 1))
    outside = np.sort(_finite("non_members", non_members, 1))
    require_probability(alpha=alpha)
    thresholds = np.append(np.union1d(inside, outside)[::-1], -np.inf)
    return AttackCurve(
        type_one=1 - np.searchsorted(inside, thresholds, side="right") / len(inside),
        type_two=np.searchsorted(outside, thresholds, side="right") / len(outside),
        margin_one=float(hoeffding_width(n=len(inside), alpha=alpha / 2)),
        margin_two=float(hoeffding_width(n=len(outside), alpha=alpha / 2)),
    )
