"""One text under attack: batched queries, the two budgets, and the verdict on the result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Protocol, TypeVar, cast, runtime_checkable

import numpy as np

from lib.errors import InputError, require_count
from lib.text.classifiers import Model, ReadsCopies, Scores, scores
from lib.text.smoothing import Certificate, FixedDraws, Seed, SmoothedClassifier
from lib.text.words import UNKNOWN_WORD, Copies, Substitutes, Text, fold, match_case

#: What to put at each of some positions: a folded word, or any other string.
Edits = dict[int, str]

#: Why a search failed. Only the first says that the text withstood all that the attack does.
SEARCH_ENDED = "search ended"
NOTHING_TO_TRY = "no word has a substitute"
OUT_OF_QUERIES = "query budget ran out"
NO_SCORES = "the scores never moved"
ABSTAINED = "the classifier abstains on the attacked text"
#: The reasons that show nothing about the text's robustness.
INCONCLUSIVE = (OUT_OF_QUERIES, NO_SCORES, NOTHING_TO_TRY, ABSTAINED)


T = TypeVar("T")


@lru_cache(maxsize=2**16)
def edit_cost(old: str, new: str) -> int:
    """The insertions, deletions and replacements of words that make `new` of the word `old`.

    >>> [edit_cost("good", new) for new in ("g00d", "", "not good", "g@@d", "not bad")]
    [1, 1, 1, 2, 2]
    """
    words = Text(new).folded
    return max(1, len(words) - (fold(old) in words))


def count_edits(edits: Iterable[tuple[int, str, str]]) -> int:
    """The word edits in a result's (offset, old, new): no fewer than the texts' edit distance."""
    return sum(edit_cost(old, new) for _, old, new in edits)


def edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    """The fewest insertions, deletions and replacements that make one list of words of another.

    >>> edit_distance("a well worn plot".split(), "a fresh plot".split())
    2
    """
    steps = np.arange(len(second) + 1)
    ids = {word: i for i, word in enumerate(second)}
    others = np.array([ids[word] for word in second])
    row = steps
    for i, word in enumerate(first, start=1):
        row = np.append(i, np.minimum(row[1:] + 1, row[:-1] + (others != ids.get(word, -1))))
        row = np.minimum.accumulate(row - steps) + steps  # insertions
    return int(row[-1])


def word_splitter(model: object) -> Callable[[str], list[str]] | None:
    """How word votes, alone, as a guard or as a filter, split a text. None for any other model.

    Their certificates count edits of those words, of which `well-worn` may be two.
    """
    certified = getattr(model, "certified", model)
    return getattr(certified, "words", None) if hasattr(certified, "certify_all") else None


@runtime_checkable
class Randomised(Protocol):
    """A classifier that draws noise, such as a `SmoothedClassifier`."""

    def estimate(self, texts: Sequence[str], *, seed: int) -> Scores:
        """Rough scores from a few draws, the same for the same seed."""

    def answer(self, text: str, *, rng: Seed = None) -> tuple[int | None, Scores]:
        """The served class, or None on abstention, and the scores behind it."""


def rough_scores(
    model: Model | Randomised, texts: list[str], *, batch_size: int, seed: int
) -> Scores:
    """The scores that a search follows: of a classifier that draws noise, from a few draws."""
    if isinstance(model, Randomised):
        return model.estimate(texts, seed=seed)
    batches = (texts[i : i + batch_size] for i in range(0, len(texts), batch_size))
    return np.vstack([scores(model, batch) for batch in batches])


class _Certifies(Protocol):
    def certify(self, text: str, *, max_swaps: int) -> Certificate: ...


@dataclass(frozen=True)
class AttackResult:
    """What an attack did to one text. A score is 1 minus the true class's probability."""

    #: `Successful`, `Failed`, or `Skipped` if the classifier was not right to begin with.
    result_type: Literal["Successful", "Failed", "Skipped"]
    #: The text that fooled the classifier, or else the most harmful one found.
    perturbed_text: str
    #: Each change: its offset in the original text, the old word, and what stands in its place.
    edits: list[tuple[int, str, str]]
    #: Classes, as columns of the scores; None on abstention.
    original_output: int | None
    perturbed_output: int | None
    original_score: float
    perturbed_score: float
    #: Texts that the search had scored.
    num_queries: int
    stop_reason: str

    @property
    def inconclusive(self) -> bool:
        """Whether the attack failed for want of queries, scores or swaps, or on an abstention."""
        return self.stop_reason in INCONCLUSIVE

    @property
    def word_edits(self) -> int:
        """The radius at which a certificate against any edits of words covers the result."""
        return count_edits(self.edits)

    def within(self, table: Substitutes) -> bool:
        """Whether each change is a swap that `table` lists, so that its certificates cover it."""
        return all(fold(new) in table(fold(old)) for _, old, new in self.edits)


class OutOfQueries(Exception):
    """Ends a search."""


def edited_copies(text: Text, many: Sequence[Edits]) -> Copies:
    """A copy of `text` for each set of edits, without writing the strings out."""
    positions = sorted({i for edits in many for i in edits})
    column = {i: j for j, i in enumerate(positions)}
    words = [text.words[i] for i in positions]
    choices = np.tile(np.arange(len(positions)), (len(many), 1))
    for row, edits in enumerate(many):
        for i, word in edits.items():
            choices[row, column[i]] = len(words)
            like = text.words[i]
            words.append(word if word == UNKNOWN_WORD else match_case(word, like=like))
    return Copies(text, positions, words, choices)


class Victim:
    """All that a search may do with a classifier. It cannot overspend either budget."""

    def __init__(
        self,
        model: Model | Randomised,
        text: str,
        label: int,
        *,
        max_swaps: int,
        query_budget: int | None,
        batch_size: int,
        rng: Seed,
    ) -> None:
        require_count(max_swaps=max_swaps, batch_size=batch_size)
        require_count(label=label, query_budget=query_budget or 0, least=0)
        self.model = model
        self.text = Text(text)
        self.label = label
        self.max_swaps = max_swaps
        self.rng = np.random.default_rng(rng)
        #: The queries that may still be made.
        self.left = np.inf if query_budget is None else query_budget
        self.num_queries = 0
        #: Whether the query budget has cut the search short.
        self.starved = False
        #: Whether two texts that the model gets right have had different scores. If not, the model
        #: gives only labels, and nothing tells a search which edits help.
        self.guided = False
        self._first_scores: Scores | None = None
        #: Whether any edit within the budget has been scored.
        self._tried = False
        self._seed = int(self.rng.integers(2**63))
        #: What the search asks. Only `model` itself decides whether the search succeeded.
        self._guide = model
        if type(model) is SmoothedClassifier:
            self._guide = FixedDraws(
                model.model, model.noise, seed=self._seed, batch_size=model.batch_size
            )
        # A model that reads copies builds no strings, and does its own batching.
        self._batch_size = 8 * batch_size if isinstance(self._guide, ReadsCopies) else batch_size
        self._asked: dict[frozenset[tuple[int, str]], Scores] = {}
        self._answers: dict[frozenset[tuple[int, str]], tuple[int | None, Scores]] = {}
        #: Each set of edits that was the most harmful so far, and the last one's rank: (still
        #: right, the true class's score).
        self._records: list[Edits] = [{}]
        self._best_rank = (True, np.inf)
        self._split = word_splitter(model)
        self._costs: dict[tuple[str, str], int] = {}
        if label >= len(self._answer({})[1]):
            raise InputError(f"label is {label}, but the model has no such column.")

    def cost(self, old: str, new: str) -> int:
        """The edits that it takes to put `new` in place of the word `old`."""
        if not self._split:
            return edit_cost(old, new)
        if (old, new) not in self._costs:
            self._costs[old, new] = max(1, edit_distance(self._split(old), self._split(new)))
        return self._costs[old, new]

    def _within_radius(self, edits: Edits) -> bool:
        """Whether they are at most `max_swaps` edits as the model's certificates count them."""
        if not self._split:
            return True
        before, after = self._split(self.text.string), self._split(self.text.swap(edits))
        return edit_distance(before, after) <= self.max_swaps

    def _score(self, many: Sequence[Edits]) -> Scores:
        copies = edited_copies(self.text, many)
        if isinstance(self._guide, Randomised):
            return self._guide.estimate(copies.strings(), seed=self._seed)
        readable = copies.word_for_word or isinstance(self._guide, FixedDraws)
        return scores(self._guide, copies if readable else copies.strings())

    def _answer(self, edits: Edits) -> tuple[int | None, Scores]:
        """What a user of the classifier would get: the plain string, alone, with fresh noise."""
        key = frozenset(edits.items())
        if key not in self._answers:
            string = self.text.swap(edits)
            if isinstance(self.model, Randomised):
                self._answers[key] = self.model.answer(string, rng=self.rng)
            else:
                found = scores(self.model, [string])[0]
                self._answers[key] = int(found.argmax()), found
        return self._answers[key]

    def ask(self, many: Sequence[Edits]) -> Scores:
        """The scores of edited texts. Each costs one query, the first time that it is asked."""
        keys = [frozenset(edits.items()) for edits in many]
        new = [key for key in dict.fromkeys(keys) if key not in self._asked]
        paid = new[: int(min(self.left, len(new)))]
        self.left -= len(paid)
        self.num_queries += len(paid)
        for start in range(0, len(paid), self._batch_size):
            batch = paid[start : start + self._batch_size]
            edited = [dict(key) for key in batch]
            found = self._score(edited)
            self._asked.update(zip(batch, found, strict=True))
            still_right = (found.argmax(axis=1) == self.label).tolist()
            self._watch(found[still_right])
            ranks = zip(still_right, found[:, self.label].tolist(), strict=True)
            for rank, edits in zip(ranks, edited, strict=True):
                allowed = len(edits) <= self.max_swaps and UNKNOWN_WORD not in edits.values()
                self._tried |= allowed and bool(edits)
                if allowed and rank < self._best_rank:
                    self._best_rank = rank
                    self._records.append(edits)
        if len(paid) < len(new):
            self.starved = True
            raise OutOfQueries
        return np.array([self._asked[key] for key in keys])

    def _watch(self, right: Scores) -> None:
        """Note whether the scores of texts that the model gets right ever vary."""
        if self._first_scores is None and len(right):
            self._first_scores = right[0]
        self.guided |= bool((right != self._first_scores).any())

    def afford(self, tries: list[T], *, share: float) -> list[T]:
        """The first of `tries`, as many as this `share` of the queries left will pay for."""
        count = max(1, int(min(len(tries), share * self.left)))
        self.starved |= count < len(tries)
        return tries[:count]

    def fooled(self, edits: Edits) -> bool:
        """Whether `edits`, which look successful to the search, change the served answer."""
        looks_fooled = self.ask([edits])[0].argmax() != self.label
        if not (looks_fooled and self._within_radius(edits)):
            return False
        return self._answer(edits)[0] not in (self.label, None)

    def is_certified(self) -> bool:
        """Whether the model's own certificate rules out every `max_swaps` edits of the text."""
        if not self._split:
            return False
        found = cast(_Certifies, self.model).certify(self.text.string, max_swaps=self.max_swaps)
        return found.radius == self.max_swaps

    def starts_right(self) -> bool:
        return self._answer({})[0] == self.label

    def result(self, found: Edits | None) -> AttackResult:
        """Judge the search's edits or, if it has none, the most harmful that it came across."""
        edits = next(filter(self._within_radius, self._records[::-1])) if found is None else found
        before, old = self._answer({})
        after, new = self._answer(edits)
        kind: Literal["Successful", "Failed", "Skipped"] = "Failed"
        if before != self.label:
            kind = "Skipped"
            reason = "abstains already" if before is None else "wrong already"
        elif after not in (self.label, None):
            kind = "Successful"
            reason = "fooled"
        elif after is None:
            reason = ABSTAINED
        elif self.starved:
            reason = OUT_OF_QUERIES
        elif not self._tried:
            reason = NOTHING_TO_TRY
        else:
            reason = SEARCH_ENDED if self.guided else NO_SCORES
        text = self.text
        swaps = [
            (text.offsets[i], text.words[i], match_case(word, like=text.words[i]))
            for i, word in sorted(edits.items())
        ]
        harm = (float(1 - old[self.label]), float(1 - new[self.label]))
        return AttackResult(
            kind, text.swap(edits), swaps, before, after, *harm, self.num_queries, reason
        )
