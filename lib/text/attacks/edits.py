"""A search over typos, look-alike characters, and deleted and inserted words (`def-edits`)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from lib.errors import InputError, require_count, require_texts
from lib.text.attacks.first_pass import WordEffects, first_pass
from lib.text.attacks.label_only import search_by_labels
from lib.text.attacks.moves import (
    Move,
    Pool,
    as_edits,
    best_moves,
    move_cost,
    move_gains,
    word_pool,
)
from lib.text.attacks.searches import Attack, Candidates
from lib.text.attacks.victim import Edits, Randomised, Victim, rough_scores
from lib.text.classifiers import Model
from lib.text.synonyms import SynonymTable
from lib.text.words import Substitutes, Text

#: Cyrillic letters, digits and symbols that pass for Latin letters.
LOOK_ALIKES = [
    str.maketrans("aceijopsxy", "асеіјорѕху"),
    str.maketrans("aeiost", "431057"),
    str.maketrans("ais", "@!$"),
]
#: The single words that `prepared` has the model score.
PREPARING_QUERIES = 3000
#: A text's harmful words are sought in rounds of so many probes.
ROUNDS = 5
PROBES = 80
#: Each step measures the most promising moves again, so many at a time and so many times at most.
SHORTLIST = 16
LOOKS = 4


def misspellings(word: str) -> list[str]:
    """A letter dropped, doubled or moved on, in the middle and at the start; then look-alikes.

    >>> misspellings("best")[:3], misspellings("best")[-2:]
    (['bet', 'besst', 'bets'], ['b357', 'be$t'])
    """
    found = []
    for at in (len(word) // 2, 0):
        start = word[:at]
        letter = word[at]
        rest = word[at + 1 :]
        found += [start + rest, start + 2 * letter + rest, start + rest[:1] + letter + rest[1:]]
    found += [word.translate(letters) for letters in LOOK_ALIKES]
    return [other for other in dict.fromkeys(found) if other != word]


def harmful_insertions(
    victim: Victim, position: int, first: list[str], pool: Pool
) -> dict[Move, float]:
    """Try `first` and a spread of `pool`. Then fit harm to GloVe vectors, and try its picks."""
    gains: dict[Move, float] = {}
    probes = first + pool.spread(PROBES) if pool.words else []
    for _ in range(ROUNDS):
        if not probes:
            break
        moves = [Move(position, word, inserts=True) for word in probes]
        gains |= move_gains(victim, [], victim.afford(moves, share=0.1))
        probes = pool.likeliest([move.new for move in gains], np.array([*gains.values()]), PROBES)
    return gains


@dataclass(frozen=True)
class EditAttack(Attack):
    """Greedy search over any edits of words. Run it with `attack`.

    It stays within `max_swaps` insertions, deletions and replacements of words, as `thm-vote`
    counts them: `g@@d` is two words, and so two edits. It tries the substitutes of `table` too.
    If that fails, it goes on with a random search that reads only the model's labels. So a model
    that shows its scores is never harder to break than one that hides them, given the queries.

    >>> model = lambda texts: [[0.5, text.split().count("good")] for text in texts]
    >>> EditAttack(words=[]).attack(model, "so good", 1, max_swaps=1).edits
    [(3, 'good', 'god')]
    """

    table: Substitutes = SynonymTable({})  # noqa: RUF009
    _: KW_ONLY
    #: The words that it may bring in, commonest first, beside the text's own. They can change
    #: what a text means. None for English; an empty list for no new word at all.
    words: Sequence[str] | None = None
    #: False skips the search on labels where the model gives scores. A text that withstands the
    #: attack then costs a fraction of the queries, and a few weak texts are missed.
    thorough: bool = True
    #: What `prepared` has learnt.
    effects: WordEffects | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.words, str):
            raise InputError("words is a list of words, not one string.")

    @property
    def _pool(self) -> Pool:
        return word_pool(None if self.words is None else tuple(self.words))

    def prepared(
        self,
        model: Model | Randomised,
        texts: Iterable[str],
        *,
        query_budget: int = PREPARING_QUERIES,
        batch_size: int = 128,
    ) -> Self:
        """This attack, made faster and stronger for `model` by a first pass (`def-first-pass`).

        The model scores up to `query_budget` single words, once. They are the commonest in `texts`,
        which should be of every class, and then English ones. If `words` is set, they are of those.

        >>> model = lambda texts: [[text.count("b0ring"), 0.5] for text in texts]
        >>> attack = EditAttack().prepared(model, ["a fine film", "so b0ring"])
        >>> found = attack.attack(model, "a fine film", 1, max_swaps=1)
        >>> found.perturbed_text, found.num_queries
        ('b0ring fine film', 7)
        """
        require_texts(texts)
        require_count(batch_size=batch_size)
        require_count(query_budget=query_budget, least=0)
        if not (query_budget and self._pool.words):
            return self
        own = Counter(word for text in texts for word in Text(text).folded if self.words is None)
        common = list(dict.fromkeys([*(word for word, _ in own.most_common()), *self._pool.words]))
        score = partial(rough_scores, model, batch_size=batch_size, seed=0)
        attack = replace(self)
        object.__setattr__(attack, "effects", WordEffects(score, common, self._pool, query_budget))
        return attack

    def candidates(self, text: Text, label: int) -> Candidates:
        """Any word may be deleted. Most texts break before their other moves are needed."""
        return {i: [""] for i in range(len(text.words))}

    def _moves(self, victim: Victim, candidates: Candidates) -> list[Move]:
        """The moves worth measuring: at the words whose deletion does the most harm."""
        deletions = victim.afford([Move(i, "") for i in candidates], share=1 / 3)
        gains = move_gains(victim, [], deletions)
        ranked = [move.position for move in best_moves(gains, len(deletions))]
        against = [victim.text.folded[i] for i in reversed(ranked[-10:])]
        count = victim.max_swaps + 10
        insertions = best_moves(harmful_insertions(victim, ranked[0], against, self._pool), count)
        harmful = [move.new for move in insertions]

        # Some models count a word only once, so each position has a harmful word of its own too.
        targets = ranked[:count]
        listed = super().candidates(victim.text, victim.label)
        mild = [
            Move(i, new)
            for i in targets
            for new in [*listed.get(i, []), *misspellings(victim.text.folded[i]), ""]
        ]
        strong = [
            Move(i, new)
            for rank, i in enumerate(targets)
            for new in [*harmful[:2], *harmful[rank : rank + 1]]
            if new != victim.text.folded[i]
        ]
        return list(dict.fromkeys(strong + insertions + mild))

    def search(self, victim: Victim, candidates: Candidates) -> Edits | None:
        if self.effects and (found := first_pass(victim, self.effects, len(candidates))):
            return found
        found = self._by_scores(victim, candidates)
        if found is not None or (victim.guided and not self.thorough):
            return found
        # The search on scores has put the certificate to the test. The dearer one can add nothing.
        if victim.guided and victim.is_certified():
            return None
        # If the search on scores ran to its end, running out of queries now is no cause for doubt.
        ended = victim.guided and not victim.starved
        try:
            return search_by_labels(victim, len(candidates), *self._pool)
        finally:
            victim.starved &= not ended

    def _by_scores(self, victim: Victim, candidates: Candidates) -> Edits | None:
        text = victim.text
        left = victim.max_swaps
        moves = [
            move for move in self._moves(victim, candidates) if move_cost(victim, move) <= left
        ]
        gains = move_gains(victim, [], victim.afford(moves, share=0.5))
        made: list[Move] = []
        while gains:
            fresh: dict[Move, float] = {}
            for _ in range(LOOKS):
                shortlist = best_moves(gains, SHORTLIST)
                if shortlist[0] in fresh:
                    break
                fresh |= move_gains(victim, made, victim.afford(shortlist, share=0.5 / left))
                gains |= fresh
            (move,) = best_moves(fresh, 1)
            # A replacement that does nothing yet may help later, and there are only so many.
            if fresh[move] < 0 or (fresh[move] == 0 and move.inserts):
                break
            made.append(move)
            if victim.fooled(as_edits(text, made)):
                return as_edits(text, made)
            left -= move_cost(victim, move)
            replaced = {each.position for each in made if not each.inserts}
            gains = {
                other: gain
                for other, gain in gains.items()
                if move_cost(victim, other) <= left
                and (other.inserts or other.position not in replaced)
            }
        return None
