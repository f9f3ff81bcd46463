"""Training in cached stages: clean epochs, then epochs with a defence's noise or loss."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol, cast

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from lib.data import load_glove
from lib.errors import InputError, require_count
from lib.runs.cache import cached_folder, source_hash
from lib.text.models.base import Ids, TrainingTask, WordClassifier, pad
from lib.text.models.bow import BagOfWordsClassifier
from lib.text.models.cnn import CNNClassifier
from lib.text.models.descent import batches_by_length, descend, seeded
from lib.text.models.labels import sorted_labels, training_labels
from lib.text.models.lstm import LSTMClassifier
from lib.text.smoothing import Sampler
from lib.text.synonyms import SynonymTable, table_key
from lib.text.words import Text

KINDS = {cls.kind: cls for cls in (LSTMClassifier, CNNClassifier, BagOfWordsClassifier)}
#: A small set gets more epochs, to make this many steps in a stage, but at most ten times as many.
ENOUGH_STEPS = 200

#: The loss of a batch, from its texts' numbers, their classes and the share of the stage done.
Loss = Callable[[Sequence[int], Tensor, float], Tensor]


class Objective(NamedTuple):
    """What a stage of training minimises."""

    #: Shown on the progress bar.
    title: str
    #: Makes the loss, from the model and the training texts.
    make: Callable[[WordClassifier, list[Text], np.random.Generator], Loss]
    #: All else that the loss depends on, for the cache.
    key: object = None


class TrainingNoise(Sampler, Protocol):
    def fingerprint(self) -> str:
        """A hash of all that the draws depend on, apart from code."""


def _clean_loss(model: WordClassifier, texts: list[Text], rng: np.random.Generator) -> Loss:
    rows = [model.encode(text) for text in texts]
    return lambda batch, wanted, _: cross_entropy(
        model.logits(pad([rows[i] for i in batch])), wanted
    )


def _noisy_objective(noise: TrainingNoise) -> Objective:
    """One fresh noisy copy of each text in each epoch."""

    def make(model: WordClassifier, texts: list[Text], rng: np.random.Generator) -> Loss:
        def loss(batch: Sequence[int], wanted: Tensor, done: float) -> Tensor:
            rows = [model.encode_copies(noise.sample(texts[i], 1, rng))[0] for i in batch]
            return cross_entropy(model.logits(pad(rows)), wanted)

        return loss

    key = [type(noise).__name__, source_hash(type(noise)), noise.fingerprint()]
    return Objective("Noisy epochs", make, key)


def _fit(
    model: WordClassifier,
    texts: list[Text],
    targets: Ids,
    objective: Objective,
    epochs: int,
    rng: np.random.Generator,
) -> None:
    network = model.network.float().train()
    lengths = np.array([min(len(text.words), model.window) for text in texts])
    loss = objective.make(model, texts, rng)
    n_batches = math.ceil(len(texts) / model.batch_size)
    steps = epochs * n_batches

    def losses() -> Iterator[Tensor]:
        for epoch in range(epochs):
            jittered = lengths + 4 * rng.random(len(texts))  # so that each epoch has other batches
            for i, batch in enumerate(batches_by_length(jittered, n_batches, rng)):
                done = (epoch * n_batches + i) / steps
                yield loss(batch.tolist(), model.tensor(targets[batch]), done)

    optimisers = network.optimisers(len(texts), float(lengths.mean()))
    descend(
        losses(), optimisers, steps=steps, title=objective.title, max_gradient=model.max_gradient
    )


def train(
    kind: str,
    texts: Iterable[str],
    labels: Iterable[object],
    defended: Objective | None,
    *,
    clean_epochs: int | None,
    noisy_epochs: int | None,
    window: int | None,
    profile: str,
    seed: int,
    table: SynonymTable | None = None,
) -> WordClassifier:
    """Run the clean stage and then the `defended` one, or read them from the cache."""
    if kind not in KINDS:
        raise InputError(f"kind is one of {', '.join(KINDS)}, not {kind!r}.")
    cls = KINDS[kind]
    strings = list(texts)
    names = training_labels(labels, n_texts=len(strings))
    classes = sorted_labels(names)
    enough = round(ENOUGH_STEPS / math.ceil(len(strings) / cls.batch_size))
    usual = min(10 * cls.epochs, max(cls._least_epochs(strings), enough))
    clean, noisy = (usual if epochs is None else epochs for epochs in (clean_epochs, noisy_epochs))
    require_count(clean_epochs=clean, noisy_epochs=noisy, least=0)
    window = cls.usual_window if window is None else window
    targets = np.array([classes.index(name) for name in names])

    @cache
    def split() -> list[Text]:  # slow, and not needed for a model that is in the cache
        return [Text(string) for string in strings]

    def untrained() -> WordClassifier:
        swaps = table or SynonymTable({})
        return cls._untrained(TrainingTask(split(), classes, window, profile, swaps))

    def stage(key: object, start: Path | None, objective: Objective, epochs: int) -> Path:
        """The folder of the model that is trained on from the one in `start`, or from nothing."""

        def build(folder: Path) -> None:
            rng = np.random.default_rng([seed, start is not None])
            with seeded(int(rng.integers(2**63))):
                model = cls.load(start) if start else untrained()
                if epochs:
                    _fit(model, split(), targets, objective, epochs, rng)
            model.save(folder)

        return cached_folder(kind, [key, objective.key, epochs], build)

    vectors = None if kind == "bow" else load_glove(profile)
    key = [strings, names, vectors, table and table_key(table), window, seed]
    folder = stage(key, None, Objective("Clean epochs", _clean_loss), clean)
    if defended and noisy:
        folder = stage([folder.name, defended.title], folder, defended, noisy)
    return cls.load(folder)


def train_classifier(
    texts: Iterable[str],
    labels: Iterable[object],
    *,
    kind: str,
    noise: TrainingNoise | None = None,
    clean_epochs: int | None = None,
    noisy_epochs: int | None = None,
    window: int | None = None,
    profile: str = "quick",
    seed: int = 0,
) -> WordClassifier:
    """Train an `lstm`, `cnn` or `bow`, or read it from the cache. Noisy epochs need a `noise`.

    By default a stage has 2, 4 or 8 epochs, or up to ten times as many on a set too small to give
    200 steps. A `bow` takes up to three times as many on short texts. The window is 400 words, or
    1,000 for `bow`. `profile` chooses the GloVe vectors. The model's classes are the sorted
    labels, as strings.
    """
    return train(
        kind,
        texts,
        labels,
        _noisy_objective(noise) if noise else None,
        clean_epochs=clean_epochs,
        noisy_epochs=noisy_epochs,
        window=window,
        profile=profile,
        seed=seed,
    )


def train_lstm(
    texts: Iterable[str],
    labels: Iterable[object],
    *,
    noise: TrainingNoise | None = None,
    clean_epochs: int | None = None,
    noisy_epochs: int | None = None,
    window: int = 400,
    profile: str = "quick",
    seed: int = 0,
) -> LSTMClassifier:
    """The paper's LSTM: `train_classifier` with `kind="lstm"`."""
    model = train_classifier(
        texts,
        labels,
        kind="lstm",
        noise=noise,
        clean_epochs=clean_epochs,
        noisy_epochs=noisy_epochs,
        window=window,
        profile=profile,
        seed=seed,
    )
    return cast(LSTMClassifier, model)
