"""Against a stand-in for TextAttack. The benchmark `pwws_speed` checks the real one."""

import sys
from abc import ABC, abstractmethod
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from lib.errors import InputError
from lib.text import (
    Ball,
    BoundedClassifier,
    CNNClassifier,
    DNEClassifier,
    MaskNoise,
    SmoothedClassifier,
    SynonymTable,
    WordDP,
)
from lib.text.attacks.textattack import for_textattack
from tests.jobs.text import runs

TABLE = SynonymTable({"good": ["fine"], "fine": ["good"]})
TEXTS = ["A good film.", "A fine film."]


class ModelWrapper(ABC):
    @abstractmethod
    def __call__(self, text_input_list, **kwargs): ...


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    module = SimpleNamespace(ModelWrapper=ModelWrapper)
    monkeypatch.setitem(sys.modules, "textattack.models.wrappers", module)


@pytest.fixture
def cnn():
    torch.manual_seed(0)
    model = CNNClassifier(["good", "fine", "film"], ["neg", "pos"], window=9)
    model.network.embedding.weight.data[1:].normal_()
    return model


def logits(texts):
    return [[0.0, 2.0 if "good" in text else -2.0] for text in texts]


def test_logits_become_probabilities():
    wrapper = for_textattack(logits)
    assert isinstance(wrapper, ModelWrapper) and wrapper.model is logits
    assert wrapper(tuple(TEXTS))[:, 1] == pytest.approx(1 / (1 + np.exp([-2, 2])))


def test_a_scikit_learn_pipeline():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, [1, 0])
    assert for_textattack(pipeline)(TEXTS) == pytest.approx(pipeline.predict_proba(TEXTS))


def test_a_bounded_classifier_gives_the_scores_that_it_certifies(cnn):
    assert for_textattack(BoundedClassifier(cnn, TABLE))(TEXTS) == pytest.approx(cnn(TEXTS))


def test_a_smoothed_classifier_gives_its_votes_on_fresh_noise():
    wrapper = for_textattack(
        SmoothedClassifier(logits, MaskNoise(mask_rate=0.5), n_samples=200), rng=0
    )
    shares = wrapper(["good"] * 20)[:, 1]
    assert shares.mean() == pytest.approx(0.5, abs=0.05) and shares.std() > 0.01


@pytest.mark.parametrize("defence", ["smoothed", "worddp", "dne"])
def test_a_noisy_classifier_gives_its_served_scores(cnn, defence):
    classifier = {
        "smoothed": SmoothedClassifier(cnn, MaskNoise(mask_rate=0.5), n_samples=20),
        "worddp": WordDP(cnn, Ball(TABLE, max_swaps=1), epsilon=0.4, n_samples=20),
        "dne": DNEClassifier(cnn, TABLE),
    }[defence]
    found = for_textattack(classifier, rng=1)(TEXTS)
    assert found[0].tolist() == classifier.answer(TEXTS[0], rng=1)[1].tolist()
    # TextAttack applies a softmax to rows that are further than this from summing to 1.
    assert found.sum(axis=1) == pytest.approx([1, 1], abs=1e-6)


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(InputError, match="not str"):
        for_textattack("out/model")
    with pytest.raises(InputError, match="list of texts"):
        for_textattack(logits)("A good film.")
    monkeypatch.delitem(sys.modules, "textattack.models.wrappers")
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(InputError, match="pip install textattack"):
        for_textattack(logits)


def test_a_wrapper_in_a_file_is_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("theirs.py").write_text(
        "import torch\n"
        "from textattack.models.wrappers import ModelWrapper\n"
        "class Theirs(ModelWrapper):\n"
        "    def __call__(self, text_input_list, batch_size=32):\n"
        "        return torch.tensor([[0.0, 4.0 * ('good' in t) - 2] for t in text_input_list])\n"
        "wrapper = Theirs()\n"
    )
    Path("one.csv").write_text("text,label\nA good film.,1\nA dull film.,0\n")
    Path("table.json").write_text('{"good": ["fine"]}')
    given = {"data": "one.csv", "model": "theirs.py:wrapper", "synonyms": "table.json"}
    rows, _ = runs.run("attack", attack="pwws", out_dir="out", **given)
    assert rows["result_type"].tolist() == ["Successful", "Failed"]
    assert rows["perturbed_text"][0] == TEXTS[1]
