"""How well one attack does: its AUC, and its error rates at strict thresholds."""

from typing import TypedDict

import numpy as np
import pandas as pd

from dpbook.jobs.shares import INTERVAL_ALPHA
from lib.dp import clopper_pearson_interval, hoeffding_width
from lib.synth.attacks import attack_curve
from lib.synth.audit_statistics import Flags

#: The shares of non-members that the reported thresholds aim to accuse.
AIMS = (0.001, 0.01)


class OperatingPoint(TypedDict):
    """The error rates of a threshold that aims to accuse the share `aim` of non-members."""

    aim: float
    true_positive_rate: float
    true_positive_rate_interval: list[float]
    false_positive_rate: float
    false_positive_rate_interval: list[float]


class Rates(TypedDict):
    auc: float
    auc_interval: list[float]
    low_false_positives: list[OperatingPoint]


def _interval(accused: pd.Series) -> list[float]:
    ends = clopper_pearson_interval(accused.sum(), n=len(accused), alpha=INTERVAL_ALPHA)
    return [float(end) for end in ends]


def auc(scores: pd.Series, member: Flags) -> float:
    """The AUC over the rows that have a score, or 1/2 if they are all of one kind."""
    inside, outside = scores[member].dropna(), scores[~member].dropna()
    return attack_curve(inside, outside).auc if len(inside) and len(outside) else 0.5


def judge(scores: pd.Series, member: Flags, choosing: Flags) -> Rates:
    """One attack's AUC and error rates, on the rows that are not `choosing`.

    Each threshold accuses at most its rate of the choosing non-members, of whom there must be at
    least 1 / rate. The intervals take the scores to be independent.
    """
    inside = scores[member & ~choosing].dropna()
    outside = scores[~member & ~choosing].dropna()
    n = min(len(inside), len(outside))
    if not n:
        return {"auc": 0.5, "auc_interval": [0.0, 1.0], "low_false_positives": []}
    area = attack_curve(inside, outside).auc
    width = hoeffding_width(n=n, alpha=INTERVAL_ALPHA)
    calibration = np.sort(scores[~member & choosing].dropna())
    ranks = {rate: int(rate * len(calibration)) for rate in AIMS}
    limits = {rate: calibration[rank] for rate, rank in ranks.items() if rank >= 1}
    return {
        "auc": area,
        "auc_interval": np.clip([area - width, area + width], 0, 1).tolist(),
        "low_false_positives": [
            OperatingPoint(
                aim=rate,
                true_positive_rate=float((inside < limit).mean()),
                true_positive_rate_interval=_interval(inside < limit),
                false_positive_rate=float((outside < limit).mean()),
                false_positive_rate_interval=_interval(outside < limit),
            )
            for rate, limit in limits.items()
        ],
    }
