"""From Rényi DP and zCDP to (epsilon, delta), and back to the noise that a budget allows.

Every order gives a valid bound, so trying only some of them can cost tightness but not soundness.
"""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lib.dp.checks import Floats, number, whole, within
from lib.dp.subsampling import subsampled_gaussian_rdp

# A large epsilon is best read at an order near 1, and a small one near 2 ln(1 / delta) / epsilon.
_DPSGD_ORDERS = np.concatenate(
    [
        np.arange(101, 200) / 100,
        np.arange(40, 320) / 20,
        np.unique(np.geomspace(16, 2**16, 500).round()),
    ]
)
_ZCDP_ORDERS = 1 + np.geomspace(1e-4, 1e8, 20_001)


def conversion_cost(orders: Floats, *, delta: float) -> Floats:
    """What `thm-rdp-to-dp` adds to the Rényi bound at each order."""
    return np.log1p(-1 / orders) - (np.log(delta) + np.log(orders)) / (orders - 1)


def rdp_to_epsilon(rdp: ArrayLike, *, orders: ArrayLike, delta: float) -> float:
    """An epsilon for which Rényi DP of `rdp` at `orders` implies (epsilon, `delta`)-DP.

    A bound: Canonne, Kamath and Steinke's conversion at the best order (`thm-rdp-to-dp`).

    >>> round(rdp_to_epsilon([0.1, 0.5], orders=[4, 20], delta=1e-5), 4)
    0.897
    """
    rdp = within("rdp", rdp, "[0, inf]")
    orders = within("orders", orders, "(1, inf)")
    delta = number("delta", delta, "(0, 1)")
    if rdp.shape != orders.shape or rdp.ndim > 1 or not rdp.size:
        raise ValueError("rdp must hold one value for each order, and there must be an order")
    return max(0.0, float(np.min(rdp + conversion_cost(orders, delta=delta))))


def zcdp_to_epsilon(rho: float, *, delta: float) -> float:
    """An epsilon for which `rho`-zCDP implies (epsilon, `delta`)-DP. A bound (`thm-rdp-to-dp`).

    >>> round(zcdp_to_epsilon(rho=0.03055, delta=1e-5), 3)
    1.0
    """
    rho = number("rho", rho, "[0, inf)")
    epsilon = rdp_to_epsilon(rho * _ZCDP_ORDERS, orders=_ZCDP_ORDERS, delta=delta)
    return epsilon if rho else 0.0


def epsilon_to_zcdp(epsilon: float, *, delta: float) -> float:
    """The largest rho, rounded down, for which `zcdp_to_epsilon` is at most `epsilon`.

    >>> round(epsilon_to_zcdp(epsilon=1, delta=1e-5), 6)
    0.030557
    """
    epsilon = number("epsilon", epsilon, "(0, inf)")
    delta = number("delta", delta, "(0, 1)")
    cost = conversion_cost(_ZCDP_ORDERS, delta=delta)
    margin = 1e-12 * (epsilon + np.abs(cost))  # far above the rounding error of the way back
    rho = float(np.max((epsilon - cost - margin) / _ZCDP_ORDERS))
    if rho <= 0:
        raise ValueError(f"epsilon {epsilon} is too small to account for at delta {delta}")
    return rho


def dpsgd_epsilon(*, rate: float, noise_multiplier: float, steps: int, delta: float) -> float:
    """An epsilon for which `steps` adaptive noisy sums of Poisson samples are (epsilon, delta)-DP.

    A bound (`cor-dpsgd-accounting`), for neighbours that differ by adding or removing a record.
    `rate`, `noise_multiplier` and `steps` must not depend on the records, nor on their number.

    >>> round(dpsgd_epsilon(rate=0.01, noise_multiplier=1.1, steps=10_000, delta=1e-5), 2)
    5.63
    """
    count = number("steps", whole("steps", steps, "[0, inf)"), "[0, inf)")

    def at(i: int) -> float:
        order = _DPSGD_ORDERS[i]
        step = subsampled_gaussian_rdp(rate=rate, noise_multiplier=noise_multiplier, orders=order)
        return rdp_to_epsilon(count * step, orders=order, delta=delta)

    # The bound is a convex function of the order divided by order - 1, so it falls and then rises.
    best = bisect_left(range(len(_DPSGD_ORDERS) - 1), True, key=lambda i: at(i) <= at(i + 1))
    return at(best) if count and rate else 0.0


def least_noise(enough: Callable[[float], bool]) -> float | None:
    """The least multiplier from 0.001 up that is `enough`, rounded up; None if not even 1e9 is.

    A root finder may stop on either side of the root. This returns only a value that it has tried.
    """
    low, high = 1e-3, 1e9
    if not enough(high):
        return None
    while high > low * (1 + 1e-5):
        middle = (low * high) ** 0.5
        if enough(middle):
            high = middle
        else:
            low = middle
    return high


def dpsgd_noise(*, epsilon: float, delta: float, rate: float, steps: int) -> float:
    """The least noise multiplier for which `dpsgd_epsilon` is at most `epsilon`.

    It is rounded up, by at most one part in 100,000, and is never below 0.001.

    >>> round(dpsgd_noise(epsilon=1, delta=1e-5, rate=0.01, steps=1000), 2)
    1.51
    """
    epsilon = number("epsilon", epsilon, "(0, inf)")
    rate = number("rate", rate, "(0, 1]")
    number("steps", steps, "[1, inf)")

    def enough(noise: float) -> bool:
        return dpsgd_epsilon(rate=rate, noise_multiplier=noise, steps=steps, delta=delta) <= epsilon

    noise = least_noise(enough)
    if noise is None:
        raise ValueError(f"epsilon {epsilon} is too small to account for at delta {delta}")
    return noise
