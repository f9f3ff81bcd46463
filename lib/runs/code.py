"""The code that a function can reach, as part of a cache key. Nobody lists modules by hand."""

import ast
import functools
import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_ROOT = Path(__file__).parents[2]
_DOCUMENTED = ast.Module | ast.ClassDef | ast.FunctionDef
#: A longer list or dictionary is data, and is not searched for code.
_FEW = 100
_NOTEBOOK = "__main__"


def _files(module: str) -> list[Path]:
    """The file of one of our modules, or all the files of a package."""
    if module.partition(".")[0] != "lib":
        return []
    path = _ROOT.joinpath(*module.split("."))
    if path.is_dir():
        return sorted(path.rglob("*.py"))
    return [file for file in [path.with_suffix(".py")] if file.exists()]


@functools.cache
def _read(file: Path) -> tuple[str, list[Path]]:
    """A file's code without its comments, docstrings and layout, and the files that it imports."""
    tree = ast.parse(file.read_bytes())
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node):
            del node.body[0]
        elif isinstance(node, ast.Import):
            imported += [found for alias in node.names for found in _files(alias.name)]
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                imported += _files(f"{node.module}.{alias.name}") or _files(node.module or "")
    return ast.dump(tree), imported


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _compiled(function: FunctionType) -> Iterator[str]:
    """What a notebook's function does, whichever cell it was typed in."""
    for code in _nested(function.__code__):
        constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
        constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in constants]
        yield repr([code.co_code, code.co_names, constants])


def _module(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__
    defined = isinstance(thing, type | FunctionType)
    return (thing if defined else type(thing)).__module__ or ""


def _held(thing: Any) -> list[Any]:
    """What `thing` holds that may be code."""
    module = _module(thing)
    ours = module == _NOTEBOOK or module.startswith("lib.")
    if isinstance(thing, dict):
        return list(thing.values()) if len(thing) <= _FEW else []
    if isinstance(thing, list | tuple):
        return [type(thing), *thing] if len(thing) <= _FEW else []
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, property):
        return [thing.fget]
    if isinstance(thing, FunctionType) and ours:
        held = [thing.__defaults__, thing.__kwdefaults__]
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # the variable is not set yet
                held.append(cell.cell_contents)
        if module == _NOTEBOOK:
            names = [name for code in _nested(thing.__code__) for name in code.co_names]
            held += [thing.__globals__.get(name) for name in names]
        return held
    if isinstance(thing, type):
        return [*thing.__bases__, *vars(thing).values()] if module == _NOTEBOOK else []
    if isinstance(thing, ModuleType):
        return []
    if ours:
        return [type(thing), *getattr(thing, "__dict__", {}).values()]
    return [inspect.getattr_static(thing, "__wrapped__", None)]


def code_key(function: Any) -> str:
    """A hash of the code that `function` can reach, and not of the data.

    That is each notebook function that it names, the module of each function or object of `lib`
    that it names or holds, and all that those modules import from `lib`.
    """
    code: set[str] = set()
    seen: dict[int, Any] = {}
    waiting = [function]
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        waiting += _held(thing)
        if isinstance(thing, FunctionType) and _module(thing) == _NOTEBOOK:
            code.update(_compiled(thing))

    files = [file for module in set(map(_module, seen.values())) for file in _files(module)]
    for file in files:
        source, imported = _read(file)
        code.add(source)
        files += [other for other in dict.fromkeys(imported) if other not in files]
    return hashlib.sha256("\n".join(sorted(code)).encode()).hexdigest()[:16]
