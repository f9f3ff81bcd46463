"""The leaderboard's defences behind one interface, each with the searches that attack it best.

Every method of `lib.text.methods` is entered with the jobs' defaults. None is tuned to a data set,
a table or a budget.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import Tensor

from lib.errors import InputError
from lib.runs.cache import digest
from lib.text.attacks.edits import EditAttack
from lib.text.attacks.language import word_similarity
from lib.text.attacks.pwws import PWWS
from lib.text.attacks.searches import Attack
from lib.text.attacks.textfooler import TextFooler
from lib.text.attacks.victim import OutOfQueries, Randomised, Victim
from lib.text.classes import SynonymClasses
from lib.text.classifiers import Model, ReadsCopies, Scores, scores
from lib.text.guard import Certified, Guard
from lib.text.lexicon.partition import build_classes
from lib.text.methods import CLASSES, METHODS, DirichletEnsemble
from lib.text.models.base import UNKNOWN, WordClassifier
from lib.text.models.cnn import CNNClassifier
from lib.text.models.dne import DNEClassifier
from lib.text.models.labels import sorted_labels
from lib.text.models.method import (
    Defended,
    Guarantee,
    Guarding,
    Method,
    Sampled,
    Smoothing,
    TrainedModel,
    Training,
)
from lib.text.models.thresholds import choose_threshold, guard_curve
from lib.text.models.votes import VoteModel
from lib.text.smoothing import Certificate, FixedDraws, SmoothedClassifier, fewest_samples
from lib.text.synonyms import SynonymTable
from lib.text.worddp import WordDP
from lib.text.words import Copies, Text, fold

#: The most texts that a search may ask a smoothed classifier about.
QUERY_BUDGET = 1000
#: The chance that a sampled certificate is wrong. It is the jobs' default.
ALPHA = Smoothing.model_fields["alpha"].default

Rng = np.random.Generator
#: From a text and its class to an edited text.
Search = Callable[[str, int], str]


@dataclass(frozen=True)
class Contender:
    #: The served class of a text, or None on abstention.
    predict: Callable[[str, Rng], int | None]
    #: Tried in turn, until one's text is given a wrong class.
    searches: list[Search]
    #: All that the served answers depend on, apart from code.
    key: list[str]
    #: The served class, and whether the method's rule passes at the budget.
    certify: Callable[[str, Rng], tuple[int | None, bool]] | None = None
    _: KW_ONLY
    #: Whether a pass is a claim about all that the searches may do, and whether it is proved.
    covers: bool = False
    sound: bool = False
    sampled: bool = True
    #: Whether a query costs so little that all the test texts can be attacked.
    quick: bool = False
    #: Whether the searches make edits of any kind, and not only a table's swaps.
    edits: bool = False


class _Tireless(Victim):
    def fooled(self, edits: dict[int, str]) -> bool:
        return False


def most_harmful(
    model: Model, table: SynonymTable, *, max_swaps: int, query_budget: int | None = None
) -> Search:
    """PWWS that does not stop when `model` changes its mind, since noise may change it back."""
    attack = PWWS(table, pos_filter=False, retry=True)

    def search(text: str, label: int) -> str:
        # A CNN slows down on batches that outgrow the processor's cache.
        size = 8 if isinstance(model, MeanVectors | CNNClassifier) else 128
        victim = _Tireless(
            model,
            text,
            label,
            batch_size=size,
            rng=0,
            max_swaps=max_swaps,
            query_budget=query_budget,
        )
        if candidates := attack.candidates(victim.text, label):
            with suppress(OutOfQueries):
                attack.search(victim, candidates)
        return victim.result(None).perturbed_text

    return search


@dataclass(frozen=True)
class Encoded:
    """`model`, reading the first word of each class in place of any (`prop-encoding`)."""

    model: Model
    classes: SynonymClasses

    def __call__(self, texts: Sequence[str]) -> Scores:
        return scores(self.model, [self.classes.encode(text) for text in texts])

    def score_copies(self, copies: Copies) -> Scores:
        text = Text(self.classes.encode(copies.text.string))
        words = [members[0] for members in map(self.classes, copies.words)]
        return scores(self.model, Copies(text, copies.positions, words, copies.choices))

    def certify_all(self, texts: Sequence[str], *, max_swaps: int) -> list[Certificate]:
        return [
            Certificate(int(row.argmax()), max_swaps, float(row.max()), sound=True)
            for row in self(texts)
        ]


class MeanVectors:
    """DNE's network on the mean of each word's random mix: a guide with no noise in it."""

    def __init__(self, dne: DNEClassifier) -> None:
        self.model = model = dne.model
        self.network = dne.network

        @cache
        def vector(word: str) -> Tensor:
            own = model.ids([word])
            others = np.setdiff1d(model.ids(dne.table(word)), [UNKNOWN, *own])
            return dne.network.embedding(model.tensor(np.append(own, others))).mean(dim=0)

        self._vector = vector

    def __call__(self, texts: Sequence[str]) -> Scores:
        unedited = np.empty((1, 0), dtype=np.intp)
        return np.vstack([self.score_copies(Copies(Text(t), [], [], unedited)) for t in texts])

    @torch.inference_mode()
    def score_copies(self, copies: Copies) -> Scores:
        own = copies.text.folded or [""]
        words = [*own, *(fold(word.strip("[]")) for word in copies.words)]
        chosen = np.tile(np.arange(len(own)), (len(copies), 1))
        chosen[:, copies.positions] = len(own) + copies.choices
        at = self.model.tensor(chosen[:, : self.model.window])
        logits = self.network.eval().read(torch.stack([*map(self._vector, words)])[at], at < 0)
        return logits.cpu().double().softmax(dim=1).numpy()


def nearest(table: SynonymTable, count: int) -> SynonymTable:
    """`table` with only each word's `count` closest substitutes in GloVe."""
    return SynonymTable(
        {
            word: [
                others[j] for j in np.argsort(-word_similarity(word, others), kind="stable")[:count]
            ]
            for word, others in table.links().items()
        }
    )


class Encoding(Method):
    name = "encoding"
    about = "one fixed member of each word's class, in front of a model trained on those"
    guarantee = Guarantee(CLASSES, "prop-encoding")

    @cached_property
    def classes(self) -> SynonymClasses:
        return build_classes(self.table)

    def train(self, texts: Iterable[str], labels: Iterable[object], how: Training) -> TrainedModel:
        return super().train(map(self.classes.encode, texts), labels, how)

    def defend(self, model: Model) -> Encoded:
        return Encoded(model, self.classes)


def _affordable_dne(method: Method, how: Training, rows: pd.DataFrame) -> tuple[Method, Training]:
    """On long texts the CNN, whose word vectors are frozen, ends as a constant.

    There DNE takes the LSTM, and mixes each word with only its 8 closest synonyms.
    """
    method = method.model_copy(update={"n_samples": 16})
    if rows["text"].str.len().mean() <= 500:
        return method, how._replace(kind="cnn", noisy_epochs=3)
    method = method.model_copy(update={"table": nearest(method.table, 8)})
    return method, how._replace(kind="lstm", noisy_epochs=1)


class Entry(NamedTuple):
    method: type[Method]
    #: Whether a user's own model, `bigrams`, is served: alone, or behind the method's as a guard.
    own_model: bool = False


ENTRIES = {name: Entry(method) for name, method in METHODS.items()}
ENTRIES["encoding"] = Entry(Encoding)
for _name in ("none", *(name for name, method in METHODS.items() if issubclass(method, Guarding))):
    ENTRIES[f"{_name} + bigrams"] = Entry(METHODS[_name], own_model=True)


@cache
def bigrams(texts: tuple[str, ...], labels: tuple[int, ...]) -> Model:
    """Logistic regression on the tf-idf of words and pairs of words."""
    features = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True)
    return make_pipeline(features, LogisticRegression(C=10)).fit(texts, labels).predict_proba


def hold_out(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Nine tenths of each class to train on, and its last tenth. Labels become columns.

    IMDB lists a film's reviews together, and tests on other films. Rows drawn at random would share
    films with the rest, and flatter a model that has learnt the films' names.
    """
    rows = rows.assign(label=rows["label"].map(sorted_labels(rows["label"]).index))
    place = pd.Series(range(len(rows)), rows.index).groupby(rows["label"]).rank(pct=True)
    return rows[place <= 0.9], rows[place > 0.9]


def _with_own_model(method: Method, how: Training, rows: pd.DataFrame) -> Defended:
    """As the certify job does, hold some rows out of both models, to set the guard's threshold."""
    rest, held = hold_out(rows)
    own = bigrams(tuple(rest["text"]), tuple(rest["label"]))
    if not isinstance(method, Guarding):
        return method.defend(own)
    trained = method.train(rest["text"], rest["label"], how._replace(as_guard=True))
    small = cast(Certified, method.defend(trained))
    texts = held["text"].tolist()
    answers = scores(own, texts).argmax(axis=1)
    curve = guard_curve(small, texts, held["label"], answers, max_swaps=method.max_swaps)
    threshold = choose_threshold(curve, max_accuracy_loss=method.max_accuracy_loss)
    return Guard(small, own, threshold=threshold)


def _covers(method: Method, table: SynonymTable, *, edits: bool) -> bool:
    """Whether the method's claim allows every swap of `table` or, with `edits`, every edit."""
    if edits:
        return method.unit() == "edits"
    if method.listed_in() != "classes":
        return True
    return all(set(others) <= set(method.covered(word)) for word, others in table.links().items())


def _direct(attack: Attack, served: Defended, max_swaps: int, text: str, label: int) -> str:
    return attack.attack(served, text, label, max_swaps=max_swaps, rng=0).perturbed_text


def _searches(served: Defended, table: SynonymTable, max_swaps: int) -> list[Search]:
    """A classifier with no noise is attacked directly. One with noise is attacked by guides."""
    if not isinstance(served, Randomised):
        attacks = TextFooler(table, pos_filter=False), PWWS(table, pos_filter=False, retry=True)
        return [partial(_direct, attack, served, max_swaps) for attack in attacks]
    harm = partial(most_harmful, table=table, max_swaps=max_swaps)
    if isinstance(served, DNEClassifier):
        return [harm(MeanVectors(served)), harm(served.model)]
    if isinstance(served, SmoothedClassifier):
        draws = FixedDraws(served.model, served.noise, seed=0, batch_size=1024)
        return [harm(served.model), harm(draws, query_budget=QUERY_BUDGET)]
    return [harm(cast(WordDP, served).model)]


def _predict(served: Defended, text: str, rng: Rng) -> int | None:
    if isinstance(served, Randomised):
        return served.answer(text, rng=rng)[0]
    return int(scores(served, [text]).argmax())


def _certify(method: Method, served: Defended, text: str, rng: Rng) -> tuple[int | None, bool]:
    max_swaps = method.max_swaps
    if isinstance(served, SmoothedClassifier):
        needed = fewest_samples(served.noise, Text(text), max_swaps=max_swaps, alpha=ALPHA)
        if needed > served.n_samples:  # not even unanimous votes would certify
            return served.predict(text, rng=rng), False
    found = method.certify(served, text, rng)
    return found.prediction, found.radius == max_swaps


def weights_digest(model: TrainedModel) -> str:
    if not isinstance(model, WordClassifier):
        return cast(VoteModel, model).fingerprint()
    return digest([value.cpu().numpy() for value in model.network.state_dict().values()])


def make_contender(
    name: str,
    rows: pd.DataFrame,
    table: SynonymTable,
    *,
    max_swaps: int,
    profile: str,
    seed: int,
    edits: bool = False,
) -> Contender:
    """Train an entry on `rows`, or read it from the cache, to face `max_swaps` swaps of `table`.

    With `edits`, it faces that many edits of any kind instead.
    """
    if name not in ENTRIES:
        raise InputError(f"method is one of {', '.join(ENTRIES)}, not {name!r}.")
    record, own_model = ENTRIES[name]
    method = record(table=table, max_swaps=max_swaps, batch_size=1000)
    how = Training(record.usual_kind, profile=profile, seed=seed)
    if record is DirichletEnsemble:
        method, how = _affordable_dne(method, how, rows)
    if own_model:
        served = _with_own_model(method, how, rows)
        trained = digest(rows, profile, seed, max_swaps)
    else:
        model = method.train(rows["text"], rows["label"], how)
        served = method.defend(model)
        trained = weights_digest(model)
    any_edits = partial(_direct, EditAttack(table, thorough=False), served, max_swaps)
    sampled = isinstance(method, Sampled)
    return Contender(
        partial(_predict, served),
        [any_edits] if edits else _searches(served, table, max_swaps),
        [name, trained, (method.noise or method.table).fingerprint()],
        partial(_certify, method, served) if method.certifies() else None,
        covers=method.certifies() and _covers(method, table, edits=edits),
        sound=method.guarantee is not None,
        sampled=sampled,
        quick=not (sampled or edits) and isinstance(served, ReadsCopies),
        edits=edits,
    )
