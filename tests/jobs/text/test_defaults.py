"""What the two text jobs do when a command names no method, attack, radius or budget."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import papermill
import pytest

from dpbook import jobs
from dpbook.jobs import BelowFloor
from dpbook.notebooks import find_notebook
from lib.errors import InputError
from tests.jobs.text import runs

MODEL = """
import numpy as np

def scores(texts):
    lead = [text.split().count("good") - text.split().count("bad") for text in texts]
    return np.outer(lead, [0, 1.0]) + [0.5, 0]

def labels(texts):
    return np.eye(2)[scores(texts).argmax(axis=1)]

def constant(texts):
    return [[0.3, 0.7]] * len(texts)
"""
OWN = {"model": "model.py:scores"}


def write(count, *, strength=8, n_words=12, name="data.csv", distinct=False):
    """Texts whose class is told by one word, which each has `strength` times.

    Word votes count a word once, so for them the copies must be `distinct`.
    """
    kinds = [("good", "pos"), ("bad", "neg")] * (count // 2)
    ends = ["", *"abcdefg"][:strength] if distinct else [""] * strength
    filler = "film " * (n_words - strength - 1)
    rows = [
        ("".join(f"{word}{end} " for end in ends) + f"{filler}n{i}", y)
        for i, (word, y) in enumerate(kinds)
    ]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(name, index=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("table.json").write_text(json.dumps({"good": ["fine", "nice"], "bad": ["poor"]}))
    write(100)


def start(job, **given):
    return runs.plan(job, **{"data": "data.csv", "out_dir": job} | given)


def run(job, **given):
    return jobs.run(job, **{"data": "data.csv", "out_dir": job} | given).summary


def page(folder):
    return html.unescape(Path(folder, "report.html").read_text(encoding="utf-8"))


def test_the_default_attack_breaks_no_default_certificate():
    write(200, distinct=True)
    weak = pd.read_csv("data.csv")
    weak["text"] = [text.split(" ", i % 8)[-1] for i, text in enumerate(weak["text"])]
    weak.to_csv("data.csv", index=False)
    certified = run("certify")
    attacked = run("attack", model="certify", limit=8)
    assert certified["parameters"]["method"] == "vote" and certified["usable"]
    used = attacked["parameters"]
    assert (used["attack"], used["query_budget"], used["max_swaps"]) == ("edits", 5000, 1)

    run("certify", model="certify", limit=8, out_dir="same")
    safe = pd.read_csv("same/rows.csv")["status"] == "certified"
    broken = pd.read_csv("attack/rows.csv")["result_type"] == "Successful"
    assert safe.any() and broken.any() and not (safe & broken).any()


@pytest.mark.parametrize(("n_words", "radius"), [(12, 1), (36, 2), (200, 5)])
def test_the_radius_suits_the_length_of_the_texts(n_words, radius):
    write(100, n_words=n_words)
    assert start("certify").method.max_swaps == radius
    assert start("attack", **OWN).method.max_swaps == radius
    assert start("certify", max_swaps=7, out_dir="a").method.max_swaps == 7
    swaps = run("attack", attack="pwws", synonyms="table.json", limit=2, **OWN)["parameters"]
    assert (swaps["max_swaps"], swaps["query_budget"]) == (20, None)


def test_a_model_with_no_method_gets_a_guard_and_is_told_so(capsys):
    write(500, distinct=True)
    summary = run("certify", **OWN)
    assert summary["certified_accuracy"] == 1
    assert (summary["guard"]["n_validation_rows"], summary["n_training_rows"]) == (200, 200)
    said = capsys.readouterr().out
    assert "Your model gets a guard" in said and "say nothing of your model alone" in said


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "needs 183 validation rows .* there are 40.* -p method mask"),
        ({"max_accuracy_loss": 0}, "must be over 0"),
        ({"train_data": "one.csv"}, r"none of \['neg'\].* -p method mask"),
    ],
)
def test_a_guard_that_cannot_be_made_is_refused_before_training(given, cause):
    Path("one.csv").write_text("text,label\ngood,pos\n")
    with pytest.raises(InputError, match=cause):
        run("certify", **OWN | given)
    assert not Path("certify").exists()


@pytest.mark.parametrize(
    ("job", "given", "named"),
    [
        ("certify", {"epsilon": 0.1}, "method exponential"),
        ("certify", {"n_samples": 1000}, "method exponential"),
        ("certify", {"alpha": 0.001, "mask_rate": 0.5}, "method mask"),
        ("certify", {"max_class_size": 8}, "method exponential"),
        ("certify", {"set_size": 9}, "method safer"),
        ("certify", {"estimator": "printed"}, "method worddp"),
        ("certify", {"synonyms": "wordnet"}, "method ibp"),
        ("certify", {"window": 50}, "method ibp"),
        ("certify", {"model": "bow"}, "method ibp"),
        ("certify", {"model": "lstm"}, "method exponential"),
        ("certify", {"fine_tune": True}, "method exponential"),
        ("attack", {"retry": True}, "attack pwws"),
        ("attack", {"covered_only": True}, "attack pwws"),
        ("attack", {"min_similarity": 0.7}, "attack textfooler"),
        ("attack", {"population": 60, "defence": "vote"}, "attack genetic"),
        ("attack", {"epsilon": 0.1}, "defence exponential"),
    ],
)
def test_another_methods_setting_is_refused_with_the_method_to_name(job, given, named):
    with pytest.raises(InputError, match=f"-p {named}"):
        run(job, **given)
    assert not Path(job).exists()


def test_plain_papermill_is_refused_too():
    path = find_notebook("certify").path
    with pytest.raises(papermill.PapermillExecutionError, match="-p method exponential"):
        papermill.execute_notebook(path, None, {"n_samples": 1000}, progress_bar=False)


@pytest.mark.parametrize(
    ("job", "usual", "ignored"),
    [
        ("certify", {"method": "vote"}, {"window": 3, "clean_epochs": 1, "synonyms": "no.json"}),
        ("certify", {"method": "vote"}, {"alpha": 0.5, "n_samples": 9, "early_stop": True}),
        ("certify", {}, {"max_accuracy_loss": 0.1, "classes": ["pos", "neg"]}),
        ("certify", {"method": "mask", **OWN}, {"noisy_epochs": 1, "learning_rate": 0.1}),
        ("attack", {"attack": "edits", **OWN}, {"population": 5, "encoder": "no", "epsilon": 1}),
    ],
)
def test_an_ignored_setting_gets_a_warning_and_is_not_recorded(job, usual, ignored):
    summary = run(job, limit=4, **usual | ignored)
    identity = json.loads(Path(job, "run.json").read_text())["identity"]
    (warning,) = (warning for warning in summary["warnings"] if "no effect" in warning)
    for name in ignored:
        assert name in warning
        assert summary["parameters"][name] is None and f"<code>{name}</code>" not in page(job)
        assert name not in identity
    rows = Path(job, "rows.csv").read_text()
    Path(job, "rows.jsonl").unlink()
    assert "no effect" not in " ".join(run(job, limit=4, **usual)["warnings"])
    assert Path(job, "rows.csv").read_text() == rows


def test_training_rows_that_are_left_out_are_counted():
    write(500, strength=7, name="train.csv")
    lines = Path("train.csv").read_text().splitlines(keepends=True)
    Path("train.csv").write_text("".join([*lines, ",pos\n", "good,\n", "so so,neutral\n"]))
    (warning,) = start("certify", train_data="train.csv").warnings
    assert warning.startswith("2 training rows were left out")
    (warning,) = start("certify", train_data="train.csv", out_dir="a", **OWN).warnings
    assert warning.startswith("3 training rows were left out")

    write(3000)
    pd.read_csv("data.csv")[::-1].to_csv("train.csv", index=False)
    given = {"limit": 10, "out_dir": "b", "train_data": "train.csv"}
    job = start("certify", **OWN | given)
    assert len(job.defence.train) == 2000
    assert "1,000 training rows were left out, as they repeat a validation" in job.warnings[0]


@pytest.mark.parametrize(
    ("method", "table", "usable"),
    [
        ("exponential", {"good": ["fine", "nice"], "bad": ["poor"]}, True),
        ("exponential", {"good": [f"good{i}" for i in range(8)], "bad": ["poor"]}, False),
        ("ibp", {"good": ["fine"], "bad": ["poor"], "unseen": ["not seen"]}, True),
        ("ibp", {"good": ["fine", "g@@d"], "bad": ["poor"]}, False),
    ],
)
def test_a_part_of_the_synonym_table_is_not_usable_and_passes_no_floor(method, table, usable):
    Path("table.json").write_text(json.dumps(table))
    given = {"method": method, "model": "bow", "synonyms": "table.json", "max_swaps": 1}
    summary = run("certify", **given)
    assert summary["certified_accuracy"] == 1
    assert summary["usable"] == (summary["links_kept"] == 1) == usable
    assert ("only a part of the synonym table" in page("certify")) != usable
    if usable:
        assert not run("certify", fail_under=0.5, **given)["floors_missed"]
    else:
        with pytest.raises(BelowFloor, match="passes no floor"):
            run("certify", fail_under=0.5, **given)


@pytest.mark.parametrize("floor", ["fail_under", "fail_under_class"])
@pytest.mark.parametrize(
    "given", [{"model": "model.py:constant"}, {"model": "model.py:labels"}, {"query_budget": 5}]
)
def test_an_inconclusive_attack_passes_no_floor(given, floor):
    with pytest.raises(BelowFloor, match="inconclusive, so it passes no floor"):
        run("attack", limit=2, **OWN | given | {floor: 0})
    assert "Inconclusive." in page("attack")
    passed = run("attack", limit=2, query_budget=1500, out_dir="b", **OWN | {floor: 1})
    assert passed["withstood_accuracy"] == 1


def test_a_search_that_the_default_budget_cuts_short_is_not_robustness():
    write(4)
    with Path("data.csv").open("a") as file:
        file.write("good " * 1300 + ",pos\n")
    summary = run("attack", **OWN)
    assert (summary["n_out_of_queries"], summary["withstood_accuracy"]) == (1, 0.8)
    assert "some searches could not finish" in page("attack")


def test_edits_breaks_with_labels_what_it_breaks_with_scores():
    # No single edit changes a label, and three of the twelve words must be found.
    write(6, strength=3)
    texts = pd.read_csv("data.csv")
    texts[texts["label"] == "pos"].to_csv("data.csv", index=False)
    for model in ("scores", "labels"):
        given = {"model": f"model.py:{model}", "classes": ["neg", "pos"], "out_dir": model}
        summary = run("attack", max_swaps=3, **given)
        assert summary["success_rate"] == 1 and summary["mean_swaps"] <= 3
        namespace = {}
        exec(MODEL, namespace)
        found = pd.read_csv(f"{model}/rows.csv")["perturbed_text"]
        assert not np.argmax(namespace["scores"](found), axis=1).any()


@pytest.mark.parametrize(
    "given",
    [
        {"attack": "pwws"},
        {"attack": "textfooler"},
        {"attack": "genetic", "population": 4, "generations": 2},
        {"attack": "pwws", "defence": "mask", "mask_rate": 0.5, "n_samples": 100},
    ],
)
def test_a_failed_search_on_labels_alone_shows_nothing(given):
    given = given | {"synonyms": "table.json", "max_swaps": 1, "limit": 6}
    assert run("attack", out_dir="b", **OWN | given)["withstood_accuracy"] == 1
    summary = run("attack", model="model.py:labels", **given)
    assert summary["inconclusive"] and summary["withstood_accuracy"] == 0
    assert "gave only labels" in page("attack")


@pytest.mark.parametrize(
    ("job", "named", "old"),
    [
        ("certify", {"method": "vote"}, {"window": 400, "n_samples": 1000, "alpha": 0.001}),
        (
            "attack",
            {"attack": "edits", **OWN},
            {"query_budget": None, "population": 60, "texts_read": None},
        ),
    ],
)
def test_a_run_from_before_these_defaults_resumes_with_its_own(job, named, old):
    run(job, max_swaps=20, limit=4, **named)
    with pytest.raises(InputError, match="differs in max_swaps"):
        run(job, limit=4, **named)
    claim = json.loads(Path(job, "run.json").read_text())
    claim["identity"] |= old
    Path(job, "run.json").write_text(json.dumps(claim | {"format_version": 1}))
    assert run(job, limit=4, **named)["parameters"]["max_swaps"] == 20


def test_a_folder_of_another_method_names_it():
    run("certify", method="mask", limit=2, **OWN)
    with pytest.raises(InputError, match="Add -p method mask to resume it"):
        start("certify", **OWN)
