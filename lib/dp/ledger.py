"""One account for everything that a run learns from the data (`thm-ledger`).

The ledger is a filter: each cost may depend on earlier answers, and a step that would pass the
budget is refused before it runs. It keeps its account at one Rényi order, which `epsilon` and
`delta` fix before any data is read. An order picked afterwards would depend on the answers.
"""

import math
from typing import NamedTuple

import numpy as np

from lib.dp.accounting import (
    _ZCDP_ORDERS,
    conversion_cost,
    epsilon_to_zcdp,
    least_noise,
    rdp_to_epsilon,
    zcdp_to_epsilon,
)
from lib.dp.checks import number, whole
from lib.dp.subsampling import subsampled_gaussian_rdp

# Shares of a budget need not add up exactly in floating point. This much more is let through,
# and twice as much is held back from the start.
_SLACK = 1e-10


class Charge(NamedTuple):
    what: str
    rho: float
    delta: float


class Ledger:
    """A budget of (`epsilon`, `delta`), of which `threshold_delta` is kept for thresholding steps.

    >>> ledger = Ledger(epsilon=1, delta=1e-5)
    >>> ledger.spend("ages", rho=0.02)
    >>> ledger.spend("wages", rho=0.02)
    Traceback (most recent call last):
    ValueError: wages would overspend: it costs rho 0.02 and delta 0, and 0.0105566 and 0 are left
    """

    def __init__(self, *, epsilon: float, delta: float, threshold_delta: float = 0.0) -> None:
        self.epsilon = number("epsilon", epsilon, "(0, inf)")
        self.delta = number("delta", delta, "(0, 1)")
        self.threshold_delta = number("threshold_delta", threshold_delta, f"[0, {self.delta})")
        self._conversion_delta = self.delta - self.threshold_delta * (1 + 2 * _SLACK)
        self.rho = epsilon_to_zcdp(self.epsilon, delta=self._conversion_delta) * (1 - 2 * _SLACK)
        cost = conversion_cost(_ZCDP_ORDERS, delta=self._conversion_delta)
        self.order = float(_ZCDP_ORDERS[np.argmin(self.rho * _ZCDP_ORDERS + cost)])
        self.entries: list[Charge] = []
        #: What `rho_left` leaves out, to keep it for a later step.
        self.reserved = 0.0
        self._dpsgd = False

    @property
    def rho_spent(self) -> float:
        return math.fsum(entry.rho for entry in self.entries)

    @property
    def rho_left(self) -> float:
        return max(0.0, self.rho - self.rho_spent - self.reserved)

    @property
    def epsilon_spent(self) -> float:
        """The total so far, never above `epsilon`.

        A smaller total is a guarantee only if it was fixed in advance. If the answers decided
        when to stop, the guarantee is `epsilon`.
        """
        return min(self.epsilon, zcdp_to_epsilon(self.rho_spent, delta=self._conversion_delta))

    @property
    def delta_spent(self) -> float:
        """All of `delta`, once anything is spent: the answers may decide which thresholds run."""
        return self.delta if self.entries else 0.0

    def epsilon_at(self, delta: float, *, dpsgd: bool = False) -> float | None:
        """An epsilon for which the whole budget is (epsilon, `delta`)-DP (`cor-other-delta`).

        A bound. It is None if the thresholds alone may take all of `delta`. DP-SGD is accounted
        for at the ledger's order only, which gives a larger epsilon. If the answers could have led
        to `spend_dpsgd` and did not, pass `dpsgd`: a guarantee covers every course of a run.

        >>> ledger = Ledger(epsilon=1, delta=1e-6, threshold_delta=9e-10)
        >>> round(ledger.epsilon_at(1e-9), 2), ledger.epsilon_at(1e-10)
        (1.37, None)
        """
        delta = number("delta", delta, "(0, 1)")
        left = delta - self.threshold_delta * (1 + 2 * _SLACK)
        if left <= 0:
            return None
        rho = self.rho * (1 + 2 * _SLACK)
        if dpsgd or self._dpsgd:
            epsilon = rdp_to_epsilon(rho * self.order, orders=self.order, delta=left)
        else:
            epsilon = zcdp_to_epsilon(rho, delta=left)
        return min(epsilon, self.epsilon) if delta >= self.delta else epsilon

    def spend(self, what: str, *, rho: float, delta: float = 0.0) -> None:
        """Charge a step that costs (`rho`, `delta`) (`def-step-cost`), or raise and charge nothing.

        The cost must hold at every order, as (`rho`, 0) does for a `rho`-zCDP step. Call this
        before the step runs. The rounds of a pooled search are covered together
        (`thm-thresholding`).
        """
        rho = number("rho", rho, "[0, inf)")
        delta = number("delta", delta, "[0, 1)")
        used = math.fsum(entry.delta for entry in self.entries)
        too_much_rho = self.rho_spent + rho > self.rho * (1 + _SLACK)
        if too_much_rho or used + delta > self.threshold_delta * (1 + _SLACK):
            raise ValueError(
                f"{what} would overspend: it costs rho {rho:g} and delta {delta:g}, and "
                f"{self.rho_left:g} and {max(0.0, self.threshold_delta - used):g} are left"
            )
        self.entries.append(Charge(what, rho, delta))

    def spend_dpsgd(self, what: str, *, rate: float, steps: int) -> float:
        """Charge all that is left for DP-SGD, and return the noise multiplier that it pays for.

        The bound holds at the ledger's order only, so the run is (`epsilon`, `delta`)-DP but need
        not be zCDP. Neighbours differ by one of the sampled units. `rate` and `steps` may depend
        on earlier answers, and not otherwise on the data.
        """
        rate = number("rate", rate, "(0, 1]")
        left = self.rho_left
        count = number("steps", whole("steps", steps, "[1, inf)"), "[1, inf)")

        def enough(noise: float) -> bool:
            step = subsampled_gaussian_rdp(rate=rate, noise_multiplier=noise, orders=self.order)
            return bool(count * step <= self.order * left)

        noise = least_noise(enough)
        if left <= self.rho * _SLACK or noise is None:
            raise ValueError(f"{what} would overspend: only rho {left:g} is left")
        self.spend(what, rho=left)
        self._dpsgd = True
        return noise
