"""Models that return labels, in the Python functions."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lib.errors import InputError
from lib.text import PWWS, MaskNoise, SmoothedClassifier, SynonymTable
from lib.text.classifiers import scores


def returning(*outputs, classes=None):
    """A model that gives each of `outputs` in turn."""
    left = list(outputs)

    def model(texts):
        return left.pop(0)

    model.classes = classes
    return model


def entries(**values):
    return [{"label": label, "score": score} for label, score in values.items()]


@pytest.mark.parametrize(
    "output",
    [
        ["pos", "neg"],
        ["POSITIVE", "Negative"],
        np.array(["pos", "neg"]),
        pd.Series(["pos", "neg"]),
        [{"label": "pos"}, {"label": "neg"}],
        [1, 0],
        [True, False],
        [np.True_, np.False_],
        np.array([1.0, 0.0]),
        torch.tensor([1, 0]),
    ],
)
def test_bare_labels_are_one_hot(output):
    model = returning(output, classes=["neg", "pos"])
    assert scores(model, ["a", "b"]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "row",
    [
        {"label": "POSITIVE", "score": 0.75},
        entries(POSITIVE=0.75),
        entries(POSITIVE=0.75, NEGATIVE=0.25),
        entries(pos=np.log(3) + 2, neg=2),
        {"pos": 0.75, "neg": 0.25},
        {"sequence": "a", "labels": ["pos", "neg"], "scores": [0.75, 0.25]},
    ],
)
def test_labels_with_scores(row):
    found = scores(returning([row], classes=["neg", "pos"]), ["a"])
    assert found == pytest.approx(np.array([[0.25, 0.75]]))


@given(st.dictionaries(st.sampled_from("abcd"), st.floats(-2, 2).map(lambda x: round(x, 3))))
def test_the_top_label_has_the_top_column(row):
    if list(row.values()).count(max(row.values(), default=0)) != 1:
        row = row | {"c": 3.0}
    (found,) = scores(returning([entries(**row)], classes=list("abcd")), ["text"])
    assert "abcd"[found.argmax()] == max(row, key=row.get)
    assert found.min() >= 0 and found.max() <= 1


def test_numbers_are_names_if_the_classes_are_numbers():
    model = returning([1, 3], [0, 1], classes=[1, 2, 3])
    assert scores(model, ["a", "b"]).argmax(axis=1).tolist() == [0, 2]
    with pytest.raises(InputError, match="label '0', which is not among"):
        scores(model, ["a", "b"])


@pytest.mark.parametrize(
    ("first", "row", "then"),
    [(entries(c=0.75, b=0.25), [0.25, 0.75], entries(a=0.75, b=0.25)), (1, [0, 1], 2)],
)
def test_with_no_classes_a_column_never_changes_its_label(first, row, then):
    model = returning([first], [then])
    assert scores(model, ["a"]).tolist() == [row]
    with pytest.raises(InputError, match="not among"):
        scores(model, ["a"])


@pytest.mark.parametrize(
    ("row", "classes", "cause"),
    [
        ("pos", None, "List all its labels"),
        (entries(a=0.5, b=0.3), None, "List all its labels"),
        (entries(pos=0.1), ["neg", "pos"], "answer is unclear"),
        (entries(negative=0.9, negligible=0.1), ["neg", "pos"], "two labels for one class"),
    ],
)
def test_a_doubtful_answer_is_refused(row, classes, cause):
    with pytest.raises(InputError, match=cause):
        scores(returning([row], classes=classes), ["a"])


def test_labels_get_the_certificate_and_the_attack_that_scores_do():
    def scored(texts):
        return [[0.2, 0.8] if "good" in text else [0.6, 0.4] for text in texts]

    def named(texts):
        return ["pos" if "good" in text else "neg" for text in texts]

    named.classes = ["neg", "pos"]
    smoothed = [SmoothedClassifier(model, MaskNoise(mask_rate=0.8)) for model in (scored, named)]
    one, other = (each.certify("good " * 30, max_swaps=2, rng=0) for each in smoothed)
    assert one == other and (one.prediction, one.radius) == (1, 2)
    attack = PWWS(SynonymTable({"good": ["fine"]}), pos_filter=False)
    assert attack.attack(named, "a good film", 1).result_type == "Successful"
