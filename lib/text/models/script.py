"""Running a user's file as its author did: as a script.

Three things differ here, and each is put right while the file runs. A notebook or a server has an
event loop running. `__main__` is our module and not theirs. And `import lib` finds our package.
"""

import asyncio
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

_OUR_LIB = Path(__file__).resolve().parents[2]
_thread = threading.local()


def _spare_loop() -> asyncio.AbstractEventLoop:
    """The same loop for each call in a thread, since a model's clients are tied to theirs."""
    if not hasattr(_thread, "loop") or _thread.loop.is_closed():
        _thread.loop = asyncio.new_event_loop()
    return _thread.loop


@contextmanager
def _no_running_loop() -> Iterator[None]:
    """Set a kernel's or a server's event loop aside, because `asyncio.run` refuses to nest.

    Another thread would do too, but there a model could set no signal handler, and Ctrl-C would
    not reach it.
    """
    if (loop := asyncio._get_running_loop()) is None:
        yield
        return
    with ExitStack() as restore:
        if task := asyncio.current_task():
            asyncio._leave_task(loop, task)
            restore.callback(asyncio._enter_task, loop, task)
        restore.callback(asyncio.set_event_loop, loop)
        restore.callback(asyncio._set_running_loop, loop)
        asyncio._set_running_loop(None)
        asyncio.set_event_loop(_spare_loop())
        yield


def call(function: Callable[[], object]) -> object:
    """What `function` returns. It may run an event loop, or be an `async def`."""
    with _no_running_loop():
        result = function()
        return _spare_loop().run_until_complete(result) if inspect.isawaitable(result) else result


@contextmanager
def standing_in(module: ModuleType, name: str) -> Iterator[None]:
    """Let `module` be the one that `import name` finds."""
    before = sys.modules.get(name)
    sys.modules[name] = module
    try:
        yield
    finally:
        sys.modules.pop(name, None)
        if before is not None:
            sys.modules[name] = before


def _has_own_lib(folder: Path) -> bool:
    holds_code = (folder / "lib.py").is_file() or any((folder / "lib").glob("*.py"))
    return holds_code and (folder / "lib").resolve() != _OUR_LIB


def _take_out_lib() -> dict[str, ModuleType]:
    """Make Python forget that it has imported `lib`, and return the modules that it forgets."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] == "lib"]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _first_on_path(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        if str(folder) in sys.path:
            sys.path.remove(str(folder))


@contextmanager
def _their_lib(folder: Path) -> Iterator[None]:
    """Let `import lib` find the one in `folder`."""
    ours = _take_out_lib()
    if not any((folder / name).is_file() for name in ("lib.py", "lib/__init__.py")):
        # A folder with no __init__.py would lose to our package, whatever the order of the path.
        sys.modules["lib"] = ModuleType("lib")
        sys.modules["lib"].__path__ = [str(folder / "lib")]
    try:
        with _first_on_path(folder):
            yield
    finally:
        _take_out_lib()
        sys.modules.update(ours)


def run_file(path: Path) -> ModuleType:
    """Run the file, all but its `if __name__ == "__main__"` block.

    Meanwhile it stands in for `__main__`, where a pickle looks for the functions of the script
    that wrote it. Its neighbours come first on the path, and afterwards last.
    """
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    code = compile(path.read_bytes(), path, "exec")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with ExitStack() as stack:
        if home := next(filter(_has_own_lib, [path.parent, Path.cwd()]), None):
            stack.enter_context(_their_lib(home))
        stack.enter_context(_first_on_path(path.parent))
        stack.enter_context(standing_in(module, path.stem))
        stack.enter_context(standing_in(module, "__main__"))
        call(lambda: exec(code, vars(module)))
    return module


def explained(error: BaseException, path: Path) -> str:
    """An error of the user's code, with the remedy if it comes from how we run that code."""
    said = " ".join(f"{type(error).__name__}: {error}".split())
    if not isinstance(error, ImportError | AttributeError):
        return said
    # The module that could not be found, or that lacks a name.
    module = error.name if isinstance(error, ImportError) else getattr(error.obj, "__name__", None)
    if str(module).partition(".")[0] == "lib":
        return (
            f"{said}. dpbook's own package is also named lib. To use yours, keep it beside "
            f"{path.name} and import from it only at the top of files, or rename it."
        )
    # pickle raises an AttributeError of its own, which names no attribute.
    if isinstance(error, AttributeError) and (module == path.stem or error.name is None):
        return (
            f"{said}. If that name is in a pickle, note that a pickle holds only the names of "
            f"functions and classes. Define or import that one in {path.name}, above the line "
            "that loads the pickle."
        )
    return said
