"""Random masking: a noise whose certificate covers a swap to any word at all."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lib.dp import TradeOff, discrete_tradeoff
from lib.errors import require_probability
from lib.runs.cache import digest
from lib.runs.stored import Format
from lib.text.words import Copies, Text

MASK = "[MASK]"
_FORMAT = Format("dpbook-mask-noise")


def overlap_tradeoff(overlap: float) -> TradeOff:
    """T(a) = max(0, `overlap` - a), which bounds any laws that share that mass (`lem-overlap`).

    >>> overlap_tradeoff(0.75)([0, 0.25, 0.9]).tolist()
    [0.75, 0.5, 0.0]
    """
    return discrete_tradeoff([overlap, 1 - overlap, 0], [overlap, 0, 1 - overlap])


@dataclass(frozen=True, kw_only=True)
class MaskNoise:
    """Replace each word, on its own, by `[MASK]` with probability `mask_rate` (`thm-mask`)."""

    mask_rate: float

    def __post_init__(self) -> None:
        require_probability(mask_rate=self.mask_rate)

    def sample(self, text: Text, n: int, rng: np.random.Generator) -> Copies:
        """`n` exact, independent draws. Whole words are masked, before any model splits them."""
        length = len(text.words)
        choices = np.where(rng.random((n, length)) < self.mask_rate, length, np.arange(length))
        return Copies(text, list(range(length)), [*text.words, MASK], choices)

    def tradeoff(self, text: Text, swaps: int) -> TradeOff:
        """Two texts give the same copy when every word in which they differ is masked."""
        return overlap_tradeoff(self.mask_rate ** min(swaps, len(text.words)))

    def fingerprint(self) -> str:
        return digest(float(self.mask_rate))

    def save(self, path: str | Path) -> None:
        """Write the rate as JSON."""
        _FORMAT.write(path, {"mask_rate": self.mask_rate})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote."""
        with _FORMAT.opened(path) as content:
            return cls(mask_rate=content["mask_rate"])
