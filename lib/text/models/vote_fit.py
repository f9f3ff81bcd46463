"""Fitting word votes to their own worst case. Nothing that is certified depends on this file.

Each word has points for each class. Training asks that a text's true class still lead after the
worst few edits: those that remove its best votes, and add full votes for a rival.
"""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from lib.data import load_glove
from lib.text.models.base import PADDING, Ids
from lib.text.models.descent import batches_by_length, descend, seeded
from lib.text.models.pieces import incidence, pieces
from lib.text.vote import FULL, Whole
from lib.text.words import Text

# The constants were chosen on rows held out of training sets, and serve every data set.
BATCH_SIZE = 512
LEARNING_RATE = 0.03
#: By default, training makes at least this many steps, in at least this many epochs.
LEAST_STEPS = 200
LEAST_EPOCHS = 4
#: The chance that training hides a word of a text.
DROPOUT = 0.1
#: A word that this many texts hold loses its own points in half of the steps, and a rarer one in
#: more. So spelling and vectors learn to vote for rare words, and no name is learnt by heart.
RARE_WORD_TEXTS = 10
#: A piece gets points if the texts hold it this often. Smaller: more pieces, with less evidence.
LEAST_PIECE_COUNT = 3
#: The weight of a piece beside a whole word's. Larger: spelling counts for more.
PIECE_WEIGHT = 0.12
#: The weight of the clean loss beside the worst case's. Larger: more accurate, and less certified.
CLEAN_WEIGHT = 0.4
#: The temperature, in votes, over the root of the mean text length. Larger: aims at wider leads.
TEMPERATURE_SCALE = 1 / 3


class IndexedTexts(NamedTuple):
    #: The words, and then the pieces.
    names: list[str]
    #: A row for each text, with a 1 for each of its words.
    occurs: csr_array
    #: A row for each word, with a 1 for each of its pieces.
    spelling: csr_array
    #: The GloVe vectors of the first words. The others have none.
    vectors: NDArray[np.float32]


def index_texts(strings: list[str], *, profile: str) -> IndexedTexts:
    texts = [Text(string).folded for string in strings]
    known, vectors = load_glove(profile)
    # A word with a vector gets points even if no training text has it.
    words = list(dict.fromkeys(chain(known, *texts)))
    occurs = incidence(texts, {word: i for i, word in enumerate(words)})
    counts = np.bincount(occurs.indices, minlength=len(words))
    spelt = [pieces(word) if count else [] for word, count in zip(words, counts, strict=True)]
    seen = list(dict.fromkeys(chain.from_iterable(spelt)))
    spelling = incidence(spelt, {piece: i for i, piece in enumerate(seen)})
    common = np.flatnonzero(counts @ spelling >= LEAST_PIECE_COUNT)
    names = words + [seen[i] for i in common]
    return IndexedTexts(names, occurs, spelling[:, common], vectors)


class VoteNetwork(nn.Module):
    """A word's points, in full votes: its own, its pieces', and a function of its vector."""

    def __init__(self, texts: IndexedTexts, targets: Ids) -> None:
        super().__init__()
        n_classes = targets.max() + 1
        present = texts.occurs.astype(bool)
        present.sum_duplicates()
        counts = present.T @ np.eye(n_classes)[targets]
        # Own points start as naive Bayes's log ratios, as if the classes were even.
        ratios = np.log1p(counts * counts.sum(axis=0).mean() / counts.sum(axis=0).clip(min=1))
        start = (ratios - ratios.mean(axis=1, keepdims=True)) / 4
        self.own = nn.Parameter(torch.tensor(start).float())
        self.piece = nn.Parameter(torch.zeros(texts.spelling.shape[1], n_classes))
        self.bias = nn.Parameter(torch.zeros(n_classes))
        self.vectors = torch.tensor(texts.vectors).float()
        width = self.vectors.shape[1]
        self.meaning = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, n_classes))
        self.n_texts = torch.tensor(counts.sum(axis=1, keepdims=True))

    def forward(self, words: Tensor) -> Tensor:
        """The points of `words`, whose numbers must be sorted, apart from their pieces' points."""
        n = self.n_texts[words]
        kept = n > 1
        if self.training:
            kept &= torch.rand(n.shape) > RARE_WORD_TEXTS / (RARE_WORD_TEXTS + n)
        meaning = self.meaning(self.vectors[words[words < len(self.vectors)]])
        meaning = nn.functional.pad(meaning, (0, 0, 0, len(words) - len(meaning)))
        return self.own.index_select(0, words) * kept + meaning


def _batch(occurs: csr_array, rng: np.random.Generator) -> tuple[Ids, Ids]:
    """The words that some texts hold, and the texts as padded rows of places among them."""
    lengths = np.diff(occurs.indptr)
    present = np.bincount(occurs.indices, minlength=occurs.shape[1]) > 0
    places = present.cumsum()[occurs.indices] - 1
    places[rng.random(len(places)) < DROPOUT] = PADDING
    ids = np.full((len(lengths), lengths.max()), PADDING)
    ids[np.arange(lengths.max()) < lengths[:, None]] = places
    return np.flatnonzero(present), ids


def _sparse_product(matrix: csr_array, weights: Tensor) -> Tensor:
    """`matrix @ weights` by SciPy, which is much faster than torch. It sets `weights.grad` too."""

    def pass_back(gradient: Tensor) -> None:
        weights.grad = torch.tensor(matrix.T @ gradient.numpy())

    product = torch.tensor(matrix @ weights.detach().numpy(), requires_grad=True)
    product.register_hook(pass_back)
    return product


def _leads(points: Tensor, ids: Tensor, y: Tensor, edits: int) -> tuple[Tensor, Tensor]:
    """Each text's lead of class `y` over each class: as it is, and after the worst edits."""
    gaps = points.T[None] - points.T[:, None]
    # A vote has the value of a clipped gap, but the gradient of its tanh, which is never 0.
    soft = gaps.tanh()
    duels = (soft + (gaps.clamp(-1, 1) - soft).detach()).flatten(start_dim=1)
    places = ids.clamp(min=0) + y[:, None] * len(points)
    votes = duels.index_select(1, places.flatten()).unflatten(1, ids.shape) * (ids != PADDING)
    removed = votes.topk(min(edits, ids.shape[1]), sorted=False).values.relu().sum(dim=2)
    added = edits * (torch.arange(points.shape[1])[:, None] != y)
    clean = votes.sum(dim=2)
    return clean.T, (clean - removed - added).T


class WorstCaseLoss:
    """The clean cross-entropy, less the square root of the true class's probability at worst.

    The root is bounded, so training lets go of a text beyond saving. It would let go of a whole
    class too, and certify a constant answer, so a class weighs more the worse it fares.
    """

    def __init__(self, targets: Ids) -> None:
        sizes = np.bincount(targets)
        self.balance = torch.tensor(sizes.mean() / sizes).float()
        # For each class, running sums of its texts and of their roots.
        self.seen = torch.full((len(sizes),), 1e-6)
        self.roots = self.seen.clone()

    def __call__(self, clean: Tensor, worst: Tensor, y: Tensor) -> Tensor:
        root = torch.exp(-cross_entropy(-worst, y, reduction="none") / 2)
        self.seen = 0.9 * self.seen + y.bincount(minlength=len(self.seen))
        self.roots = 0.9 * self.roots + y.bincount(root.detach(), len(self.roots))
        mean_root = (self.roots / self.seen).nan_to_num(1.0) + 1e-6
        need = mean_root.min() / mean_root
        clean_losses = cross_entropy(-clean, y, reduction="none")
        losses = CLEAN_WEIGHT * clean_losses - 2 * need[y] / need.mean() * root
        return (losses * self.balance[y]).mean()


def fit(
    texts: IndexedTexts, targets: Ids, *, edits: int, epochs: int | None, seed: int
) -> tuple[Whole, list[int], float]:
    """The table of points, with a row for each of `texts.names`; the bias; and the temperature."""
    rng = np.random.default_rng(seed)
    lengths = np.diff(texts.occurs.indptr)
    temperature = TEMPERATURE_SCALE * math.sqrt(max(1, lengths.mean()))
    loss = WorstCaseLoss(targets)
    spelling = PIECE_WEIGHT * texts.spelling.astype(np.float32)
    n_batches = math.ceil(len(lengths) / BATCH_SIZE)
    n_epochs = epochs or max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / n_batches))

    def losses(network: VoteNetwork) -> Iterator[Tensor]:
        for _ in range(n_epochs):
            jittered = (1 + lengths) * rng.lognormal(0, 0.3, len(lengths))
            for batch in batches_by_length(jittered, n_batches, rng):
                words, ids = _batch(texts.occurs[batch], rng)
                y = torch.tensor(targets[batch])
                spelt = _sparse_product(spelling[words], network.piece)
                points = network(torch.tensor(words)) + spelt
                clean, worst = _leads(points, torch.tensor(ids), y, edits)
                offset = network.bias[y, None] - network.bias
                yield loss(clean / temperature + offset, worst / temperature + offset, y)

    with seeded(int(rng.integers(2**63))):
        network = VoteNetwork(texts, targets)
        groups: list[dict] = [
            {"params": [network.own, network.piece, network.bias]},
            {"params": network.meaning.parameters(), "lr": LEARNING_RATE / 5},
        ]
        optimiser = torch.optim.Adam(groups, lr=LEARNING_RATE, fused=True)
        descend(losses(network), [optimiser], steps=n_epochs * n_batches, title="Word votes")
    with torch.no_grad():
        own = network.eval()(torch.arange(len(network.own)))
        table = (FULL * torch.cat([own, PIECE_WEIGHT * network.piece])).round().long().numpy()
        bias = (FULL * temperature * network.bias).round().long().tolist()
    return table, bias, temperature
