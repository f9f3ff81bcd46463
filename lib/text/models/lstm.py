"""The paper's classifier: one LSTM layer of 128 units on 100-dimensional word vectors."""

from collections import Counter
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from lib.data import load_glove
from lib.text.classifiers import Scores
from lib.text.models.base import TrainingTask, VectorNetwork, WordClassifier, probabilities
from lib.text.models.lstm_edits import pool_few, pool_many
from lib.text.words import Copies

#: From this many copies on, `pool_many` saves more than its calls from Python cost.
MANY_COPIES = 48


class LSTMNetwork(VectorNetwork):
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

    def read(self, vectors: Tensor, padding: Tensor) -> Tensor:
        states, _ = self.lstm(self.dropout(vectors))
        if padding.any():
            states = states.masked_fill(padding[:, :, None], -1.0)
        return self.head(self.dropout(states.amax(dim=1)))


class LSTMClassifier(WordClassifier):
    """A function from strings to class probabilities. Get one from `train_lstm` or `load`.

    It reads the first `window` words, without case or punctuation. Its columns follow `classes`.
    It runs on CUDA where there is one.
    """

    kind = "lstm"
    max_gradient = 1.0
    precision = torch.float32
    network: LSTMNetwork

    def _network(self) -> LSTMNetwork:
        return LSTMNetwork(len(self.vocabulary) + 1, len(self.classes))

    @classmethod
    def _untrained(cls, task: TrainingTask) -> Self:
        """GloVe's words start at their vectors. Other words seen twice start near zero."""
        known, vectors = load_glove(task.profile)
        seen = Counter(word for text in task.texts for word in text.folded)
        extra = sorted({word for word, count in seen.items() if count > 1}.difference(known))
        model = cls([*known, *extra], task.classes, window=task.window)
        model.network.embedding.weight.data.mul_(0.1)[1 : len(known) + 1] = torch.tensor(vectors)
        return model

    @torch.inference_mode()
    def score_copies(self, copies: Copies) -> Scores:
        if not copies.text.words:
            return super().score_copies(copies)
        # Unknown substitutes, and edits past the window, make copies that the network reads alike.
        ids = self.encode_copies(copies)
        seen: dict[bytes, int] = {}
        same_as = [seen.setdefault(row.tobytes(), i) for i, row in enumerate(ids)]
        distinct, back = np.unique(same_as, return_inverse=True)
        rows = torch.from_numpy(ids[distinct])
        # Where most rows agree on a word, it is the median of a sample of them.
        usual = rows[:: 1 + len(rows) // 16].median(dim=0).values
        pool = pool_many if len(rows) >= MANY_COPIES and self._device.type == "cpu" else pool_few
        network = self.network.eval()
        pooled = pool(network.lstm, network.embedding, self.tensor(usual), self.tensor(rows))
        return probabilities(network.head(pooled))[back]
