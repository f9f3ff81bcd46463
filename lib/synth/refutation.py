"""Lower bounds on ε from an attacker's successes. They can refute a claim, never confirm it."""

import numpy as np
from scipy import special, stats

from lib.dp import clopper_pearson_lower
from lib.errors import InputError, require_count, require_probability


def _require_delta(delta: float) -> None:
    if not 0 <= delta < 1:
        raise InputError(f"delta must be at least 0 and below 1, not {delta!r}.")


def paired_epsilon(*, missed: int, accused: int, n: int, delta: float, alpha: float) -> float:
    """A lower bound on ε from `n` runs with a record and `n` without (`thm-shadow-audit`).

    The runs are independent. An attack that was fixed beforehand `missed` the record in some of the
    first, and `accused` it in some of the second. For an (ε, `delta`)-DP generator the bound
    exceeds ε with probability at most `alpha`.

    >>> round(paired_epsilon(missed=0, accused=0, n=100, delta=0, alpha=0.05), 2)
    3.28
    """
    require_count(n=n)
    require_count(missed=missed, accused=accused, least=0)
    require_probability(alpha=alpha)
    _require_delta(delta)
    if max(missed, accused) > n:
        raise InputError("There cannot be more errors than runs.")
    a, b = 1 - clopper_pearson_lower([n - missed, n - accused], n=n, alpha=alpha / 2)
    return float(np.log(max(1, (1 - delta - b) / a, (1 - delta - a) / b)))


def canary_p_value(
    *, right: int, guesses: int, canaries: int, epsilon: float, delta: float
) -> float:
    """A bound on the chance of at least `right` right guesses under (ε, δ)-DP (`thm-one-run`).

    Each of the `canaries` joined the table by its own fair coin, and the attacker makes at most
    `guesses` guesses, a number fixed beforehand.

    >>> round(canary_p_value(right=3, guesses=3, canaries=9, epsilon=np.log(3), delta=0), 6)
    0.421875
    """
    require_count(right=right, guesses=guesses, canaries=canaries, least=0)
    _require_delta(delta)
    if not (right <= guesses <= canaries and epsilon >= 0):
        raise InputError("Expected right <= guesses <= canaries, and epsilon of at least 0.")
    law = stats.binom(guesses, special.expit(epsilon))
    i = np.arange(1, right + 1)
    just_short = np.cumsum(law.pmf(right - i))
    bound = law.sf(right - 1) + 2 * canaries * delta * (just_short / i).max(initial=0)
    return min(1.0, float(bound))


def canary_epsilon(*, right: int, guesses: int, canaries: int, delta: float, alpha: float) -> float:
    """An ε that `canary_p_value` rejects at level `alpha`, as large as is found, or else 0.

    For an (ε, `delta`)-DP generator it exceeds ε with probability at most `alpha`.

    >>> round(canary_epsilon(right=100, guesses=100, canaries=100, delta=0, alpha=0.05), 2)
    3.49
    """
    require_probability(alpha=alpha)
    counts = {"right": right, "guesses": guesses, "canaries": canaries}
    low, high = 0.0, 40.0
    while high - low > 1e-4:  # `low` is always 0 or a value that was tried and rejected
        middle = (low + high) / 2
        rejected = canary_p_value(**counts, epsilon=middle, delta=delta) <= alpha
        low, high = (middle, high) if rejected else (low, middle)
    return low
