"""The hand-written recurrence against `nn.LSTM` on the copies' strings."""

import numpy as np
import pytest
import torch

from lib.errors import InputError
from lib.text import PWWS, Genetic, LSTMClassifier, SynonymTable, Text
from lib.text.models import lstm, lstm_edits
from lib.text.words import Copies

WORDS = [f"w{i}" for i in range(60)]


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = LSTMClassifier(WORDS[:50], ["a", "b", "c"], window=25)
    for weights in model.network.parameters():
        weights.data.mul_(2)
    return model


@pytest.mark.parametrize(("fewest", "block"), [(1, 1), (1, 7), (48, 256), (10**6, 256)])
@pytest.mark.parametrize("length", [1, 2, 12, 30])
@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_copies_score_as_their_strings(model, monkeypatch, fewest, block, length, share):
    monkeypatch.setattr(lstm, "MANY_COPIES", fewest)
    monkeypatch.setattr(lstm_edits, "BLOCK", block)
    rng = np.random.default_rng(length)
    own = rng.integers(60, size=length)
    choices = np.where(rng.random((80, length)) < share, rng.integers(60, size=(80, length)), own)
    copies = Copies(Text(" ".join(WORDS[i] for i in own)), list(range(length)), WORDS, choices)
    model.network.train()
    assert model.score_copies(copies) == pytest.approx(model(copies.strings()), abs=1e-5)


def test_a_text_with_no_words(model):
    copies = Copies(Text("?!"), [], [], np.empty((2, 0), dtype=np.intp))
    assert model.score_copies(copies) == pytest.approx(model(["?!"] * 2))


@pytest.mark.parametrize("seed", range(3))
def test_an_attack_finds_what_it_finds_through_strings(model, seed):
    rng = np.random.default_rng(seed)
    table = SynonymTable({word: rng.choice(WORDS[:50], 6).tolist() for word in WORDS})
    text = " ".join(rng.choice(WORDS, 20))
    label = int(model([text]).argmax())
    for attack in PWWS(table, pos_filter=False, retry=True), Genetic(table, generations=2):
        fast, plain = (
            attack.attack(m, text, label, max_swaps=3, rng=0) for m in (model, model.__call__)
        )
        assert fast == plain and fast.num_queries > lstm.MANY_COPIES


def test_an_attack_refuses_nan(model):
    model.network.embedding.weight.data[model.ids(["w1"])] = torch.nan
    attack = PWWS(SynonymTable({"w0": ["w1"]}), pos_filter=False)
    with pytest.raises(InputError, match="NaN"):
        attack.attack(model, "w0", int(model(["w0"]).argmax()))
