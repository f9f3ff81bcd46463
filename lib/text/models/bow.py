"""A linear model on tokens and their common neighbours, and its bound under swaps.

A token is a word or a punctuation mark. As in `thm-bow-bound`, g is all that a token adds to the
logits, and b is the part of g that it adds for one neighbour. A neighbour is known only by its
kind: each common token is a kind of its own, and all other tokens are one more kind.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from lib.errors import InputError
from lib.text.models.base import PADDING, Ids, TextNetwork, TrainingTask, WordClassifier
from lib.text.swaps import Swaps, largest_sum
from lib.text.words import Text

Pairs = Sequence[Sequence[int]]
#: From rows of logits, and the places that they belong to, to the top class's lead in each.
Lead = Callable[[Tensor, Tensor], Tensor]

# These constants shape only training, and were chosen on validation texts.
#: The chance that training hides a token's weights.
DROPOUT = 0.3
#: Texts of this many words or more count as long. Long texts have more ways to be told apart by
#: chance, so they get more weight decay, a lower learning rate and a smaller vocabulary.
LONG_TEXT = 230
#: Where a token looks for common neighbours.
OFFSETS = (-2, -1, 1)
#: A pair gets weights if one token in this many makes it. Larger: more pairs, with less evidence.
PAIR_RARITY = 200_000
#: The weight decay of pairs, times the number of texts. Larger: the model leans on single words.
PAIR_DECAY = 20
#: The most tokens that count as common. More tell finer contexts apart, and take more memory.
MAX_COMMON = 256


def lead_bound(
    network: "BowNetwork", swaps: Swaps, y: Tensor, size: float
) -> Callable[[int], Tensor]:
    """From r to a lower bound on class `y`'s lead over each class after at most r swaps.

    It is exact unless a swap changes a token's kind (`thm-bow-bound`). Training starts with
    swaps that have only the share `size` of their effect.
    """
    x, i, v = swaps  # each swap puts a token v at a place i of the texts x
    logits, g_of_x, counts = network.read(x)  # `counts` says whether each place is read

    def lead(logits: Tensor, place: Tensor) -> Tensor:
        return logits.gather(1, y[place // x.shape[1], None]) - logits

    # A swap changes the token's own term g, and then the terms b that its neighbours have for it.
    fall = lead(g_of_x.index_select(0, i) - network.g(x, i, v), i) * counts[i, None]
    new_kind = (network.kind(x.take(i)) != network.kind(v)).nonzero()[:, 0]
    if len(new_kind):
        fall = fall.index_add(0, new_kind, _as_neighbour(network, swaps, new_kind, counts, lead))

    # d_i is the largest fall at place i. Leaving x_i alone gives 0.
    d = torch.zeros_like(g_of_x).scatter_reduce(0, i[:, None].expand_as(fall), fall, "amax")
    margin = logits.gather(1, y[:, None]) - logits
    return lambda r: margin - size * largest_sum(d.unflatten(0, x.shape), r)


def _as_neighbour(
    network: "BowNetwork", swaps: Swaps, chosen: Tensor, counts: Tensor, lead: Lead
) -> Tensor:
    """For the `chosen` swaps, the sum over o of the largest b_o(w, x_i) - b_o(w, v) over w."""
    x, places, substitutes = swaps
    i = places[chosen]
    old = network.kind(x.take(i))
    new = network.kind(substitutes[chosen])
    total = network.bias.new_zeros(len(i), len(network.bias))
    for slot, o in enumerate(network.offsets):
        neighbour = (i - o).clamp(0, x.numel() - 1)
        column = i % x.shape[1] - o
        exists = (column >= 0) & (column < x.shape[1]) & counts[neighbour]
        # The neighbour may be swapped too: w runs over its substitutes, and then its own token.
        first = torch.searchsorted(places, neighbour)
        last = torch.searchsorted(places, neighbour, right=True)
        tries = (last - first + 1) * exists
        swap = torch.repeat_interleave(tries)
        # For each swap, `at` counts from `first` up to `last`, which stands for the own token.
        at = torch.arange(len(swap), device=x.device) + (last + 1 - tries.cumsum(0))[swap]
        substitute = substitutes[at.clamp(max=len(places) - 1)]
        w = torch.where(at < last[swap], substitute, x.take(neighbour[swap]))

        fall = lead(network.b(slot, w, old[swap]) - network.b(slot, w, new[swap]), neighbour[swap])
        index = swap[:, None].expand_as(fall)
        worst = torch.zeros_like(total).scatter_reduce(0, index, fall, "amax", include_self=False)
        total = total + worst
    return total


class BowNetwork(TextNetwork):
    """Each token adds its own weights, and those of each listed pair that it makes.

    A pair is (offset, kind, id): the token `id`, with a token of that kind `offset` places on. A
    common token, with an id up to `n_common`, is its own kind. All others are of kind 0.
    """

    rows: Tensor
    numbers: Tensor

    def __init__(self, n_words: int, n_common: int, pairs: Pairs, n_classes: int) -> None:
        super().__init__()
        self.single = nn.Parameter(torch.zeros(n_words, n_classes))
        self.pair = nn.Parameter(torch.zeros(len(pairs), n_classes))
        self.bias = nn.Parameter(torch.zeros(n_classes))
        # numbers[slot, kind, rows[id]] is a pair's place in the list, from 1, or else 0.
        offset, kind, token = torch.tensor(pairs, dtype=torch.long).view(-1, 3).T
        offsets, slot = offset.unique(return_inverse=True)
        tokens, row = token.unique(return_inverse=True)
        rows = torch.zeros(n_words, dtype=torch.long)
        rows[tokens] = 1 + torch.arange(len(tokens))
        numbers = torch.zeros(len(offsets), n_common + 1, len(tokens) + 1, dtype=torch.int32)
        numbers[slot, kind, row + 1] = 1 + torch.arange(len(pairs), dtype=torch.int32)
        self.offsets = offsets.tolist()
        self.n_common = n_common
        self.register_buffer("rows", rows, persistent=False)
        self.register_buffer("numbers", numbers, persistent=False)

    def optimisers(self, n_texts: int, mean_length: float) -> list[torch.optim.Optimizer]:
        length = _relative_length(mean_length)
        decays = [(self.single, 2 * length**2), (self.pair, PAIR_DECAY), (self.bias, 0)]
        groups = [{"params": [w], "weight_decay": float(decay / n_texts)} for w, decay in decays]
        return [torch.optim.Adam(groups, lr=float(0.01 / length**0.75), fused=True)]

    def kind(self, ids: Tensor) -> Tensor:
        return ids.clamp(min=0) * (ids <= self.n_common)

    def b(self, slot: int, tokens: Tensor, kinds: Tensor) -> Tensor:
        """What each token adds for a neighbour of that kind, at the offset in `slot`."""
        number = self.numbers[slot].take(kinds * self.numbers.shape[2] + self.rows.take(tokens))
        listed = number.nonzero()[:, 0]
        weights = self.pair.index_select(0, number[listed] - 1)
        return weights.new_zeros(len(tokens), len(self.bias)).index_copy(0, listed, weights)

    def g(self, ids: Tensor, place: Tensor, tokens: Tensor) -> Tensor:
        """What each token would add at its place, among the text's own neighbours."""
        terms = self.single.index_select(0, tokens)
        for slot, offset in enumerate(self.offsets):
            neighbours = nn.functional.pad(self.kind(ids), (2, 2)).roll(-offset, 1)[:, 2:-2]
            terms = terms + self.b(slot, tokens, neighbours.take(place))
        return terms

    def read(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, each token's term, and whether that counts."""
        counts = ids != PADDING
        if self.training:
            counts &= torch.rand(ids.shape, device=ids.device) > DROPOUT
        everywhere = torch.arange(ids.numel(), device=ids.device)
        terms = self.g(ids, everywhere, ids.clamp(min=0).flatten())
        total = (counts[:, None].to(terms) @ terms.unflatten(0, ids.shape))[:, 0]
        return self.bias + total, terms, counts.flatten()

    def forward(self, ids: Tensor) -> Tensor:
        return self.read(ids)[0]

    def bound(self, swaps: Swaps, y: Tensor, size: float = 1.0) -> Callable[[int], Tensor]:
        return lead_bound(self, swaps, y, size)


def _relative_length(mean_words: float) -> float:
    """From 0.1 for short texts to 1 for long ones."""
    return float(np.clip(mean_words / LONG_TEXT, 0.1, 1))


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


def _frequent_pairs(rows: list[Ids], n_common: int) -> Ids:
    """The (offset, kind, id) that the texts hold often enough to learn from."""
    ids = np.concatenate([part for row in rows for part in (row, [0, 0])]).astype(np.int64)
    base = ids.max() + 1
    found = []
    for offset in OFFSETS:
        kinds = np.roll(ids * (ids <= n_common), -offset)
        keys, counts = np.unique((kinds * base + ids)[kinds * ids > 0], return_counts=True)
        keys = keys[counts >= max(10, len(ids) / PAIR_RARITY)]
        found.append(np.column_stack([np.full(len(keys), offset), *divmod(keys, base)]))
    return np.vstack(found)


class BagOfWordsClassifier(WordClassifier):
    """A linear function from strings to class scores. Get one from `train_classifier` or `load`.

    It has a weight for each word and punctuation mark, and for some `pairs` of a token with a
    near neighbour among the first `n_common` of its `vocabulary`. It reads `window` words.
    """

    kind = "bow"
    usual_window = 1000
    batch_size = 256
    epochs = 8

    def __init__(
        self,
        vocabulary: Sequence[str],
        classes: Sequence[str],
        *,
        window: int,
        n_common: int = 0,
        pairs: Pairs = (),
    ) -> None:
        if not {pair[0] for pair in pairs} <= {-2, -1, 1, 2}:
            raise InputError("The two tokens of a pair must be one or two places apart.")
        self.n_common = n_common
        self.pairs = pairs
        super().__init__(vocabulary, classes, window=window)

    def _network(self) -> BowNetwork:
        return BowNetwork(len(self.vocabulary) + 1, self.n_common, self.pairs, len(self.classes))

    @classmethod
    def _least_epochs(cls, texts: list[str]) -> int:
        length = _relative_length(fmean(len(text.split()) for text in texts))
        return round(cls.epochs / length**0.5)

    def _options(self) -> dict[str, object]:
        return super()._options() | {"n_common": self.n_common, "pairs": self.pairs}

    @classmethod
    def _untrained(cls, task: TrainingTask) -> Self:
        """Every substitute gets weights of its own, since a swap to no weight is a deletion.

        Rare words with no synonym are left out: they are mostly names, which training against
        swaps would lean on, and which say little about new texts.
        """
        texts, classes, window, _, table = task
        tokens = [list(filter(None, _tokens(text, window))) for text in texts]
        seen = Counter(token for text in tokens for token in dict.fromkeys(text))
        # A common token is frequent, and is never swapped.
        frequent = [token for token, count in seen.most_common(1000) if count >= 20]
        common = [token for token in frequent if not table(token)][:MAX_COMMON]
        length = _relative_length(fmean(len(text.words) for text in texts))
        # A word counts as rare if at most one text in 1,000 has it, or fewer if texts are short.
        rare = max(1, length**2 * len(texts) / 1000)
        kept = {token for token, count in seen.items() if count > rare or table(token)}
        vocabulary = [*common, *sorted(kept.union(*map(table, kept)).difference(common))]
        ids = cls(vocabulary, classes, window=window).ids
        # A pair is listed for its token's substitutes too.
        pairs = {
            (offset, kind, other)
            for offset, kind, i in _frequent_pairs(list(map(ids, tokens)), len(common)).tolist()
            for other in [i, *ids(table(vocabulary[i - 1])).tolist()]
        }
        return cls(vocabulary, classes, window=window, n_common=len(common), pairs=sorted(pairs))

    def locate(self, text: Text) -> tuple[Ids, Ids]:
        tokens = _tokens(text, self.window)
        present = np.fromiter(map(bool, tokens), bool, len(tokens))
        return self.ids(filter(None, tokens)), present.cumsum()[1::2] - 1
