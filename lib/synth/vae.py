"""A variational autoencoder of dense ReLU layers, with a standard normal prior."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from lib.errors import InputError, require_count, require_positive
from lib.synth.likelihoods import Likelihood


def spectral_norm(matrices: Tensor) -> Tensor:
    """The largest singular value of each matrix, by a full eigendecomposition in 64 bits.

    Exact up to rounding. Power iteration would approach it from below, and so prove nothing.

    >>> float(spectral_norm(torch.tensor([[3.0, 0.0], [0.0, -4.0]])))
    4.0
    """
    tall = (matrices if matrices.shape[-2] >= matrices.shape[-1] else matrices.mT).double()
    return torch.linalg.eigvalsh(tall.mT @ tall)[..., -1].clamp(min=1e-300).sqrt()


def norm_product(weights: Sequence[Tensor], *, slope: float) -> Tensor:
    """The bound of `thm-lipschitz-bound`: `slope` times the product of the spectral norms."""
    return slope * torch.stack([spectral_norm(weight) for weight in weights]).prod()


def _layers(widths: Sequence[int], rng: np.random.Generator) -> list[nn.Linear]:
    layers = [nn.Linear(*pair) for pair in pairwise(widths)]
    for layer in layers:
        for values in (layer.weight.data, layer.bias.data):
            start = rng.uniform(-1, 1, values.shape) / math.sqrt(layer.in_features)
            values.copy_(torch.from_numpy(start))
    return layers


class VAE(nn.Module):
    """An encoder q(z|x) with diagonal covariance, and a decoder p(x|z) of the given `likelihood`.

    `hidden` lists the encoder's hidden widths, and the decoder mirrors them. With `max_lipschitz`
    the decoder's mean has at most that Lipschitz constant, whatever the weights. Nothing in a new
    model depends on data. Arrays of records have one row each, of `likelihood.width` numbers.

    >>> from lib.synth import Bernoulli
    >>> rng = np.random.default_rng(0)
    >>> VAE(Bernoulli(5), latent=2, hidden=[8], rng=rng).sample(3, rng=rng).shape
    (3, 5)
    """

    def __init__(
        self,
        likelihood: Likelihood,
        *,
        latent: int,
        hidden: Sequence[int],
        rng: np.random.Generator,
        max_lipschitz: float | None = None,
    ) -> None:
        super().__init__()
        require_count(latent=latent, hidden=min(hidden, default=1))
        if max_lipschitz is not None:
            require_positive(max_lipschitz=max_lipschitz)
        self.likelihood = likelihood
        self.latent = latent
        self.max_lipschitz = max_lipschitz
        self.encoder = nn.ModuleList(_layers([likelihood.width, *hidden, 2 * latent], rng))
        self.decoder = nn.ModuleList(_layers([latent, *hidden[::-1], likelihood.width], rng))
        self.to("cuda" if torch.cuda.is_available() else "cpu")

    def _tensor(self, rows: ArrayLike, width: int) -> Tensor:
        """`rows` on the model's device, refused unless they are finite and of this width."""
        tensor = next(self.parameters()).new_tensor(np.ascontiguousarray(rows))
        if tensor.ndim != 2 or tensor.shape[1] != width or not tensor.isfinite().all():
            raise InputError(f"Expected a matrix of finite numbers with {width} columns.")
        return tensor

    def _encode(self, records: Tensor) -> tuple[Tensor, Tensor]:
        # Unscaled, a wide record's first layer would take most of DP-SGD's clipping allowance.
        values = records / self.likelihood.width**0.25
        for depth, layer in enumerate(self.encoder):
            values = layer(values.relu() if depth else values)
        mean, log_variance = values.chunk(2, dim=-1)
        return mean, log_variance.clamp(-20, 10)

    def _decoder_layers(self) -> list[tuple[Tensor, Tensor]]:
        """The weights and biases in use. Under `max_lipschitz` the last weight is scaled down."""
        parameters = list(self.decoder.parameters())
        weights = parameters[0::2]
        biases = parameters[1::2]
        layers: list[tuple[Tensor, Tensor]] = list(zip(weights, biases, strict=True))
        if self.max_lipschitz is not None:
            bound = norm_product(weights, slope=self.likelihood.slope)
            allowed = self.max_lipschitz * (1 - 1e-5)  # room for rounding the weights to 32 bits
            layers[-1] = weights[-1] * (allowed / bound.clamp(min=allowed)), biases[-1]
        return layers

    def _outputs(self, codes: Tensor) -> Tensor:
        values = codes
        if self.max_lipschitz is None:  # Opacus sees a layer only if it is called as a module
            for depth, layer in enumerate(self.decoder):
                values = layer(values.relu() if depth else values)
        else:
            for depth, (weight, bias) in enumerate(self._decoder_layers()):
                values = nn.functional.linear(values.relu() if depth else values, weight, bias)
        return values

    def forward(self, records: Tensor, noise: Tensor, beta: float = 1.0) -> Tensor:
        """Each record's loss, from its own row of standard normal `noise` and no other record.

        With `beta` 1 its mean over the noise is minus the ELBO (`thm-elbo`).
        """
        mean, log_variance = self._encode(records)
        codes = mean + (log_variance / 2).exp() * noise
        kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1) / 2
        return beta * kl - self.likelihood.log_density(records, self._outputs(codes))

    @torch.no_grad()
    def encode(self, records: ArrayLike) -> tuple[NDArray, NDArray]:
        """The mean and the standard deviation of q(z|x) for each record."""
        mean, log_variance = self._encode(self._tensor(records, self.likelihood.width))
        return mean.cpu().numpy(), (log_variance / 2).exp().cpu().numpy()

    @torch.no_grad()
    def decode(self, codes: ArrayLike) -> NDArray:
        """d(z), the mean of p(x|z), for each code. Lipschitz constants are those of this map."""
        return self.likelihood.mean(self._outputs(self._tensor(codes, self.latent))).cpu().numpy()

    @torch.no_grad()
    def elbo(self, records: ArrayLike, *, rng: np.random.Generator) -> NDArray:
        """An unbiased estimate of each record's ELBO in nats, from one draw of its code."""
        tensor = self._tensor(records, self.likelihood.width)
        noise = tensor.new_tensor(rng.standard_normal((len(tensor), self.latent)))
        return -self(tensor, noise).cpu().numpy()

    def sample(self, n: int, *, rng: np.random.Generator) -> NDArray[np.float32]:
        """`n` synthetic records: z from the prior, then x from p(x|z)."""
        require_count(n=n)
        means = self.decode(rng.standard_normal((n, self.latent)))
        return self.likelihood.draw(means, rng).astype(np.float32)
