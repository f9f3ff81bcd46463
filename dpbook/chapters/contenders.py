"""The leaderboard's defences behind one interface, each with the searches that attack it best.

Every method of `lib.text.methods` is entered with the jobs' defaults. None is tuned to a data set,
a table or a budget.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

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
from lib.text.guard import Guard
from lib.text.lexicon.partition import build_classes
from lib.text.methods import CLASSES, METHODS
from lib.text.models.base import UNKNOWN, WordClassifier
from lib.text.models.cnn import CNNClassifier
from lib.text.models.defence import Defence, Guarantee, Method, Options
from lib.text.models.dne import DNEClassifier
from lib.text.models.labels import sorted_labels
from lib.text.models.thresholds import choose_threshold, guard_curve
from lib.text.models.training import train_classifier
from lib.text.smoothing import Certificate, FixedDraws, SmoothedClassifier, fewest_samples
from lib.text.synonyms import SynonymTable
from lib.text.words import Copies, Text, fold

#: The most texts that a search may ask a smoothed classifier about.
QUERY_BUDGET = 1000
#: The chance that a sampled certificate is wrong.
ALPHA = 0.001
#: The clean accuracy that a guard may give up.
ACCURACY_LOSS = 0.02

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
    key: Any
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
        budgets: dict[str, Any] = {"max_swaps": max_swaps, "query_budget": query_budget}
        # A CNN slows down on batches that outgrow the processor's cache.
        size = 8 if isinstance(model, MeanVectors | CNNClassifier) else 128
        victim = _Tireless(model, text, label, batch_size=size, rng=0, **budgets)
        if candidates := attack.candidates(victim.text, label):
            with suppress(OutOfQueries):
                attack.search(victim, candidates)
        return victim.result(None).perturbed_text

    return search


class Encoding(NamedTuple):
    """Stands where other methods have a noise."""

    classes: SynonymClasses

    def fingerprint(self) -> str:
        return digest(self.classes.groups)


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

    def certify(self, text: str, *, max_swaps: int) -> Certificate:
        found = self([text])[0]
        return Certificate(int(found.argmax()), max_swaps, float(found.max()), sound=True)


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


ENCODING = Method(
    name="encoding",
    about="one fixed member of each word's class, in front of a model trained on those",
    guarantee=Guarantee(CLASSES, "prop-encoding"),
    sampled=False,
    noise=lambda table, options: Encoding(build_classes(table)),
    train=lambda defence, texts, labels: train_classifier(
        map(defence.noise.classes.encode, texts), labels, **defence.training
    ),
    defend=lambda defence, model: Encoded(model, defence.noise.classes),
)


def _affordable_dne(defence: Defence, rows: pd.DataFrame) -> Defence:
    """On long texts the CNN, whose word vectors are frozen, ends as a constant.

    There DNE takes the LSTM, and mixes each word with only its 8 closest synonyms.
    """
    options = replace(defence.options, model="cnn", noisy_epochs=3, n_samples=16)
    if rows["text"].str.len().mean() <= 500:
        return replace(defence, options=options)
    options = replace(options, model="lstm", noisy_epochs=1)
    return replace(defence, table=nearest(defence.table, 8), options=options)


class Entry(NamedTuple):
    method: Method
    #: How the leaderboard departs from the method's defaults, given the training rows.
    adjust: Callable[[Defence, pd.DataFrame], Defence] = lambda defence, rows: defence
    #: Whether a user's own model, `bigrams`, is served: alone, or behind the method's as a guard.
    own_model: bool = False


ENTRIES = {name: Entry(method) for name, method in METHODS.items()}
ENTRIES["dne"] = Entry(METHODS["dne"], _affordable_dne)
ENTRIES["encoding"] = Entry(ENCODING)
for _name in ("none", *(name for name, method in METHODS.items() if method.guards)):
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


def _with_own_model(defence: Defence, rows: pd.DataFrame) -> Any:
    """As the certify job does, hold some rows out of both models, to set the guard's threshold."""
    rest, held = hold_out(rows)
    own = bigrams(tuple(rest["text"]), tuple(rest["label"]))
    if not defence.method.guards:
        return defence.defend(own)
    options = replace(defence.options, max_accuracy_loss=ACCURACY_LOSS)
    small = defence.defend(replace(defence, options=options).train(rest["text"], rest["label"]))
    texts = held["text"].tolist()
    answers = scores(own, texts).argmax(axis=1)
    curve = guard_curve(small, texts, held["label"], answers, max_swaps=options.max_swaps)
    return Guard(small, own, threshold=choose_threshold(curve, max_accuracy_loss=ACCURACY_LOSS))


def _covers(defence: Defence, table: SynonymTable, *, edits: bool) -> bool:
    """Whether the method's claim allows every swap of `table` or, with `edits`, every edit."""
    if edits:
        guarantee = defence.method.guarantee
        return guarantee is not None and guarantee.threat.unit == "edits"
    if defence.method.listed_in != "classes":
        return True
    return all(set(others) <= set(defence.covered(word)) for word, others in table.links().items())


def _direct(attack: Attack, served: Any, max_swaps: int, text: str, label: int) -> str:
    return attack.attack(served, text, label, max_swaps=max_swaps, rng=0).perturbed_text


def _searches(served: Any, table: SynonymTable, max_swaps: int) -> list[Search]:
    """A classifier with no noise is attacked directly. One with noise is attacked by guides."""
    if not isinstance(served, Randomised):
        attacks = TextFooler(table, pos_filter=False), PWWS(table, pos_filter=False, retry=True)
        return [partial(_direct, attack, served, max_swaps) for attack in attacks]
    harm = partial(most_harmful, table=table, max_swaps=max_swaps)
    inside = cast(Any, served).model
    if isinstance(served, DNEClassifier):
        return [harm(MeanVectors(served)), harm(inside)]
    if isinstance(served, SmoothedClassifier):
        draws = FixedDraws(inside, served.noise, seed=0, batch_size=1024)
        return [harm(inside), harm(draws, query_budget=QUERY_BUDGET)]
    return [harm(inside)]


def _predict(served: Any, text: str, rng: Rng) -> int | None:
    if isinstance(served, Randomised):
        return served.answer(text, rng=rng)[0]
    return int(scores(served, [text]).argmax())


def _certify(defence: Defence, served: Any, text: str, rng: Rng) -> tuple[int | None, bool]:
    max_swaps = defence.options.max_swaps
    if isinstance(served, SmoothedClassifier):
        needed = fewest_samples(served.noise, Text(text), max_swaps=max_swaps, alpha=ALPHA)
        if needed > served.n_samples:  # not even unanimous votes would certify
            return served.predict(text, rng=rng), False
    found = defence.certify(served, text, rng)
    return found.prediction, found.radius == max_swaps


def weights_digest(model: Any) -> str:
    if not isinstance(model, WordClassifier):
        return model.fingerprint()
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
    method, adjust, own_model = ENTRIES[name]
    options = Options(
        max_swaps=max_swaps,
        alpha=ALPHA,
        early_stop=True,
        batch_size=1000,
        profile=profile,
        seed=seed,
    )
    defence = adjust(method.build(table, options), rows)
    if own_model:
        served = _with_own_model(defence, rows)
        trained = digest(rows, profile, seed, max_swaps)
    else:
        model = defence.train(rows["text"], rows["label"])
        served = defence.defend(model)
        trained = weights_digest(model)
    any_edits = partial(_direct, EditAttack(table), served, max_swaps)
    return Contender(
        partial(_predict, served),
        [any_edits] if edits else _searches(served, table, max_swaps),
        [name, trained, (defence.noise or defence.table).fingerprint()],
        partial(_certify, defence, served) if method.certifies else None,
        covers=method.certifies and _covers(defence, table, edits=edits),
        sound=method.guarantee is not None,
        sampled=method.sampled,
        quick=not (method.sampled or edits) and isinstance(served, ReadsCopies),
        edits=edits,
    )
