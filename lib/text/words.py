"""Texts as words at offsets, and many edited copies of one text as an array."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import regex
from numpy.typing import NDArray

from lib.errors import InputError

#: The words that may replace a folded word. A `SynonymTable` is one, and so are `SynonymClasses`.
Substitutes = Callable[[str], Iterable[str]]

#: Put in place of a word to learn how much the word matters. It is a probe, never a swap.
UNKNOWN_WORD = "[UNK]"

# Letters and digits with their accents, joined by single hyphens or apostrophes. A word begins
# and ends with such a letter, so putting one word in place of another never changes the split.
_LETTERS = r"(?:[\p{L}\p{N}]\p{M}*+)++"
_WORD = regex.compile(rf"({_LETTERS}(?:[-'’]{_LETTERS})*+)")
# The same on ASCII, where it is three times as fast.
_ASCII_WORD = re.compile(r"([A-Za-z0-9]++(?:[-'][A-Za-z0-9]++)*+)")


def fold(word: str) -> str:
    """The spelling under which a word is looked up: the same in any case and any Unicode form.

    >>> fold("Can’t"), fold("STRASSE") == fold("Straße"), fold("ILIK") == fold("ılık")
    ("can't", True, True)
    """
    if word.isascii():
        return word.lower()
    folded = unicodedata.normalize("NFD", word).casefold().replace("’", "'")
    # Dotted and dotless i pair up differently in Turkish, so all count as one letter.
    return unicodedata.normalize("NFC", regex.sub("[iı]\u0307*", "i", folded))


def is_word(string: str) -> bool:
    return _WORD.fullmatch(string) is not None


def match_case(word: str, *, like: str) -> str:
    """Give `word` the case pattern of `like`, unless that would spell another word.

    >>> [match_case("fine", like=old) for old in ("good", "Good", "GOOD")]
    ['fine', 'Fine', 'FINE']
    """
    if not like[0].isupper():
        return word
    cased = word.upper() if like.isupper() and len(like) > 1 else word.capitalize()
    return cased if fold(cased) == fold(word) else word


class Text:
    """A string with its words located. What lies between the words is never touched.

    >>> text = Text("I can't stand this well-worn plot!")
    >>> text.words
    ['I', "can't", 'stand', 'this', 'well-worn', 'plot']
    >>> text.swap({2: "bear"})
    "I can't bear this well-worn plot!"
    """

    def __init__(self, string: str) -> None:
        if not isinstance(string, str):
            raise InputError(f"A text must be a string, not {type(string).__name__}.")
        self.string = string
        plain = string.isascii()
        self._pieces: list[str] = (_ASCII_WORD if plain else _WORD).split(string)
        self.words = self._pieces[1::2]
        self.folded = list(map(str.lower if plain else fold, self.words))

    @cached_property
    def offsets(self) -> list[int]:
        """Where each word starts in `string`."""
        return list(accumulate(map(len, self._pieces)))[:-1:2]

    def between(self) -> list[str]:
        """The pieces of the string before, between and after all its words."""
        return self._pieces[0::2]

    def gaps(self, positions: list[int]) -> list[str]:
        """The pieces of the string before, between and after the words at rising `positions`."""
        starts = [self.offsets[i] for i in positions]
        ends = [self.offsets[i] + len(self.words[i]) for i in positions]
        return [self.string[a:b] for a, b in zip([0, *ends], [*starts, None], strict=True)]

    def swap(self, edits: Mapping[int, str]) -> str:
        """The string with `edits[i]` in place of word `i`, in the old word's case pattern."""
        positions = sorted(edits)
        if positions and not 0 <= positions[0] <= positions[-1] < len(self.words):
            raise InputError(f"The text has {len(self.words)} words; cannot swap {positions}.")
        return splice(
            self, positions, [match_case(edits[i], like=self.words[i]) for i in positions]
        )


def splice(text: Text, positions: list[int], words: list[str]) -> str:
    """The string with `words`, spelt as given, at the rising `positions`."""
    return "".join(a + b for a, b in zip(text.gaps(positions), [*words, ""], strict=True))


@dataclass(frozen=True)
class Copies:
    """Edited copies of a text: copy `t` has `words[choices[t, j]]` at `positions[j]`."""

    text: Text
    positions: list[int]
    words: list[str]
    choices: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.choices)

    @property
    def word_for_word(self) -> bool:
        """Whether each new string is one word, bare or as in `[MASK]`, as a model of ids needs."""
        return all(is_word(word.removeprefix("[").removesuffix("]")) for word in set(self.words))

    def strings(self) -> list[str]:
        pieces = np.empty((len(self), 2 * len(self.positions) + 1), dtype=object)
        pieces[:, 0::2] = np.array(self.text.gaps(self.positions), dtype=object)
        pieces[:, 1::2] = np.array(self.words, dtype=object)[self.choices]
        return list(map("".join, pieces.tolist()))
