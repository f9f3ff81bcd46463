import pytest

from lib.errors import InputError
from lib.text import SynonymClasses, SynonymTable


def test_coverage_counts_phrases_as_links_not_kept():
    table = SynonymTable({"good": ["fine", "nice", "not bad"], "film": ["movie"]})
    classes = SynonymClasses([["good", "fine", "okay"]])
    assert classes.coverage(table, ["Good", "good", "film", "the"]) == pytest.approx((7 / 3, 2 / 7))


def test_the_encoding_is_the_same_for_all_neighbours():
    classes = SynonymClasses([["good", "fine"], ["tv", "telly"]])
    texts = [f"A {a} <{b}>" for a in ("GOOD", "Fine", "good") for b in ("TV", "telly")]
    assert set(map(classes.encode, texts)) == {"A fine <telly>"}


@pytest.mark.parametrize("groups", [[["a", "b"], ["B", "c"]], [["a", "b c"]], ["ab"]])
def test_classes_must_be_disjoint_sets_of_words(groups):
    with pytest.raises(InputError):
        SynonymClasses(groups)
