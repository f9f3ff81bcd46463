"""Synonym classes: a partition of the vocabulary, inside which a noise may move words."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lib.errors import InputError
from lib.text.synonyms import SynonymTable
from lib.text.words import Text, fold, is_word, splice


class Coverage(NamedTuple):
    """How classes stand to a table, over the words of some texts that have a synonym in it."""

    #: Members of such a word's class, itself included, on average.
    mean_class_size: float
    #: The share of such words' links that stay inside a class.
    links_kept: float


class SynonymClasses:
    """Disjoint sets of words. Any other word is a class of its own.

    >>> classes = SynonymClasses([["good", "fine"], ["film", "movie"]])
    >>> classes("Good"), classes("plot")
    (('fine', 'good'), ('plot',))
    """

    def __init__(self, groups: Iterable[Iterable[str]]) -> None:
        self._class_of: dict[str, tuple[str, ...]] = {}
        for group in groups:
            if isinstance(group, str):
                raise InputError(f"A class is a list of words, not the string {group!r}.")
            members = tuple(sorted({fold(word) for word in group}))
            for word in members:
                if not is_word(word):
                    raise InputError(f"{word!r} is not one word, so it cannot be in a class.")
                if word in self._class_of:
                    raise InputError(f"{word!r} is in two classes; classes must be disjoint.")
                self._class_of[word] = members
        self.groups = sorted({members for members in self._class_of.values() if len(members) > 1})

    def __call__(self, word: str) -> tuple[str, ...]:
        """The class of `word`, sorted, with the word itself in it."""
        word = fold(word)
        return self._class_of.get(word) or (word,)

    def encode(self, text: str) -> str:
        """Replace each word by the first of its class. Swaps inside classes cannot change this.

        >>> SynonymClasses([["good", "fine"]]).encode("A GOOD plot")
        'A fine plot'
        """
        split = Text(text)
        positions = [i for i, word in enumerate(split.folded) if len(self(word)) > 1]
        return splice(split, positions, [self(split.folded[i])[0] for i in positions])

    def coverage(self, table: SynonymTable, words: Iterable[str]) -> Coverage:
        """Measure the classes on `words`, each counted as often as it is given."""
        seen = members = links = kept = 0
        left_out = Counter(word for word, _ in table.left_out)
        for word, count in Counter(map(fold, words)).items():
            n_links = len(table(word)) + left_out[word]
            if n_links:
                seen += count
                members += count * len(self(word))
                links += count * n_links
                kept += count * len(set(table(word)) & set(self(word)))
        return Coverage(members / seen, kept / links) if seen else Coverage(1.0, 1.0)


def mutual_links(links: Mapping[str, Iterable[str]]) -> dict[str, set[str]]:
    """The table made symmetric."""
    both: dict[str, set[str]] = {}
    for word, others in links.items():
        for other in others:
            both.setdefault(word, set()).add(other)
            both.setdefault(other, set()).add(word)
    return both
