"""Intervals of shares, and over repeated runs of an experiment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from lib.dp import clopper_pearson_interval


def percent_of(hits: ArrayLike, n: ArrayLike) -> list[str]:
    """Counts out of `n` as percentages with their exact 95% intervals, and blank where `n` is 0.

    >>> [cell.replace("\N{WORD JOINER}", "") for cell in percent_of([0, 10, 0], [10, 10, 0])]
    ['0.0 (0.0–30.8)', '100.0 (69.2–100.0)', '']
    """

    def cell(count: int, total: int) -> str:
        low, high = clopper_pearson_interval(count, n=total, alpha=0.05)
        # A browser would otherwise break the line after the dash.
        return f"{100 * count / total:.1f} ({100 * low:.1f}–\N{WORD JOINER}{100 * high:.1f})"

    pairs = zip(*np.broadcast_arrays(np.asarray(hits), np.asarray(n)), strict=True)
    return [cell(count, total) if total else "" for count, total in pairs]


def mean_interval(values: ArrayLike, *, alpha: float = 0.05) -> tuple[float, float, float]:
    """The mean of independent runs and Student's interval, which takes them to be normal.

    >>> np.round(mean_interval([1, 2, 3]), 2).tolist()
    [2.0, -0.48, 4.48]
    """
    runs = np.asarray(values, dtype=float)
    width = stats.t.isf(alpha / 2, len(runs) - 1) * stats.sem(runs) if len(runs) > 1 else np.nan
    return float(runs.mean()), float(runs.mean() - width), float(runs.mean() + width)


def with_interval(values: ArrayLike, digits: int = 3) -> str:
    """`mean_interval` as text, or the bare value of a single run."""
    mean, low, _ = mean_interval(values)
    return f"{mean:.{digits}f}" + ("" if np.isnan(low) else f" ± {mean - low:.{digits}f}")


def pair_gaps(trials: pd.DataFrame, score: str) -> pd.Series:
    """For each `pair` of one recipe's models, the outlier's score without it minus that with it."""
    scores = trials.pivot(index="pair", columns="with_outlier", values=score)
    return scores[False] - scores[True]


def win_rates(trials: pd.DataFrame, attacks: Sequence[str], *, alpha: float = 0.05) -> pd.DataFrame:
    """How often each attack picks the model of a pair that saw the outlier, with exact intervals.

    One model's intervals all hold with probability 1 - `alpha`. A tie goes against either end.
    """
    rows = []
    for model, own in trials.groupby("model", sort=False):
        for attack in attacks:
            gaps = pair_gaps(own, attack)
            wins, ties = (gaps > 0).sum(), (gaps == 0).sum()
            low, high = clopper_pearson_interval(
                [wins, wins + ties], n=len(gaps), alpha=alpha / len(attacks)
            )
            rows.append((model, attack, wins, ties, len(gaps), low[0], high[1]))
    return pd.DataFrame(rows, columns=["model", "attack", "wins", "ties", "pairs", "low", "high"])
