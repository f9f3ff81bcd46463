import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.errors import InputError
from lib.text import Text
from lib.text.words import Copies, fold, is_word, match_case

AWKWARD = st.text(st.sampled_from("aB1 -'’_.\u0301\ufe0fßİı好<") | st.characters(), max_size=12)


def test_contractions_compounds_and_other_scripts():
    assert Text("I can't stand this well-worn plot").words[1::3] == ["can't", "well-worn"]
    text = Text(">>> fine <br /><br /> 3×4 naïve 好 🙂")
    assert text.words == ["fine", "br", "br", "3", "4", "naïve", "好"]
    assert text.swap({0: "good", 5: "simple"}) == ">>> good <br /><br /> 3×4 simple 好 🙂"


def test_edits_go_by_offset_and_keep_case():
    text = Text("GREAT film. Great cast. A great end")
    assert text.offsets[:3] == [0, 6, 12]
    assert text.swap({2: "fine"}) == "GREAT film. Fine cast. A great end"
    assert text.swap({0: "fine", 4: "one"}) == "FINE film. Great cast. One great end"


@pytest.mark.parametrize("position", [-1, 2])
def test_a_swap_outside_the_text(position):
    with pytest.raises(InputError, match="2 words"):
        Text("good film").swap({position: "x"})


@settings(derandomize=True, max_examples=300, deadline=None)
@given(AWKWARD, AWKWARD)
def test_a_swap_never_changes_the_split(string, other):
    text = Text(string)
    assert text.swap({}) == string
    for new in Text(other).folded:
        assert is_word(new)
        assert fold(new) == new
        for i, old in enumerate(text.words):
            assert fold(match_case(new, like=old)) == new
            swapped = Text(text.swap({i: new}))
            assert swapped.folded == [*text.folded[:i], new, *text.folded[i + 1 :]]
            assert swapped.gaps([i]) == text.gaps([i])


@pytest.mark.parametrize("word", ["café", "başarılı", "straße", "σοφός", "iyi"])
def test_folding_ignores_case_and_unicode_form(word):
    spellings = [word.upper(), word.title(), word.replace("i", "İ")]
    spellings += [unicodedata.normalize("NFD", spelling) for spelling in spellings]
    assert {folded for spelling in spellings for folded in Text(spelling).folded} == {fold(word)}


def test_copies_as_strings():
    copies = Copies(Text("a, b! c"), [0, 2], ["x", "y", "z"], np.array([[0, 2], [1, 1]]))
    assert copies.strings() == ["x, b! z", "y, b! y"]


def test_ascii_is_split_as_any_other_text():
    rng = np.random.default_rng(0)
    alphabet = [*map(chr, range(128)), *"aB1-'" * 20]
    for _ in range(500):
        string = "".join(alphabet[i] for i in rng.integers(len(alphabet), size=12))
        plain, other = Text(string), Text(string + "🙂")
        assert (plain.folded, plain.offsets) == (other.folded, other.offsets)
        assert all(map(string.startswith, plain.words, plain.offsets))
