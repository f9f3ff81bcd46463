import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dpbook import jobs
from dpbook.jobs.synthesize.data_sheet import count_tables, data_sheet
from lib.synth import synthesize
from lib.synth.curator import Curator


def people(seed, n=3000, identifier="who"):
    rng = np.random.default_rng(seed)
    table = {identifier: range(n), "town": rng.choice(["<i>Ayr", "Bath"], n)}
    table |= {"grade": rng.integers(1, 4, n), "ill": rng.choice(["no", "yes"], n)}
    return pd.DataFrame(table | {"sex": rng.choice(["F", "M"], n)})


@pytest.fixture(scope="module")
def generator():
    return synthesize(people(0).drop(columns="who"), seed=0)


def test_two_tables_with_the_same_noisy_answers_have_the_same_sheet(tmp_path, monkeypatch):
    def run(name, table):
        table.to_csv(path := tmp_path / f"{name}.csv", index=False)
        out = tmp_path / name
        jobs.run("synthesize", data=str(path), person_column=table.columns[0], out_dir=str(out))
        return [(out / file).read_text() for file in ("release/README.html", "report.html")]

    def recorded(*question):
        answers.append(answer(*question))
        return answers[-1]

    answers, answer = [], Curator._answer
    monkeypatch.setattr(Curator, "_answer", recorded)
    sheet, report = run("first", people(0))

    # Other rows and more of them, another dropped name, another path, and a run before this one.
    other = people(1, n=4000, identifier="patient")
    other["ill"] = np.where(other["sex"] == "F", "yes", "no")
    monkeypatch.setattr(Curator, "_answer", answer)
    run("earlier", other)
    monkeypatch.setattr(Curator, "_answer", lambda *_: answers.pop(0))
    other_sheet, other_report = run("second", other)
    assert not answers and "in 2 runs" in other_report and "in 2 runs" not in report
    assert other_sheet == sheet and "ask another question" not in sheet  # people have many rows
    assert "&lt;i&gt;Ayr" in sheet and "at most 2.8% of members" in sheet
    assert not re.search(r"<script|<link|src=|href=|url\(", sheet)


def test_the_tables_and_their_noise_are_those_that_the_curator_measured(monkeypatch):
    def spy(self, what, counts, **budget):
        noisy, sigma = measure(self, what, counts, **budget)
        if what.startswith("counts"):
            precisions[counts.shape] = precisions.get(counts.shape, 0) + sigma**-2
        return noisy, sigma

    precisions, measure = {}, Curator.measure
    monkeypatch.setattr(Curator, "measure", spy)
    sizes = {"a": 2, "b": 3, "c": 5}  # so that a table's shape tells its columns
    table = pd.DataFrame({name: np.arange(6000) // 2 % size for name, size in sizes.items()})
    table.insert(1, "who", np.arange(6000) // 2)
    schema = {"columns": {name: {"values": list(range(size))} for name, size in sizes.items()}}
    cap = {"person_column": "who", "max_rows_per_person": 2}
    facts = synthesize(table, schema=schema, seed=0, **cap).facts
    found = {
        tuple(sorted(int(groups or sizes[name]) for name, groups in counts.groups.items())): counts
        for counts in count_tables(facts, list(sizes))
    }
    assert len(found) == len(precisions) > len(sizes)
    for shape, precision in precisions.items():
        assert found[tuple(sorted(shape))].noise == pytest.approx(precision**-0.5)


def test_a_link_that_was_not_counted_is_called_a_guess(generator):
    ledger = [("counts of columns 1, 2 in 2 groups", 0.02, 0), ("counts of columns 3", 0.02, 0)]
    sheet = data_sheet(replace(generator, facts=generator.facts | {"ledger": ledger}), "")
    assert "town.</strong> Measured with: grade. Guessed with: ill, sex." in sheet
    assert "1 of 6" in sheet and "town × grade in 2 groups" in sheet and "<td>5.0</td>" in sheet


def test_estimates_are_shown_and_a_missing_one_is_explained(generator):
    found = {"analysis": "ill ~ sex", "term": "M", "estimate": 0.25, "low": -0.125, "high": 1234.5}
    failed = {"analysis": "grade ~ town", "term": "Bath", "note": "the steps did not settle"}
    estimates = [found | {"note": ""}, dict.fromkeys(found) | failed]
    sheet = data_sheet(replace(generator, facts=generator.facts | {"estimates": estimates}), "")
    good, rest = sheet.split("Good for")[1].split(">Not for<")
    assert "ill ~ sex" in good and "grade ~ town" not in good
    assert "<td>-0.125</td>" in rest and "No number for Bath: the steps did not settle." in rest
    assert "estimates" not in data_sheet(generator, "") and "ask another question" in sheet


def test_a_named_analysis_reaches_the_sheet_only_through_its_noisy_answers(monkeypatch):
    def sheet(table):
        generator = synthesize(table.drop(columns="who"), analysis="ill ~ sex + grade", seed=0)
        return data_sheet(generator, "")

    def recorded(*question):
        answers.append(answer(*question))
        return answers[-1]

    answers, answer = [], Curator._answer
    monkeypatch.setattr(Curator, "_answer", recorded)
    first = sheet(people(0))
    monkeypatch.setattr(Curator, "_answer", lambda *_: answers.pop(0))
    assert sheet(people(1, n=4000)) == first and "<td>sex[M vs F]</td>" in first
