"""A pytest plugin that collects the tests once, and then tries each mutant in a forked process."""

import functools
import gc
import importlib
import inspect
import os
import shutil
import signal
import sys
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from mutants import Mutant

#: The exit statuses of a forked process. Any other is a fault of this runner's.
VERDICTS = {0: "survived", 10: "killed", -signal.SIGPROF: "timed out"}
SCRATCH = Path("scratch")


def _function(value):
    if isinstance(value, functools.cached_property):
        return value.func
    return inspect.unwrap(value.fget if isinstance(value, property) else value)


def _load(path: str, source: str) -> tuple[dict, dict]:
    """The names of the live module, and those that `source` defines."""
    live = vars(importlib.import_module(path.removesuffix(".py").replace("/", ".")))
    exec(compile(source, live["__file__"], "exec"), new := {"__name__": live["__name__"]})
    return live, new


def _graft(owner: str, live: dict, new: dict) -> None:
    """Change `owner` in place, so that whatever has imported it sees the change."""
    *outer, name = owner.split(".")
    if outer:
        live, new = vars(live[outer[0]]), vars(new[outer[0]])
        if name in live.get("__dataclass_fields__", ()):
            name = "__init__"
        elif name in live.get("_fields", ()):
            name = "__new__"
    if inspect.isfunction(function := _function(live.get(name))):
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            setattr(function, part, getattr(_function(new[name]), part))
        getattr(live[name], "cache_clear", lambda: None)()
        return
    modules = [vars(m) for key, m in sys.modules.items() if key.startswith(("lib.", "tests."))]
    for constant in filter(str.isupper, new):  # all, since one may be made from another
        for names in [live, *(m for m in modules if m.get(constant, m) is live[constant])]:
            names[constant] = new[constant]


class Runner:
    def __init__(self, mutants: list[Mutant]) -> None:
        self.mutants, self.verdicts, self.forked = mutants, {}, False
        self.seconds, self.reaching = {}, defaultdict(dict)
        self.kills = defaultdict(Counter)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if self.forked and call.excinfo:
            os._exit(10)

    def pytest_runtestloop(self, session):
        # The unchanged code is grafted too, so that a fault in grafting cannot pass for a kill.
        load = functools.cache(lambda path: _load(path, Path(path).read_text()))
        for path, owner in dict.fromkeys(mutant[:2] for mutant in self.mutants):
            assert Path(load(path)[0]["__file__"]).samefile(path)
            _graft(owner, *load(path))
        for item in session.items:
            self._trace(item)
        if not session.testsfailed:
            gc.freeze()
            for i, mutant in enumerate(self.mutants):
                if not i or mutant.path != self.mutants[i - 1].path:
                    print(f"\n{mutant.path}", end=" ", flush=True)
                self.verdicts[mutant] = self._try(mutant)
        return True

    def _trace(self, item) -> None:
        """Run a test on the unchanged code, to learn its time and the lines that it reaches."""
        paths = {str(Path(path).absolute()): path for path in {m.path for m in self.mutants}}
        lines = set()

        def trace(frame, *_):
            if frame.f_code.co_filename in paths:
                lines.add((frame.f_code, frame.f_lineno))
                return trace
            return None

        start = time.process_time()
        sys.settrace(trace)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        sys.settrace(None)
        self.seconds[item] = time.process_time() - start
        for code, line in lines:
            path = paths[code.co_filename]
            for key in (path, (path, code.co_qualname.split(".<locals>")[0]), (path, line)):
                self.reaching[key][item] = None

    def _tests(self, mutant: Mutant) -> list:
        """The tests that reach the mutant: first the quick, the varied, and those that kill.

        No test reaches the line of a default or of a constant. Its function or its file stands in.
        """
        at_line = {item: None for n in mutant.lines for item in self.reaching[mutant.path, n]}
        seen, cost = Counter(), {}
        for item in at_line or self.reaching[mutant[:2]] or self.reaching[mutant.path]:
            seen[item.function] += 1
            chance = self.kills[mutant[:2]][item] + 0.2 / seen[item.function]
            cost[item] = self.seconds[item] / chance
        return sorted(cost, key=cost.get)

    def _try(self, mutant: Mutant) -> str:
        tests, (read, write) = self._tests(mutant), os.pipe()
        for used in SCRATCH.iterdir():
            shutil.rmtree(used) if used.is_dir() and not used.is_symlink() else used.unlink()
        if not (child := os.fork()):
            try:
                self._run(mutant, tests, write)
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)
        os.close(write)
        with os.fdopen(read, "rb") as pipe:
            started = len(pipe.read())
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status not in VERDICTS:
            raise RuntimeError(f"Status {status} from {mutant.name}")
        if status and started:
            self.kills[mutant[:2]][tests[started - 1]] += 1
        return VERDICTS[status]

    def _run(self, mutant: Mutant, tests: list, pipe: int) -> None:
        self.forked = True
        try:
            names = _load(mutant.path, mutant.source)
        except Exception:  # the mutant cannot be imported
            os._exit(10)
        _graft(mutant.owner, *names)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        for item in tests:
            os.write(pipe, b".")
            # The limit is on processor time, so a busy machine does not change a verdict.
            signal.setitimer(signal.ITIMER_PROF, 1 + 5 * self.seconds[item])
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
