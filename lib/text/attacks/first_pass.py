"""A quick search for edits, led by what a model makes of single words (`def-first-pass`)."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import numpy as np

from lib.text.attacks.moves import (
    Move,
    Pool,
    as_edits,
    best_moves,
    log_odds,
    log_scores,
    move_cost,
    move_gains,
)
from lib.text.attacks.victim import Edits, OutOfQueries, Victim
from lib.text.classifiers import Scores

#: The words, and the positions, that a step tries: at first, and in the search for fewer edits.
NARROW, WIDE = 6, 24
#: A replacement also takes a word away, so a step tries this many for each place of insertion.
REPLACEMENTS_AN_INSERTION = 4
#: A wide search that has no success in hand stops at this share of the queries. Others follow it.
MOST_SPENT = 0.2


class WordEffects:
    """How each of some words, as a text of its own, moves a model's log scores."""

    def __init__(
        self, score: Callable[[list[str]], Scores], common: list[str], pool: Pool, count: int
    ) -> None:
        """Score at most `count` words. Two thirds are the first of `common`.

        The rest are of `pool`: half from all through it, and half that should then do most.
        """
        share = max(count // 6, 1)
        words = list(dict.fromkeys(common[: 4 * share] + pool.spread(share)))[:count]
        logs = log_scores(score(words))
        odds = logs - logs.mean(axis=1, keepdims=True)
        if more := pool.likeliest(words, odds, min(share, count - len(words))):
            words, logs = words + more, np.vstack([logs, log_scores(score(more))])
        self.words = words
        self._row = {word: i for i, word in enumerate(words)}
        # Most words say nothing, so the median is the model's bias. The last row is for the others.
        self._effects = np.vstack([logs - np.median(logs, axis=0), np.zeros(logs.shape[1])])

    def harmful(self, victim: Victim, edits: Edits, count: int) -> list[str]:
        """The words that should do most harm to the edited text, and cost one edit each."""
        after = log_odds(log_scores(victim.ask([edits])) + self._effects[:-1], victim.label)
        ranked = (self.words[j] for j in np.argsort(after, kind="stable"))
        return list(islice((word for word in ranked if victim.cost("", word) == 1), count))

    def helpful(self, victim: Victim, edits: Edits, positions: list[int]) -> list[int]:
        """`positions`, from the one whose word should help the true class most."""
        rows = [self._row.get(victim.text.folded[i], -1) for i in positions]
        without = log_odds(log_scores(victim.ask([edits])) - self._effects[rows], victim.label)
        return [positions[j] for j in np.argsort(without, kind="stable")]


def _cost(victim: Victim, moves: list[Move]) -> int:
    return sum(move_cost(victim, move) for move in moves)


def _next_move(
    victim: Victim, effects: WordEffects, made: list[Move], *, n_words: int, width: int, left: int
) -> Move | None:
    """Choose a word, then a place for it, then a word for that place. None if nothing helps."""
    edits = as_edits(victim.text, made)
    # Some models count a word only once, so each edit made adds a word to try.
    if not (words := effects.harmful(victim, edits, width + len(made))):
        return None
    replaced = {move.position for move in made if not move.inserts}
    ranked = effects.helpful(victim, edits, [i for i in range(n_words) if i not in replaced])
    after = [*ranked[: width // REPLACEMENTS_AN_INSERTION], 0, n_words - 1]
    places = [Move(i, words[0]) for i in ranked[:width]]
    places += [Move(i, words[0], inserts=True) for i in after]
    gains: dict[Move, float] = {}

    def best_of(moves: list[Move]) -> Move:
        gains.update(move_gains(victim, made, [m for m in moves if move_cost(victim, m) <= left]))
        return best_moves(gains, 1)[0]

    def fools(move: Move) -> bool:
        return victim.fooled(as_edits(victim.text, [*made, move]))

    first = next(place for place in places if move_cost(victim, place) <= left)
    best = best_of([first._replace(new=word) for word in words[: NARROW + len(made)]])
    if not fools(best):
        best = best_of([place._replace(new=best.new) for place in places])
    if not fools(best):
        best = best_of([best._replace(new=word) for word in words])
    return best if gains[best] > 0 or fools(best) else None


def first_pass(victim: Victim, effects: WordEffects, n_words: int) -> Edits | None:
    """Edit the first `n_words` words greedily, then start again, more widely, for fewer edits."""
    kept = (1 - MOST_SPENT) * victim.left

    def greedy(width: int, most: int, *, kept: float = 0) -> list[Move]:
        """At most `most` edits that fool the model, or none. It leaves `kept` queries."""
        made: list[Move] = []
        while (left := most - _cost(victim, made)) and victim.left >= kept:
            move = _next_move(victim, effects, made, n_words=n_words, width=width, left=left)
            if move is None:
                break
            made.append(move)
            if victim.fooled(as_edits(victim.text, made)):
                return made
        return []

    if found := greedy(NARROW, victim.max_swaps):
        with suppress(OutOfQueries):
            found = greedy(WIDE, _cost(victim, found) - 1) or found
    else:
        found = greedy(WIDE, victim.max_swaps, kept=kept)
    return as_edits(victim.text, found) or None
