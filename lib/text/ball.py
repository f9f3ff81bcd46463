"""The L-ball: all texts within L swaps of a given one. Listing, counting and uniform draws."""

import itertools
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lib.errors import require_count
from lib.runs.cache import digest
from lib.text.synonyms import SynonymTable
from lib.text.words import Copies, Text, match_case


def log_ball_counts(substitutes: ArrayLike, *, max_swaps: int) -> NDArray[np.float64]:
    """Entry [l, i] is the log of the number of ways to make at most l swaps from position i on.

    Either nothing is swapped, or some j ≥ i is swapped first and l - 1 swaps are left after it.

    >>> np.exp(log_ball_counts([2, 3], max_swaps=2)[:, 0]).round()
    array([ 1.,  6., 12.])
    """
    log_k = np.log(substitutes)
    counts = np.zeros((max_swaps + 1, len(log_k) + 1))
    for left in range(1, max_swaps + 1):
        first_swap = np.append(log_k + counts[left - 1, 1:], 0.0)
        counts[left] = np.logaddexp.accumulate(first_swap[::-1])[::-1]
    return counts


@dataclass(frozen=True)
class Ball:
    """The paper's S(L) around any text, for one synonym table and L = `max_swaps`.

    >>> table = SynonymTable({"good": ["fine"], "film": ["movie"]})
    >>> list(Ball(table, max_swaps=1).texts("Good film"))
    ['Good film', 'Fine film', 'Good movie']
    """

    table: SynonymTable
    _: KW_ONLY
    max_swaps: int

    def __post_init__(self) -> None:
        require_count(max_swaps=self.max_swaps, least=0)

    def _substitutes(self, text: Text) -> dict[int, tuple[str, ...]]:
        return {i: others for i, others in enumerate(map(self.table, text.folded)) if others}

    def texts(self, text: str) -> Iterator[str]:
        """Every text of the ball, the centre first. Only a small ball can be listed."""
        split = Text(text)
        options = self._substitutes(split)
        for swaps in range(min(self.max_swaps, len(options)) + 1):
            for positions in itertools.combinations(options, swaps):
                for words in itertools.product(*(options[i] for i in positions)):
                    yield split.swap(dict(zip(positions, words, strict=True)))

    def log_size(self, text: str) -> float:
        """The natural logarithm of the number of texts in the ball."""
        k = [len(others) for others in self._substitutes(Text(text)).values()]
        return float(log_ball_counts(k, max_swaps=min(self.max_swaps, len(k)))[-1, 0])

    def fingerprint(self) -> str:
        return digest(self.table.fingerprint(), self.max_swaps)

    def sample(self, text: Text, n: int, rng: np.random.Generator) -> Copies:
        """`n` independent, exactly uniform draws (`lem-uniform`), made one swap at a time."""
        options = self._substitutes(text)
        k = np.array([len(others) for others in options.values()], dtype=np.intp)
        L = min(self.max_swaps, len(k))
        log_counts = log_ball_counts(k, max_swaps=L)
        where, which = rng.random((n, 2, L)).transpose(1, 2, 0)
        choice = np.zeros((n, len(k)), dtype=np.intp)
        i = np.zeros(n, dtype=np.intp)
        for step in range(L):
            # With l swaps left, the next is at j or later with probability N_l(j) / N_l(i).
            log_N = log_counts[L - step]
            j = np.searchsorted(-log_N, -log_N[i] - np.log1p(-where[step]), side="right") - 1
            (rows,) = np.nonzero(j < len(k))  # the other draws have stopped
            choice[rows, j[rows]] = 1 + (which[step, rows] * k[j[rows]]).astype(np.intp)
            i = np.minimum(j + 1, len(k))
        words = []
        for position, others in options.items():
            old = text.words[position]
            words.append(old)
            words += others if old.islower() else [match_case(w, like=old) for w in others]
        return Copies(text, list(options), words, np.cumsum(k + 1) - (k + 1) + choice)
