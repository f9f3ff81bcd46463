"""The exponential mechanism."""

from numpy.typing import ArrayLike
from scipy.special import softmax

from lib.dp.checks import Floats, number, within


def exponential_mechanism(utility: ArrayLike, *, epsilon: float, sensitivity: float) -> Floats:
    """Exact probabilities over the last axis, proportional to exp(epsilon u / (2 sensitivity)).

    A draw from them is `epsilon`-DP if the last axis lists the same outputs for every input, and
    no utility differs by more than `sensitivity` between neighbours (`thm-exponential-mechanism`).
    Utilities must be finite: minus infinity would take an output out of the range.

    >>> exponential_mechanism([0, 1], epsilon=2, sensitivity=1).round(4).tolist()
    [0.2689, 0.7311]
    """
    utility = within("utility", utility, "(-inf, inf)")
    epsilon = number("epsilon", epsilon, "[0, inf)")
    sensitivity = number("sensitivity", sensitivity, "(0, inf)")
    if utility.ndim == 0 or utility.shape[-1] == 0:
        raise ValueError("utility must list at least one output")
    shortfall = utility - utility.max(axis=-1, keepdims=True)  # so that no product overflows
    return softmax(epsilon * shortfall / (2 * sensitivity), axis=-1)
