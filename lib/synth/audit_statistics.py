"""Exact tests for a leak, from membership scores. A low score says "member"."""

from math import isqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln, softmax

from lib.errors import InputError

Flags = NDArray[np.bool_]


def cuts(scores: NDArray, n_members: int) -> NDArray[np.int64]:
    """How many of the lowest scores to accuse: about `n_members` times each power of 2.

    Each cut is moved to the nearest place that parts no tie. No label is used, only their count.

    >>> cuts(np.arange(40), 20).tolist(), cuts(np.array([0] * 3 + [1] * 37), 20).tolist()
    ([5, 10, 20], [3])
    """
    places = np.unique(scores, return_counts=True)[1].cumsum()[:-1]
    wanted = n_members * 2.0 ** np.arange(-30, 30)
    wanted = wanted[(wanted >= min(4, n_members)) & (wanted <= max(n_members, len(scores) / 2))]
    return np.unique([places[np.abs(np.log(places / k)).argmin()] for k in wanted if len(places)])


def fisher_tail(caught: int, *, accused: int, n: int, m: int) -> float:
    """The chance of at least `caught` members among `accused` rows drawn from `n` with `m` members.

    >>> round(fisher_tail(2, accused=2, n=5, m=2), 12)
    0.1
    """
    mean = accused * m // n
    reach = 20 * isqrt(accused) + 20  # further out, Hoeffding's bound is below the least float
    k = np.arange(max(0, accused + m - n, mean - reach), min(accused, m, mean + reach) + 1)
    table = np.array([k, accused - k, m - k, n - m - accused + k])
    return float(softmax(-gammaln(table + 1).sum(axis=0))[k >= caught].sum())


def leak_p_value(scores: ArrayLike, member: ArrayLike) -> float:
    """A p-value against "the labels are a uniform shuffle, given the scores" (`thm-leak-test`).

    It is Fisher's exact test at each cut, times the number of cuts. Ties are allowed.

    >>> round(1 / leak_p_value([0, 0, 0, 1, 1, 1], [True] * 3 + [False] * 3))
    20
    """
    scores = np.asarray(scores, dtype=float)
    member = np.asarray(member, dtype=bool)
    if scores.ndim != 1 or scores.shape != member.shape or np.isnan(scores).any():
        raise InputError("Expected one score, not NaN, and one label for each row.")
    n = len(member)
    m = int(member.sum())
    if m in (0, n):
        return 1.0
    accused = cuts(scores, m)
    caught = member[np.argsort(scores)].cumsum()
    tails = [fisher_tail(caught[k - 1], accused=k, n=n, m=m) for k in accused]
    return min(1.0, len(tails) * min(tails)) if tails else 1.0


def pool_p_value(codes: NDArray[np.int64], member: Flags, *, ordered: bool) -> float:
    """A p-value against "this column has one law among members and non-members"."""
    n = len(member)
    m = int(member.sum())
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:20]
    found = []
    for side, size in ((member, m), (~member, n - m)):
        seen = np.bincount(codes[side], minlength=len(counts))
        tails = [fisher_tail(seen[code], accused=counts[code], n=n, m=size) for code in common]
        found.append(2 * len(common) * min(tails))
    if ordered:
        # Either table may crowd either end.
        found += [4 * leak_p_value(s * codes, side) for s in (1, -1) for side in (member, ~member)]
    return min(1.0, 2 * float(min(found)))
