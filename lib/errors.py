"""The one error that means "the input is wrong", as opposed to "the code is", and common checks."""

import math
from numbers import Integral

__all__ = ["InputError"]


class InputError(ValueError):
    """A mistake in a file or a parameter. `dpbook` prints the message and no traceback."""


def require_count(*, least: int = 1, **values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise InputError(f"{name} must be positive and finite, not {value!r}.")


def require_probability(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < 1:
            raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}.")


def require_non_negative(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < math.inf:
            raise InputError(f"{name} must be finite and at least 0, not {value!r}.")


def require_texts(texts: object) -> None:
    if isinstance(texts, str):
        raise InputError("Pass a list of texts, not one string.")
