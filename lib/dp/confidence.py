"""Confidence bounds on a mean, from a number of independent draws that is fixed in advance."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv, betaincinv

from lib.dp.checks import Floats, whole, within


def hoeffding_width(*, n: ArrayLike, alpha: ArrayLike) -> Floats:
    """The two-sided half-width for the mean of `n` independent terms in [0, 1] (`thm-hoeffding`).

    A bound: the mean is that far from its expectation with probability at most `alpha`. For terms
    in [0, b], multiply it by b.

    >>> round(float(hoeffding_width(n=1000, alpha=0.05)), 4)
    0.0429
    """
    n = whole("n", n, "[1, inf)")
    alpha = within("alpha", alpha, "(0, 1)")
    return np.sqrt((np.log(2) - np.log(alpha)) / (2 * n))


def _trials(successes: ArrayLike, n: ArrayLike) -> tuple[Floats, Floats]:
    successes = whole("successes", successes, "[0, inf)")
    n = whole("n", n, "[1, inf)")
    if (successes > n).any():
        raise ValueError("successes cannot exceed n")
    return successes, n


def clopper_pearson_lower(successes: ArrayLike, *, n: ArrayLike, alpha: ArrayLike) -> Floats:
    """A one-sided lower bound on p, from a Binomial(`n`, p) count (`thm-clopper-pearson`).

    Whatever p is, the bound exceeds it with probability at most `alpha`.

    >>> clopper_pearson_lower([0, 90, 100], n=100, alpha=0.001).round(4).tolist()
    [0.0, 0.7753, 0.9333]
    """
    k, n = _trials(successes, n)
    alpha = within("alpha", alpha, "(0, 1)")
    return (k > 0) * betaincinv(np.maximum(k, 1), n - k + 1, alpha)


def clopper_pearson_interval(
    successes: ArrayLike, *, n: ArrayLike, alpha: ArrayLike
) -> tuple[Floats, Floats]:
    """Lower and upper bounds on p, from a Binomial(`n`, p) count (`thm-clopper-pearson`).

    Each side fails with probability at most `alpha` / 2.

    >>> lower, upper = clopper_pearson_interval(5, n=10, alpha=0.05)
    >>> print(f"{lower:.4f} {upper:.4f}")
    0.1871 0.8129
    """
    k, n = _trials(successes, n)
    half = within("alpha", alpha, "(0, 1)") / 2
    # This is 1 minus the lower bound for n - k, in a form that is accurate near 0.
    upper = np.maximum(k == n, betainccinv(k + 1, np.maximum(n - k, 1), half))
    return clopper_pearson_lower(k, n=n, alpha=half), upper
