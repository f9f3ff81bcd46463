"""Synonym tables: which words an attacker may put in place of which."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from lib.data import load_glove
from lib.data.sources import EMBEDDED
from lib.data.wordnet import lemmas, stop_words
from lib.errors import InputError
from lib.runs.cache import cached_folder, digest, source_hash
from lib.runs.files import read_json, write_json
from lib.text.words import fold, is_word

Links = Mapping[str, Iterable[str]]


class SynonymTable:
    """Links from a word to its substitutes. They need be neither mutual nor transitive.

    Case is ignored. A link to or from anything but one word is no swap: it goes to `left_out`,
    and no certificate covers it.

    >>> table = SynonymTable({"Good": ["fine", "not bad"]})
    >>> table("GOOD"), table("fine"), table.left_out
    (('fine',), (), [('good', 'not bad')])
    """

    def __init__(self, links: Links) -> None:
        found: dict[str, set[str]] = {}
        self.left_out: list[tuple[str, str]] = []
        for entry, substitutes in links.items():
            if isinstance(substitutes, str):
                raise InputError(f"The synonyms of {entry!r} must be a list of words.")
            word = fold(entry.strip())
            for other in (fold(substitute.strip()) for substitute in substitutes):
                if not (is_word(word) and is_word(other)):
                    self.left_out.append((word, other))
                elif other != word:
                    found.setdefault(word, set()).add(other)
        self._links = {word: tuple(sorted(found[word])) for word in sorted(found)}

    def __call__(self, word: str) -> tuple[str, ...]:
        """The substitutes for `word`, sorted, without the word itself."""
        return self._links.get(fold(word), ())

    def links(self) -> Mapping[str, tuple[str, ...]]:
        """The links that classes are built from: a finite table that depends on no text."""
        return self._links

    def fingerprint(self) -> str:
        return digest(self.links())


@cache
def _never_swapped() -> frozenset[str]:
    """nltk's stop words, and the `br` of a line break in markup, which WordNet calls bromine."""
    return frozenset([*stop_words(), "br"])


def wordnet_synonyms(word: str) -> tuple[str, ...]:
    """Every one-word lemma of every sense of a folded word, unless it is a stop word."""
    if word in _never_swapped():
        return ()
    return tuple(sorted(filter(is_word, set(map(fold, lemmas(word))) - {word})))


def _write_wordnet(folder: Path) -> None:
    """Store the synonyms `found` for each word of GloVe, and the `links` among those words."""
    found = {word: wordnet_synonyms(word) for word in load_glove("quick")[0] if is_word(word)}
    known = found.keys() - _never_swapped()
    links = {word: [other for other in found[word] if other in known] for word in sorted(known)}
    for name, content in {"found": found, "links": links, "fingerprint": digest(links)}.items():
        write_json(folder / f"{name}.json", content, indent=None)


class WordNetTable(SynonymTable):
    """WordNet answers for any word, inflected or not, so its links are found on demand."""

    def __init__(self) -> None:
        self.left_out = []
        key = [EMBEDDED / "glove.npz", sorted(_never_swapped())]
        self._folder = cached_folder("wordnet", key, _write_wordnet)
        self._found = read_json(self._folder / "found.json")
        self._links = {}

    def __call__(self, word: str) -> tuple[str, ...]:
        word = fold(word)
        if word not in self._found:
            self._found[word] = wordnet_synonyms(word)
        return tuple(self._found[word])

    def links(self) -> Mapping[str, tuple[str, ...]]:
        """The links among the words that have an embedded GloVe vector."""
        if not self._links:
            stored = read_json(self._folder / "links.json")
            self._links = {word: tuple(others) for word, others in stored.items()}
        return self._links

    def fingerprint(self) -> str:
        return read_json(self._folder / "fingerprint.json")


def table_key(table: SynonymTable) -> list[str]:
    """What identifies a table in the cache. A subclass may answer otherwise than its links say."""
    return [table.fingerprint(), source_hash(type(table))]


def table_as_json(table: SynonymTable) -> str | Links:
    return "wordnet" if isinstance(table, WordNetTable) else table.links()


def table_from_json(content: Literal["wordnet"] | Links) -> SynonymTable:
    return WordNetTable() if content == "wordnet" else SynonymTable(content)
