"""Choosing a guard's threshold on validation rows. Its certificates hold for any threshold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lib.errors import InputError
from lib.text.guard import Certified

__all__: list[str] = []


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
    that the small model answers, and `loss_error` is the standard error of `accuracy_loss`.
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

    def share(leads: NDArray[np.float64]) -> NDArray[np.float64]:
        """The share of all texts that have one of these leads, and one above each threshold."""
        return (len(leads) - np.searchsorted(np.sort(leads), thresholds, side="right")) / len(top)

    spoilt = share(lead[was_right & ~right])
    mended = share(lead[right & ~was_right])
    loss = spoilt - mended
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "guarded": share(lead),
            "accuracy": was_right.mean() - loss,
            "certified_accuracy": share(worst[right]),
            "accuracy_loss": loss,
            "loss_error": np.sqrt((spoilt + mended - loss**2) / len(top)),
        }
    )


def choose_threshold(curve: pd.DataFrame, *, max_accuracy_loss: float) -> float:
    """The least threshold from which on the loss, plus its standard error, is within the limit.

    Make `curve` on rows that neither model was trained on. The loss on new texts is an estimate,
    not a guarantee. The certificates hold for any threshold.
    """
    if not 0 <= max_accuracy_loss <= 1:
        raise InputError(f"max_accuracy_loss must lie from 0 to 1, not {max_accuracy_loss!r}.")
    too_dear = np.flatnonzero(curve["accuracy_loss"] + curve["loss_error"] > max_accuracy_loss)
    return float(curve["threshold"].iloc[too_dear.max(initial=-1) + 1])
