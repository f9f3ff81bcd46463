"""Refusal of inputs outside a formula's hypotheses. NaN fails every comparison, so every check."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def within(name: str, values: ArrayLike, interval: str) -> Floats:
    """`values` as floats, if all lie in an interval written like `"[0, 1)"` or `"(0, inf)"`."""
    array = np.asarray(values, dtype=float)
    low, high = map(float, interval[1:-1].split(","))
    above = array >= low if interval[0] == "[" else array > low
    below = array <= high if interval[-1] == "]" else array < high
    inside = above & below
    if not inside.all():
        raise ValueError(f"{name} must lie in {interval}, not {array[~inside][0]}")
    return array


def number(name: str, value: ArrayLike, interval: str) -> float:
    """A single number in the interval."""
    if np.ndim(value):
        raise ValueError(f"{name} must be a single number")
    return float(within(name, value, interval))


def whole(name: str, values: ArrayLike, interval: str) -> Floats:
    """Whole numbers in the interval."""
    array = within(name, values, interval)
    fractional = array != np.floor(array)
    if fractional.any():
        raise ValueError(f"{name} must be a whole number, not {array[fractional][0]}")
    return array


def two_laws(p: ArrayLike, q: ArrayLike) -> tuple[Floats, Floats]:
    """Two vectors of probabilities over the same outcomes, each with its rounding error removed."""
    p = within("p", p, "[0, inf)")
    q = within("q", q, "[0, inf)")
    if p.ndim != 1 or p.shape != q.shape:
        raise ValueError(f"p and q must be vectors of one length, not {p.shape} and {q.shape}")
    if max(abs(p.sum() - 1), abs(q.sum() - 1)) > 1e-9:
        raise ValueError(f"p and q must each sum to 1, not {p.sum()} and {q.sum()}")
    return p / p.sum(), q / q.sum()
