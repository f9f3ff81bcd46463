"""What the attacks know of English: parts of speech, similar words and names."""

import json
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lib.data import load_glove
from lib.data.sources import EMBEDDED
from lib.data.wordnet import lemmas
from lib.text.synonyms import wordnet_synonyms
from lib.text.words import Text, fold

if TYPE_CHECKING:
    from nltk.tag import PerceptronTagger

#: From a text to the start, end and type of each named entity in it.
FindEntities = Callable[[str], Iterable[tuple[int, int, str]]]

_WORDNET_PART = {"NN": "n", "VB": "v", "JJ": "a", "RB": "r"}


@cache
def _tagger() -> "PerceptronTagger":
    from nltk.tag import PerceptronTagger

    # nltk's own loader refuses a clone whose files the user's group may write.
    name = "averaged_perceptron_tagger_eng"
    with zipfile.ZipFile(EMBEDDED / f"nltk_data/taggers/{name}.zip") as archive:
        parts = ("weights", "tagdict", "classes")
        model = [json.loads(archive.read(f"{name}/{name}.{part}.json")) for part in parts]
    return PerceptronTagger.decode_json_obj(model)


def parts_of_speech(text: Text) -> list[str | None]:
    """WordNet's n, v, a or r for each word, by nltk's tagger, or None for any other part.

    >>> parts_of_speech(Text("They want to show us a good show."))
    [None, 'v', None, 'v', None, None, 'a', 'n']
    """
    tokens = []
    places = []
    for gap, word in zip(text.between(), text.words, strict=False):
        tokens += [*gap.strip()[:1], word]
        places.append(len(tokens) - 1)
    tags = _tagger().tag(tokens)
    return [_WORDNET_PART.get(tags[place][1][:2]) for place in places]


@lru_cache(maxsize=2**18)
def _same_part(word: str, part: str | None, substitutes: tuple[str, ...]) -> list[str]:
    fitting = set(map(fold, lemmas(word, part or "")))
    listed = wordnet_synonyms(word)

    def fits(other: str) -> bool:
        if other in listed:
            return other in fitting
        return not lemmas(other) or bool(lemmas(other, part or ""))

    return list(filter(fits, substitutes))


def keep_part_of_speech(text: Text, substitutes: Sequence[Sequence[str]]) -> list[list[str]]:
    """For each word, the substitutes that suit its part of speech in this text.

    A WordNet synonym must share a sense of that part. Any other substitute must have some sense of
    that part, or be unknown to WordNet.
    """
    return [
        _same_part(word, part, tuple(others)) if others else []
        for word, part, others in zip(text.folded, parts_of_speech(text), substitutes, strict=True)
    ]


@cache
def unit_vectors() -> dict[str, NDArray[np.float32]]:
    words, vectors = load_glove("quick")
    return dict(zip(words, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))


def word_similarity(word: str, others: Sequence[str]) -> NDArray[np.float64]:
    """GloVe cosines, which are 0 for a word that has no vector."""
    unit = unit_vectors()
    zero = np.zeros(100)
    return np.array([unit.get(word, zero) @ unit.get(other, zero) for other in others], dtype=float)


class Entities:
    """PWWS's rule for names, learnt from labelled texts. `labels` are columns of the scores.

    `tagger` maps a text to the (start, end, type) of each named entity. Each word of an entity may
    become the word of that type which is commonest in the other classes, among those at least five
    times as frequent there as in the text's own class.
    """

    def __init__(self, tagger: FindEntities, texts: Iterable[str], labels: Iterable[int]) -> None:
        self._tag = tagger
        self._n_texts: Counter[int] = Counter()
        #: For each class, how many of its texts hold each (type, word).
        self._counts: dict[int, Counter[tuple[str, str]]] = {}
        for text, label in zip(map(Text, texts), labels, strict=True):
            self._n_texts[label] += 1
            named = {(kind, text.folded[i]) for i, kind in self._types(text).items()}
            self._counts.setdefault(label, Counter()).update(named)
        self._chosen: dict[int, dict[str, str]] = {}

    def _types(self, text: Text) -> dict[int, str]:
        """The type of entity at each position that is part of one."""
        return {
            i: kind
            for start, end, kind in self._tag(text.string)
            for i in range(*np.searchsorted(text.offsets, [start, end]))
        }

    def _replacements(self, label: int) -> dict[str, str]:
        """The word to put in for each type of entity, in a text of class `label`."""
        own = self._counts.get(label, Counter())
        others = sum((counts for c, counts in self._counts.items() if c != label), Counter())
        n_own = self._n_texts[label]
        n_others = self._n_texts.total() - n_own
        rare = [name for name in others if 5 * own[name] * n_others <= others[name] * n_own]
        # Of each type, the commonest comes last, and so is the one that the dictionary keeps.
        return dict(sorted(rare, key=lambda name: (others[name], name)))

    def swaps(self, text: Text, label: int) -> dict[int, str]:
        """The name to put at each position of a named entity."""
        if label not in self._chosen:
            self._chosen[label] = self._replacements(label)
        new = self._chosen[label]
        types = self._types(text).items()
        return {
            i: new[kind] for i, kind in types if new.get(kind, text.folded[i]) != text.folded[i]
        }
