"""One training loop for the plain VAE, the gradient penalty and DP-SGD."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from lib.dp import dpsgd_epsilon, dpsgd_noise
from lib.errors import InputError, require_count, require_positive, require_probability
from lib.synth.likelihoods import Gaussian
from lib.synth.lipschitz import GradientPenalty
from lib.synth.vae import VAE

# Takes a batch, its latent noise and β, and leaves the step's gradient in each weight's `grad`.
Gradient = Callable[[Tensor, Tensor, float], None]
# Opacus hooks into the model while it trains, so a gradient is lent by a context manager.
Gradients = AbstractContextManager[Gradient]


@dataclass(frozen=True, kw_only=True)
class Privacy:
    """Ask for (`epsilon`, `delta`)-DP, where neighbours add or remove one record.

    `public_count` stands in for the number of records, which is itself private. It must be a
    published figure, a guess, or a noisy count paid for separately. A poor one costs only utility.
    `clip` is the largest norm that one record's gradient may have.
    """

    epsilon: float
    delta: float
    public_count: int
    clip: float = 1.0

    def __post_init__(self) -> None:
        require_positive(epsilon=self.epsilon, clip=self.clip)
        require_count(public_count=self.public_count)
        require_probability(delta=self.delta)


def noise_source(device: torch.device, rng: np.random.Generator) -> torch.Generator:
    """A torch generator seeded from `rng`.

    On a CPU `manual_seed` keeps 32 bits, few enough to try them all, so the 624 words of the
    Mersenne Twister, which follow a header of 24 bytes, are filled directly.
    """
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    if device.type == "cpu":
        state = generator.get_state()
        words = rng.integers(2**32, size=624, dtype=np.uint64)
        state[24 : 24 + words.nbytes] = torch.from_numpy(words.view(np.uint8))
        generator.set_state(state)
    return generator


@contextmanager
def plain_gradient(model: VAE, *, batch_size: int) -> Iterator[Gradient]:
    def gradient(batch: Tensor, noise: Tensor, beta: float) -> None:
        model.zero_grad()
        (model(batch, noise, beta).sum() / batch_size).backward()

    yield gradient


@contextmanager
def private_gradient(
    model: VAE, *, batch_size: int, clip: float, noise_multiplier: float, source: torch.Generator
) -> Iterator[Gradient]:
    """Steps 1 to 3 of DP-SGD by Opacus: clip, add noise to the sum, divide by `batch_size`."""
    from opacus.grad_sample import GradSampleModuleFastGradientClipping
    from opacus.optimizers import DPOptimizerFastGradientClipping
    from opacus.utils.fast_gradient_clipping_utils import DPTensorFastGradientClipping

    if model.max_lipschitz is not None:
        raise InputError("Opacus cannot clip through max_lipschitz. Use a GradientPenalty instead.")
    hooked = GradSampleModuleFastGradientClipping(
        model.train(), max_grad_norm=clip, loss_reduction="sum"
    )
    noiser = DPOptimizerFastGradientClipping(
        torch.optim.SGD(model.parameters()),  # lends its weights and never takes a step
        noise_multiplier=noise_multiplier,
        max_grad_norm=clip,
        expected_batch_size=batch_size,
        generator=source,
    )

    def gradient(batch: Tensor, noise: Tensor, beta: float) -> None:
        noiser.zero_grad()
        if len(batch):
            losses = hooked(batch, noise, beta)
            DPTensorFastGradientClipping(hooked, noiser, losses, "sum").backward()
        else:  # skipping the step would reveal that the batch was empty
            for weight in model.parameters():
                weight.grad = torch.zeros_like(weight)
        noiser.pre_step()

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Full backward hook is firing")
            yield gradient
    finally:
        hooked.remove_hooks()
        # Opacus leaves exact facts about the last batch on the layers and their weights.
        for layer in model.modules():
            vars(layer).pop("activations", None)
        for weight in model.parameters():
            vars(weight).clear()


def training_loop(
    model: VAE,
    gradients: Gradients,
    records_of: Callable[[NDArray], Tensor],
    *,
    units: int,
    rate: float,
    steps: int,
    learning_rate: float,
    beta: float,
    rng: np.random.Generator,
    penalty_rng: np.random.Generator,
    penalty: GradientPenalty | None = None,
) -> None:
    """The loop. Each step samples each of the `units`, records or people, with chance `rate`."""
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    with gradients as gradient:
        for step in range(steps):
            batch = records_of(np.flatnonzero(rng.random(units) < rate))
            latent_noise = batch.new_tensor(rng.standard_normal((len(batch), model.latent)))
            gradient(batch, latent_noise, beta)
            if penalty is not None:  # reads no record, so it needs no clipping and no noise
                penalty(model, rng=penalty_rng).backward()
            optimizer.param_groups[0]["lr"] = learning_rate * (1 - step / steps)
            optimizer.step()
    model.zero_grad()


def train_vae(
    model: VAE,
    records: ArrayLike,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    rng: np.random.Generator,
    beta: float = 1.0,
    penalty: GradientPenalty | None = None,
    privacy: Privacy | None = None,
) -> float:
    """Train `model` in place and return the ε spent, which is infinite without `privacy`.

    Each of the `steps` takes a Poisson sample of about `batch_size` records. Adam's step size
    falls in a straight line from `learning_rate` to zero. `beta` weights the KL term.

    With `privacy` the weights are (ε, δ)-DP (`thm-dp-sgd`) for an ε at most the one asked for,
    provided that no other argument was chosen from the records and that `rng` stays secret:
    pass `np.random.default_rng()` with no seed, and use it for nothing that is published. Entries
    must lie in [-1, 1]. The noise is floating-point and the generator is not cryptographic.
    """
    require_count(steps=steps, batch_size=batch_size)
    require_positive(learning_rate=learning_rate, beta=beta)
    data = model._tensor(records, model.likelihood.width)
    if not isinstance(model.likelihood, Gaussian) and ((data < 0) | (data > 1)).any():
        raise InputError("Bernoulli and categorical records must have entries in [0, 1].")
    if privacy is None:
        require_count(records=len(data))
        rate = min(1.0, batch_size / len(data))
        spent = math.inf
        gradients = plain_gradient(model, batch_size=batch_size)
    else:
        if (data.abs() > 1).any():
            raise InputError("Scale the records into [-1, 1], by public bounds, for DP-SGD.")
        rate = min(1.0, batch_size / privacy.public_count)
        sigma = dpsgd_noise(epsilon=privacy.epsilon, delta=privacy.delta, rate=rate, steps=steps)
        spent = dpsgd_epsilon(rate=rate, noise_multiplier=sigma, steps=steps, delta=privacy.delta)
        source = noise_source(data.device, rng)
        gradients = private_gradient(
            model, batch_size=batch_size, clip=privacy.clip, noise_multiplier=sigma, source=source
        )
    training_loop(
        model,
        gradients,
        lambda chosen: data[chosen],
        units=len(data),
        rate=rate,
        steps=steps,
        learning_rate=learning_rate,
        beta=beta,
        rng=rng,
        penalty_rng=rng,
        penalty=penalty,
    )
    return spent
