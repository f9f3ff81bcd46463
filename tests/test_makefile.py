"""The Makefile, in a path with spaces, with stand-ins for Python and the tools."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")

ROOT = Path(__file__).parents[1]
TOOLS = "python ruff mypy lint-imports pytest nbstripout jupyter-book sphinx-build dpbook jupyter"
#: Says its NAME when asked, fills a new environment with copies of itself, and logs other calls.
STAND_IN = f"""#!/bin/sh
case "$1 $2" in
  -c*base_prefix*) echo NAME ;;
  -c*) ;;
  "-m venv") mkdir -p "$3/bin"; for tool in {TOOLS}; do cp "$0" "$3/bin/$tool"; done ;;
  *) echo "NAME $(basename "$0") $*" >> "$CALLS" ;;
esac
"""


@pytest.fixture
def clone(tmp_path):
    clone = tmp_path / "my books" / "the clone"
    for name in ("book", "notebooks/jobs"):
        (clone / name).mkdir(parents=True)
    for name in ("pyproject.toml", "constraints.txt", "_config.yml", "_toc.yml"):
        (clone / name).touch()
    (clone / "notebooks/jobs/one.ipynb").write_text('"record: bool')
    shutil.copy(ROOT / "Makefile", clone)
    for name in ("python3", "newer"):
        (clone.parent / name).write_text(STAND_IN.replace("NAME", name))
        (clone.parent / name).chmod(0o755)
    return clone


def make(clone, *arguments, status=0):
    """The calls that it made."""
    log = clone / "calls"
    log.write_text("")
    env = {"PATH": f"{clone.parent}{os.pathsep}{os.environ['PATH']}", "CALLS": str(log)}
    done = subprocess.run(["make", *arguments], cwd=clone, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return log.read_text().splitlines()


@pytest.mark.parametrize("venv", [None, "an env", "{}/conda env"])
def test_every_step_runs_in_a_path_with_spaces(clone, venv):
    given = [f"VENV={venv.format(clone.parent)}"] if venv else []
    calls = make(clone, "test", "results", "lab", *given)
    assert {call.split()[1] for call in calls} == set(TOOLS.split())
    assert make(clone, "check-install", *given) == ["python3 python tests/check_install.py"]


def test_another_python_replaces_the_environment_once(clone):
    newer = f"PYTHON={clone.parent / 'newer'}"
    ran = "newer python tests/check_install.py"
    make(clone, "check-install")
    installed, last = make(clone, "check-install", newer)
    assert installed.startswith("newer python -m pip install") and last == ran
    assert make(clone, "check-install", newer) == make(clone, "check-install") == [ran]
    assert make(clone, "check-install", "PYTHON=missing", status=2) == []
    assert make(clone, "check-install") == [ran]


def test_an_environment_of_the_users_own_is_never_deleted(clone):
    make(clone, "check-install", "VENV=mine", "PYTHON=python3")
    assert make(clone, "check-install", "VENV=mine", "PYTHON=newer", status=2) == []
    assert make(clone, "check-install", "VENV=mine") == ["python3 python tests/check_install.py"]
