"""Trade-off functions: the least type II error T(a) of a test with type I error at most a.

The first law, P, is always the null hypothesis (`def-tradeoff`).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from lib.dp.checks import Floats, number, two_laws, within

#: A function from type I errors in [0, 1] to least type II errors, of the same shape.
TradeOff: TypeAlias = Callable[[ArrayLike], Floats]


def discrete_tradeoff(p: ArrayLike, q: ArrayLike) -> TradeOff:
    """The exact trade-off function of the null law `p` against `q` (`thm-neyman-pearson`).

    Both are probabilities of the same outcomes; zeros and tied ratios are allowed. T(0) is the
    mass that `q` gives to the outcomes that `p` can produce, so it can be less than 1.

    >>> discrete_tradeoff([0.75, 0.25], [0.25, 0.75])([0, 0.25, 1]).tolist()
    [1.0, 0.25, 0.0]
    """
    p, q = two_laws(p, q)
    p, q = p[p > 0], q[p > 0]  # the other outcomes are rejected at no cost
    with np.errstate(divide="ignore"):
        order = np.argsort(np.log(p) - np.log(q))  # largest q / p first
    p, q = p[order], q[order]
    # Each error is summed from its own small end, which keeps the tails accurate.
    rejected = np.append(0.0, np.cumsum(p)[:-1])
    accepted = np.append(np.cumsum(q[::-1])[::-1][1:], 0.0)

    def tradeoff(a: ArrayLike) -> Floats:
        a = within("the type I error", a, "[0, 1]")
        k = np.searchsorted(rejected, a, side="right") - 1  # the outcome rejected in part
        share = np.minimum(a - rejected[k], p[k]) / p[k]
        return np.minimum(accepted[k] + (1 - share) * q[k], 1 - a)

    return tradeoff


def dp_tradeoff(*, epsilon: float, delta: float = 0.0) -> TradeOff:
    """The lowest trade-off function that (`epsilon`, `delta`)-DP allows (`thm-dp-tradeoff`).

    A lower bound for every such mechanism, attained by one of them.

    >>> dp_tradeoff(epsilon=np.log(3))([0, 0.25, 1]).round(12).tolist()
    [1.0, 0.25, 0.0]
    """
    epsilon = number("epsilon", epsilon, "[0, inf)")
    delta = number("delta", delta, "[0, 1]")
    # e^epsilon can overflow, so it is applied in halves. e^1400 times any positive float exceeds 1.
    root = np.exp(min(epsilon, 1400) / 2)

    def tradeoff(a: ArrayLike) -> Floats:
        a = within("the type I error", a, "[0, 1]")
        steep = 1 - delta - np.minimum(a * root, 1) * root
        shallow = np.exp(-epsilon) * (1 - delta - a)
        return np.maximum(np.maximum(steep, shallow), 0.0)

    return tradeoff


def gaussian_tradeoff(*, mu: float) -> TradeOff:
    """The exact trade-off function of N(0, 1) against N(`mu`, 1) (`def-gdp`).

    >>> round(float(gaussian_tradeoff(mu=1)(0.05)), 4)
    0.7405
    """
    mu = number("mu", mu, "[0, inf)")

    def tradeoff(a: ArrayLike) -> Floats:
        return ndtr(-ndtri(within("the type I error", a, "[0, 1]")) - mu)

    return tradeoff


def score_bounds(tradeoff: TradeOff, score: ArrayLike) -> tuple[Floats, Floats]:
    """The least and greatest mean under Q of a [0, 1]-valued score with mean `score` under P.

    `tradeoff` is that of P against Q, and then both ends are attained, or any lower bound on it
    (`thm-score-bounds`).

    >>> lower, upper = score_bounds(dp_tradeoff(epsilon=np.log(2)), 0.2)
    >>> print(f"{lower:.3f} {upper:.3f}")
    0.100 0.400
    """
    score = within("score", score, "[0, 1]")
    return tradeoff(1 - score), 1 - tradeoff(score)
