"""The paper's classifier: one LSTM layer of 128 units on 100-dimensional word vectors."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lib.data import load_glove
from lib.text.models.base import PADDING, WordClassifier, word_counts
from lib.text.words import Copies, Text


class Network(nn.Module):
    """Embedding, LSTM, the maximum of each unit over the words, and a linear layer."""

    def __init__(self, n_words: int, n_classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(n_words, 100, sparse=True)
        self.lstm = nn.LSTM(100, 128, batch_first=True)
        self.dropout = nn.Dropout(0.3)
        self.head = nn.Linear(128, n_classes)

    def optimisers(self, n_texts: int, mean_length: float) -> list[torch.optim.Optimizer]:
        return [
            torch.optim.Adam([*self.lstm.parameters(), *self.head.parameters()], lr=3e-3),
            torch.optim.SparseAdam(self.embedding.parameters(), lr=1e-2),
        ]

    def forward(self, ids: Tensor) -> Tensor:
        return self.read(self.embedding(ids.clamp(min=0)), ids == PADDING)

    def read(self, vectors: Tensor, padding: Tensor) -> Tensor:
        states, _ = self.lstm(self.dropout(vectors))
        if padding.any():
            states = states.masked_fill(padding[:, :, None], -1.0)
        return self.head(self.dropout(states.amax(dim=1)))

    def edited(self, original: Tensor, ids: Tensor) -> Tensor:
        """As `forward`, for edited copies of `original`. Shared beginnings are read only once."""
        differs = ids != original
        differs[:, -1] = True
        first, order = differs.byte().argmax(dim=1).sort(stable=True)
        pooled = self.head.weight.new_empty(len(ids), 128)
        peak = pooled.new_full((1, 128), -1.0)
        h, c = pooled.new_zeros(2, 1, 1, 128)
        done = 0
        for start, rows in zip(first[::64].tolist(), order.split(64), strict=True):
            if start > done:
                states, (h, c) = self.lstm(self.embedding(original[None, done:start]), (h, c))
                peak = peak.maximum(states.amax(dim=1))
                done = start
            state = h.repeat(1, len(rows), 1), c.repeat(1, len(rows), 1)
            states, _ = self.lstm(self.embedding(ids[rows, start:]), state)
            pooled[rows] = peak.maximum(states.amax(dim=1))
        return self.head(pooled)


class LSTMClassifier(WordClassifier):
    """A function from strings to class probabilities. Get one from `train_lstm` or `load`.

    It reads the first `window` words, without case or punctuation. Its columns follow `classes`.
    It runs on CUDA where there is one.
    """

    kind = "lstm"
    max_gradient = 1.0
    precision = torch.float32

    def _network(self) -> Network:
        return Network(len(self.vocabulary) + 1, len(self.classes))

    @classmethod
    def _untrained(
        cls, texts: list[Text], classes: list[str], *, window: int, profile: str, table: Any
    ) -> Self:
        """GloVe's words start at their vectors. Other words seen twice start near zero."""
        known, vectors = load_glove(profile)
        seen = word_counts(texts)
        extra = sorted({word for word, count in seen.items() if count > 1}.difference(known))
        model = cls([*known, *extra], classes, window=window)
        model.network.embedding.weight.data.mul_(0.1)[1 : len(known) + 1] = torch.tensor(vectors)
        return model

    @torch.inference_mode()
    def score_copies(self, copies: Copies) -> NDArray[np.float64]:
        if not copies.text.words:
            return super().score_copies(copies)
        original, ids = map(self.tensor, (self.encode(copies.text), self.encode_copies(copies)))
        return self.network.eval().edited(original, ids).cpu().double().softmax(dim=1).numpy()
