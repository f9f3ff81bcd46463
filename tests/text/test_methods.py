"""The records are the one list: the jobs, the help and the guides follow them."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpbook.command import main
from dpbook.jobs.attack import report as attack_report
from dpbook.jobs.attack.rows import AttackJob
from dpbook.jobs.certify import report as certify_report
from dpbook.jobs.certify.rows import CertifyJob
from dpbook.jobs.text.settings import WINDOWS
from dpbook.notebooks import find_notebook
from lib.errors import InputError
from lib.text import SynonymClasses, build_classes, load_defended
from lib.text.masking import MASK, overlap_tradeoff
from lib.text.methods import CLASSES, METHODS
from lib.text.models.defence import OWN_PARAMETERS, Guarantee, Method
from lib.text.models.training import KINDS
from lib.text.words import Copies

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
    assert rows.keys() == {name for name, method in METHODS.items() if method.certifies}
    for name, (_, claim, own_model, _) in rows.items():
        threat = METHODS[name].guarantee and METHODS[name].guarantee.threat
        assert claim.lower() == (f"{threat.unit} {threat.scope}" if threat else "**nothing**")
        assert (own_model == "Behind a guard") == METHODS[name].guards
    assert {name for row in table("attack", "`defence`") for name in names(row[0])} == set(METHODS)
    listed = {(names(row[1])[0], names(row[0])[0]) for row in table("certify", "Parameter")}
    assert listed == {(m.name, parameter) for m in METHODS.values() for parameter in m.parameters}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_record_names_a_theorem_of_the_book_and_parameters_of_the_jobs(method):
    assert set(method.parameters) <= set(OWN_PARAMETERS)
    if method.guarantee and method.name != "vote":
        label = f":label: {method.guarantee.theorem}\\n".encode()
        assert any(label in path.read_bytes() for path in ROOT.glob("notebooks/*/*.ipynb"))


def test_the_jobs_know_each_kind_of_model_without_importing_it():
    assert {kind: cls.usual_window for kind, cls in KINDS.items()} == WINDOWS


@dataclass(frozen=True)
class MaskSynonyms:
    classes: SynonymClasses
    rate: float

    def sample(self, text, n, rng):
        at = [i for i, word in enumerate(text.folded) if len(self.classes(word)) > 1]
        masked = rng.random((n, len(at))) < self.rate
        words = [*(text.words[i] for i in at), MASK]
        return Copies(text, at, words, np.where(masked, len(at), np.arange(len(at))))

    def tradeoff(self, text, swaps):
        return overlap_tradeoff(self.rate**swaps)


def test_a_noise_and_one_record_work_everywhere(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("table.json").write_text(json.dumps({"film": ["movie"]}))
    Path("model.py").write_text("f = lambda texts: [[0.5, 'good' in text] for text in texts]")
    pd.DataFrame({"text": ["good film", "bad film"], "label": ["pos", "neg"]}).to_csv("data.csv")

    def parameters(job, **given):
        notebook = find_notebook(job)
        given |= {"data": "data.csv", "model": "model.py:f", "synonyms": "table.json"}
        return notebook.check(notebook.defaults() | given | {"max_swaps": 5, "out_dir": job})

    toy = Method(
        name="toy",
        about="masks synonyms",
        parameters={"mask_rate": 0.8},
        noise=lambda table, options: MaskSynonyms(build_classes(table), options.mask_rate),
    )
    monkeypatch.setitem(METHODS, "toy", toy)
    with pytest.raises(InputError, match="method cannot be 'toy'"):
        parameters("certify", method="toy")
    attack = AttackJob(parameters("attack", defence="toy"))
    assert (
        attack_report.summarise(attack, attack.attack(attack.base_model()))["clean_accuracy"] == 1
    )

    METHODS["toy"] = replace(toy, guarantee=Guarantee(CLASSES, "lem-overlap"))
    job = CertifyJob(parameters("certify", method="toy"))
    rows = job.certify(job.base_model())
    certify_report.write_report(job, rows)
    # 0.8 to the third power is just over one half.
    assert rows["radius"].tolist() == [3, 3]
    assert load_defended("certify", "model.py:f").certify("film", max_swaps=2).radius == 2
    main(["help", "certify"])
    assert "toy: masks synonyms: certifies swaps inside" in capsys.readouterr().out
