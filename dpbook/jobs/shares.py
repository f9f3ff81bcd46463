"""A share with its 95% interval, as every summary gives one."""

from dpbook.report import Summary
from lib.dp import clopper_pearson_interval

INTERVAL_ALPHA = 0.05


def share(name: str, count: int, n: int) -> Summary:
    """`name` and `name_interval`. Of no rows, the share is 0 and the interval is [0, 1]."""
    interval = clopper_pearson_interval(count, n=n, alpha=INTERVAL_ALPHA) if n else (0, 1)
    return {name: int(count) / max(n, 1), f"{name}_interval": [float(end) for end in interval]}
