"""A share with its 95% interval, as every summary gives one."""

import pandas as pd

from lib.dp import clopper_pearson_interval

INTERVAL_ALPHA = 0.05


def interval(hits: pd.Series) -> list[float]:
    """The 95% interval for the share of these that are true. Of none, it is [0, 1]."""
    if hits.empty:
        return [0.0, 1.0]
    ends = clopper_pearson_interval(hits.sum(), n=len(hits), alpha=INTERVAL_ALPHA)
    return [float(end) for end in ends]
