"""Settings as users give them: typed, converted from text, and checked once, when they are made.

The command, papermill and YAML pass `1e-6` and `false` as text, so each type converts or refuses.
The types have plain names because papermill cannot read dots, quotes or `|` in an annotation.
"""

import difflib
import warnings
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lib.errors import InputError

# `schema` is one of our settings, and a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema"')


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    # pydantic would read a NumPy integer as a float, and lose the last digits of a large seed.
    return int(value) if isinstance(value, Integral) else value


def _listed(value: object) -> object:
    """`-p` cannot pass a list, so accept `1,2`, `[1, 2]` and a lone value."""
    if isinstance(value, str):
        return [item.strip().strip("'\"") for item in value.strip().strip("[]").split(",")]
    return value if isinstance(value, list | tuple) else [value]


T = TypeVar("T")
_Number = BeforeValidator(_no_flag)

Profile = Literal["quick", "paper"]
Count = Annotated[int, Field(ge=1), _Number]
Whole = Annotated[int, Field(ge=0), _Number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _Number]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _Number]
Probability = Annotated[float, Field(gt=0, lt=1, allow_inf_nan=False), _Number]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), _Number]
Name = Annotated[str, Field(min_length=1)]
Many = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
Maybe = Annotated[T | None, "may be left out"]


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, list(known), n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise InputError(f"Unknown parameter {name!r}. {hint}")


class Settings(BaseModel):
    """Subclass it with a field for each setting. The docstring under a field is its line of help.

    A bad value raises `InputError`. `model_fields_set` names the settings that were given.

    >>> class Noise(Settings):
    ...     sigma: Positive = 1.0
    >>> Noise(sigma="1e-2").sigma
    0.01
    >>> Noise(sigma=0)
    Traceback (most recent call last):
    lib.errors.InputError: Parameter sigma cannot be 0: it should be greater than 0.
    """

    model_config = ConfigDict(
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )

    def __init__(self, /, **given: Any) -> None:
        refuse_unknown(given, type(self).model_fields)
        try:
            super().__init__(**given)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if not first["loc"]:  # a rule about several settings, in its own words
                raise InputError(reason) from None
            name = str(first["loc"][0])
            reason = reason.replace("Input should", "it should", 1)
            raise InputError(f"Parameter {name} cannot be {given.get(name)!r}: {reason}.") from None

    @classmethod
    def choices(cls) -> dict[str, dict[str, str]]:
        """For each setting that chooses among named things, a line of help on each."""
        return {}
