"""The runs of characters in a word, by which a word that was never seen still gets a vote."""

import re
from collections.abc import Iterable
from itertools import chain

import numpy as np
import regex
from scipy.sparse import csr_array

#: Scripts in which the tokeniser's "word" is a whole clause, or a syllable is one character.
_DENSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Line_Break=SA}]")


def pieces(word: str) -> list[str]:
    """What a word's points are summed from, besides its own. Stored models rely on this.

    >>> pieces("fr33"), pieces("很好")
    (['#<fr0', '#fr00', '#r00>'], ['#很', '#好', '#很好'])
    """
    if not word.isascii() and _DENSE.search(word):
        spelling = word
        sizes = [1, 2]
    else:
        spelling = re.sub(r"\d", "0", f"<{word}>")
        sizes = [4]
    runs = (spelling[i : i + n] for n in sizes for i in range(len(spelling) - n + 1))
    return [f"#{run}" for run in dict.fromkeys(runs)]


def incidence(rows: Iterable[Iterable[str]], column: dict[str, int]) -> csr_array:
    """A 1 for each name in each row, in order and with repeats. Unknown names are left out."""
    found = [[column[name] for name in row if name in column] for row in rows]
    starts = np.cumsum([0, *map(len, found)])
    columns = np.fromiter(chain.from_iterable(found), np.int64)
    return csr_array((np.ones(len(columns), np.int8), columns, starts), (len(found), len(column)))
