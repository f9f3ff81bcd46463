"""What a release stored must open whole, and its runs must resume."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from dpbook.chapters import results
from lib.synth import synthesize
from tests.release import stored

FORMATS = """lstm cnn bow exponential-noise mask-noise safer-noise synonyms run certify-summary
attack-summary synthesize-summary audit-summary schema generator journal synthesize-state result
vote guard spot-check image-generator"""


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    stored.unpack(tmp_path)
    monkeypatch.chdir(tmp_path)


def read(*parts):
    return json.loads(Path(*parts).read_bytes())


def answer(kind, name):
    """What the release that wrote `name` got from it."""
    answers = (read(path).get(kind, {}) for path in Path().glob("answers*.json"))
    return next(found[name] for found in answers if name in found)


def lines(*parts):
    return Path(*parts).read_text(encoding="utf-8").splitlines(keepends=True)


def runs(*jobs):
    return [name for name, (job, _) in stored.RUNS.items() if job in jobs]


def test_every_format_is_there():
    files = [path for path in Path().rglob("*") if path.suffix in (".json", ".jsonl", ".yml")]
    found = {name for path in files for name in re.findall(rb"dpbook-([a-z-]+)", path.read_bytes())}
    assert found >= set(FORMATS.encode().split())


@pytest.mark.parametrize("name", stored.MODELS)
def test_a_model_gives_the_same_scores(name):
    assert np.allclose(stored.scores(name), answer("scores", name), atol=1e-5)


@pytest.mark.parametrize("name", stored.SERVED)
def test_a_run_is_served_with_the_same_certificates(name):
    assert stored.certificates(name) == answer("certificates", name)


@pytest.mark.parametrize("name", runs("certify", "attack"))
def test_an_interrupted_text_run_ends_with_the_same_rows(name):
    rows, summary = lines(name, "rows.jsonl"), read(name, "summary.json")
    Path(name, "rows.jsonl").write_text("".join(rows[:2]), encoding="utf-8")
    Path(name, "summary.json").unlink()
    stored.run(name)
    # A search may come to try more, and so to ask more.
    same = ["row", "label", "prediction", "radius", "status", "result_type", "perturbed_text"]
    for old, new in zip(rows, lines(name, "rows.jsonl"), strict=True):
        old, new = json.loads(old), json.loads(new)
        assert old.keys() <= new.keys()
        assert [old.get(key) for key in same] == [new.get(key) for key in same]
    assert len(pd.read_csv(Path(name, "rows.csv"))) == len(rows)
    assert summary.keys() <= read(name, "summary.json").keys()


@pytest.mark.parametrize("name", stored.GENERATORS)
def test_a_generator_draws_the_same_rows(name):
    assert stored.sample(name) == answer("samples", name)


@pytest.mark.parametrize("name", ["discovered", "vae_dpsgd", "redrawn", "ruled"])
def test_a_finished_table_run_resumes_to_the_same_release(name):
    copy, summary = Path(name, "release/synthetic.csv"), read(name, "summary.json")
    before = copy.read_bytes()
    copy.unlink()
    stored.run(name)
    assert copy.read_bytes() == before
    assert summary.keys() <= read(name, "summary.json").keys()


@pytest.mark.parametrize(
    ("name", "share"), [("marginals", 0.7), ("discovered", 0.2), ("ruled", 0.9)]
)
def test_an_unfinished_table_run_begins_again_and_says_so(name, share, capsys):
    journal = lines(name, "private/journal.jsonl")
    kept = journal[: round(len(journal) * share)]
    Path(name, "private/journal.jsonl").write_text("".join(kept))
    for folder in ("release", "private/generator"):
        shutil.rmtree(Path(name, folder))
    claim = read(name, "run.json")
    del claim["pinned"]
    Path(name, "run.json").write_text(json.dumps(claim))

    stored.run(name)
    said = capsys.readouterr().out
    assert "It begins again" in said and "Resumed" not in said
    assert lines(name, "private/journal.jsonl.old") == kept
    assert read(name, "summary.json")["epsilon_all_runs"] == claim["identity"]["epsilon"]
    assert len(pd.read_csv(Path(name, "release/synthetic.csv"))) == 20


def test_an_earlier_journal_is_set_aside_aloud_from_python():
    journal = Path("marginals/private/journal.jsonl")
    with pytest.warns(UserWarning, match="begins again"):
        synthesize("people.csv", schema="schema.yml", journal=journal)


@pytest.mark.parametrize("name", ["marginals", "discovered"])
def test_a_released_schema_serves_another_run(name):
    path = Path(name, "release/schema.yml")
    table = pd.read_csv("people.csv", dtype=str)
    generator = synthesize(table, schema=path, method="vae", steps=1, seed=0)
    for column, facts in yaml.safe_load(path.read_bytes())["columns"].items():
        assert facts.items() <= generator.schema["columns"][column].items()


def test_an_image_generator_draws_the_same_images():
    assert np.abs(np.subtract(stored.images(), answer("images", "images"))).max() <= 1


@pytest.mark.parametrize("name", runs("audit"))
def test_an_audit_runs_again_in_its_folder(name):
    summary = read(name, "summary.json")
    stored.run(name)
    assert summary.keys() <= read(name, "summary.json").keys()


def test_a_recorded_result_opens(monkeypatch):
    monkeypatch.setattr(results, "RESULTS", Path())
    assert results.read_result("result")["accuracy"].tolist() == [0.5]
