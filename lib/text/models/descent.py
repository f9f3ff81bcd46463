"""The loop of gradient descent that trains every text model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's random numbers inside the block, and put the caller's back afterwards."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


def batches_by_length(
    lengths: NDArray[np.float64], n_batches: int, rng: np.random.Generator
) -> list[NDArray[np.intp]]:
    """The texts' numbers in shuffled batches, each of about one length, which saves padding."""
    batches = np.array_split(np.argsort(lengths), n_batches)
    return [batches[i] for i in rng.permutation(n_batches)]


def descend(
    losses: Iterable[torch.Tensor],
    optimisers: Sequence[torch.optim.Optimizer],
    *,
    steps: int,
    title: str,
    max_gradient: float | None = None,
) -> None:
    """Take a step down each of `steps` losses, with learning rates that fall in a line to zero.

    `losses` must compute each loss only when it is asked for, as a generator does. The norm of the
    first optimiser's gradient is clipped to `max_gradient`.
    """
    schedules = [torch.optim.lr_scheduler.LinearLR(each, 1.0, 0.0, steps) for each in optimisers]
    for loss in tqdm(losses, total=steps, desc=title, mininterval=1):
        for optimiser in optimisers:
            optimiser.zero_grad()
        loss.backward()
        if max_gradient:
            torch.nn.utils.clip_grad_norm_(optimisers[0].param_groups[0]["params"], max_gradient)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
