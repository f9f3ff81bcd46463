"""The exact epsilon or delta of a pair of output laws (`def-dp`)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr

from lib.dp.checks import Floats, number, two_laws, within


def largest_log_ratio(p: ArrayLike, q: ArrayLike) -> float:
    """The least epsilon for which two finite laws are (epsilon, 0)-close, in both directions.

    Exact (`lem-pointwise`). Infinite if one law can produce an outcome that the other cannot.

    >>> round(largest_log_ratio([0.75, 0.25], [0.25, 0.75]), 4)
    1.0986
    """
    p, q = two_laws(p, q)
    possible = (p > 0) | (q > 0)
    with np.errstate(divide="ignore"):
        return float(np.abs(np.log(p[possible]) - np.log(q[possible])).max())


def discrete_delta(p: ArrayLike, q: ArrayLike, *, epsilon: ArrayLike) -> Floats:
    """The least delta for which two finite laws are (`epsilon`, delta)-close, in both directions.

    Exact (`lem-pointwise`).

    >>> round(float(discrete_delta([0.75, 0.25], [0.25, 0.75], epsilon=np.log(2))), 12)
    0.25
    """
    p, q = two_laws(p, q)
    epsilon = within("epsilon", epsilon, "[0, inf)")[..., None]

    def excess(first: Floats, second: Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return np.maximum(first - np.exp(epsilon + np.log(second)), 0).sum(axis=-1)

    return np.maximum(excess(p, q), excess(q, p))


def gaussian_delta(*, mu: float, epsilon: ArrayLike) -> Floats:
    """The least delta for which `mu`-GDP implies (`epsilon`, delta)-DP (`prop-gdp-delta`). Exact.

    >>> round(float(gaussian_delta(mu=1, epsilon=1)), 4)
    0.1269
    """
    mu = number("mu", mu, "[0, inf)")
    epsilon = within("epsilon", epsilon, "[0, inf)")
    if mu == 0:
        return 0 * epsilon
    first = np.exp(log_ndtr(mu / 2 - epsilon / mu))
    second = np.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))
    return np.maximum(first - second, 0.0)
