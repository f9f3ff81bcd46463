import numpy as np
import pytest
import torch
from scipy import stats

from lib.errors import InputError
from lib.text import CNNClassifier, DNEClassifier, SynonymTable, Text, train_dne
from lib.text.models.dne import DirichletMixture
from lib.text.swaps import SwapFinder

TABLE = SynonymTable({"a": ["b", "unheard"], "b": ["c"]})


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = CNNClassifier(["a", "b", "c"], ["p", "q"], window=9)
    model.network.embedding.weight.data[1:].normal_()
    return model


def mixture(model, text, n):
    finders = SwapFinder(model, TABLE), SwapFinder(model, SynonymTable({"a": ["c"]}))
    return DirichletMixture(model, *(finder.batch([finder(Text(text))] * n) for finder in finders))


def test_weights_are_dirichlet_with_half_the_concentration_two_links_away(model):
    mix = mixture(model, "a", 2000)
    assert mix.words[:4].tolist() == [1, 2, 3, 1]
    weights = mix.draw(np.random.default_rng(0)).view(-1, 3).softmax(dim=1).cpu()
    for column, own in zip(weights.T, (1, 1, 0.5), strict=True):
        assert stats.kstest(column, stats.beta(own, 2.5 - own).cdf).pvalue > 0.001


def test_a_corner_of_the_simplex_is_the_swapped_text(model):
    mix = mixture(model, "c a x", 1)
    corner = model.tensor([0.0, -50, 0, -50, 0]).double()
    assert mix.logits(corner).softmax(1).tolist()[0] == pytest.approx(model(["c b x"])[0])


def test_the_ascent_raises_the_loss(model):
    mix, wanted = mixture(model, "a b a", 20), model.tensor([0] * 20)
    start = mix.draw(np.random.default_rng(0))
    before, after = (
        mix.logits(w).softmax(1)[:, 0].mean() for w in (start, mix.ascend(start, wanted))
    )
    assert after < before


def test_with_no_synonyms_it_is_the_model(model):
    for text in ("c x", ""):
        assert DNEClassifier(model, TABLE).answer(text)[1] == pytest.approx(model([text])[0])


@pytest.mark.parametrize("kind", ["cnn", "lstm"])
def test_training_teaches_the_neighbours(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("DPBOOK_CACHE", str(tmp_path))
    table = SynonymTable({"good": ["awful"], "bad": ["great"]})
    options = {"table": table, "kind": kind, "clean_epochs": 0, "noisy_epochs": 60}
    trained = train_dne(["a good film", "a bad film"] * 8, [1, 0] * 8, **options)
    assert [trained.predict(f"a {w} film", rng=0) for w in ("good", "awful", "great")] == [1, 1, 0]


def test_a_bag_of_words_is_refused():
    with pytest.raises(InputError, match="lstm or a cnn"):
        train_dne(["a", "b"], [0, 1], table=TABLE, kind="bow")
