"""An LSTM run over many edited copies of one text, which is most of an attack's work.

A copy is read only from its first edit. The rest of it must be read, since the state does not
forget an edit. Both functions return each unit's maximum over the words, a row for each copy.
"""

import numpy as np
import torch
from torch import Tensor, nn

#: `pool_few` gives torch this many copies at a time. Fewer share more of their beginnings.
GROUP = 64
#: Copies that `pool_many` reads together. Their gates and states then stay in the CPU's cache.
BLOCK = 256


def pool_few(lstm: nn.LSTM, embedding: nn.Embedding, original: Tensor, ids: Tensor) -> Tensor:
    """Run torch's LSTM on each group of rows of `ids`, from where the first leaves `original`."""
    differs = ids != original
    differs[:, -1] = True
    first, order = differs.byte().argmax(dim=1).sort(stable=True)
    pooled = embedding.weight.new_empty(len(ids), lstm.hidden_size)
    # The maximum so far and the state of `original`, after `done` words. No unit goes below -1.
    peak = pooled.new_full((1, lstm.hidden_size), -1.0)
    h, c = pooled.new_zeros(2, 1, 1, lstm.hidden_size)
    done = 0
    for start, rows in zip(first[::GROUP].tolist(), order.split(GROUP), strict=True):
        if start > done:
            states, (h, c) = lstm(embedding(original[None, done:start]), (h, c))
            peak = peak.maximum(states.amax(dim=1))
            done = start
        state = h.repeat(1, len(rows), 1), c.repeat(1, len(rows), 1)
        states, _ = lstm(embedding(ids[rows, start:]), state)
        pooled[rows] = peak.maximum(states.amax(dim=1))
    return pooled


def _step(gates: Tensor, h: Tensor, c: Tensor) -> None:
    """Move `h` and `c` on by a word, in place. The third gate comes doubled, for its tanh."""
    i, f, g, o = gates.sigmoid_().chunk(4, dim=1)
    c.mul_(f).addcmul_(i, g, value=2).sub_(i)
    torch.add(c, c, out=h).sigmoid_()
    torch.addcmul(o.neg(), o, h, value=2, out=h)


def pool_many(lstm: nn.LSTM, embedding: nn.Embedding, original: Tensor, ids: Tensor) -> Tensor:
    """Step through the words by hand, on a CPU, so that each row joins at its own first edit.

    Each distinct word is also multiplied by the input weights only once.
    """
    length = len(original)
    size = lstm.hidden_size
    # tanh(x) = 2 sigmoid(2x) - 1, so one sigmoid serves all four gates.
    scale = torch.tensor([1.0, 1.0, 2.0, 1.0]).repeat_interleave(size)
    *weights, b_in, b_state = lstm.parameters()
    w_in, w_state = ((w.T * scale).contiguous() for w in weights)
    words, slots = torch.cat([original[None], ids]).unique(sorted=False, return_inverse=True)
    inputs = torch.addmm((b_in + b_state) * scale, embedding(words), w_in)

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
        # At word t, the first begun[t] rows are being read, and read[t] holds their words.
        begun = 1 + np.searchsorted(first[rows], np.arange(length + 1), side="right")
        read = slots[np.append(0, 1 + rows)].T.contiguous()
        n = 0
        last = first[rows[-1]]
        for t in range(done, length + 1):
            if t == last:  # the next block's edits all come here or later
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
