"""The public surface of whichever `lib` is imported, as JSON.

To pin a release, put its checkout first on PYTHONPATH and run: python surface.py COMMIT
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import re
import sys
import typing
from pathlib import Path

import lib
from lib.runs import command
from lib.runs.files import NOTEBOOKS
from lib.runs.parameters import declared


def public_modules():
    root = Path(lib.__file__).parents[1]
    for path in sorted((root / "lib").rglob("*.py")):
        if re.search(r'^__all__.* = \[\s*"', path.read_text(encoding="utf-8"), re.MULTILINE):
            yield ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def arguments(function):
    """Each argument's name, kind and default."""
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def members(cls):
    """The methods and fields that a class has from this library, with the methods' arguments."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("lib.")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    for name in sorted(names):
        if not name.startswith("_") or name == "__call__":
            member = getattr(cls, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield name, arguments(member) if is_method else None


def names():
    found = {}
    for module in map(importlib.import_module, public_modules()):
        for name in module.__all__:
            thing, full = getattr(module, name), f"{module.__name__}:{name}"
            is_class = inspect.isclass(thing) and not issubclass(thing, Exception)
            found[full] = arguments(thing) if is_class or inspect.isfunction(thing) else None
            if is_class:
                found |= {f"{full}.{member}": given for member, given in members(thing)}
    return found


def code_cells(name):
    """A notebook's code up to its parameters, and the rest."""
    cells = json.loads((NOTEBOOKS / f"{name}.ipynb").read_bytes())["cells"]
    cells = [cell for cell in cells if cell["cell_type"] == "code"]
    end = 1 + ["parameters" in cell["metadata"].get("tags", []) for cell in cells].index(True)
    sources = ["".join(cell["source"]) for cell in cells]
    return "\n".join(sources[:end]), "\n".join(sources[end:])


def choices(kind):
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [choice for part in typing.get_args(kind) for choice in choices(part)]


def notebooks():
    """Each parameter's default, and the values that it lists."""
    found = {}
    for path in sorted(NOTEBOOKS.glob("*/*.ipynb")):
        name, namespace = f"{path.parent.name}/{path.stem}", {}
        exec(code_cells(name)[0], namespace)
        for parameter, kind in declared(namespace).items():
            found[f"{name}:{parameter}"] = [namespace[parameter], choices(kind)]
    return json.loads(json.dumps(found))


def flags(parser=None):
    parser = parser or command._parser()
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                yield from flags(inner)
        else:
            for flag in action.option_strings or [action.dest]:
                yield f"{parser.prog} {flag} {action.nargs}"


def as_json(parts):
    """One entry a line."""
    blocks = []
    for part, entries in parts.items():
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
        blocks.append(f' "{part}": {{\n' + ",\n".join(lines) + "\n }")
    return "{\n" + ",\n".join(blocks) + "\n}\n"


if __name__ == "__main__":
    parts = {"names": names(), "notebooks": notebooks(), "flags": dict.fromkeys(flags())}
    Path(__file__).with_name(f"{sys.argv[1]}.json").write_text(as_json(parts), encoding="utf-8")
