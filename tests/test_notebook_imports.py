"""Notebooks import our packages, and never each other. import-linter keeps the other rules."""

import ast
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*/*.ipynb"))
FORBIDDEN = {
    *(name for path in NOTEBOOKS for name in (path.stem, path.parent.name)),
    *["notebooks", "book", "tests"],  # these are not installed
    *["import_ipynb", "importnb", "ipynb", "nbimporter", "get_ipython"],
}


def reaches(source):
    """What a cell imports, or runs, that it may not. `%run` is no Python, and so is refused."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return {"a magic, or a syntax error"}
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module or "notebooks" for node in nodes if isinstance(node, ast.ImportFrom)}
    names |= {"get_ipython"} & {node.id for node in nodes if isinstance(node, ast.Name)}
    return {name.split(".")[0] for name in names} & FORBIDDEN


def test_no_notebook_imports_another():
    found = {
        (path.name, name)
        for path in NOTEBOOKS
        for cell in json.loads(path.read_bytes())["cells"]
        if cell["cell_type"] == "code"
        for name in reaches("".join(cell["source"]))
    }
    assert NOTEBOOKS and not found


@pytest.mark.parametrize(
    "source",
    [
        "import repair",
        "from notebooks.robustness import repair",
        "from . import repair",
        "%run repair.ipynb",
        "get_ipython().run_line_magic('run', 'repair.ipynb')",
    ],
)
def test_each_way_in_is_noticed(source):
    assert reaches(source)
