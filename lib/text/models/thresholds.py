"""Choosing a guard's threshold on validation rows. Its certificates hold for any threshold."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lib.dp import clopper_pearson_interval
from lib.errors import InputError
from lib.text.guard import Certified

#: The chance that a guard loses more accuracy than its bound says.
LOSS_ALPHA = 0.05


def loss_bound(spoilt: ArrayLike, mended: ArrayLike, *, n: int) -> NDArray[np.float64]:
    """A 95% upper bound on the accuracy that a guard loses at one threshold (`thm-guard-loss`).

    Of `n` independent texts, it `spoilt` some right answers and `mended` some wrong ones.

    >>> round(float(loss_bound(12, 9, n=1000)), 4)
    0.0167
    """
    _, most_spoilt = clopper_pearson_interval(spoilt, n=n, alpha=LOSS_ALPHA)
    least_mended, _ = clopper_pearson_interval(mended, n=n, alpha=LOSS_ALPHA)
    return most_spoilt - least_mended


def fewest_validation_rows(max_accuracy_loss: float) -> int:
    """The rows that it takes to show this limit for a guard that changes no answer.

    >>> fewest_validation_rows(0.02)
    183
    """
    if max_accuracy_loss <= 0:
        raise InputError("max_accuracy_loss must be over 0: no sample can show a loss of none.")
    if max_accuracy_loss >= 1:
        return 1
    return math.ceil(math.log(LOSS_ALPHA / 2) / math.log1p(-max_accuracy_loss))


def guard_curve(
    certified: Certified,
    texts: Sequence[str],
    wanted: ArrayLike,
    answers: ArrayLike,
    *,
    max_swaps: int,
) -> pd.DataFrame:
    """What each threshold gives on `texts`, from 0 up to one at which the guard always defers.

    `wanted` and `answers` are the true classes and the guarded model's, as indices into
    `certified.classes`. Every column but `threshold` is a share of the texts: `guarded` is those
    that the small model answers, and `loss_bound` is a 95% upper bound on `accuracy_loss`.
    """
    top, lead = certified.leads(texts, max_swaps=0)
    _, worst = certified.leads(texts, max_swaps=max_swaps)
    if not len(top) or not np.shape(wanted) == np.shape(answers) == top.shape:
        raise InputError("A guard's curve needs some texts, each with one label and one answer.")
    right = np.equal(top, wanted)
    was_right = np.equal(answers, wanted)
    # Halfway between two leads, so that rounding cannot move a text across its threshold.
    seen = np.unique(np.round([0, *lead.clip(min=0)], 6))
    thresholds = np.array([0, *(seen[1:-1] + seen[2:]) / 2, seen[-1] + 1])

    def above(leads: NDArray[np.float64]) -> NDArray[np.intp]:
        """How many of these leads exceed each threshold."""
        return len(leads) - np.searchsorted(np.sort(leads), thresholds, side="right")

    n = len(top)
    spoilt = above(lead[was_right & ~right])
    mended = above(lead[right & ~was_right])
    loss = (spoilt - mended) / n
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "guarded": above(lead) / n,
            "accuracy": was_right.mean() - loss,
            "certified_accuracy": above(worst[right]) / n,
            "accuracy_loss": loss,
            "loss_bound": loss_bound(spoilt, mended, n=n),
        }
    )


def choose_threshold(curve: pd.DataFrame, *, max_accuracy_loss: float) -> float:
    """The least threshold from which on the bound on the loss is within the limit.

    Make `curve` on independent rows that neither model was trained on. With probability at least
    95%, the loss on texts like them is then within the limit (`thm-guard-loss`).
    """
    if not 0 <= max_accuracy_loss <= 1:
        raise InputError(f"max_accuracy_loss must lie from 0 to 1, not {max_accuracy_loss!r}.")
    too_dear = np.flatnonzero(curve["loss_bound"] > max_accuracy_loss)
    first = too_dear.max(initial=-1) + 1
    if first == len(curve):
        raise InputError(
            f"The validation rows are too few to show a loss within {max_accuracy_loss:g}. "
            "Give more rows, or a larger max_accuracy_loss."
        )
    return float(curve["threshold"].iloc[first])
