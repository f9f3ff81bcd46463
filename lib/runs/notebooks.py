"""The book's notebooks: finding one, reading its parameters, and executing it."""

import ast
import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from lib.errors import BelowFloor, InputError
from lib.runs.files import NOTEBOOKS
from lib.runs.parameters import convert, declared, refuse_unknown

__all__: list[str] = []

MORE_MEMORY = "Free some, and the same command resumes the run."


def _described(kind: Any) -> list[str]:
    """The lines of a `one_of`, which may be inside a `Maybe`."""
    if description := getattr(kind, "description", None):
        return description.splitlines()
    return [line for part in get_args(kind) for line in _described(part)]


class Notebook:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.stem}"
        cells = json.loads(path.read_bytes())["cells"]
        self.title = "".join(cells[0]["source"]).splitlines()[0].removeprefix("# ")
        self._setup = []
        for cell in (cell for cell in cells if cell["cell_type"] == "code"):
            self._setup.append("".join(cell["source"]))
            if "parameters" in cell["metadata"].get("tags", []):
                break

    def parameters(self) -> list[tuple[str, str, str]]:
        """Each parameter's name, default and help, as the parameters cell gives them."""
        cell = self._setup[-1]
        found = []
        for node in ast.parse(cell).body:
            if isinstance(node, ast.AnnAssign) and node.value:
                lines = "\n".join(cell.splitlines()[node.lineno - 1 : node.end_lineno])
                comment = " ".join(re.findall(r"  # (.*)", lines))
                found.append((ast.unparse(node.target), ast.unparse(node.value), comment))
        return found

    def choices(self) -> dict[str, list[str]]:
        """For each parameter whose type is a `one_of`, a line on each value."""
        kinds = declared(self._namespace())
        return {name: lines for name, kind in kinds.items() if (lines := _described(kind))}

    def defaults(self) -> dict[str, Any]:
        namespace = self._namespace()
        return {name: namespace[name] for name in declared(namespace)}

    def _namespace(self) -> dict[str, Any]:
        namespace: dict[str, Any] = {}
        exec("\n".join(self._setup), namespace)
        return namespace

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The notebook's own check of `given`, made before a kernel is started."""
        types = declared(self._namespace())
        refuse_unknown(given, types)
        return convert(given, {name: types[name] for name in given})

    def execute(self, given: Mapping[str, Any], output: Path | None) -> None:
        """Run under papermill, passing on what the notebook prints and our own errors."""
        parameters = self.check(given)

        import papermill
        from jupyter_client import AsyncKernelManager
        from nbclient.exceptions import DeadKernelError

        class ThisPython(AsyncKernelManager):
            """Keeps a user's `python3` kernel, or a `lib` in their folder, from taking over."""

            def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
                # At any lower level the kernel may log the interrupt that shuts it down.
                launch = [sys.executable, "-P", "-m", "ipykernel_launcher", "--log-level=CRITICAL"]
                return [*launch, "-f", self.connection_file, *(extra_arguments or [])]

        # Under ipykernel 6, the debugger would print a warning at every start.
        os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        try:
            papermill.execute_notebook(
                self.path,
                output,
                parameters,
                progress_bar=False,
                stdout_file=sys.stdout,
                stderr_file=sys.stderr,
                kernel_manager_class=ThisPython,
                extra_arguments=["--InteractiveShellApp.ignore_cwd=True"],
            )
        except DeadKernelError:
            raise InputError(
                "The run was killed or crashed, most likely for lack of memory. " + MORE_MEMORY
            ) from None
        except papermill.PapermillExecutionError as error:
            for kind in (InputError, BelowFloor):
                if error.ename == kind.__name__:
                    raise kind(error.evalue) from None
            raise


def all_notebooks() -> list[Notebook]:
    return [Notebook(path) for path in sorted(NOTEBOOKS.glob("*/*.ipynb"))]


def find_notebook(name: str) -> Notebook:
    """The notebook called `name` or `part/name`."""
    notebooks = all_notebooks()
    for notebook in notebooks:
        if name.removesuffix(".ipynb") in (notebook.name, notebook.path.stem):
            return notebook
    raise InputError(f"There is no notebook {name!r}. `dpbook list` shows them.")
