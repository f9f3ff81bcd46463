"""The repair of WordDP: the exponential mechanism, word by word, inside synonym classes."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lib.dp import TradeOff, discrete_tradeoff
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.stored import Format
from lib.text.classes import SynonymClasses
from lib.text.words import Copies, Text

_FORMAT = Format("dpbook-exponential-noise")


def require_epsilon(epsilon: float) -> None:
    if not 0 <= epsilon <= 100:
        raise InputError(f"epsilon must be between 0 and 100, not {epsilon!r}.")


def move_probability(size: ArrayLike, *, epsilon: float) -> NDArray[np.float64]:
    """The chance of moving to one given other word of a class. Staying is e^ε times as likely."""
    return 1 / (math.exp(epsilon) + np.asarray(size) - 1)


def swap_tradeoff(sizes: Sequence[int], *, epsilon: float) -> TradeOff:
    """The exact trade-off function for one swap in each class of these `sizes` (`thm-tight`).

    At a swapped position the noise shows the old word, the new one or a third, which adds ε, -ε
    or 0 to the log-likelihood ratio. So the ratio's law is a convolution.

    >>> round(float(swap_tradeoff([2], epsilon=math.log(3))(0.25)), 6)
    0.25
    """
    require_epsilon(epsilon)
    if any(size < 2 for size in sizes):
        raise InputError("A swap needs a class of at least 2 words.")
    V = np.ones(1)  # the law of the sum so far, from its least value to its greatest
    for k in sizes:
        V_j = move_probability(k, epsilon=epsilon) * np.array([1, k - 2, math.exp(epsilon)])
        V = np.convolve(V, V_j)
    return discrete_tradeoff(V, V[::-1])


@dataclass(frozen=True)
class ExponentialNoise:
    """Keep each word with weight e^ε, or move to another of its class with weight 1.

    Every word of a class of two or more comes out folded, whether it moved or not. Otherwise its
    case would tell two neighbouring texts apart, and the certificate would be false.
    """

    classes: SynonymClasses
    _: KW_ONLY
    epsilon: float

    def __post_init__(self) -> None:
        require_epsilon(self.epsilon)

    def sample(self, text: Text, n: int, rng: np.random.Generator) -> Copies:
        """`n` exact, independent draws, from one uniform number a word."""
        positions = []
        sizes = []
        words = []
        for i, word in enumerate(text.folded):
            members = self.classes(word)
            if len(members) > 1:
                positions.append(i)
                sizes.append(len(members))
                words += [*(other for other in members if other != word), word]
        k = np.array(sizes, dtype=np.intp)
        # Each other word takes one slot of the unit interval; the word itself takes the rest.
        slot = rng.random((n, len(k))) / move_probability(k, epsilon=self.epsilon)
        choice = np.minimum(slot, k - 1).astype(np.intp)
        return Copies(text, positions, words, np.cumsum(k) - k + choice)

    def tradeoff(self, text: Text, swaps: int) -> TradeOff:
        """The worst case over `swaps` swaps: those in the smallest classes (`lem-smallest`)."""
        sizes = sorted(len(self.classes(word)) for word in text.folded)
        return swap_tradeoff([size for size in sizes if size > 1][:swaps], epsilon=self.epsilon)

    def fingerprint(self) -> str:
        return digest(self.classes.groups, float(self.epsilon))

    def save(self, path: str | Path) -> None:
        """Write ε and the classes as JSON."""
        _FORMAT.write(path, {"epsilon": self.epsilon, "classes": self.classes.groups}, indent=None)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote."""
        with _FORMAT.opened(path) as content:
            return cls(SynonymClasses(content["classes"]), epsilon=content["epsilon"])
