"""The check that follows a notebook's parameters cell. papermill only warns of a misspelt name."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import create_model

from lib.settings import Settings, refuse_unknown

S = TypeVar("S", bound=Settings)


def _statements(cells: list[str]) -> Iterator[tuple[str, ast.stmt]]:
    """Each statement that IPython has run, with its cell. It keeps the cells in `In`."""
    for cell in cells:
        with suppress(SyntaxError):
            yield from ((cell, node) for node in ast.parse(cell).body)


def _injected(cells: list[str]) -> list[str]:
    """The names that papermill passed, in a cell of its own."""
    return [
        ast.unparse(node.targets[0])
        for cell, node in _statements(cells)
        if cell.startswith("# Parameters\n") and isinstance(node, ast.Assign)
    ]


def check_parameters(namespace: dict[str, Any]) -> dict[str, Any]:
    """Validate a chapter's annotated names in place, and return them. Call it with `globals()`."""
    # IPython runs a cell one statement at a time, and Python 3.14 keeps only the last annotation.
    annotations = {
        ast.unparse(node.target): ast.unparse(node.annotation)
        for _, node in _statements(namespace["In"])
        if isinstance(node, ast.AnnAssign)
    }
    fields: dict[str, Any] = {
        name: (eval(kind, namespace), ...)
        for name, kind in annotations.items()
        if name in namespace
    }
    refuse_unknown(_injected(namespace["In"]), fields)
    chapter = create_model("Parameters", __base__=Settings, **fields)
    parameters = dict(chapter(**{name: namespace[name] for name in fields}))
    namespace.update(parameters)
    return parameters


def job_settings(kind: type[S], namespace: Mapping[str, Any]) -> S:
    """A job's settings from its notebook: those that papermill passed, or that were edited."""
    fields = kind.model_fields
    edited = [name for name, field in fields.items() if namespace[name] != field.default]
    return kind(**{name: namespace[name] for name in (*edited, *_injected(namespace["In"]))})
