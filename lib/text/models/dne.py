"""The Dirichlet neighbourhood ensemble (Zhou et al., 2020). It carries no certificate."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding_bag

from lib.errors import InputError, require_count
from lib.text.classifiers import Scores
from lib.text.models.base import (
    PADDING,
    SCORING_BATCH,
    UNKNOWN,
    VectorNetwork,
    WordClassifier,
    probabilities,
)
from lib.text.models.training import Loss, Objective, train
from lib.text.smoothing import SEARCH_DRAWS, Seed
from lib.text.swaps import SwapFinder, Swaps
from lib.text.synonyms import SynonymTable, table_key
from lib.text.words import Text

#: The Dirichlet concentration of a word two links away. That of a word and its synonyms is 1.
FAR_CONCENTRATION = 0.5
#: Training climbs the loss by this many steps of this length. More find worse mixes, and take time.
ASCENT_STEPS = 3
ASCENT_LENGTH = 10


def require_vectors(kind: object) -> None:
    if kind not in ("lstm", "cnn"):
        raise InputError(f"dne mixes the word vectors of an lstm or a cnn, which {kind} lacks.")


class DirichletMixture:
    """Random mixes of word vectors: of each word of a batch, its synonyms and any `further` words.

    Entry e of the lists says that the word `words[e]` is in the mix at `place[e]` of the batch.
    """

    def __init__(self, model: WordClassifier, near: Swaps, further: Swaps | None = None) -> None:
        ids = near.ids
        own = Swaps(ids, torch.arange(ids.numel(), device=ids.device), ids.clamp(min=0).flatten())
        parts = [own, near] if further is None else [own, near, further]
        place = torch.cat([part.place for part in parts])
        words = torch.cat([part.substitute for part in parts])
        entry = torch.arange(len(place), device=ids.device)
        # A substitute that has no vector is left out. A text's own word always stays.
        (kept,) = ((words != UNKNOWN) | (entry < ids.numel())).nonzero(as_tuple=True)
        order = kept[place[kept].argsort(stable=True)]
        self.network = cast(VectorNetwork, model.network)
        self.ids = ids
        self.place = place[order]
        self.words = words[order]
        is_near = order.cpu() < ids.numel() + len(near.place)
        self.concentration = np.where(is_near, 1.0, FAR_CONCENTRATION)

    def draw(self, rng: np.random.Generator) -> Tensor:
        """Log weights whose softmax at each word is a Dirichlet draw (`lem-dirichlet`)."""
        gammas = torch.as_tensor(rng.gamma(self.concentration)).clamp(min=1e-30)
        return gammas.log().to(self.network.embedding.weight)

    def logits(self, log_weights: Tensor, *, learn: bool = False) -> Tensor:
        """The logits for the mixed vectors. With `learn`, gradients reach the vectors too."""
        weights = log_weights.exp()
        vectors = self.network.embedding.weight
        totals = weights.new_zeros(self.ids.numel()).index_add(0, self.place, weights)
        mixed = embedding_bag(
            self.words,
            vectors if learn else vectors.detach(),
            torch.searchsorted(self.place, torch.arange(len(totals), device=totals.device)),
            mode="sum",
            sparse=True,
            per_sample_weights=weights / totals[self.place],
        )
        return self.network.read(mixed.unflatten(0, self.ids.shape), self.ids == PADDING)

    def ascend(self, log_weights: Tensor, wanted: Tensor) -> Tensor:
        """Move each text's log weights a few steps up the loss."""
        text = self.place // self.ids.shape[1]
        for _ in range(ASCENT_STEPS):
            log_weights = log_weights.detach().requires_grad_()
            loss = cross_entropy(self.logits(log_weights), wanted, reduction="sum")
            (slope,) = torch.autograd.grad(loss, log_weights)
            norms = slope.new_zeros(len(wanted)).index_add(0, text, slope**2).sqrt()
            log_weights = log_weights + ASCENT_LENGTH * slope / norms.clamp(min=1e-12)[text]
        return log_weights.detach()


def confident_mean(draws: Scores) -> Scores:
    """The mean of rows of probabilities, each weighted by the sum of its cubed gaps to its top.

    >>> confident_mean(np.array([[0.9, 0.1], [0.5, 0.5]])).round(3).tolist()
    [0.9, 0.1]
    """
    weights = ((draws.max(axis=1, keepdims=True) - draws) ** 3).sum(axis=1)
    return np.average(draws, axis=0, weights=weights + 1e-300)


class DNEClassifier:
    """An `lstm` or `cnn` that reads each word as a random mix of itself and its synonyms.

    It is an empirical defence, with no certificate.
    """

    def __init__(self, model: WordClassifier, table: SynonymTable, *, n_samples: int = 16) -> None:
        require_vectors(model.kind if isinstance(model, WordClassifier) else "this model")
        require_count(n_samples=n_samples)
        self.model = model
        self.network = cast(VectorNetwork, model.network)
        self.table = table
        self.n_samples = n_samples
        self._finder = SwapFinder(model, table)

    @torch.inference_mode()
    def _scores(self, text: str, n: int, rng: np.random.Generator) -> Scores:
        self.network.eval()
        found = self._finder(Text(text))
        draws = []
        for start in range(0, n, SCORING_BATCH):
            swaps = self._finder.batch([found] * min(SCORING_BATCH, n - start))
            mixture = DirichletMixture(self.model, swaps)
            draws.append(probabilities(mixture.logits(mixture.draw(rng))))
        return confident_mean(np.vstack(draws))

    def estimate(self, texts: Sequence[str], *, seed: int) -> Scores:
        return np.array([self._scores(t, SEARCH_DRAWS, np.random.default_rng(seed)) for t in texts])

    def answer(self, text: str, *, rng: Seed = None) -> tuple[int, Scores]:
        found = self._scores(text, self.n_samples, np.random.default_rng(rng))
        return int(found.argmax()), found

    def predict(self, text: str, *, rng: Seed = None) -> int:
        """The class that leads in the confidence-weighted mean of `n_samples` draws."""
        return self.answer(text, rng=rng)[0]


def train_dne(
    texts: Iterable[str],
    labels: Iterable[object],
    *,
    table: SynonymTable,
    kind: str = "cnn",
    clean_epochs: int | None = None,
    noisy_epochs: int | None = None,
    window: int | None = None,
    profile: str = "quick",
    seed: int = 0,
) -> DNEClassifier:
    """Train a `cnn` or `lstm` on harmful mixes of words up to two links away, or read the cache.

    The other arguments are those of `train_classifier`.
    """
    require_vectors(kind)

    def two_links_away(word: str) -> set[str]:
        return {second for first in table(word) for second in table(first)} - set(table(word))

    def make(model: WordClassifier, split: list[Text], rng: np.random.Generator) -> Loss:
        finders = SwapFinder(model, table), SwapFinder(model, two_links_away)

        def loss(batch: Sequence[int], wanted: Tensor, done: float) -> Tensor:
            near, further = (find.batch([find(split[i]) for i in batch]) for find in finders)
            mixture = DirichletMixture(model, near, further)
            harmful = mixture.ascend(mixture.draw(rng), wanted)
            return cross_entropy(mixture.logits(harmful, learn=True), wanted)

        return loss

    model = train(
        kind,
        texts,
        labels,
        Objective("Dirichlet epochs", make, table_key(table)),
        clean_epochs=clean_epochs,
        noisy_epochs=noisy_epochs,
        window=window,
        profile=profile,
        seed=seed,
    )
    return DNEClassifier(model, table)
