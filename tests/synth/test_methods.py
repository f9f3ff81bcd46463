import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpbook.jobs.synthesize.fit import SynthesizeJob
from dpbook.jobs.synthesize.report import Findings
from dpbook.jobs.synthesize.settings import Settings
from dpbook.paths import NOTEBOOKS
from lib.synth import Generator, methods


@dataclass
class FirstRow:
    arrays: dict
    n_rows = 5

    def sample(self, n, rng):
        return np.tile(self.arrays["row"], (n, 1))

    def tensors(self):
        return self.arrays


def test_one_record_adds_a_method_and_it_has_no_guarantee(tmp_path, monkeypatch):
    record = methods.Synthesiser(
        name="first_row",
        summary="the first row, over and over",
        fit=lambda task: FirstRow({"row": task.codes[0], "sizes": np.array(task.sizes)}),
        load=FirstRow,
    )
    monkeypatch.setattr(methods, "METHODS", [*methods.METHODS, record])
    pd.DataFrame({"sex": ["F", "M"] * 500}).to_csv(tmp_path / "t.csv", index=False)
    given = {"data": str(tmp_path / "t.csv"), "method": "first_row", "out_dir": str(tmp_path / "o")}
    job = SynthesizeJob(Settings(**given))
    summary = Findings(job, *job.run()).summary
    assert (summary["guarantee"], summary["publishable"]) == ("none", False)
    assert Generator.load(tmp_path / "o").sample()["sex"].tolist() == ["F"] * 5
    assert (
        Settings.choices()["method"]["first_row"] == "the first row, over and over (no guarantee)"
    )


def test_each_guarantee_names_a_theorem_of_the_book():
    book = "".join(path.read_text(encoding="utf-8") for path in NOTEBOOKS.glob("*/*.ipynb"))
    theorems = [method.guarantee.theorem for method in methods.METHODS if method.guarantee]
    assert theorems and all(f":label: {theorem}\\n" in book for theorem in theorems)


def test_the_job_starts_without_the_heavy_libraries():
    check = "import sys, dpbook.jobs.synthesize.job, dpbook.jobs.audit.job\n"
    check += "assert not {'torch', 'opacus', 'sklearn', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
