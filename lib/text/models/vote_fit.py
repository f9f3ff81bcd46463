"""Fitting word votes to their own worst case. Nothing that is certified depends on this file."""

import math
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
from lib.text.models.labels import sorted_labels
from lib.text.models.votes import VoteModel, incidence, pieces
from lib.text.vote import FULL
from lib.text.words import Text

# The constants were chosen on rows held out of training sets, and serve every data set.
BATCH = 512
STEPS = 200
RATE = 0.03
#: The chance that training hides a word of a text.
DROPOUT = 0.1
#: A word that n texts hold loses its own points, for a step, with chance FORGET / (FORGET + n).
#: So spelling and vectors learn to vote for rare words, and no film's cast is learnt by heart.
FORGET = 10
#: The weight of a piece beside a whole word's.
PIECE = 0.12
#: The weight of the clean loss beside the worst case's.
CLEAN = 0.4
#: The temperature, in votes, over the square root of the mean number of words.
WARMTH = 1 / 3


class Corpus(NamedTuple):
    """The words and then the pieces, texts by words, words by pieces, the first words' vectors."""

    names: list[str]
    occurs: csr_array
    spelling: csr_array
    vectors: NDArray[np.float32]
    classes: list[str]
    targets: Ids


def read_corpus(strings: list[str], labels: list[str], *, profile: str) -> Corpus:
    texts = [Text(string).folded for string in strings]
    known, vectors = load_glove(profile)
    # A word with a vector gets points even if no training text has it.
    words = list(dict.fromkeys(chain(known, *texts)))
    occurs = incidence(texts, {word: i for i, word in enumerate(words)})
    counts = np.bincount(occurs.indices, minlength=len(words))
    spelt = [pieces(word) if count else [] for word, count in zip(words, counts, strict=True)]
    seen = list(dict.fromkeys(chain.from_iterable(spelt)))
    spelling = incidence(spelt, {piece: i for i, piece in enumerate(seen)})
    common = np.flatnonzero(counts @ spelling >= 3)
    names = words + [seen[i] for i in common]
    classes = sorted_labels(labels)
    targets = np.array(list(map(classes.index, labels)))
    return Corpus(names, occurs, spelling[:, common], vectors, classes, targets)


class Network(nn.Module):
    """A word's points, in full votes: its own, its pieces', and a function of its vector."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        n_classes = corpus.targets.max() + 1
        present = corpus.occurs.astype(bool)
        present.sum_duplicates()
        counts = present.T @ np.eye(n_classes)[corpus.targets]
        # Own points start as naive Bayes's log ratios, as if the classes were even.
        ratios = np.log1p(counts * counts.sum(axis=0).mean() / counts.sum(axis=0).clip(min=1))
        start = (ratios - ratios.mean(axis=1, keepdims=True)) / 4
        self.own = nn.Parameter(torch.tensor(start).float())
        self.piece = nn.Parameter(torch.zeros(corpus.spelling.shape[1], n_classes))
        self.bias = nn.Parameter(torch.zeros(n_classes))
        self.vectors = torch.tensor(corpus.vectors).float()
        width = self.vectors.shape[1]
        self.meaning = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, n_classes))
        self.n_texts = torch.tensor(counts.sum(axis=1, keepdims=True))

    def forward(self, words: Tensor) -> Tensor:
        """The points of the rising `words`, apart from their pieces'."""
        n = self.n_texts[words]
        kept = n > 1
        if self.training:
            kept &= torch.rand(n.shape) > FORGET / (FORGET + n)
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


def _leads(points: Tensor, ids: Tensor, y: Tensor, edits: int) -> tuple[Tensor, Tensor]:
    """`Tally`'s leads, clean and at worst, with a clip that lets some gradient through."""
    gaps = points.T[None] - points.T[:, None]
    soft = gaps.tanh()
    duels = (soft + (gaps.clamp(-1, 1) - soft).detach()).flatten(start_dim=1)
    places = ids.clamp(min=0) + y[:, None] * len(points)
    votes = duels.index_select(1, places.flatten()).unflatten(1, ids.shape) * (ids != PADDING)
    removed = votes.topk(min(edits, ids.shape[1]), sorted=False).values.relu().sum(dim=2)
    added = edits * (torch.arange(points.shape[1])[:, None] != y)
    clean = votes.sum(dim=2)
    return clean.T, (clean - removed - added).T


class Loss:
    """The clean cross-entropy, less the root of the true class's probability at worst.

    The root is bounded, so training lets go of a text beyond saving. It would let go of a whole
    class too, and certify a constant answer, so a class weighs more the worse it fares.
    """

    def __init__(self, targets: Ids) -> None:
        sizes = np.bincount(targets)
        self.balance = torch.tensor(sizes.mean() / sizes).float()
        self.seen = torch.full((len(sizes),), 1e-6)
        self.held = self.seen.clone()

    def __call__(self, clean: Tensor, worst: Tensor, y: Tensor) -> Tensor:
        root = torch.exp(-cross_entropy(-worst, y, reduction="none") / 2)
        self.seen = 0.9 * self.seen + y.bincount(minlength=len(self.seen))
        self.held = 0.9 * self.held + y.bincount(root.detach(), len(self.held))
        fares = (self.held / self.seen).nan_to_num(1.0) + 1e-6
        need = fares.min() / fares
        losses = (
            CLEAN * cross_entropy(-clean, y, reduction="none") - 2 * need[y] / need.mean() * root
        )
        return (losses * self.balance[y]).mean()


def fit(corpus: Corpus, *, max_swaps: int, epochs: int | None, seed: int) -> VoteModel:
    """Adam with a rate that falls to zero, on batches of texts of about one length."""
    rng = np.random.default_rng(seed)
    lengths = np.diff(corpus.occurs.indptr)
    temperature = WARMTH * math.sqrt(max(1, lengths.mean()))
    loss = Loss(corpus.targets)
    spelling = PIECE * corpus.spelling.astype(np.float32)
    n_batches = math.ceil(len(lengths) / BATCH)
    epochs = epochs or max(4, math.ceil(STEPS / n_batches))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**63)))
        network = Network(corpus)
        groups: list[dict] = [
            {"params": [network.own, network.piece, network.bias]},
            {"params": network.meaning.parameters(), "lr": RATE / 5},
        ]
        optimiser = torch.optim.Adam(groups, lr=RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, epochs * n_batches)
        for _ in range(epochs):
            by_length = np.argsort((1 + lengths) * rng.lognormal(0, 0.3, len(lengths)))
            batches = np.array_split(by_length, n_batches)
            for batch in (batches[i] for i in rng.permutation(n_batches)):
                words, ids = _batch(corpus.occurs[batch], rng)
                # SciPy's sparse product is much the faster, so its gradient is passed by hand.
                parts = spelling[words]
                spelt = torch.tensor(parts @ network.piece.detach().numpy(), requires_grad=True)
                y = torch.tensor(corpus.targets[batch])
                points = network(torch.tensor(words)) + spelt
                clean, worst = _leads(points, torch.tensor(ids), y, max_swaps)
                offset = network.bias[y, None] - network.bias
                optimiser.zero_grad()
                loss(clean / temperature + offset, worst / temperature + offset, y).backward()
                network.piece.grad = torch.tensor(parts.T @ np.asarray(spelt.grad))
                optimiser.step()
                schedule.step()
    with torch.no_grad():
        own = network.eval()(torch.arange(len(network.own)))
        table = (FULL * torch.cat([own, PIECE * network.piece])).round().long().numpy()
        bias = (FULL * temperature * network.bias).round().long().tolist()
    used = np.flatnonzero(table.any(axis=1))
    names = [corpus.names[i] for i in used]
    return VoteModel(names, table[used], corpus.classes, bias, temperature=temperature)
