"""What one draw from the exact posterior of a Gaussian decoder reveals about its input.

All of this is about one record's code under fixed weights. None of it is a guarantee for a trained
encoder, for the weights, or for synthetic data.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from lib.errors import InputError, require_non_negative, require_positive

__all__ = ["grid_posterior", "posterior_epsilon", "posterior_error_sum", "posterior_radius"]


def posterior_epsilon(
    *, record_distance: float, lipschitz: float, latent_diameter: float, sigma: float
) -> float:
    """An ε for which a draw from the exact posterior is (ε, δ)-DP (`thm-posterior-dp`).

    The decoder is N(d(z), σ²I). `lipschitz` is a proved upper bound for d on a set of diameter
    `latent_diameter` that holds posterior mass at least 1 - δ for every possible record, and
    neighbouring records are at most `record_distance` apart. All norms are Euclidean.

    >>> posterior_epsilon(record_distance=1, lipschitz=0.25, latent_diameter=6, sigma=0.5)
    6.0
    """
    require_positive(sigma=sigma)
    require_non_negative(
        record_distance=record_distance, lipschitz=lipschitz, latent_diameter=latent_diameter
    )
    return record_distance * lipschitz * latent_diameter / sigma**2


def posterior_error_sum(*, epsilon: float, delta: float) -> float:
    """The lower bound (1 - δ)(1 - tanh(ε/4)) on type I + type II error (`thm-posterior-dp`).

    It needs that theorem's hypotheses and its ε. It is false for a general (ε, δ)-DP mechanism.

    >>> round(posterior_error_sum(epsilon=2, delta=0), 4)
    0.5379
    """
    if not (epsilon >= 0 and 0 <= delta < 1):
        raise InputError(f"Need epsilon ≥ 0 and 0 ≤ delta < 1, not {epsilon} and {delta}.")
    return float((1 - delta) * 2 * special.expit(-epsilon / 2))


def posterior_radius(
    *, reach: float, lipschitz: float, latent_dim: int, sigma: float, delta: float
) -> float:
    """A radius whose ball about 0 holds posterior mass at least 1 - δ (`lem-posterior-mass`).

    The prior is N(0, I), d is `lipschitz`-Lipschitz on the whole latent space, and every possible
    record is within `reach` of d(0). The radius is an upper bound, and holds for all those records.

    >>> round(posterior_radius(reach=1, lipschitz=0.25, latent_dim=1, sigma=1, delta=0.01), 3)
    4.282
    """
    require_positive(sigma=sigma)
    require_non_negative(reach=reach, lipschitz=lipschitz)
    if not (latent_dim >= 1 and 0 < delta < 1):
        raise InputError(f"Need latent_dim ≥ 1 and 0 < delta < 1, not {latent_dim} and {delta}.")
    misfit = (reach + lipschitz * math.sqrt(latent_dim)) / sigma
    return math.sqrt(latent_dim) + math.sqrt(misfit**2 - 2 * math.log(delta))


def grid_posterior(
    x: ArrayLike, *, decoded: ArrayLike, log_prior: ArrayLike, sigma: float
) -> NDArray[np.float64]:
    """The log posterior mass of each point of a latent grid, given the record `x`.

    `decoded` has the row d(z) for each point, and `log_prior` its log prior mass, up to a constant.
    The result is exact for a prior on those points, and a quadrature for a prior with a density.

    >>> np.exp(grid_posterior(1.0, decoded=[0.0, 1.0], log_prior=[0, 0], sigma=1.0)).round(3)
    array([0.378, 0.622])
    """
    require_positive(sigma=sigma)
    x = np.array(x, float, ndmin=1)
    log_prior = np.asarray(log_prior, float)
    decoded = np.asarray(decoded, float)
    decoded = decoded[:, None] if decoded.ndim == 1 else decoded
    if decoded.shape != log_prior.shape + x.shape or decoded.ndim != 2 or decoded.size == 0:
        raise InputError("decoded must have a row like x for each entry of log_prior.")
    if not all(np.isfinite(values).all() for values in (x, decoded, log_prior)):
        raise InputError("x, decoded and log_prior must be finite.")
    return special.log_softmax(log_prior - ((x - decoded) ** 2).sum(1) / (2 * sigma**2))
