"""How well one attack does: its AUC, and its error rates at strict thresholds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dpbook.jobs.shares import INTERVAL_ALPHA, share
from lib.dp import hoeffding_width
from lib.synth.attacks import attack_curve
from lib.synth.audit_statistics import Flags

#: The shares of non-members that the reported thresholds aim to accuse.
AIMS = (0.001, 0.01)


def auc(scores: pd.Series, member: Flags) -> float:
    """The AUC over the rows that have a score, or 1/2 if they are all of one kind."""
    inside, outside = scores[member].dropna(), scores[~member].dropna()
    return attack_curve(inside, outside).auc if len(inside) and len(outside) else 0.5


def judge(scores: pd.Series, member: Flags, choosing: Flags) -> Mapping[str, object]:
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
    setters = np.sort(scores[~member & choosing].dropna())
    limits = {rate: setters[int(rate * len(setters))] for rate in AIMS if rate * len(setters) >= 1}
    return {
        "auc": area,
        "auc_interval": np.clip([area - width, area + width], 0, 1).tolist(),
        "low_false_positives": [
            {"aim": rate}
            | share("true_positive_rate", (inside < limit).sum(), len(inside))
            | share("false_positive_rate", (outside < limit).sum(), len(outside))
            for rate, limit in limits.items()
        ],
    }
