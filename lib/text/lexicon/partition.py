"""Building synonym classes that keep many of a table's links. The theorems hold for any classes."""

from pathlib import Path

import numpy as np

from lib.data import load_glove
from lib.errors import InputError
from lib.runs.cache import cached_folder
from lib.runs.files import read_json, write_json
from lib.text.classes import SynonymClasses, mutual_links
from lib.text.synonyms import SynonymTable, WordNetTable

#: The classes of a table with more words than this are kept in the cache.
_LARGE = 1000


def _closest_first(pairs: set[tuple[str, str]]) -> list[tuple[str, str]]:
    """Sort by falling GloVe cosine, which is 0 for a word that has no vector."""
    words, vectors = load_glove("quick")
    unit = np.vstack([vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.zeros(100)])
    row = {word: i for i, word in enumerate(words)}
    cosine = {(a, b): unit[row.get(a, -1)] @ unit[row.get(b, -1)] for a, b in pairs}
    return sorted(pairs, key=lambda pair: (-round(float(cosine[pair]), 4), pair))


def build_classes(table: SynonymTable, *, max_size: int = 8) -> SynonymClasses:
    """Partition a table's words. The result depends on the table alone, never on a text.

    A link counts in either direction. A connected set of words stays whole if it has at most
    `max_size` words, or if all its pairs are linked. Larger sets are regrown from single words:
    links are taken closest first, and two classes merge if together they have at most `max_size`
    words and at least half of the pairs between them are linked.
    """
    if max_size < 1:
        raise InputError(f"max_size must be at least 1, not {max_size}.")
    if not isinstance(table, WordNetTable) and len(table.links()) <= _LARGE:
        return _partition(table, max_size)

    def build(folder: Path) -> None:
        write_json(folder / "classes.json", _partition(table, max_size).groups, indent=None)

    folder = cached_folder("classes", [table.fingerprint(), max_size], build)
    return SynonymClasses(read_json(folder / "classes.json"))


def _partition(table: SynonymTable, max_size: int) -> SynonymClasses:
    from scipy.cluster.hierarchy import DisjointSet

    near = mutual_links(table.links())
    pairs = {(a, b) for a in near for b in near[a] if a < b}
    connected = DisjointSet(near)
    for a, b in pairs:
        connected.merge(a, b)
    whole = [
        group
        for group in connected.subsets()
        if len(group) <= max_size or all(len(near[word]) == len(group) - 1 for word in group)
    ]
    rest = set(near).difference(*whole)
    grown = {word: {word} for word in rest}
    for a, b in _closest_first({pair for pair in pairs if pair[0] in rest}):
        left, right = grown[a], grown[b]
        if left is not right and len(left) + len(right) <= max_size:
            linked = sum(len(near[word] & right) for word in left)
            if 2 * linked >= len(left) * len(right):
                merged = left | right
                grown.update(dict.fromkeys(merged, merged))
    return SynonymClasses([*whole, *{frozenset(group) for group in grown.values()}])
