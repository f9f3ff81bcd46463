"""Base classifiers: anything that maps a list of strings to one row of scores each."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from lib.errors import InputError
from lib.text.outputs import (
    answer_rows,
    answers_in,
    implied_classes,
    is_pipeline,
    model_name,
    own_classes,
    pipeline_answers,
)
from lib.text.words import Copies

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Scores = NDArray[np.float64]
#: What a model returns is its own affair: `scores` checks it, and turns it into `Scores`.
Model = Callable[[list[str]], object]


@runtime_checkable
class ReadsCopies(Protocol):
    """A model that scores `Copies` as it would their strings, without building the strings."""

    def score_copies(self, copies: Copies) -> Scores: ...


def as_function(model: object) -> Model:
    """The scores of a scikit-learn classifier or a pipeline as a function.

    Anything else is returned as it is, so a caller that doubts it should check that it is callable.
    """
    if is_pipeline(model):
        return partial(pipeline_answers, model)
    if callable(model) or not hasattr(model, "fit"):
        return cast(Model, model)
    if hasattr(model, "predict_proba"):
        return model.predict_proba
    if hasattr(model, "decision_function"):
        return _decision_scores(model)
    return cast(Model, getattr(model, "predict", None))


def _decision_scores(estimator: "BaseEstimator") -> Model:
    """For a classifier with no probabilities, such as an SVM: the softmax of its margins."""
    if any(k.endswith("function_shape") and v == "ovo" for k, v in estimator.get_params().items()):
        raise InputError("This classifier scores pairs of classes. Set its shape to 'ovr'.")

    def margins(texts: list[str]) -> Scores:
        found = estimator.decision_function(texts)
        return softmax(found if found.ndim == 2 else np.outer(found, [0, 1]), axis=1)

    return margins


def scores(model: Model, texts: list[str] | Copies, classes: Sequence[str] = ()) -> Scores:
    """The model's class probabilities. A row that is not a distribution is taken as logits.

    A model may return labels instead. Their columns follow its own classes, or else `classes`.
    """
    output: object
    if isinstance(texts, Copies) and isinstance(model, ReadsCopies):
        output = model.score_copies(texts)
    else:
        output = as_function(model)(texts.strings() if isinstance(texts, Copies) else texts)
    # A model that returns a tensor has imported torch itself.
    if "torch" in sys.modules and isinstance(output, sys.modules["torch"].Tensor):
        output = output.detach().cpu().double()
    name = model_name(model)
    if (answers := answers_in(output)) and len(answers) == len(texts):
        known = own_classes(model) or classes or implied_classes(model, answers, name)
        return answer_rows(answers, known, name)
    return _numeric_scores(model, output, len(texts))


def _numeric_scores(model: Model, output: object, n_texts: int) -> Scores:
    """The probabilities in an `output` that holds no labels, and so must be an array."""
    name = model_name(model)
    wanted = (
        f"a label for each text, or a ({n_texts}, classes) array of scores with at least 2 "
        "classes, such as [1 - p, p]"
    )
    try:
        rows = np.asarray(output, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"The model {name} must return {wanted}; it gave no such numbers."
        ) from None
    if rows.ndim != 2 or len(rows) != n_texts or rows.shape[1] < 2:
        raise InputError(f"The model {name} must return {wanted}; it gave shape {rows.shape}.")
    # An imported model records how many scores it gave when it was first checked.
    usual = getattr(model, "dpbook_n_scores", None) or rows.shape[1]
    if rows.shape[1] != usual:
        raise InputError(f"The model {name} returned {rows.shape[1]} scores, not {usual}.")
    # The maximum is NaN if any entry is. A log-probability of minus infinity is fine.
    if not np.isfinite(rows.max(axis=1)).all():
        raise InputError(f"The model {name} returned NaN or an infinite score.")
    if getattr(model, "dpbook_multi_label", False):  # probabilities that need not add up to 1
        return rows
    total = rows.sum(axis=1, keepdims=True)
    is_distribution = (rows >= 0).all(axis=1, keepdims=True) & (np.abs(total - 1) < 0.01)
    return np.divide(rows, total, out=softmax(rows, axis=1), where=is_distribution)
