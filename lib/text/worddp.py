"""WordDP as Wang, Tang, Lou and Xiong published it. Its certificate is not sound.

The ball moves with the text, so this noise has no valid trade-off function and cannot use the
smoothing engine. It is here to be studied and compared. For a guarantee, use `ExponentialNoise`.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from lib.dp import exponential_mechanism, hoeffding_width
from lib.errors import InputError, require_count, require_probability
from lib.text.ball import Ball
from lib.text.classifiers import Model, Scores, scores
from lib.text.exponential import require_epsilon
from lib.text.smoothing import MANY, Certificate, Seed, noisy_scores
from lib.text.words import Text

Estimator = Literal["repaired", "printed"]

PUBLISHED_SENSITIVITY = 1 - math.exp(-1)


def utility(candidates: Scores, centre: Scores) -> Scores:
    """Eq. 5: high for a candidate that the model scores as it scores the centre."""
    return np.exp(-np.abs(candidates - centre).sum(axis=-1))


def conceptual_scores(
    candidates: Scores,
    centre: Scores,
    *,
    epsilon: float,
    sensitivity: float = PUBLISHED_SENSITIVITY,
) -> Scores:
    """The exact expected score under eq. 6, given the model's scores on the whole range."""
    law = exponential_mechanism(
        utility(candidates, centre), epsilon=epsilon, sensitivity=sensitivity
    )
    return law @ candidates


def weighted_sum(draws: Scores, centre: Scores, *, epsilon: float) -> Scores:
    """Eq. 9: the scores of uniform draws, summed with the unnormalised weights of eq. 8."""
    return np.exp(epsilon * utility(draws, centre) / (2 * PUBLISHED_SENSITIVITY)) @ draws


def estimate(
    total: Scores, *, n: int, epsilon: float, alpha: float, estimator: Estimator
) -> tuple[Scores, float]:
    """Turn eq. 9's sum over `n` draws into an estimate and its half-width.

    As printed, the sum gets the half-width of a mean of terms in [0, 1]. Repaired, it is a mean,
    and the half-width grows by the largest weight (`prop-estimator`).
    """
    h = float(hoeffding_width(n=n, alpha=alpha / len(total)))
    if estimator == "printed":
        return total, h
    b = math.exp(epsilon / (2 * PUBLISHED_SENSITIVITY))
    return total / n, b * h


def passes(score: Scores, *, epsilon: float, width: float = 0.0) -> bool:
    """The condition of Lemma 4.2 and, with a half-width, of eqs. 7 and 10.

    >>> passes(np.array([0.9, 0.1]), epsilon=1.0), passes(np.array([0.9, 0.1]), epsilon=1.1)
    (True, False)
    """
    runner_up, top = np.sort(score)[-2:]
    return bool(top - width > math.exp(2 * epsilon) * (runner_up + width))


def fewest_samples(n_classes: int, *, epsilon: float, alpha: float, estimator: Estimator) -> int:
    """The least `n_samples` with which a model that is always sure passes the rule, or `MANY`."""
    sure = np.eye(n_classes)[:1]
    term = weighted_sum(sure, sure[0], epsilon=epsilon)

    def enough(n: int) -> bool:
        score, width = estimate(n * term, n=n, epsilon=epsilon, alpha=alpha, estimator=estimator)
        return passes(score, epsilon=epsilon, width=width)

    return 1 + bisect_left(range(1, MANY), True, key=enough)


@dataclass(frozen=True)
class WordDP:
    """The simulated exponential mechanism with Theorem 4.1's rule, which is not sound.

    `epsilon` is for the whole text, and the paper's η is 1 - `alpha`. Neither estimator makes the
    rule sound (`thm-counterexample`); the `repaired` one only makes its interval right.
    """

    model: Model
    ball: Ball
    _: KW_ONLY
    epsilon: float
    n_samples: int = 1000
    alpha: float = 0.001
    estimator: Estimator = "repaired"
    batch_size: int = 128

    def __post_init__(self) -> None:
        require_epsilon(self.epsilon)
        require_count(n_samples=self.n_samples, batch_size=self.batch_size)
        require_probability(alpha=self.alpha)
        if self.estimator not in ("repaired", "printed"):
            raise InputError(f"estimator is 'repaired' or 'printed', not {self.estimator!r}.")

    def _total(self, text: Text, rng: np.random.Generator) -> Scores:
        centre = scores(self.model, [text.string])[0]
        total = np.zeros_like(centre)
        for draws in noisy_scores(
            self.model, self.ball, text, n=self.n_samples, rng=rng, batch_size=self.batch_size
        ):
            total += weighted_sum(draws, centre, epsilon=self.epsilon)
        return total

    def certify(self, text: str, *, rng: Seed = None) -> Certificate:
        """The paper's claim: a radius of L if eq. 10 holds or no word can be swapped, else 0."""
        split = Text(text)
        total = self._total(split, np.random.default_rng(rng))
        score, width = estimate(
            total,
            n=self.n_samples,
            epsilon=self.epsilon,
            alpha=self.alpha,
            estimator=self.estimator,
        )
        alone = not any(map(self.ball.table, split.folded))
        claimed = alone or passes(score, epsilon=self.epsilon, width=width)
        radius = self.ball.max_swaps if claimed else 0
        return Certificate(int(score.argmax()), radius, float(score.max() - width), sound=False)

    def predict(self, text: str, *, rng: Seed = None) -> int | None:
        """The class with the largest weighted score. The published method never abstains."""
        return self.answer(text, rng=rng)[0]

    def answer(self, text: str, *, rng: Seed = None) -> tuple[int, Scores]:
        total = self._total(Text(text), np.random.default_rng(rng))
        return int(total.argmax()), total / total.sum()

    def estimate(self, texts: Sequence[str], *, seed: int) -> Scores:
        # The weights favour draws that score as the text does, so the model alone is a good guide.
        return scores(self.model, list(texts))
