"""Labels, with or without scores, as rows of probabilities.

Votes are counted by column, so a label must get the same column in every call. The columns
therefore come from the model's `classes`, and never from the labels that one batch happens to hold.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import TYPE_CHECKING, TypeGuard, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from lib.errors import InputError

if TYPE_CHECKING:
    from transformers import PretrainedConfig, TextClassificationPipeline

#: What a model says of one text: some labels, each with its score. A bare label scores 1.
Answer = dict[str, float]

_NAME_THEM = "List all its labels in order, in its attribute `classes` or with -p classes."
#: The labels that each model with no `classes` gave first. They fix its columns for later calls.
_first_labels: WeakKeyDictionary[object, list[str]] = WeakKeyDictionary()


def label_key(label: str) -> tuple[int, float, str]:
    """Equal for two spellings of a label. Numbers sort by value, before words."""
    label = unicodedata.normalize("NFKC", label).strip().removesuffix(".")
    if re.fullmatch(r"[-+]?\d{1,15}([.,]0+|\.\d+)?", label):
        return (0, float(label.replace(",", ".")), "")
    return (1, 0.0, label.casefold())


def is_number(label: str) -> bool:
    return label_key(label)[0] == 0


def column_of(label: str, classes: Sequence[str]) -> int | None:
    """The class that a model's label names. If no class is a number, a number is an index.

    >>> [column_of(label, ["neg", "pos"]) for label in ("POSITIVE", "0", "True", "neutral")]
    [1, 0, 1, None]
    >>> column_of("1", ["1", "2"]), column_of("0", ["1", "2"])
    (0, None)
    """
    if label in classes:
        return classes.index(label)
    key = label_key(label)
    keys = [label_key(name) for name in classes]
    if key in keys:
        return keys.index(key)
    if label in ("False", "True"):
        return column_of(str(int(label == "True")), classes)
    if is_number(label):
        is_index = key[1] in range(len(classes)) and not any(map(is_number, classes))
        return int(key[1]) if is_index else None
    # A label may begin with a class's name, as POSITIVE does with pos.
    begun = [i for i, (*_, word) in enumerate(keys) if len(word) >= 3 and key[2].startswith(word)]
    return begun[0] if len(begun) == 1 else None


def is_pipeline(model: object) -> TypeGuard["TextClassificationPipeline"]:
    """Whether it is a text classification pipeline. This does not import transformers."""
    return any(kind.__name__ == "TextClassificationPipeline" for kind in type(model).__mro__)


def against_and_for(label: str) -> list[str]:
    """The two classes of a single logit."""
    return [f"not {label}", label]


def head_classes(config: "PretrainedConfig") -> list[str]:
    """The classes of a Hugging Face head."""
    by_column = cast(dict[int, object], config.id2label)
    labels = [str(by_column[i]) for i in range(len(by_column))]
    return labels if len(labels) > 1 else against_and_for(labels[0])


def require_classifier(config: "PretrainedConfig", name: str) -> None:
    if config.problem_type == "regression":
        raise InputError(
            f"The model {name} is a regression, so its outputs are not classes. Write a function "
            "that turns them into labels or probabilities, and give that as file.py:name."
        )


def pipeline_answers(pipeline: "TextClassificationPipeline", texts: list[str]) -> object:
    """The scores of all its labels, however many it was set up to return."""
    config = pipeline.model.config
    require_classifier(config, str(config.name_or_path))
    if config.num_labels != 1:
        return pipeline(list(texts), top_k=None, truncation=True)
    found = pipeline(list(texts), top_k=None, truncation=True, function_to_apply="sigmoid")
    return [[1 - only["score"], only["score"]] for (only,) in cast(list[list[dict]], found)]


def model_name(model: object) -> str:
    return getattr(model, "__name__", type(model).__name__)


def own_classes(model: object) -> list[str]:
    """The labels that a model gives to its columns, if it does."""
    owner = getattr(model, "__self__", model)
    if is_pipeline(owner):
        return head_classes(owner.model.config)
    own = getattr(owner, "classes_", getattr(owner, "classes", None))
    return [str(label) for label in own] if isinstance(own, list | tuple | np.ndarray) else []


def _answer(row: object) -> Answer:
    match row:
        case str() | np.bool_():
            return {str(row): 1.0}
        case Real() if float(row).is_integer():
            return {str(row): 1.0}
        case {"label": label, "score": score}:
            return {str(label): float(score)}
        case {"label": label}:
            return {str(label): 1.0}
        case {"labels": labels, "scores": values}:
            return dict(zip(map(str, labels), map(float, values), strict=True))
        case Mapping() if row:
            return {str(label): float(value) for label, value in row.items()}
        case [Mapping(), *_]:
            return {label: value for entry in row for label, value in _answer(entry).items()}
    raise TypeError("this row holds no label")


def answers_in(output: object) -> list[Answer]:
    """The answer for each text, or an empty list if `output` is anything but labels.

    >>> answers_in(["spam", {"label": "ham", "score": 0.9}]), answers_in([[0.1, 0.9]])
    ([{'spam': 1.0}, {'ham': 0.9}], [])
    """
    if getattr(output, "ndim", None) == 1 and hasattr(output, "tolist"):
        output = output.tolist()
    try:
        return [_answer(row) for row in output] if isinstance(output, list | tuple) else []
    except (TypeError, ValueError):
        return []


def implied_classes(model: object, answers: list[Answer], name: str) -> list[str]:
    """For a model with no `classes`: 0 and 1, or the labels of a whole distribution, sorted."""
    first = answers[0]
    if len(first) == 1 and column_of(next(iter(first)), ["0", "1"]) is not None:
        labels = ["0", "1"]
    elif len(first) > 1 and abs(sum(first.values()) - 1) < 1e-3:
        labels = sorted(first, key=label_key)
    else:
        labels = []
    with suppress(TypeError):  # raised for a model that cannot be a key
        if known := _first_labels.get(model) or labels:
            return _first_labels.setdefault(model, known)
    raise InputError(f"The model {name} returns labels, such as {list(first)[:3]}. {_NAME_THEM}")


def _probabilities(given: dict[int, float], classes: Sequence[str], name: str) -> list[float]:
    """A row whose largest entry is that of `given`. The classes that it lacks share the rest."""
    values = np.array(list(given.values()))
    if not np.isfinite(values.max()):
        raise InputError(f"The model {name} returned NaN or an infinite score.")
    if list(given) == [1] and list(classes) == against_and_for(classes[1]):
        return [1 - given[1], given[1]]
    if len(classes) == 2 and len(given) == 1 and values[0] < 0.5:
        raise InputError(
            f"The model {name} gave one of two labels, with a score under 0.5, so its answer is "
            "unclear. Return a score for each label, such as [1 - p, p] for a single logit."
        )
    if values.min() < 0 or not 0 < values.max() <= 1:
        values = softmax(values)
    rest = max(1 - values.sum(), 0) / max(len(classes) - len(given), 1)
    row = np.full(len(classes), min(rest, np.nextafter(values.min(), 0)))
    row[list(given)] = values
    return row.tolist()


def answer_rows(answers: list[Answer], classes: Sequence[str], name: str) -> NDArray[np.float64]:
    """An (n, classes) array. A bare label gives a one-hot row.

    >>> answer_rows([{"b": 1.0}, {"c": 0.5}], ["a", "b", "c"], "model").tolist()
    [[0.0, 1.0, 0.0], [0.25, 0.25, 0.5]]
    """
    columns = {}
    for label in sorted({label for answer in answers for label in answer}):
        if (column := column_of(label, classes)) is None:
            raise InputError(
                f"The model {name} returned the label {label!r}, which is not among "
                f"{list(classes[:10])}. {_NAME_THEM}"
            )
        columns[label] = column
    rows = []
    for answer in answers:
        given = {columns[label]: value for label, value in answer.items()}
        if len(given) < len(answer):
            raise InputError(f"The model {name} has two labels for one class. {_NAME_THEM}")
        rows.append(_probabilities(given, classes, name))
    return np.array(rows)
