"""The book's notebooks: finding one, reading its parameters, and executing it."""

import ast
import json
import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dpbook.jobs import BelowFloor
from dpbook.paths import NOTEBOOKS
from lib.errors import InputError
from lib.settings import Settings, refuse_unknown

MORE_MEMORY = "Free some, and the same command resumes the run."
# A kernel shuts down on two threads, and one may close a socket that the other is about to use.
# That harms nothing, but tornado would print a traceback. `--log-level` does not reach its log.
_START_KERNEL = """
import logging
from ipykernel.kernelapp import launch_new_instance

logging.getLogger("tornado").setLevel(logging.CRITICAL)
launch_new_instance()
"""


class Parameter(NamedTuple):
    name: str
    default: object
    help: str


def parameters_of(settings: type[Settings]) -> list[Parameter]:
    fields = settings.model_fields.items()
    return [Parameter(name, field.default, field.description or "") for name, field in fields]


class Notebook:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"{path.parent.name}/{path.stem}"
        self._cells = json.loads(path.read_bytes())["cells"]
        self.title = "".join(self._cells[0]["source"]).splitlines()[0].removeprefix("# ")

    def parameters(self) -> list[Parameter]:
        """As its parameters cell gives them. The help is the comment on each line."""
        (cell,) = (c for c in self._cells if "parameters" in c["metadata"].get("tags", []))
        source = "".join(cell["source"])
        found = []
        for node in ast.parse(source).body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                lines = "\n".join(source.splitlines()[node.lineno - 1 : node.end_lineno])
                comment = " ".join(re.findall(r"  # (.*)", lines))
                found.append(Parameter(ast.unparse(target), ast.literal_eval(node.value), comment))
        return found

    def execute(self, given: Mapping[str, object], output: Path | None) -> None:
        """Run under papermill, passing on what the notebook prints and our own errors."""
        refuse_unknown(given, [parameter.name for parameter in self.parameters()])
        if output:  # an executed job shows real values, so only its owner may read it
            output.touch(0o600)
            output.chmod(0o600)

        import papermill
        from jupyter_client import AsyncKernelManager
        from nbclient.exceptions import DeadKernelError

        class ThisPython(AsyncKernelManager):
            """Keeps a user's `python3` kernel, or a `lib` in their folder, from taking over."""

            def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
                # At any lower level the kernel may log the interrupt that shuts it down.
                launch = [sys.executable, "-P", "-c", _START_KERNEL, "--log-level=CRITICAL"]
                return [*launch, "-f", self.connection_file, *(extra_arguments or [])]

        # Under ipykernel 6, the debugger would print a warning at every start.
        os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        try:
            papermill.execute_notebook(
                self.path,
                output,
                dict(given),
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
