"""The guides that the leaderboard's attacks ask, each against the plain route to its scores."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch

from dpbook.chapters.contenders import (
    ENTRIES,
    Encoded,
    Entry,
    MeanVectors,
    hold_out,
    make_contender,
    most_harmful,
    nearest,
)
from lib.errors import InputError
from lib.text import (
    PWWS,
    Ball,
    CNNClassifier,
    DNEClassifier,
    ExponentialNoise,
    LSTMClassifier,
    MaskNoise,
    SynonymClasses,
    SynonymTable,
    Text,
)
from lib.text.methods import DirichletEnsemble
from lib.text.models.method import Method, Smoothing
from lib.text.smoothing import SEARCH_DRAWS, FixedDraws

WORDS = [f"w{i}" for i in range(12)]
CLASSES = SynonymClasses([WORDS[:3], WORDS[3:5], WORDS[9:]])
TABLE = SynonymTable({w: [WORDS[(i + 1) % 12], WORDS[(i + 5) % 12]] for i, w in enumerate(WORDS)})
TEXT = "W1 w4, w7 w11! w2 other w0"


def random_model(kind):
    torch.manual_seed(0)
    model = kind(WORDS[:10], ["a", "b", "c"], window=6)
    model.network.embedding.weight.data.normal_()
    for weights in model.network.parameters():
        weights.data.mul_(2)
    return model


@pytest.fixture
def copies():
    return Ball(TABLE, max_swaps=3).sample(Text(TEXT), 70, np.random.default_rng(0))


@pytest.mark.parametrize("noise", [ExponentialNoise(CLASSES, epsilon=1), MaskNoise(mask_rate=0.5)])
@pytest.mark.parametrize("batch_size", [9, 128])
def test_fixed_draws_are_the_mean_over_texts_drawn_word_by_word(copies, noise, batch_size):
    model = random_model(LSTMClassifier)

    def by_hand(string):
        columns = [
            noise.sample(Text(word), SEARCH_DRAWS, np.random.default_rng([5, i])).strings()
            for i, word in enumerate(Text(string).words)
        ]
        return model([" ".join(words) for words in zip(*columns, strict=True)]).mean(axis=0)

    wanted = np.array([by_hand(string) for string in copies.strings()])
    for base in model, model.__call__:
        draws = FixedDraws(base, noise, seed=5, batch_size=batch_size)
        assert draws.score_copies(copies) == pytest.approx(wanted, abs=1e-5)
        assert draws(copies.strings()[:3]) == pytest.approx(wanted[:3], abs=1e-5)


def test_encoded_copies_score_as_their_encoded_strings(copies):
    model = random_model(LSTMClassifier)
    wanted = model([CLASSES.encode(string) for string in copies.strings()])
    assert Encoded(model, CLASSES).score_copies(copies) == pytest.approx(wanted, abs=1e-5)
    assert not np.allclose(wanted, model(copies.strings()), atol=1e-3)


@pytest.mark.parametrize("kind", [CNNClassifier, LSTMClassifier])
def test_mean_vectors_are_the_mean_of_what_dne_reads(copies, kind, monkeypatch):
    model = random_model(kind)
    dne = DNEClassifier(model, TABLE, n_samples=1)
    found = MeanVectors(dne).score_copies(copies)
    # Equal weights are the mean of a uniform Dirichlet draw.
    dtype = model.network.embedding.weight.dtype
    monkeypatch.setattr(
        "lib.text.models.dne.DirichletMixture.draw",
        lambda self, rng: torch.zeros(len(self.place), dtype=dtype),
    )
    wanted = [dne.answer(string)[1] for string in copies.strings()]
    assert found == pytest.approx(np.array(wanted), abs=1e-5)


def test_the_most_harmful_text_spends_the_budget_that_pwws_leaves():
    table = SynonymTable({"good": ["bad"], "fine": ["poor"], "nice": ["okay"]})
    weight = {"good": 1, "fine": 1, "nice": 0.1, "bad": -3, "poor": -2}

    def model(texts):
        return [[0, sum(weight.get(word, 0) for word in Text(t).folded)] for t in texts]

    text = "nice good fine"
    assert PWWS(table, pos_filter=False).attack(model, text, 1).perturbed_text == "nice bad fine"
    assert most_harmful(model, table, max_swaps=2)(text, 1) == "nice bad poor"
    assert most_harmful(model, table, max_swaps=2)("no synonyms", 1) == "no synonyms"


def test_nearest_keeps_the_closest_substitutes():
    table = SynonymTable({"film": ["banana", "movie", "zzzz"]})
    assert nearest(table, 1).links() == {"film": ("movie",)}


@pytest.mark.parametrize("method", ["encoding", "exponential"])
def test_class_certificates_count_only_on_a_table_of_classes(method, monkeypatch):
    monkeypatch.setattr(Method, "train", lambda *_: random_model(LSTMClassifier))
    rows = pd.DataFrame({"text": [TEXT], "label": ["a"]})
    classes = SynonymTable({word: group for group in CLASSES.groups for word in group})
    for table, covers in (classes, True), (TABLE, False):
        made = make_contender(method, rows, table, max_swaps=2, profile="quick", seed=0)
        assert made.covers == covers


def test_a_method_that_declares_no_guarantee_has_none(monkeypatch):
    monkeypatch.setattr(Method, "train", lambda *_: random_model(LSTMClassifier))

    class Toy(Smoothing):
        noise: ClassVar = MaskNoise(mask_rate=0.9)

    monkeypatch.setitem(ENTRIES, "toy", Entry(Toy))
    rows = pd.DataFrame({"text": [TEXT], "label": ["a"]})
    made = {
        name: make_contender(name, rows, TABLE, max_swaps=2, profile="quick", seed=0)
        for name in ("toy", "none", "worddp", "mask")
    }
    assert [name for name in made if made[name].sound] == ["mask"]
    assert [name for name in made if made[name].certify] == ["worddp", "mask"]


@pytest.mark.parametrize("name", ["none", "worddp", "encoding", "safer", "mask", "dne"])
def test_each_search_keeps_to_the_table_and_the_budget(name, monkeypatch):
    monkeypatch.setattr(DirichletEnsemble, "train", lambda *_: random_model(LSTMClassifier))
    monkeypatch.setattr(Method, "train", lambda *_: random_model(LSTMClassifier))
    rows = pd.DataFrame({"text": [TEXT], "label": ["a"]})
    made = make_contender(name, rows, TABLE, max_swaps=2, profile="quick", seed=0)
    label = made.predict(TEXT, np.random.default_rng(0)) or 0
    edited = {search(TEXT, label) for search in made.searches}
    assert edited - {TEXT} and edited <= set(Ball(TABLE, max_swaps=2).texts(TEXT))


def test_the_last_tenth_of_each_class_is_held_out():
    rows = pd.DataFrame({"text": range(30), "label": ["pos"] * 20 + ["neg"] * 10})
    rest, held = hold_out(rows.set_axis(range(30, 0, -1)))
    assert held.to_dict("list") == {"text": [18, 19, 29], "label": [1, 1, 0]}
    assert sorted([*rest["text"], *held["text"]]) == list(range(30))


def test_an_unknown_method_is_refused():
    rows = pd.DataFrame({"text": [TEXT], "label": ["a"]})
    with pytest.raises(InputError, match="method is one of"):
        make_contender("prayer", rows, TABLE, max_swaps=2, profile="quick", seed=0)
