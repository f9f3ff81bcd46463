"""Privacy of a mechanism that reads a Poisson sample of the records.

Each record is kept independently with probability `rate`, the sample stays secret, and neighbours
differ by adding or removing one record. Shuffled batches of a fixed size are not covered.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, gammasgn, log_ndtr

from lib.dp.checks import Floats, number, within


def amplified_epsilon(*, epsilon: ArrayLike, rate: float) -> Floats:
    """The epsilon of an (`epsilon`, delta)-DP mechanism run on a Poisson sample.

    A bound that some mechanism attains (`thm-subsampling`). The new delta is `rate` times the old.

    >>> round(float(amplified_epsilon(epsilon=1, rate=0.01)), 5)
    0.01704
    """
    epsilon = within("epsilon", epsilon, "[0, inf)")
    rate = number("rate", rate, "[0, 1]")
    with np.errstate(divide="ignore"):  # ln(1 + rate (e^epsilon - 1)), without overflow
        return np.logaddexp(0, np.log(rate) + _log_expm1(epsilon))


def _log_expm1(x: Floats) -> Floats:
    return x + np.log(-np.expm1(-x))


def _log_sum(logs: Floats, signs: Floats | float = 1.0) -> float:
    """scipy's `logsumexp`, whose overhead would double the time that accounting takes."""
    top = logs.max()
    return float(top + np.log((signs * np.exp(logs - top)).sum()))


def _log_binomial(order: float, k: Floats) -> Floats:
    return gammaln(order + 1) - gammaln(k + 1) - gammaln(order - k + 1)


def log_moment_whole(order: float, *, rate: float, sigma: float) -> float:
    """ln A at a whole order, exactly. A - 1 is summed, because its terms are all positive."""
    k = np.arange(2.0, order + 1)
    log_pmf = _log_binomial(order, k) + k * np.log(rate) + (order - k) * np.log1p(-rate)
    log_terms = log_pmf + _log_expm1(k * (k - 1) / (2 * sigma**2))
    return float(np.logaddexp(0, _log_sum(log_terms)))


def log_moment_fractional(order: float, *, rate: float, sigma: float) -> float:
    """An upper bound on ln A at a fractional order (`prop-subsampled-gaussian-series`)."""
    # The signs alternate from ceil(order), which is positive. Ending on a positive term errs high.
    k = np.arange(np.ceil(order) + 1001)
    split = sigma**2 * (np.log1p(-rate) - np.log(rate)) + 0.5

    def side(power: Floats, sign: int) -> Floats:
        weight = power * np.log(rate) + (order - power) * np.log1p(-rate)
        moment = power * (power - 1) / (2 * sigma**2) + log_ndtr(sign * (split - power) / sigma)
        return weight + moment

    logs = _log_binomial(order, k) + np.logaddexp(side(k, 1), side(order - k, -1))
    # A can be within rounding error of 1, and many steps would multiply a value rounded down.
    return _log_sum(logs, gammasgn(order - k + 1)) + 1e-14 * order**2


def subsampled_gaussian_rdp(*, rate: float, noise_multiplier: float, orders: ArrayLike) -> Floats:
    """The Rényi DP of one noisy sum over a Poisson sample (`thm-subsampled-gaussian`).

    Each record's term has norm at most C, and the noise has standard deviation
    `noise_multiplier` times C. Exact at whole orders, and a close upper bound between them.

    >>> subsampled_gaussian_rdp(rate=0.1, noise_multiplier=1, orders=[2, 2.5]).round(5).tolist()
    [0.01704, 0.0235]
    """
    rate = number("rate", rate, "[0, 1]")
    sigma = number("noise_multiplier", noise_multiplier, "[1e-6, 1e12]")
    orders = within("orders", orders, "(1, 1e6]")
    unsampled = orders / (2 * sigma**2)
    if rate in (0, 1):
        return rate * unsampled
    log_moments = [
        (log_moment_fractional if order % 1 else log_moment_whole)(order, rate=rate, sigma=sigma)
        for order in orders.ravel()
    ]
    return np.minimum(np.reshape(log_moments, orders.shape) / (orders - 1), unsampled)
