import itertools

import numpy as np
import pytest

from lib.data import load_imdb
from lib.text import SynonymTable, Text, build_classes, load_synonyms


def test_a_table_of_classes_is_kept_whatever_its_size():
    groups = [tuple(sorted(f"w{i}" for i in range(30))), ("x", "y")]
    table = SynonymTable({word: group for group in groups for word in group})
    assert build_classes(table, max_size=3).groups == groups


def test_a_short_one_way_chain_is_one_class():
    assert build_classes(SynonymTable({"a": ["b"], "b": ["c"]})).groups == [("a", "b", "c")]


def test_a_long_chain_is_cut_between_its_least_alike_words():
    chain = ["excellent", "superb", "terrible", "horrible"]
    table = SynonymTable({a: [b] for a, b in itertools.pairwise(chain)})
    groups = build_classes(table, max_size=3).groups
    assert groups == [("excellent", "superb"), ("horrible", "terrible")]


@pytest.mark.parametrize("seed", range(5))
def test_classes_are_small_and_do_not_depend_on_the_order_of_the_table(seed):
    rng = np.random.default_rng(seed)
    links = [(f"w{i}", [f"w{j}" for j in rng.integers(40, size=3)]) for i in range(40)]
    groups = build_classes(SynonymTable(dict(links)), max_size=5).groups
    assert groups == build_classes(SynonymTable(dict(links[::-1])), max_size=5).groups
    assert 2 < max(map(len, groups)) <= 5


def test_wordnet_classes_are_as_large_as_the_papers():
    table = load_synonyms()
    classes = build_classes(table)
    words = [word for text in load_imdb()[1]["text"] for word in Text(text).folded]
    assert classes.coverage(table, words).mean_class_size >= 3.5
    assert classes.coverage(table, set(words)).mean_class_size >= 3.5
    assert "movie" in classes("film")
    assert "bad" not in classes("good")
