from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch

from lib.errors import InputError
from lib.text import (
    BagOfWordsClassifier,
    Ball,
    BoundedClassifier,
    CNNClassifier,
    Guard,
    SynonymTable,
    VoteModel,
)
from lib.text.smoothing import Certificate
from lib.text.vote import FULL

VOTES = VoteModel(["no", "yes"], FULL * np.eye(2, dtype=int), ["neg", "pos"], [0, 0])


class Contrary:
    """The worst model to guard: it always disagrees. It notes what it is asked."""

    def __init__(self, certified):
        self.certified, self.asked = certified, []

    def __call__(self, texts):
        self.asked += texts
        return np.eye(len(self.certified.classes))[self.certified(texts).argmin(axis=1)]


@pytest.mark.parametrize("threshold", [0, 1, 1.5])
def test_no_edit_within_the_radius_reaches_the_model_and_one_more_does(threshold):
    for yes, no in product(range(8), range(2)):
        guard = Guard(VOTES, model := Contrary(VOTES), threshold=threshold)
        found = guard.certify(text := "yes " * yes + "no " * no, max_swaps=3)
        assert found.prediction == guard.predict(text)
        if abs(yes - no) <= threshold:
            assert found.radius == 0 and model.asked
            continue
        # Order does not matter, and two counts are as many edits apart as the larger change.
        edits = {
            (a, b): max(max(yes - a, 0) + max(no - b, 0), max(a - yes, 0) + max(b - no, 0))
            for a, b in product(range(12), repeat=2)
        }
        for radius, kept in [(found.radius, True), (found.radius + 1, False)]:
            near = ["yes " * a + "no " * b for (a, b), n in edits.items() if n <= radius]
            same = (guard.predict_all(near) == found.prediction).all()
            assert (same and not model.asked) == kept


def test_a_bounded_model_guards_its_whole_ball():
    rng, words, radii = np.random.default_rng(0), list("abcde"), set()
    for _ in range(40):
        bag = BagOfWordsClassifier(words, list("012"), window=9)
        bag.network.single.data = torch.tensor(rng.normal(size=(6, 3)))
        table = SynonymTable({word: rng.choice(words, 1) for word in words})
        bounded = BoundedClassifier(bag, table)
        guard = Guard(bounded, model := Contrary(bounded), threshold=1.0)
        text = " ".join(rng.choice(words, 5))
        found = guard.certify(text, max_swaps=2)
        assert found.prediction == guard.predict(text)
        logits = np.log(bag(list(Ball(table, max_swaps=2).texts(text))))
        (top,), (worst,) = bounded.leads([text], max_swaps=2)
        assert worst == pytest.approx(np.delete(logits[:, [top]] - logits, top, axis=1).min())
        assert (found.radius == 2) == (worst > 1)
        if found.radius:
            near = list(Ball(table, max_swaps=found.radius).texts(text))
            assert (guard.predict_all(near) == found.prediction).all() and not model.asked
        radii.add(found.radius)
    assert radii == {0, 1, 2}


def test_a_text_with_no_swap_must_clear_the_threshold_too():
    bag = BagOfWordsClassifier(["x"], ["0", "1"], window=9)
    bag.network.bias.data[1] = 1
    bounded = BoundedClassifier(bag, SynonymTable({}))
    found = [bounded.certify_all(["good"], max_swaps=3, threshold=t)[0] for t in (0.5, 1, 5)]
    assert [c.radius for c in found] == [3, 0, 0]


def test_a_tie_with_no_swap_is_passed_on_uncertified():
    bounded = BoundedClassifier(BagOfWordsClassifier(["x"], ["0", "1"], window=9), SynonymTable({}))
    found = Guard(bounded, lambda texts: [[0, 1]] * len(texts), threshold=0).certify(
        "x", max_swaps=3
    )
    assert (found.prediction, found.radius) == (1, 0)


@pytest.mark.parametrize("kind", [BagOfWordsClassifier, CNNClassifier])
def test_the_lead_with_no_swap_is_the_models_own(kind):
    torch.manual_seed(0)
    model = kind(list("abc"), list("012"), window=9)
    for weights in model.network.parameters():
        weights.data.normal_(std=0.2)
    texts = ["a b c a", "", "c, c other b a b"]
    top, lead = BoundedClassifier(model, SynonymTable({"a": ["b"]})).leads(texts, max_swaps=0)
    logits = np.log(model(texts))
    assert (top == logits.argmax(axis=1)).all()
    assert lead == pytest.approx(np.diff(np.sort(logits))[:, -1])


def test_no_texts_give_no_answers():
    guard = Guard(VOTES, VOTES, threshold=1)
    assert guard([]).shape == (0, 2) and guard.certify_all([], max_swaps=1) == []


def test_scores_fall_all_the_way_through_the_guard():
    guard = Guard(VOTES, lambda texts: [[0.0, 1.0]] * len(texts), threshold=1)
    found = guard(["yes " * 900, "yes " * 899, "yes yes", "yes"])
    assert (np.diff(found[:, 1]) < 0).all()
    assert found.sum(axis=1) == pytest.approx(1) and found.min() > 0


def test_bad_input_is_refused():
    for bad in [{"threshold": -1}, {"threshold": np.nan}]:
        with pytest.raises(InputError):
            Guard(VOTES, VOTES, **bad)
    with pytest.raises(InputError, match="3 classes"):
        Guard(VOTES, lambda texts: np.ones((len(texts), 3)), threshold=1).predict("")
    with pytest.raises(InputError, match="list of texts"):
        Guard(VOTES, VOTES, threshold=1).certify_all("yes", max_swaps=1)


def test_an_infinite_threshold_is_refused():
    with pytest.raises(InputError, match="finite"):
        Guard(VOTES, VOTES, threshold=np.inf)


#: Each "a" adds one point to the first class's lead. In "p q r", each class loses a duel by a vote.
POINTS = VoteModel(
    list("apqr"),
    np.array([[1, 0, 0], *(FULL * np.roll([2, 1, 0], i) for i in range(3))]),
    list("012"),
    [0, 0, 0],
)


def test_a_deferred_text_gets_the_models_answer_and_no_claim():
    texts = pd.Series(["yes", "no", "yes " * 9], index=[2, 0, 1])
    found = Guard(VOTES, Contrary(VOTES), threshold=1).certify_all(texts, max_swaps=1)
    assert found[:2] == [Certificate(y, radius=0, lower_bound=0.0, sound=True) for y in (0, 1)]
    assert (found[2].prediction, found[2].radius) == (1, 1)


def test_the_model_is_asked_once_about_each_deferred_text():
    texts = [f"text {i}" for i in range(600)]
    Guard(VOTES, model := Contrary(VOTES), threshold=0)(texts)
    assert model.asked == texts


def test_the_smallest_lead_scores_just_above_the_surest_deferred_answer():
    guard = Guard(POINTS, lambda texts: [[1.0, 0.0, 0.0]] * len(texts), threshold=0)
    with np.errstate(all="raise"):
        two, one, tie, cycle = guard(["a a", "a", "", "p q r"])[:, 0]
    assert tie + 0.001 > two > one > tie == cycle


def test_a_guarded_model_may_answer_with_labels():
    guard = Guard(VOTES, lambda texts: ["neg"] * len(texts), threshold=5)
    assert guard(["yes", "yes " * 9]).argmax(axis=1).tolist() == [0, 1]
