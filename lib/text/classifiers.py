"""Base classifiers: anything that maps a list of strings to one row of scores each."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from lib.errors import InputError
from lib.text.outputs import (
    answer_rows,
    answers_in,
    implied_classes,
    is_pipeline,
    own_classes,
    pipeline_answers,
)
from lib.text.words import Copies

Scores = NDArray[np.float64]
Model = Callable[[list[str]], Any]


@runtime_checkable
class ReadsCopies(Protocol):
    """A model that scores `Copies` as it would their strings, without building the strings."""

    def score_copies(self, copies: Copies) -> Any: ...


def as_function(model: Any) -> Any:
    """The scores of a scikit-learn classifier or a pipeline as a function. Anything else stays."""
    if is_pipeline(model):
        return partial(pipeline_answers, model)
    if callable(model) or not hasattr(model, "fit"):
        return model
    if hasattr(model, "predict_proba") or not hasattr(model, "decision_function"):
        return getattr(model, "predict_proba", getattr(model, "predict", None))

    if any(k.endswith("function_shape") and v == "ovo" for k, v in model.get_params().items()):
        raise InputError("This classifier scores pairs of classes. Set its shape to 'ovr'.")

    def margins(texts: list[str]) -> Any:
        found = model.decision_function(texts)
        return softmax(found if found.ndim == 2 else np.outer(found, [0, 1]), axis=1)

    return margins


def scores(model: Model, texts: list[str] | Copies, classes: Sequence[str] = ()) -> Scores:
    """The model's class probabilities. A row that is not a distribution is taken as logits.

    A model may return labels instead. Their columns follow its own classes, or else `classes`.
    """
    if isinstance(texts, Copies) and isinstance(model, ReadsCopies):
        output = model.score_copies(texts)
    else:
        output = as_function(model)(texts.strings() if isinstance(texts, Copies) else texts)
    # A model that returns a tensor has imported torch itself.
    if "torch" in sys.modules and isinstance(output, sys.modules["torch"].Tensor):
        output = output.detach().cpu().double()
    name = getattr(model, "__name__", type(model).__name__)
    if (answers := answers_in(output)) and len(answers) == len(texts):
        known = own_classes(model) or classes or implied_classes(model, answers, name)
        return answer_rows(answers, known, name)
    wanted = (
        f"a label for each text, or a ({len(texts)}, classes) array of scores with at least 2 "
        "classes, such as [1 - p, p]"
    )
    try:
        rows = np.asarray(output, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"The model {name} must return {wanted}; it gave no such numbers."
        ) from None
    if rows.ndim != 2 or len(rows) != len(texts) or rows.shape[1] < 2:
        raise InputError(f"The model {name} must return {wanted}; it gave shape {rows.shape}.")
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
