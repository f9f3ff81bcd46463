"""The smoothing engine: votes, a confidence bound, abstention and the search for a radius."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, reduce
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lib.dp import TradeOff, clopper_pearson_lower
from lib.errors import require_count, require_probability
from lib.text.classifiers import Model, Scores, scores
from lib.text.words import Copies, Text

Seed = np.random.Generator | int | None
#: The leading class, a lower bound on its smoothed score, and the votes behind that.
Poll = tuple[int, float, NDArray[np.intp]]

# A bound must clear one half by this much, so that rounding error cannot make a certificate.
HALF = 0.5 + 1e-9
# More samples than anyone will draw.
MANY = 10**9
# The draws behind each score that an attack's search sees. More guide it better, and take longer.
SEARCH_DRAWS = 8
# When stopping early, the draws before the first look at the votes. Fewer can stop sooner.
FIRST_LOOK = 16
# The share of alpha kept for the last look. Larger: close votes lose less, clear ones stop later.
LAST_SHARE = 0.8


class Sampler(Protocol):
    """Anything that draws noisy copies of a text."""

    def sample(self, text: Text, n: int, rng: np.random.Generator) -> Copies:
        """`n` independent copies. Two calls give the same draws as one call for them all."""


class Noise(Sampler, Protocol):
    """What the engine needs of a noise: its sampler, and its trade-off function."""

    def tradeoff(self, text: Text, swaps: int) -> TradeOff:
        """A lower bound on T(noise(text), noise(other)) for every `other` within `swaps` swaps."""


@dataclass(frozen=True)
class Certificate:
    """What is claimed of one text."""

    #: The class, as a column of the model's scores; None on abstention.
    prediction: int | None
    #: The most swaps, up to those asked for, that are shown not to change the prediction.
    radius: int
    #: A lower confidence bound on the top class's smoothed score.
    lower_bound: float
    #: False if the claim comes from a rule that is known to fail.
    sound: bool


def noisy_scores(
    model: Model, noise: Sampler, text: Text, *, n: int, rng: np.random.Generator, batch_size: int
) -> Iterator[Scores]:
    """The model's scores on `n` noisy copies, a batch at a time."""
    for start in range(0, n, batch_size):
        yield scores(model, noise.sample(text, min(batch_size, n - start), rng))


def certified_radius(noise: Noise, text: Text, *, score: float, max_swaps: int) -> int:
    """The most swaps, up to `max_swaps`, after which `score` must still exceed one half."""

    def can_fall(r: int) -> bool:
        T_r = noise.tradeoff(text, r)
        return not T_r(1 - score) > HALF

    return bisect_left(range(1, max_swaps + 1), True, key=can_fall)


def fewest_samples(noise: Noise, text: Text, *, max_swaps: int, alpha: float) -> int:
    """The least `n_samples` with which unanimous votes certify `text`, or `MANY`."""
    tradeoff = noise.tradeoff(text, max_swaps)

    def enough(n: int) -> bool:
        # Clopper and Pearson's bound for n wins out of n.
        return bool(tradeoff(1 - alpha ** (1 / n)) > HALF)

    return 1 + bisect_left(range(1, MANY), True, key=enough)


def looks(n_samples: int, alpha: float) -> list[tuple[int, float]]:
    """After how many draws to look at the votes, and each look's part of `alpha`.

    >>> [(n, round(level, 3)) for n, level in looks(50, 0.1)]
    [(16, 0.007), (24, 0.007), (36, 0.007), (50, 0.08)]
    """
    early = []
    n = FIRST_LOOK
    while n < n_samples:
        early.append(n)
        n += n // 2
    spread = [(n, (1 - LAST_SHARE) * alpha / len(early)) for n in early]
    return [*spread, (n_samples, LAST_SHARE * alpha)]


class FixedDraws:
    """The mean of a model's scores on a few noisy copies, as a fixed function for an attack.

    Each position has its own seed, so the copies of two texts differ only where their words do.
    """

    def __init__(self, model: Model, noise: Sampler, *, seed: int, batch_size: int) -> None:
        @cache
        def draws(position: int, word: str) -> list[str]:
            rng = np.random.default_rng([seed, position])
            return noise.sample(Text(word), SEARCH_DRAWS, rng).strings()

        self._model = model
        self._draws = draws
        self._batch_size = batch_size

    def __call__(self, texts: Sequence[str]) -> Scores:
        unedited = np.empty((1, 0), dtype=np.intp)
        return np.vstack([self.score_copies(Copies(Text(t), [], [], unedited)) for t in texts])

    def score_copies(self, copies: Copies) -> Scores:
        text = copies.text
        everywhere = list(range(len(text.words)))
        drawn = list(map(self._draws, everywhere, text.words))
        choices = np.tile(np.arange(len(drawn)), (len(copies), 1))
        for i, column in zip(copies.positions, copies.choices.T, strict=True):
            used, back = np.unique(column, return_inverse=True)
            choices[:, i] = len(drawn) + back
            drawn += [self._draws(i, copies.words[j]) for j in used]
        batches = np.array_split(choices, -(-len(choices) // self._batch_size))
        word_for_word = copies.word_for_word
        found = []
        for k in range(SEARCH_DRAWS):
            words = [each[k] for each in drawn]
            noisy = [Copies(text, everywhere, words, batch) for batch in batches]
            rows = [scores(self._model, c if word_for_word else c.strings()) for c in noisy]
            found.append(np.vstack(rows))
        return np.mean(found, axis=0)


@dataclass(frozen=True)
class SmoothedClassifier:
    """The class that `model` most often gives to noisy copies of a text (`thm-certify`).

    `model` maps a list of strings to an (n, classes) array, and must be a fixed function of each
    string. For each call, with probability at least 1 - `alpha` over the draws, the answer is
    an abstention or is true. `rng=None` draws fresh noise, which a served classifier needs:
    whoever knows the seed can search for a text on which those particular draws mislead.

    With `early_stop`, drawing ends as soon as the votes prove the radius asked for, and
    `n_samples` is the most that are drawn (`thm-early-stop`).
    """

    model: Model
    noise: Noise
    _: KW_ONLY
    n_samples: int = 1000
    alpha: float = 0.001
    batch_size: int = 128
    early_stop: bool = False

    def __post_init__(self) -> None:
        require_count(n_samples=self.n_samples, batch_size=self.batch_size)
        require_probability(alpha=self.alpha)

    def _votes(self, text: Text, n: int, rng: np.random.Generator) -> NDArray[np.intp]:
        batches = noisy_scores(
            self.model, self.noise, text, n=n, rng=rng, batch_size=self.batch_size
        )
        counts = (np.bincount(rows.argmax(axis=1), minlength=rows.shape[1]) for rows in batches)
        return reduce(np.add, counts)

    def _poll_until(self, text: Text, max_swaps: int, rng: np.random.Generator) -> Poll:
        """Bound every class at every look, and stop when the leader's bound is enough."""
        T_r = self.noise.tradeoff(text, max_swaps)
        votes = np.zeros(1, dtype=np.intp)
        for n_k, alpha_k in looks(self.n_samples, self.alpha):
            votes = votes + self._votes(text, n_k - int(votes.sum()), rng)
            C = len(votes)
            lower = float(clopper_pearson_lower(votes.max(), n=n_k, alpha=alpha_k / C))
            if T_r(1 - lower) > HALF:
                break
        return int(votes.argmax()), lower, votes

    def _poll(self, text: Text, max_swaps: int, rng: np.random.Generator) -> Poll:
        """Choose a class on one sample, and bound its share of the votes on another."""
        if self.early_stop:
            return self._poll_until(text, max_swaps, rng)
        top = int(self._votes(text, min(self.n_samples, 32), rng).argmax())
        votes = self._votes(text, self.n_samples, rng)
        lower = clopper_pearson_lower(votes[top], n=self.n_samples, alpha=self.alpha)
        return top, float(lower), votes

    def certify(self, text: str, *, max_swaps: int, rng: Seed = None) -> Certificate:
        """Find the smoothed class, a lower bound on its votes, and the radius that this proves."""
        require_count(max_swaps=max_swaps, least=0)
        split = Text(text)
        top, lower, _ = self._poll(split, max_swaps, np.random.default_rng(rng))
        if not lower > HALF:
            return Certificate(None, 0, lower, sound=True)
        radius = certified_radius(self.noise, split, score=lower, max_swaps=max_swaps)
        return Certificate(top, radius, lower, sound=True)

    def predict(self, text: str, *, rng: Seed = None) -> int | None:
        """The smoothed class, or None if the votes are too close to tell."""
        return self.answer(text, rng=rng)[0]

    def answer(self, text: str, *, rng: Seed = None) -> tuple[int | None, Scores]:
        top, lower, votes = self._poll(Text(text), 0, np.random.default_rng(rng))
        return top if lower > HALF else None, votes / votes.sum()

    def estimate(self, texts: Sequence[str], *, seed: int) -> Scores:
        return FixedDraws(self.model, self.noise, seed=seed, batch_size=self.batch_size)(texts)
