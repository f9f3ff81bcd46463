"""Types for a notebook's parameters cell, and the check that follows that cell.

papermill only warns of a misspelt name, and passes `1e-6` from YAML or `false` from `-p` as
strings. So each parameter is annotated, and `check_parameters` converts or refuses. The types
have plain names because papermill's `--help-notebook` cannot read dots, quotes or `|` in an
annotation.
"""

import ast
import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from lib.errors import InputError

__all__: list[str] = []


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _listed(value: Any) -> Any:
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


def one_of(choices: Mapping[str, str]) -> Any:
    """The type of a parameter with these values, each with its line for `dpbook help`."""
    lines = "\n".join(f"{name}: {about}" for name, about in choices.items())
    return Annotated[Literal[tuple(choices)], Field(description=lines)]


def refuse_unknown(given: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise InputError(f"Unknown parameter {name!r}. {hint}")


def convert(values: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    """Return each declared parameter as its type, or raise `InputError` naming the first misfit."""
    converted = {}
    for name, kind in types.items():
        adapter = TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True))
        try:
            converted[name] = adapter.validate_python(values[name])
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            reason = reason.replace("Input should", "it should", 1)
            raise InputError(f"Parameter {name} cannot be {values[name]!r}: {reason}.") from None
    return converted


def _statements(namespace: Mapping[str, Any]) -> Iterator[tuple[str, ast.stmt]]:
    """Each statement that IPython has run, with its cell. It keeps the cells in `In`."""
    for cell in namespace.get("In", []):
        with suppress(SyntaxError):
            yield from ((cell, node) for node in ast.parse(cell).body)


def declared(namespace: dict[str, Any]) -> dict[str, Any]:
    """The type of each annotated name of a notebook, or of some code that `exec` has run."""
    if "In" not in namespace:
        annotate = namespace.get("__annotate__")  # from Python 3.14; 1 asks it for the values
        return annotate(1) if annotate else namespace["__annotations__"]
    # IPython runs a cell one statement at a time, and Python 3.14 keeps only the last annotation.
    annotations = {
        ast.unparse(node.target): ast.unparse(node.annotation)
        for _, node in _statements(namespace)
        if isinstance(node, ast.AnnAssign)
    }
    return {name: eval(kind, namespace) for name, kind in annotations.items() if name in namespace}


def check_parameters(namespace: dict[str, Any]) -> dict[str, Any]:
    """Validate a notebook's parameters in place and return them. Call it with `globals()`.

    The parameters are the annotated names. Those that papermill passed are read from the cell
    that it injects.
    """
    types = declared(namespace)
    for cell, node in _statements(namespace):
        if cell.startswith("# Parameters\n") and isinstance(node, ast.Assign):
            refuse_unknown([ast.unparse(node.targets[0])], types)
    parameters = convert(namespace, types)
    namespace.update(parameters)
    return parameters
