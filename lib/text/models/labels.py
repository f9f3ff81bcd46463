"""Labels as people type them: `Pos` and `pos` are one label, and so are `1` and `1.0`."""

import re
import unicodedata
from collections.abc import Iterable

from lib.errors import InputError

__all__: list[str] = []


def label_key(label: str) -> tuple[int, float, str]:
    """Equal for two spellings of a label. Numbers sort by value, before words."""
    label = unicodedata.normalize("NFKC", label).strip().removesuffix(".")
    if re.fullmatch(r"[-+]?\d{1,15}([.,]0+|\.\d+)?", label):
        return (0, float(label.replace(",", ".")), "")
    return (1, 0.0, label.casefold())


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """The distinct labels in the order of a model's columns.

    >>> sorted_labels(["10", "9", "9"]), sorted_labels(["pos", "neg"])
    (['9', '10'], ['neg', 'pos'])
    """
    return sorted(set(labels), key=lambda label: (label_key(label), label))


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
