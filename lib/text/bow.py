"""A linear model on a bag of words, punctuation marks and pairs of common words."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from lib.text.model import PADDING, Ids, WordClassifier
from lib.text.swaps import Swaps, largest_sum
from lib.text.synonyms import SynonymTable
from lib.text.words import Text

__all__: list[str] = []

#: The chance that training hides a token's weights.
DROPOUT = 0.3
#: Long texts have more ways to be told apart by chance, and need smaller weights. So training is
#: set by the mean number of words over this one. The constants were chosen on validation texts.
LENGTH = 230


@lru_cache(maxsize=4096)
def _mark(gap: str) -> str:
    """What lies between two words, in short. Square brackets belong to [MASK] and [UNK]."""
    return "".join(gap.replace("[", "").replace("]", "").split())[:3]


def _tokens(text: Text, window: int) -> list[str]:
    """Marks and words in turn. The mark is "" where only space lies between two words."""
    words = text.folded[:window]
    tokens = [""] * (2 * len(words) + 1)
    tokens[0::2] = map(_mark, text.between()[: len(words) + 1])
    tokens[1::2] = words
    return tokens


class Network(nn.Module):
    """Token t adds `single[id]`, and `pair[kind of token t - 1, kind of token t]`.

    A common token, with an id up to `n_common`, is its own kind. All others are of kind 0.
    """

    def __init__(self, n_words: int, n_common: int, n_classes: int) -> None:
        super().__init__()
        self.single = nn.Parameter(torch.zeros(n_words, n_classes))
        self.pair = nn.Parameter(torch.zeros(n_common + 1, n_common + 1, n_classes))
        self.bias = nn.Parameter(torch.zeros(n_classes))

    def optimisers(self, n_texts: int, mean_length: float) -> list[torch.optim.Optimizer]:
        long = np.clip(mean_length / LENGTH, 0.1, 1)
        decays = [(self.single, 2 * long**2), (self.pair, 20), (self.bias, 0)]
        groups = [{"params": [w], "weight_decay": float(decay / n_texts)} for w, decay in decays]
        return [torch.optim.Adam(groups, lr=float(0.01 / long**0.75), fused=True)]

    def _kind(self, ids: Tensor) -> Tensor:
        return ids.clamp(min=0) * (ids < len(self.pair))

    def _pair(self, left: Tensor, right: Tensor) -> Tensor:
        return self.pair.flatten(end_dim=1).index_select(0, left * len(self.pair) + right)

    def _counted(self, ids: Tensor) -> Tensor:
        counted = ids != PADDING
        if self.training:
            counted &= torch.rand(ids.shape, device=ids.device) > DROPOUT
        return counted.to(self.bias.dtype)

    def _logits(self, ids: Tensor, counted: Tensor) -> Tensor:
        kind = self._kind(ids)
        before = nn.functional.pad(kind, (1, -1))
        terms = self.single.index_select(0, ids.clamp(min=0).flatten())
        terms = terms + self._pair(before.flatten(), kind.flatten())
        return self.bias + (counted[:, None] @ terms.unflatten(0, ids.shape))[:, 0]

    def forward(self, ids: Tensor) -> Tensor:
        return self._logits(ids, self._counted(ids))

    def _pair_losses(self, swaps: Swaps, counted: Tensor, lead: Callable[..., Tensor]) -> Tensor:
        """What each swap that changes a token's kind can take from the lead, through its pairs."""
        ids, place, substitute = swaps
        kind, new = self._kind(ids), self._kind(substitute)
        old = kind.flatten()[place]
        before = nn.functional.pad(kind, (1, -1)).flatten()[place]
        after = nn.functional.pad(kind, (-1, 1)).flatten()[place]
        left = lead(self._pair(before, old) - self._pair(before, new), place)
        right = lead(self._pair(old, after) - self._pair(new, after), place)
        # If the token before can change its kind too, allow it every kind (`thm-bow-bound`).
        if len(e := (torch.isin(place - 1, place) & (place % ids.shape[1] > 0)).nonzero()[:, 0]):
            any_before = (self.pair[:, old[e]] - self.pair[:, new[e]]).transpose(0, 1)
            at = place[e].repeat_interleave(len(self.pair))
            worst = lead(any_before.flatten(end_dim=1), at).view_as(any_before).amax(dim=1)
            left = left.index_copy(0, e, worst)
        following = nn.functional.pad(counted, (-1, 1))
        return left * counted.flatten()[place, None] + right * following.flatten()[place, None]

    def bound(self, swaps: Swaps, top: Tensor, size: float = 1.0) -> Callable[[int], Tensor]:
        """From r to a lower bound on class `top`'s lead over each class after at most r swaps.

        It is exact unless two neighbouring words can both change their kind (`thm-bow-bound`).
        Training starts with swaps that have only the share `size` of their effect.
        """
        ids, place, substitute = swaps
        counted, length = self._counted(ids), ids.shape[1]

        def lead(logits: Tensor, at: Tensor) -> Tensor:
            return logits.gather(1, top[at // length, None]) - logits

        old = ids.flatten()[place]
        change = self.single.index_select(0, old) - self.single.index_select(0, substitute)
        loss = lead(change, place) * counted.flatten()[place, None]
        if len(e := (self._kind(old) != self._kind(substitute)).nonzero()[:, 0]):
            changing = Swaps(ids, place[e], substitute[e])
            loss = loss.index_add(0, e, self._pair_losses(changing, counted, lead))
        # Starting from zero lets the attacker leave a word alone.
        worst = loss.new_zeros(ids.numel(), len(self.bias))
        worst = worst.scatter_reduce(0, place[:, None].expand_as(loss), loss, "amax")
        logits = self._logits(ids, counted)
        margin = logits.gather(1, top[:, None]) - logits
        return lambda r: margin - size * largest_sum(worst.unflatten(0, ids.shape), r)


class BagOfWordsClassifier(WordClassifier):
    """A linear function from strings to class scores. Get one from `train_classifier` or `load`.

    It has a weight for each word and each punctuation mark, and one for each pair of neighbours
    among the first `n_common` of its `vocabulary`. It reads the first `window` words.
    """

    kind = "bow"
    usual_window = 1000
    batch_size = 256
    epochs = 8

    def __init__(
        self, vocabulary: Sequence[str], classes: Sequence[str], *, window: int, n_common: int = 0
    ) -> None:
        self.n_common = n_common
        super().__init__(vocabulary, classes, window=window)

    def _network(self) -> Network:
        return Network(len(self.vocabulary) + 1, self.n_common, len(self.classes))

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"n_common": self.n_common}

    @classmethod
    def _untrained(
        cls,
        texts: list[Text],
        classes: list[str],
        *,
        window: int,
        profile: str,
        table: SynonymTable | None,
    ) -> Self:
        """Every substitute gets a weight of its own, since a swap to no weight is a deletion.

        Rare words with no synonym are left out: they are mostly names, which training against
        swaps would lean on, and which say little about new texts.
        """
        table = table or SynonymTable({})
        seen = Counter(t for text in texts for t in dict.fromkeys(_tokens(text, window)) if t)
        frequent = [token for token, n in seen.most_common(1000) if n >= 20 and not table(token)]
        common = frequent[: min(256, math.isqrt(2**20 // len(classes)))]
        long = min(1, np.mean([len(text.words) for text in texts]) / LENGTH)
        rare = max(1, long**2 * len(texts) / 1000)
        kept = {token for token, count in seen.items() if count > rare or table(token)}
        rest = kept.union(*map(table, kept)).difference(common)
        return cls([*common, *sorted(rest)], classes, window=window, n_common=len(common))

    def locate(self, text: Text) -> tuple[Ids, Ids]:
        tokens = _tokens(text, self.window)
        present = np.fromiter(map(bool, tokens), bool, len(tokens))
        return self.ids(filter(None, tokens)), present.cumsum()[1::2] - 1
