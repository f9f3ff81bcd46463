"""A table of points for words and pieces of words: its training, and its folder on disk."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from lib.data import load_glove
from lib.errors import InputError, require_count
from lib.runs.cache import cached_folder, digest
from lib.runs.stored import Format, write_weights
from lib.text.models.labels import sorted_labels, training_labels
from lib.text.models.pieces import incidence, pieces
from lib.text.vote import VoteClassifier, Whole

_FORMAT = Format("dpbook-vote")


class VoteModel(VoteClassifier):
    """Word votes read from a table. Get one from `train_votes` or `load`.

    Row i of `table` holds the points of `names[i]`, a folded word or one of its `pieces`. A word's
    points are the sum of its rows, so a misspelt word or a clause of Chinese still votes.
    """

    kind = "vote"

    def __init__(
        self,
        names: Sequence[str],
        table: Whole,
        classes: Sequence[str],
        bias: Sequence[int],
        *,
        temperature: float = 1.0,
    ) -> None:
        super().__init__(classes, bias, temperature=temperature)
        self.names = list(names)
        self.table = np.asarray(table).astype(np.int64, casting="safe")
        self._row = {name: i for i, name in enumerate(self.names)}
        shape = (len(self._row), len(self.classes))
        if self.table.shape != shape or self.bias.shape != shape[1:] or shape[1] < 2:
            raise InputError("Votes need two classes or more, and points for each name and class.")
        # Smaller numbers cannot overflow, in any text that fits in memory.
        if any(((part < -(2**31)) | (part >= 2**31)).any() for part in (self.table, self.bias)):
            raise InputError("Points must fit in 32 bits.")

    def points(self, words: list[str]) -> Whole:
        return incidence(([word, *pieces(word)] for word in words), self._row) @ self.table

    def fingerprint(self) -> str:
        return digest(self.names, self.table, self.classes, self.bias, self.temperature)

    def save(self, folder: str | Path) -> None:
        """Write `weights.safetensors` and then `model.json` into `folder`."""
        folder = Path(folder)
        table = self.table.astype(np.int32, order="C")
        weights = safetensors.numpy.save({"table": table, "bias": self.bias})
        write_weights(folder / "weights.safetensors", weights, about="model.json")
        about = {"classes": self.classes, "temperature": self.temperature, "names": self.names}
        _FORMAT.write(folder / "model.json", about, indent=None)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read what `save` wrote."""
        folder = Path(folder)
        with _FORMAT.opened(folder / "model.json", model=True) as about:
            weights = safetensors.numpy.load_file(folder / "weights.safetensors")
            parts = about["names"], weights["table"], about["classes"], weights["bias"].tolist()
            return cls(*parts, temperature=about["temperature"])


def train_votes(
    texts: Iterable[str],
    labels: Iterable[object],
    *,
    max_swaps: int,
    epochs: int | None = None,
    profile: str = "quick",
    seed: int = 0,
) -> VoteModel:
    """Train word votes on their own bound for `max_swaps` edits, or read them from the cache.

    Each class weighs the same, however rare. By default, `epochs` is enough for some hundreds of
    steps. `profile` chooses the GloVe vectors, which help in English and are not needed. The
    model's classes are the sorted labels, as strings.
    """
    strings = list(texts)
    names = training_labels(labels, n_texts=len(strings))
    require_count(max_swaps=max_swaps, epochs=1 if epochs is None else epochs)

    def build(folder: Path) -> None:
        from lib.text.models.vote_fit import fit, index_texts  # only training needs torch

        classes = sorted_labels(names)
        targets = np.array([classes.index(name) for name in names])
        indexed = index_texts(strings, profile=profile)
        table, bias, temperature = fit(indexed, targets, edits=max_swaps, epochs=epochs, seed=seed)
        used = np.flatnonzero(table.any(axis=1))
        voters = [indexed.names[i] for i in used]
        VoteModel(voters, table[used], classes, bias, temperature=temperature).save(folder)

    key = [strings, names, load_glove(profile), max_swaps, epochs, seed]
    return VoteModel.load(cached_folder("vote", key, build))
