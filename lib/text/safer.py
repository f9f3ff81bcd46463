"""SAFER (Ye et al., 2020): each word becomes a uniform draw from a set of words near it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from lib.data import load_glove
from lib.dp import TradeOff
from lib.errors import InputError, require_count
from lib.runs.cache import cached_folder, digest
from lib.runs.stored import Format
from lib.text.classes import mutual_links
from lib.text.masking import overlap_tradeoff
from lib.text.synonyms import SynonymTable, WordNetTable, table_as_json, table_from_json
from lib.text.words import Copies, Text

_FORMAT = Format("dpbook-safer-noise")
MAX_SET_SIZE = 1000


def _directions(near: Mapping[str, set[str]]) -> NDArray[np.float32]:
    """Each word's GloVe vector, or else the sum of its synonyms', at length 1,000 and rounded.

    Products of such whole numbers are exact, so every machine ranks the same neighbours first.
    """
    vector = dict(zip(*load_glove("quick"), strict=True))
    zero = np.zeros(100)
    rows = np.array(
        [
            vector[word]
            if word in vector
            else sum((vector.get(w, 0) for w in sorted(others)), zero)
            for word, others in near.items()
        ],
        dtype=float,
    ).reshape(-1, 100)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return (1000 * rows / np.maximum(lengths, 1e-9)).round().astype(np.float32)


def perturbation_sets(near: Mapping[str, set[str]], size: int) -> NDArray[np.int32]:
    """Row x lists P_x, padded with -1: x's connected component, or its `size` nearest in it."""
    number = {word: i for i, word in enumerate(near)}
    components = DisjointSet(range(len(near)))
    for word, others in near.items():
        for other in others:
            components.merge(number[word], number[other])
    sets = np.full((len(near), size), -1, np.int32)
    directions = _directions(near)
    for members in (np.array(sorted(component)) for component in components.subsets()):
        if len(members) <= size:
            sets[members, : len(members)] = members
            continue
        inside = directions[members]
        for start in range(0, len(members), 512):
            for i, cosines in enumerate(inside[start : start + 512] @ inside.T, start):
                cosines[i] = np.inf
                close = np.flatnonzero(cosines >= np.partition(cosines, -size)[-size])
                sets[members[i]] = members[close[np.argsort(-cosines[close], kind="stable")[:size]]]
    return sets


class SaferNoise:
    """Replace each word x by a uniform draw from P_x, which has at most `set_size` words.

    The certificate covers the whole of `table`, and is as good as linked words' sets overlap
    (`thm-safer`). The sets depend on the table and the embedded GloVe vectors alone.
    """

    def __init__(self, table: SynonymTable, *, set_size: int = 100) -> None:
        require_count(set_size=set_size)
        if set_size > MAX_SET_SIZE:
            raise InputError(f"set_size is {set_size:,}; the limit is {MAX_SET_SIZE:,}.")
        self.table = table
        self.set_size = set_size
        links = {word: table(word) for word in table.links()}
        near = dict(sorted(mutual_links(links).items()))

        def build(folder: Path) -> None:
            np.save(folder / "sets.npy", perturbation_sets(near, set_size))

        key = [links, set_size]
        self._sets = np.load(cached_folder("safer", key, build) / "sets.npy")
        self._sizes = (self._sets >= 0).sum(axis=1)
        self._words = list(near)
        self._number = {word: i for i, word in enumerate(near)}
        self._overlap: dict[str, float] = {}

    def _row(self, word: str) -> int | None:
        """A word that WordNet knows only on demand borrows the set of its first listed synonym."""
        if word in self._number:
            return self._number[word]
        return next((self._number[w] for w in self.table(word) if w in self._number), None)

    def perturbations(self, word: str) -> frozenset[str]:
        """P_x for a folded word. It is empty if the noise leaves the word as it is written."""
        row = self._row(word)
        members = [] if row is None else self._sets[row, : self._sizes[row]].tolist()
        return frozenset(self._words[i] for i in members)

    def overlap(self, word: str) -> float:
        """q_x: the least mass that the draws for a folded word and for a substitute share."""
        if word not in self._overlap:
            own = self.perturbations(word)
            theirs = map(self.perturbations, self.table(word))
            shares = (len(own & other) / max(len(own), len(other), 1) for other in theirs)
            self._overlap[word] = min(shares, default=1.0)
        return self._overlap[word]

    def sample(self, text: Text, n: int, rng: np.random.Generator) -> Copies:
        """`n` exact, independent draws. A drawn word is folded, so its case tells nothing."""
        found = {i: row for i, row in enumerate(map(self._row, text.folded)) if row is not None}
        rows = np.array(list(found.values()), dtype=np.intp)
        drawn = self._sets[rows, (rng.random((n, len(rows))) * self._sizes[rows]).astype(np.intp)]
        used, choices = np.unique(drawn, return_inverse=True)
        words = [self._words[i] for i in used.tolist()]
        return Copies(text, list(found), words, choices.reshape(drawn.shape))

    def tradeoff(self, text: Text, swaps: int) -> TradeOff:
        """The worst case over `swaps` swaps: those of the words with the least overlap."""
        q = sorted(map(self.overlap, text.folded))
        return overlap_tradeoff(math.prod(q[:swaps]))

    def fingerprint(self) -> str:
        return digest(self._words, self._sets, isinstance(self.table, WordNetTable))

    def save(self, path: str | Path) -> None:
        """Write the table, the set size and a hash of the sets as JSON."""
        synonyms = table_as_json(self.table)
        content = {"set_size": self.set_size, "sets": self.fingerprint(), "synonyms": synonyms}
        _FORMAT.write(path, content, indent=None)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote, and refuse it unless the same sets are found again."""
        with _FORMAT.opened(path) as content:
            noise = cls(table_from_json(content["synonyms"]), set_size=content["set_size"])
            if noise.fingerprint() != content["sets"]:
                raise InputError(f"{path} is damaged: its table does not give the sets it names.")
        return noise
