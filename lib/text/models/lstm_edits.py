"""The LSTM's scores on many copies of one text, which is most of an attack's work.

A copy is read only from its first edit, and each distinct word is multiplied by the input weights
once. The rest of the text must be read: the state does not forget an edit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lib.text.classifiers import Model, Scores
from lib.text.models.lstm import LSTMClassifier, Network
from lib.text.words import Copies

#: Copies read together. Their gates and states then stay in the processor's cache.
BLOCK = 256
#: With fewer copies, the calls that a step makes from Python cost more than the sharing saves.
FEWEST = 48


def _step(gates: Tensor, h: Tensor, c: Tensor) -> None:
    """Move `h` and `c` on by a word, in place. The third gate comes doubled: see `_pooled`."""
    i, f, g, o = gates.sigmoid_().chunk(4, dim=1)
    c.mul_(f).addcmul_(i, g, value=2).sub_(i)
    torch.add(c, c, out=h).sigmoid_()
    torch.addcmul(o.neg(), o, h, value=2, out=h)


def _pooled(network: Network, original: Tensor, ids: Tensor) -> Tensor:
    """Each unit's maximum over the words, for rows of `ids` that may begin as `original` does."""
    lstm = network.lstm
    length = len(original)
    size = lstm.hidden_size
    # tanh(x) = 2 sigmoid(2x) - 1, so one sigmoid serves all four gates.
    scale = torch.tensor([1.0, 1.0, 2.0, 1.0]).repeat_interleave(size)
    *weights, b_in, b_state = lstm.parameters()
    w_in, w_state = ((w.T * scale).contiguous() for w in weights)
    words, slots = torch.cat([original[None], ids]).unique(sorted=False, return_inverse=True)
    inputs = torch.addmm((b_in + b_state) * scale, network.embedding(words), w_in)

    differs = (ids != original).numpy()
    first = np.where(differs.any(axis=1), differs.argmax(axis=1), length)
    order = np.argsort(first, kind="stable")
    pooled = torch.empty(len(ids), size)
    # The state and the maximum so far of `original`, after `done` words.
    start = torch.tensor([0.0, 0.0, -1.0])[:, None, None].repeat(1, 1, size)
    done = 0
    for rows in np.array_split(order, -(-len(ids) // BLOCK)):
        # Row 0 is `original`. The others start as it, and leave it at their first edit.
        state = start.repeat(1, 1 + len(rows), 1)
        gates = torch.empty(1 + len(rows), 4 * size)
        begun = 1 + np.searchsorted(first[rows], np.arange(length + 1), side="right")
        read = slots[np.append(0, 1 + rows)].T.contiguous()
        n = 0
        last = first[rows[-1]]
        for t in range(done, length + 1):
            if t == last:
                start = state[:, :1].clone()
                done = t
            if begun[t] > n:
                state[:, max(n, 1) : begun[t]] = state[:, :1]
                n = begun[t]
                h, c, peak = state[:, :n]
                now = gates[:n]
            if t < length:
                torch.index_select(inputs, 0, read[t, :n], out=now)
                _step(now.addmm_(h, w_state), h, c)
                torch.maximum(peak, h, out=peak)
        pooled[rows] = state[2, 1:]
    return pooled


@torch.inference_mode()
def score_edits(model: LSTMClassifier, copies: Copies) -> Scores:
    """`model.score_copies(copies)` up to rounding, and quicker on a CPU if there are many."""
    network = model.network.eval()
    if not copies.text.words or network.head.weight.device.type != "cpu":
        return model.score_copies(copies)
    # Unknown substitutes, and edits past the window, make copies that the network reads alike.
    ids = model.encode_copies(copies)
    seen: dict[bytes, int] = {}
    same_as = [seen.setdefault(row.tobytes(), i) for i, row in enumerate(ids)]
    distinct, back = np.unique(same_as, return_inverse=True)
    rows = torch.from_numpy(ids[distinct])
    # Where most rows agree on a word, it is their median.
    usual = rows[:: 1 + len(rows) // 16].median(dim=0).values
    if len(rows) < FEWEST:
        logits = network.edited(usual, rows)
    else:
        logits = network.head(_pooled(network, usual, rows))
    return logits.double().softmax(dim=1).numpy()[back]


@dataclass(frozen=True)
class BulkLSTM:
    """An LSTM that scores copies with `score_edits`."""

    model: LSTMClassifier

    def __call__(self, texts: Sequence[str]) -> Scores:
        return self.model(texts)

    def score_copies(self, copies: Copies) -> Scores:
        return score_edits(self.model, copies)


def in_bulk(model: Model) -> Model:
    """The same function of texts, made quicker for large batches of copies where we know how."""
    # A subclass may score in a way of its own.
    return BulkLSTM(model) if type(model) is LSTMClassifier else model
