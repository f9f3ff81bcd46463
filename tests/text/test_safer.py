import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from lib.data import load_glove
from lib.errors import InputError
from lib.text import SaferNoise, SynonymTable, Text
from lib.text.synonyms import WordNetTable

CHAIN = ["good", "great", "terrific", "awesome", "awful", "terrible", "bad", "poor"]
TABLE = SynonymTable({a: [b] for a, b in pairwise(CHAIN)} | {"film": ["zzq"]})


def test_a_small_component_is_one_set_and_a_large_one_gives_nearest_words():
    noise = SaferNoise(TABLE, set_size=4)
    assert noise.perturbations("film") == noise.perturbations("zzq") == {"film", "zzq"}
    words, vectors = load_glove()
    inside = vectors[[words.index(word) for word in CHAIN]]
    for word, distances in zip(CHAIN, cdist(inside, inside, "cosine"), strict=True):
        assert noise.perturbations(word) == {CHAIN[i] for i in distances.argsort()[:4]}


def test_draws_are_uniform_and_folded():
    noise = SaferNoise(TABLE, set_size=3)
    drawn = Counter(noise.sample(Text("GOOD Film, Cast"), 3000, np.random.default_rng(0)).strings())
    firsts = noise.perturbations("good")
    assert set(drawn) == {f"{a} {b}, Cast" for a in firsts for b in ("film", "zzq")}
    assert stats.chisquare(list(drawn.values())).pvalue > 0.001


def test_the_tradeoff_takes_the_least_overlaps():
    noise = SaferNoise(TABLE, set_size=5)
    sets = [noise.perturbations(word) for word in CHAIN]
    least = sorted(len(a & b) / 5 for a, b in pairwise(sets))
    assert least[0] < 1
    for r in range(4):
        found = noise.tradeoff(Text(" ".join(CHAIN)), r)(0.01)
        assert found == pytest.approx(max(0, np.prod(least[:r]) - 0.01))


def test_a_word_that_wordnet_knows_on_demand_is_covered(monkeypatch):
    monkeypatch.setattr(WordNetTable, "links", lambda self: {"film": ()})
    noise = SaferNoise(WordNetTable())
    assert noise.perturbations("movies") == noise.perturbations("film")
    assert (noise.overlap("film"), noise.overlap("dogs"), noise.overlap("the")) == (1, 0, 1)


def test_format_version_1(tmp_path):
    noise = SaferNoise(SynonymTable({"good": ["fine", "great"]}), set_size=2)
    noise.save(path := tmp_path / "noise.json")
    stored = {"format": "dpbook-safer-noise", "format_version": 1, "set_size": 2}
    stored |= {"synonyms": {"good": ["fine", "great"]}, "sets": "309bdba88f097ca8"}
    assert json.loads(path.read_text()) == stored
    assert SaferNoise.load(path).perturbations("fine") == noise.perturbations("fine")
    path.write_text(json.dumps(stored | {"set_size": 3}))
    with pytest.raises(InputError, match="does not give the sets"):
        SaferNoise.load(path)
