"""Run the jobs and chapters of Indistinguishable with your own parameters."""

import argparse
import errno
import os
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from textwrap import shorten

from dpbook import jobs
from dpbook.jobs import BelowFloor
from dpbook.notebooks import MORE_MEMORY, Notebook, all_notebooks, find_notebook
from dpbook.terminal import Terminal
from lib.errors import InputError
from lib.runs.files import read_yaml

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
#: As Python, NumPy, Arrow, PyTorch, pandas, C++, the system and its loader put it.
_NO_MEMORY = re.compile(
    r"^\w*MemoryError:|(can't|cannot) allocate memory|not enough memory|out of memory|bad_alloc"
    r"|failed to map segment|can't start new thread",
    re.IGNORECASE,
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dpbook", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="list the notebooks")
    show = commands.add_parser("help", help="show a notebook's parameters")
    show.add_argument("notebook", nargs="?")
    run = commands.add_parser("run", help="run a job or a chapter")
    run.add_argument("notebook", help="a name from `dpbook list`, such as certify")
    run.add_argument(
        "-p",
        "--parameters",
        nargs=2,
        metavar=("NAME", "VALUE"),
        help="set a parameter",
        action="append",
    )
    run.add_argument(
        "-f",
        "--parameters_file",
        metavar="FILE",
        help="read parameters from YAML; -p wins",
        action="append",
    )
    run.add_argument(
        "--output", type=Path, metavar="FILE", help="run it as a notebook, and keep that here"
    )
    return parser


def _parameter_file(name: str) -> dict[str, object]:
    content = read_yaml(Path(name)) or {}
    if not isinstance(content, dict):
        raise InputError(f"{name} must hold one `name: value` a line.")
    return {str(key): value for key, value in content.items()}


def _run(arguments: argparse.Namespace) -> None:
    notebook = find_notebook(arguments.notebook)
    given: dict[str, object] = {}
    for file in arguments.parameters_file or ():
        given |= _parameter_file(file)
    for name, value in arguments.parameters or ():
        given[name] = None if value == "None" else value
    output = arguments.output
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InputError(f"--output must be a file in a folder that exists, not {output}.")
    job = _job(notebook)
    if job and not output:
        jobs.run(job, **given)
    else:
        notebook.execute(given, output)


def _job(notebook: Notebook) -> str | None:
    return notebook.path.stem if notebook.path.stem in jobs.JOBS else None


def _help(notebook: Notebook) -> None:
    job = _job(notebook)
    choices = jobs.settings_of(job).choices() if job else {}
    print(f"{notebook.title}\n")
    for name, default, about in notebook.parameters():
        print(f"  {f'{name} = {default!r}':30} {about}")
        for choice, line in choices.get(name, {}).items():
            print(f"{'':35}{choice}: {line}")


def _shortage(error: Exception) -> str:
    """What to say if `error` comes from a lack of disk space or memory, and otherwise nothing."""
    # Libraries and the kernel wrap the system's error, and keep only its words.
    said = f"{getattr(error, 'ename', type(error).__name__)}: {getattr(error, 'evalue', error)}"
    if cause := next((words for words in _NO_ROOM if words in said), None):
        advice = "Make room in out_dir and the cache, and the same command resumes the run."
        return f"cannot write: {cause}. {advice}"
    if _NO_MEMORY.search(said):
        return f"out of memory ({shorten(said, 160).rstrip(':')}). {MORE_MEMORY}"
    return ""


def _main(argv: Sequence[str] | None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "run":
            _run(arguments)
        elif arguments.command == "list":
            for notebook in all_notebooks():
                print(f"{notebook.name:38} {notebook.title}")
        elif arguments.notebook:
            _help(find_notebook(arguments.notebook))
        else:
            parser.print_help()
        sys.stdout.flush()
    except InputError as error:
        print(f"dpbook: {error}", file=sys.stderr)
        return 2
    except BelowFloor as error:
        print(f"dpbook: {error}", file=sys.stderr)
        return 3
    except KeyboardInterrupt:
        print("dpbook: interrupted. The same command resumes the run.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as after `| head`; Python's last flush would fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print("dpbook: stopped, as nothing reads its output any more.", file=sys.stderr)
        return 141
    except Exception as error:
        if not (shortage := _shortage(error)):
            raise
        print(f"dpbook: {shortage}", file=sys.stderr)
        return 2
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    with (
        redirect_stdout(Terminal(sys.stdout)),
        redirect_stderr(Terminal(sys.stderr, progress=True)),
    ):
        return _main(argv)
