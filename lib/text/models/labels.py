"""Labels as people type them: `Pos` and `pos` are one label, and so are `1` and `1.0`."""

from collections.abc import Iterable

from lib.errors import InputError
from lib.text.outputs import Answer, against_and_for, column_of, is_number, label_key


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """The distinct labels in the order of a model's columns.

    >>> sorted_labels(["10", "9", "9"]), sorted_labels(["pos", "neg"])
    (['9', '10'], ['neg', 'pos'])
    """
    return sorted(set(labels), key=lambda label: (label_key(label), label))


def aligned(labels: list[str], own: list[str]) -> list[str]:
    """The data's labels in the order of a model's `own`: by name if they can be, else in order.

    >>> aligned(["hate", "normal"], ["not hate", "hate"])
    ['normal', 'hate']
    """
    # "1" may be the first of the data's labels and the second of the model's.
    if len(labels) != len(own) or any(map(is_number, own)):
        return labels
    columns = [column_of(name, labels) for name in own]
    named = [i if columns.count(i) == 1 else None for i in columns]
    others = (label for i, label in enumerate(labels) if i not in named)
    return [next(others) if i is None else labels[i] for i in named]


def likely_classes(answers: list[Answer], labels: list[str], name: str) -> list[str]:
    """The classes of a model that gave these `answers` on data that has these `labels`.

    >>> likely_classes([{"POSITIVE": 0.9}], ["neg", "pos"], "f")
    ['neg', 'pos']
    >>> likely_classes([{"0": 1}, {"1": 1}], ["1", "2"], "f")
    ['0', '1']
    >>> likely_classes([{"spam": 0.9}, {"spam": 0.1}], ["0", "1"], "f")
    ['not spam', 'spam']
    """
    seen = {label for answer in answers for label in answer}
    if len(seen) == 1 and len(labels) == 2 and min(min(a.values()) for a in answers) < 0.5:
        return against_and_for(*seen)
    for prefix in (None, "", "LABEL_"):
        classes = labels if prefix is None else [f"{prefix}{i}" for i in range(len(labels))]
        columns = [column_of(label, classes) for label in seen]
        if None not in columns and len(set(columns)) == len(seen):
            return classes
    if len(seen) < len(labels):
        raise InputError(
            f"The model {name} returns the labels {sorted_labels(seen)[:10]}, but the data's are "
            f"{labels[:10]}. Have it return those, or list its own in its attribute `classes`."
        )
    return sorted_labels(seen)


def training_labels(labels: Iterable[object], *, n_texts: int) -> list[str]:
    """The labels as strings, if a model can be trained on them."""
    names = [str(label) for label in labels]
    if n_texts != len(names):
        raise InputError(f"There are {n_texts} texts but {len(names)} labels.")
    classes = sorted_labels(names)
    if len(classes) < 2:
        raise InputError(
            f"Training needs at least two different labels; these rows have {classes}."
        )
    return names
