"""The records are the one list: the jobs, the help and the guides follow them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from dpbook.jobs.attack.settings import ATTACKS
from dpbook.jobs.text.settings import WINDOWS
from lib.errors import InputError
from lib.text.methods import METHODS
from lib.text.models.method import Guarding, Smoothing
from lib.text.models.training import KINDS

ROOT = Path(__file__).parents[2]


def table(page, heading):
    """The rows of the guide's table that starts with `heading`, as lists of cells."""
    text = (ROOT / "book" / f"{page}.md").read_text(encoding="utf-8")
    lines = text[text.index(f"| {heading} |") :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def names(cell):
    return re.findall(r"`(\w+)[ `]", cell)


def test_the_guides_tables_follow_the_records():
    rows = {names(row[0])[0]: row for row in table("certify", "`method`")}
    assert rows.keys() == {name for name, method in METHODS.items() if method.certifies()}
    for name, (_, claim, own_model, _) in rows.items():
        threat = METHODS[name].guarantee and METHODS[name].guarantee.threat
        assert claim.lower() == (f"{threat.unit} {threat.scope}" if threat else "**nothing**")
        assert (own_model == "Behind a guard") == issubclass(METHODS[name], Guarding)
    assert {name for row in table("attack", "`defence`") for name in names(row[0])} == set(METHODS)
    listed = {(names(row[1])[0], names(row[0])[0]) for row in table("certify", "Parameter")}
    shared = {*Smoothing.own_settings(), *Guarding.own_settings()}
    assert listed == {(m.name, n) for m in METHODS.values() for n in {*m.own_settings()} - shared}


def test_the_guides_table_of_attacks_follows_the_records():
    listed = {names(row[0])[0]: tuple(names(row[-1])) for row in table("attack", "`attack`")}
    assert listed == {name: attack.own_settings for name, attack in ATTACKS.items()}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_guarantee_names_a_theorem_of_the_book(method):
    if method.guarantee:
        label = f":label: {method.guarantee.theorem}\\n".encode()
        assert any(label in path.read_bytes() for path in ROOT.glob("notebooks/*/*.ipynb"))


def test_a_method_takes_only_its_own_settings():
    with pytest.raises(InputError, match="Unknown parameter 'epsilon'"):
        METHODS["mask"](max_swaps=1, epsilon=0.1)


def test_the_jobs_know_each_kind_of_model_without_importing_it():
    assert {kind: cls.usual_window for kind, cls in KINDS.items()} == WINDOWS


#: Runs after the recipe of the page on contributing, in a process that has not yet made the jobs.
USE_THE_RECIPE = """
from pathlib import Path

import pytest
from dpbook import jobs
from dpbook.command import main
from lib.errors import InputError
from lib.text import load_defended

Path("table.json").write_text('{"film": ["movie"]}')
Path("model.py").write_text("f = lambda texts: [[0.5, 'good' in text] for text in texts]")
Path("data.csv").write_text("text,label\\ngood film,pos\\nbad film,neg\\n")
given = {"data": "data.csv", "model": "model.py:f", "synonyms": "table.json", "max_swaps": 5}

# 0.8 to the third power is just over one half, and 0.75 to the second.
for out_dir, own, radius in [("a", {}, 3), ("b", {"synonym_rate": "0.75"}, 2)]:
    summary = jobs.run("certify", method="toy", out_dir=out_dir, **given, **own).summary
    assert sum(summary["certified_accuracy_by_radius"]) == 1 + radius
    assert load_defended(out_dir, "model.py:f").certify("film", max_swaps=5, rng=0).radius == radius
main(["help", "certify"])

METHODS["toy"].guarantee = None
with pytest.raises(InputError, match="method cannot be 'toy'"):
    jobs.run("certify", method="toy", **given)
assert jobs.run("attack", defence="toy", **given).summary["clean_accuracy"] == 1
"""


def test_a_noise_and_one_record_work_everywhere(tmp_path):
    page = (ROOT / "book/contributing.md").read_text(encoding="utf-8")
    recipe = re.search(r"## Add a certificate method.*?```python\n(.*?)```", page, re.DOTALL)[1]
    command = [sys.executable, "-c", recipe + USE_THE_RECIPE]
    said = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout
    assert b"toy: masks the words that have synonyms: certifies swaps inside" in said
