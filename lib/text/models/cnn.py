"""The convolutional classifier of Jia et al. (2019), and interval bounds through it."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, relu

from lib.data import load_glove
from lib.text.models.base import PADDING, TrainingTask, VectorNetwork, WordClassifier
from lib.text.swaps import Swaps, largest_sum

#: The number of features of a word, of filters, and of hidden units.
WIDTH = 100


def _shift(values: Tensor, by: int) -> Tensor:
    """Move along the words, so that place t holds what was at t + `by`, or zero."""
    return nn.functional.pad(values, (0, 0, -by, by))


def _windows(taps: Tensor) -> Tensor:
    """Window t sums tap 0 of word t - 1, tap 1 of word t and tap 2 of word t + 1."""
    left, middle, right = taps.unbind(dim=2)
    return _shift(left, -1) + middle + _shift(right, 1)


def _for_words(windows: Tensor) -> Tensor:
    """For each word and tap, the value of the window that it goes to."""
    return torch.stack([_shift(windows, 1), windows, _shift(windows, -1)], dim=2)


def through_linear(low: Tensor, high: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The least box that holds the image of a box under a linear map (`lem-interval`)."""
    mu = (high + low) / 2
    centre = linear(mu, weight)
    rho = (high - low) / 2
    half_width = linear(rho, weight.abs())
    return centre - half_width, centre + half_width


class CNNNetwork(VectorNetwork):
    """Frozen vectors, a linear map, 100 filters of width 3, their mean, and a two-layer head."""

    def __init__(self, n_words: int, n_classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.zeros(n_words, 100))
        self.map = nn.Linear(100, WIDTH)
        self.taps = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.offset = nn.Parameter(torch.zeros(WIDTH))
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, n_classes)

    def optimisers(self, n_texts: int, mean_length: float) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam([p for p in self.parameters() if p.requires_grad], lr=1e-3)]

    def _filters(self, words: Tensor) -> Tensor:
        return _windows(self.taps(words).unflatten(2, (3, WIDTH))) + self.offset

    def read(self, vectors: Tensor, padding: Tensor) -> Tensor:
        present = ~padding[:, :, None]
        filters = relu(self._filters(relu(self.map(vectors)) * present)) * present
        return self.head(relu(self.hidden(filters.sum(dim=1) / present.sum(dim=1))))

    def _word_boxes(self, swaps: Swaps) -> tuple[Tensor, Tensor, Tensor]:
        """Each word's features, and the box round its substitutes'. The map comes first."""
        ids, place, substitute = swaps
        own = relu(self.map(self.embedding(ids.clamp(min=0)))) * (ids != PADDING)[:, :, None]
        distinct, index = substitute.unique(return_inverse=True)
        others = relu(self.map(self.embedding(distinct))).index_select(0, index)
        at = place[:, None].expand_as(others)
        flat = own.flatten(end_dim=1)
        low, high = (flat.scatter_reduce(0, at, others, end) for end in ("amin", "amax"))
        return own, low.view_as(own), high.view_as(own)

    def _pooled_box(self, swaps: Swaps, size: float) -> Callable[[int], tuple[Tensor, Tensor]]:
        """From r to a box round the filters' means after at most r swaps (`thm-cnn-bound`)."""
        e, low, high = self._word_boxes(swaps)
        present = (swaps.ids != PADDING)[:, :, None]
        n = present.sum(dim=1)
        low, high = through_linear(size * (low - e), size * (high - e), self.taps.weight)
        D_ti = relu(-low).unflatten(2, (3, WIDTH))
        U_ti = relu(high).unflatten(2, (3, WIDTH))
        z = self._filters(e)
        U_t = _windows(U_ti)
        a = relu(z) * present
        # With every word swapped, a window rises by at most lambda_t U_t, and falls to 0 at worst.
        window_rise = relu(z + U_t) * present - a
        window_fall = a.minimum(_windows(D_ti))
        total = a.sum(dim=1)

        def box(r: int) -> tuple[Tensor, Tensor]:
            most_fall = window_fall.sum(dim=1)
            most_rise = window_rise.sum(dim=1)
            if r < e.shape[1]:
                lambda_t = window_rise / (U_t + (U_t == 0))
                rise = (U_ti * _for_words(lambda_t)).sum(dim=2)
                most_rise = largest_sum(rise, r)
                fall = D_ti.minimum(_for_words(a)).sum(dim=2)
                most_fall = most_fall.minimum(largest_sum(fall, r))
            return (total - most_fall) / n, (total + most_rise) / n

        return box

    def bound(self, swaps: Swaps, y: Tensor, size: float = 1.0) -> Callable[[int], Tensor]:
        """From r to a lower bound on class `y`'s lead over each class after at most r swaps.

        Training starts with boxes shrunk towards the words by the factor `size`.
        """
        box = self._pooled_box(swaps, size)
        weight = self.head.weight[y, None] - self.head.weight
        bias = self.head.bias[y, None] - self.head.bias

        def margins(r: int) -> Tensor:
            ends = through_linear(*box(r), self.hidden.weight)
            low, high = (relu(end + self.hidden.bias)[:, None] for end in ends)
            return bias + (weight * low).minimum(weight * high).sum(dim=2)

        return margins


class CNNClassifier(WordClassifier):
    """A small convolutional network on GloVe vectors. Get one from `train_classifier` or `load`.

    It reads the first `window` words. A word that has no vector reads as zeros.
    """

    kind = "cnn"
    epochs = 4
    max_gradient = 0.25
    network: CNNNetwork

    def _network(self) -> CNNNetwork:
        return CNNNetwork(len(self.vocabulary) + 1, len(self.classes))

    @classmethod
    def _untrained(cls, task: TrainingTask) -> Self:
        known, vectors = load_glove(task.profile)
        model = cls(known, task.classes, window=task.window)
        model.network.embedding.weight.data[1:] = torch.tensor(vectors)
        return model
