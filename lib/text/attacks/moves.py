"""Single edits of a text, what each gains, and the words that they may bring in."""

from collections.abc import Sequence
from functools import lru_cache
from heapq import nlargest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lib.text.attacks.language import unit_vectors
from lib.text.attacks.victim import Edits, Victim
from lib.text.classifiers import Scores
from lib.text.words import Text, fold, is_word

#: Harmful words are sought among this many of GloVe's commonest.
VOCABULARY = 20_000


class Move(NamedTuple):
    """Put `new` in place of the word at `position` or, if `inserts`, after it."""

    position: int
    new: str
    inserts: bool = False


def as_edits(text: Text, moves: Sequence[Move]) -> Edits:
    edits = {i: new for i, new, inserts in moves if not inserts}
    for i, new, inserts in moves:
        if inserts:
            edits[i] = f"{edits.get(i, text.words[i])} {new}".lstrip()
    return edits


def move_cost(victim: Victim, move: Move) -> int:
    return victim.cost("" if move.inserts else victim.text.words[move.position], move.new)


def log_scores(scores: Scores) -> Scores:
    return np.log(scores.clip(min=1e-300))


def log_odds(logs: Scores, label: int) -> NDArray[np.float64]:
    """In each row of log scores, the lead of the class `label` over its closest rival."""
    return logs[:, label] - np.delete(logs, label, axis=1).max(axis=1)


def move_gains(victim: Victim, made: list[Move], moves: Sequence[Move]) -> dict[Move, float]:
    """What each move, after those `made`, takes from the true class's log odds, for each edit."""
    tries = [made, *([*made, move] for move in moves)]
    found = victim.ask([as_edits(victim.text, each) for each in tries])
    leads = log_odds(log_scores(found), victim.label)
    falls = (leads[0] - leads[1:]).tolist()
    return {move: fall / move_cost(victim, move) for move, fall in zip(moves, falls, strict=True)}


def best_moves(gains: dict[Move, float], count: int) -> list[Move]:
    return nlargest(count, gains, key=gains.__getitem__)


def _vectors(words: Sequence[str]) -> NDArray[np.float64]:
    unit = unit_vectors()
    rows = [unit.get(word, np.zeros(100)) for word in words]
    return np.array(rows, dtype=float).reshape(-1, 100)


class Pool(NamedTuple):
    """The words that an attack may bring in, and their GloVe vectors."""

    words: list[str]
    vectors: NDArray[np.float64]

    def spread(self, count: int) -> list[str]:
        """At most `count` words, from all through the pool."""
        return self.words[:: 1 + len(self.words) // count]

    def likeliest(self, tried: list[str], values: NDArray[np.float64], count: int) -> list[str]:
        """Fit the `values` of the words `tried` to their vectors, and pick the best other words.

        If `values` has several columns, they take turns to pick.
        """
        x = _vectors(tried)
        ridge = np.linalg.solve(x.T @ x + np.eye(100), x.T @ (values - values.mean(axis=0)))
        order = np.argsort(-(self.vectors @ ridge), axis=0, kind="stable")[: len(tried) + count]
        picks = (self.words[j] for j in dict.fromkeys(order.ravel().tolist()))
        known = set(tried)
        return [word for word in picks if word not in known][:count]


@lru_cache(maxsize=2)
def word_pool(words: tuple[str, ...] | None) -> Pool:
    """The pool of these `words`, or of common English ones."""
    listed = list(unit_vectors())[:VOCABULARY] if words is None else map(fold, words)
    pool = list(dict.fromkeys(filter(is_word, listed)))
    return Pool(pool, _vectors(pool))
