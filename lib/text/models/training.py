"""Training in cached stages: clean epochs, then epochs with a defence's noise or loss."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from lib.data import load_glove
from lib.errors import InputError, require_count
from lib.runs.cache import cached_folder
from lib.text.models.base import WordClassifier, pad
from lib.text.models.bow import BagOfWordsClassifier
from lib.text.models.cnn import CNNClassifier
from lib.text.models.labels import sorted_labels, training_labels
from lib.text.models.lstm import LSTMClassifier
from lib.text.smoothing import Sampler
from lib.text.synonyms import SynonymTable
from lib.text.words import Text

KINDS = {cls.kind: cls for cls in (LSTMClassifier, CNNClassifier, BagOfWordsClassifier)}

#: The loss of a batch, from its texts' numbers, their classes and the share of the stage done.
Loss = Callable[[Sequence[int], Tensor, float], Tensor]


class Objective(NamedTuple):
    """What a stage of training minimises, and all that this depends on."""

    name: str
    make: Callable[[WordClassifier, list[Text], np.random.Generator], Loss]
    key: Any = None


class TrainingNoise(Sampler, Protocol):
    def fingerprint(self) -> str:
        """A hash of all that the draws depend on, apart from code."""


def _clean_loss(model: WordClassifier, texts: list[Text], rng: np.random.Generator) -> Loss:
    rows = [model.encode(text) for text in texts]
    return lambda batch, wanted, _: cross_entropy(
        model.logits(pad([rows[i] for i in batch])), wanted
    )


def noisy_objective(noise: TrainingNoise) -> Objective:
    """One fresh noisy copy of each text in each epoch."""

    def make(model: WordClassifier, texts: list[Text], rng: np.random.Generator) -> Loss:
        def loss(batch: Sequence[int], wanted: Tensor, done: float) -> Tensor:
            rows = [model.encode_copies(noise.sample(texts[i], 1, rng))[0] for i in batch]
            return cross_entropy(model.logits(pad(rows)), wanted)

        return loss

    return Objective("Noisy epochs", make, [type(noise).__name__, noise.fingerprint()])


def _fit(
    model: WordClassifier,
    texts: list[Text],
    targets: list[int],
    objective: Objective,
    epochs: int,
    rng: np.random.Generator,
) -> None:
    """Adam with a rate that falls to zero, on batches of texts of about one length."""
    network = model.network.float().train()
    lengths = np.array([min(len(text.words), model.window) for text in texts])
    loss = objective.make(model, texts, rng)
    optimisers = network.optimisers(len(texts), float(lengths.mean()))
    dense = optimisers[0].param_groups[0]["params"]
    n_batches = math.ceil(len(texts) / model.batch_size)
    steps = epochs * n_batches
    schedules = [torch.optim.lr_scheduler.LinearLR(o, 1.0, 0.0, steps) for o in optimisers]
    with tqdm(total=steps, desc=objective.name, mininterval=1) as bar:
        for epoch in range(epochs):
            batches = np.array_split(np.argsort(lengths + 4 * rng.random(len(texts))), n_batches)
            for step, at in enumerate(rng.permutation(n_batches), start=epoch * n_batches):
                batch = batches[at].tolist()
                network.zero_grad()
                loss(batch, model.tensor([targets[i] for i in batch]), step / steps).backward()
                if model.max_gradient:
                    torch.nn.utils.clip_grad_norm_(dense, model.max_gradient)
                for optimiser, schedule in zip(optimisers, schedules, strict=True):
                    optimiser.step()
                    schedule.step()
                bar.update()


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
    enough = round(200 / math.ceil(len(strings) / cls.batch_size))
    usual = min(10 * cls.epochs, max(cls._least_epochs(strings), enough))
    clean, noisy = (usual if epochs is None else epochs for epochs in (clean_epochs, noisy_epochs))
    require_count(clean_epochs=clean, noisy_epochs=noisy, least=0)
    window = cls.usual_window if window is None else window
    targets = [classes.index(name) for name in names]
    split: list[Text] = []

    def stage(folder: Path, start: Path | None, objective: Objective, epochs: int) -> None:
        split.extend(map(Text, strings[len(split) :]))
        rng = np.random.default_rng([seed, start is not None])
        with torch.random.fork_rng():
            torch.manual_seed(int(rng.integers(2**63)))
            if start is None:
                model = cls._untrained(split, classes, window=window, profile=profile, table=table)
            else:
                model = cls.load(start)
            if epochs:
                _fit(model, split, targets, objective, epochs, rng)
        model.save(folder)

    given = [None if kind == "bow" else load_glove(profile), table and table.fingerprint()]
    key = [strings, names, given, window, clean, seed]
    first = Objective("Clean epochs", _clean_loss)
    start = folder = cached_folder(kind, key, lambda folder: stage(folder, None, first, clean))
    if defended and noisy:
        key = [start.name, defended.key, noisy]
        folder = cached_folder(kind, key, lambda folder: stage(folder, start, defended, noisy))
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
    epochs: dict[str, Any] = {"clean_epochs": clean_epochs, "noisy_epochs": noisy_epochs}
    defended = noisy_objective(noise) if noise else None
    return train(kind, texts, labels, defended, window=window, profile=profile, seed=seed, **epochs)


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
    options: dict[str, Any] = {"clean_epochs": clean_epochs, "noisy_epochs": noisy_epochs}
    options |= {"noise": noise, "window": window, "profile": profile, "seed": seed}
    return cast(LSTMClassifier, train_classifier(texts, labels, kind="lstm", **options))
