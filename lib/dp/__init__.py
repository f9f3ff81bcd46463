"""Mechanisms, trade-off functions, confidence bounds and privacy accounting.

Everything here is numpy and scipy. An input outside a function's hypotheses raises `ValueError`.
The guarantees are those of real arithmetic; the values are computed in double precision.
"""

from lib.dp.accounting import (
    dpsgd_epsilon,
    dpsgd_noise,
    epsilon_to_zcdp,
    rdp_to_epsilon,
    zcdp_to_epsilon,
)
from lib.dp.confidence import clopper_pearson_interval, clopper_pearson_lower, hoeffding_width
from lib.dp.ledger import Ledger
from lib.dp.loss import discrete_delta, gaussian_delta, largest_log_ratio
from lib.dp.mechanisms import exponential_mechanism
from lib.dp.subsampling import amplified_epsilon, subsampled_gaussian_rdp
from lib.dp.tradeoff import (
    TradeOff,
    discrete_tradeoff,
    dp_tradeoff,
    gaussian_tradeoff,
    score_bounds,
)

__all__ = [
    "Ledger",
    "TradeOff",
    "amplified_epsilon",
    "clopper_pearson_interval",
    "clopper_pearson_lower",
    "discrete_delta",
    "discrete_tradeoff",
    "dp_tradeoff",
    "dpsgd_epsilon",
    "dpsgd_noise",
    "epsilon_to_zcdp",
    "exponential_mechanism",
    "gaussian_delta",
    "gaussian_tradeoff",
    "hoeffding_width",
    "largest_log_ratio",
    "rdp_to_epsilon",
    "score_bounds",
    "subsampled_gaussian_rdp",
    "zcdp_to_epsilon",
]
