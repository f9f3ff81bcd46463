"""TextFooler: one word at a time, by similar substitutes (`def-textfooler`)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lib.errors import InputError
from lib.text.attacks.language import word_similarity
from lib.text.attacks.searches import Attack, Candidates, greedy, saliency
from lib.text.attacks.victim import Edits, Victim
from lib.text.words import Text


@dataclass(frozen=True, kw_only=True)
class TextFooler(Attack):
    """Greedy search in order of importance (Jin et al., 2020). Run it with `attack`.

    `encoder` maps a list of strings to vectors. With one, a substitute must keep the cosine of the
    15 words around it, before and after, at `min_similarity` or more. Without one no substitute is
    barred, and the most similar is the closest in GloVe.
    """

    pos_filter: bool = True
    encoder: Callable[[list[str]], ArrayLike] | None = None
    min_similarity: float = 0.7

    def __post_init__(self) -> None:
        if not -1 <= self.min_similarity <= 1:
            raise InputError(f"min_similarity is a cosine, so cannot be {self.min_similarity!r}.")

    def _similarity(
        self, text: Text, edits: Edits, i: int, words: list[str]
    ) -> NDArray[np.float64]:
        if self.encoder is None:
            return 2 + word_similarity(text.folded[i], words)  # positive, so none is barred
        near = range(max(0, i - 7), min(i + 8, len(text.words)))
        versions = [{}, *(edits | {i: word} for word in words)]
        phrases = [" ".join(new.get(j, text.folded[j]) for j in near) for new in versions]
        vectors = np.asarray(self.encoder(phrases), dtype=float)
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors[1:] @ vectors[0] - self.min_similarity

    def search(self, victim: Victim, candidates: Candidates) -> Edits | None:
        positions, original, without = saliency(victim, candidates)
        # What the true class loses without the word, plus what a class that takes over gains.
        change = without - original
        winner = without.argmax(axis=1)
        taken = np.where(winner != victim.label, change[np.arange(len(winner)), winner], 0)
        importance = taken - change[:, victim.label]
        order = [positions[j] for j in np.argsort(-importance, kind="stable")]
        return greedy(victim, candidates, order, lambda *at: self._similarity(victim.text, *at))
