"""Training a `bow` or `cnn` on its own bound."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from lib.errors import require_count
from lib.text.ibp import BoundedClassifier, bounded_network, require_bounded
from lib.text.models.base import WordClassifier
from lib.text.models.training import Loss, Objective, train
from lib.text.swaps import SwapFinder
from lib.text.synonyms import SynonymTable
from lib.text.words import Text


class Schedule(NamedTuple):
    #: The worst case's final weight in the loss. Larger: more is certified, at a cost in accuracy.
    weight: float
    #: The share of training over which the swaps grow to their full effect.
    ramp: float
    #: The exponent of `tempered_loss`. Larger: hard texts are given up sooner.
    q: float


SCHEDULES = {"cnn": Schedule(0.8, 2 / 3, 0.0), "bow": Schedule(0.66, 0.3, 0.7)}
#: A guard's worst case must clear a threshold, so it aims this far above 0, with this weight.
#: Its confident mistakes are what cost accuracy, so its clean loss is not tempered.
GUARD_LEAD = 1.5
GUARD_WEIGHT = 0.5


def tempered_loss(leads: Tensor, wanted: Tensor, q: float) -> Tensor:
    """Cross-entropy, or (1 - p^q) / q, which stops pushing at a text that is beyond saving."""
    losses = cross_entropy(-leads, wanted, reduction="none")
    return (-torch.expm1(-q * losses) / q if q else losses).mean()


def train_bounded(
    texts: Iterable[str],
    labels: Iterable[object],
    *,
    table: SynonymTable,
    max_swaps: int,
    kind: str = "bow",
    guarded: bool = False,
    clean_epochs: int = 0,
    epochs: int | None = None,
    window: int | None = None,
    profile: str = "quick",
    seed: int = 0,
) -> BoundedClassifier:
    """Train a `bow` or `cnn` on its own bound for `max_swaps` swaps, or read it from the cache.

    With `max_swaps` at least the window, every word is swappable. Set `guarded` for a model that
    is to be a `Guard`. The other arguments are those of `train_classifier`.
    """
    require_bounded(kind)
    require_count(max_swaps=max_swaps)
    weight, ramp, q = SCHEDULES[kind]
    clean_q = q
    aim = 0.0
    if guarded:
        weight = GUARD_WEIGHT
        clean_q = 0.0
        aim = GUARD_LEAD

    def make(model: WordClassifier, split: list[Text], rng: np.random.Generator) -> Loss:
        network = bounded_network(model)
        finder = SwapFinder(model, table)
        found = [finder(text) for text in split]

        def loss(batch: Sequence[int], wanted: Tensor, done: float) -> Tensor:
            size = min(1.0, done / ramp)
            leads = network.bound(finder.batch([found[i] for i in batch]), wanted, size)
            clean = tempered_loss(leads(0), wanted, clean_q)
            rivals = 1 - one_hot(wanted, len(model.classes))
            worst = tempered_loss(leads(max_swaps) - size * aim * rivals, wanted, q)
            return clean + size * weight * (worst - clean)

        return loss

    objective = Objective("Bounded epochs", make, [max_swaps, guarded])
    model = train(
        kind,
        texts,
        labels,
        objective,
        clean_epochs=clean_epochs,
        noisy_epochs=epochs,
        window=window,
        profile=profile,
        seed=seed,
        table=table,
    )
    return BoundedClassifier(model, table)
