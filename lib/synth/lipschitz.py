"""A decoder's Lipschitz constant: a penalty on it, a measured lower bound, a proved upper bound.

The constant is that of `VAE.decode`, with Euclidean norms, over the whole latent space.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lib.errors import require_count, require_positive
from lib.synth.vae import VAE, norm_product, spectral_norm


def jacobians(model: VAE, codes: Tensor) -> Tensor:
    """The Jacobian of the decoder's mean at each code, of shape (codes, width, latent).

    The chain rule is applied to the bare weights, so that Opacus's hooks never see these codes.
    """
    values = codes[:, None, :]
    directions = torch.eye(model.latent).to(codes).expand(len(codes), -1, -1)
    for depth, (weight, bias) in enumerate(model._decoder_layers()):
        if depth:
            directions = directions * (values > 0)
            values = values.relu()
        values = values @ weight.T + bias
        directions = directions @ weight.T
    return model.likelihood.derivative(values, directions).mT


@dataclass(frozen=True, kw_only=True)
class GradientPenalty:
    """The last term of eq. 5 of Wunder and Groß (2022), with L `level`, γ `weight`, M `points`.

    The squared spectral norm of the Jacobian is compared with L, so the penalty aims at a
    constant of √L. It is taken at draws from the prior. It proves no bound and gives no privacy.
    """

    level: float
    weight: float = 1.0
    points: int = 32

    def __post_init__(self) -> None:
        require_positive(level=self.level, weight=self.weight)
        require_count(points=self.points)

    def __call__(self, model: VAE, *, rng: np.random.Generator) -> Tensor:
        codes = model._tensor(rng.standard_normal((self.points, model.latent)), model.latent)
        excess = (spectral_norm(jacobians(model, codes)).square() - self.level).clamp(min=0)
        return self.weight * excess.square().mean()


@torch.no_grad()
def lipschitz_lower_bound(model: VAE, codes: ArrayLike) -> float:
    """The largest spectral norm of the decoder's Jacobian at `codes`: measured, a lower bound.

    The codes must avoid the ReLUs' kinks, as continuous random draws do with probability 1.
    """
    tensor = model._tensor(codes, model.latent)
    require_count(codes=len(tensor))
    return max(float(spectral_norm(jacobians(model, part)).max()) for part in tensor.split(512))


@torch.no_grad()
def lipschitz_upper_bound(model: VAE) -> float:
    """A proved upper bound on the decoder's Lipschitz constant (`thm-lipschitz-bound`).

    >>> from lib.synth import Gaussian
    >>> rng = np.random.default_rng(0)
    >>> model = VAE(Gaussian(9, sigma=1.0), latent=2, hidden=[8], max_lipschitz=0.1, rng=rng)
    >>> 0.0999 < lipschitz_upper_bound(model) <= 0.1
    True
    """
    weights = [weight for weight, _ in model._decoder_layers()]
    bound = float(norm_product(weights, slope=model.likelihood.slope))
    return bound * (1 + 1e-9)  # rounds up, by far more than the error of 64-bit arithmetic
