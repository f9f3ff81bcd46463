import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dpbook.jobs import BelowFloor
from lib.errors import InputError
from lib.text import load_classifier
from tests.jobs.text import runs

MODEL = """
import numpy as np

def predict(texts):
    good = [text.lower().count("good") for text in texts]
    bad = [text.lower().count("bad") + 0.5 for text in texts]
    return 3 * np.transpose([bad, good])

def backwards(texts):
    return predict(texts)[:, ::-1]

def secret(texts):
    return [[2.0 * text.count("xq7") - 9, len(text) / 100 - 8] for text in texts]

def no_single_words(texts):
    return predict([text.split(" ", 1)[1] if text.isalpha() else text for text in texts])

def nan(texts):
    return predict(texts) * np.nan

def names(text):
    return [(text.index(n), text.index(n) + len(n), "X") for n in ("Goodwin", "Baden") if n in text]
"""
TABLE = {"good": ["fine"], "bad": ["poor"], "cast": ["crew"]}
ROWS = [("GOOD film, good cast", "pos"), ("a bad film", "neg"), ("nice", "pos"), ("Goodwin", "pos")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("table.json").write_text(json.dumps(TABLE))
    write(ROWS)


def write(rows):
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("data.csv", index=False)


def parameters(job, **given):
    usual = {"data": "data.csv", "model": "model.py:predict", "synonyms": "table.json"}
    usual |= {"attack": "pwws"} if job == "attack" else {}
    return usual | {"out_dir": "out", "max_swaps": 3} | given


def run(**given):
    return runs.run("attack", **parameters("attack", **given))


def table():
    with Path("out/rows.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("attack", ["pwws", "textfooler", "genetic"])
def test_rows_summary_and_report(attack):
    rows, summary = run(attack=attack)
    first = table()[0]
    assert " ".join(first) == (
        "original_text perturbed_text original_score perturbed_score original_output "
        "perturbed_output ground_truth_output num_queries result_type row edits stop_reason"
    )
    assert json.loads(first["edits"]) == [[0, "GOOD", "FINE"], [11, "good", "fine"]]
    assert (first["perturbed_text"], first["perturbed_output"]) == ("FINE film, fine cast", "neg")
    assert float(first["original_score"]) < 0.5 < float(first["perturbed_score"])
    assert rows["result_type"].tolist() == ["Successful", "Failed", "Skipped", "Failed"]
    shares = [summary[k] for k in ("clean_accuracy", "accuracy_under_attack", "success_rate")]
    assert shares == [3 / 4, 2 / 4, 1 / 3] and summary["accuracy_by_swaps"] == [0.75, 0.75, 0.5]
    assert json.loads(Path("out/summary.json").read_text()) == summary
    assert "<del>GOOD</del> <ins>FINE</ins> film, " in Path("out/report.html").read_text()


def test_odd_rows_get_a_reason_and_the_run_goes_on():
    write(
        [("", "pos"), ("NA", "neg"), ("null", "neg"), ("good", ""), ("?!", "neg"), ("good", "pos")]
    )
    rows, summary = run()
    causes = ["text is empty", *["no word has"] * 2, "label is empty", "no word", "fooled"]
    assert all(cause in why for cause, why in zip(causes, rows["stop_reason"], strict=True))
    assert "2 of 6 rows could not be attacked" in " ".join(summary["warnings"])


def test_text_stays_text():
    write([("=SUM(A1:A9) good <script>", "<b>"), ("bad", "=1+1")])
    run(classes="=1+1,<b>")
    first, second = table()
    assert first["perturbed_text"] == "'=SUM(A1:A9) fine <script>"
    assert second["original_output"] == second["ground_truth_output"] == "'=1+1"
    assert json.loads(Path("out/rows.jsonl").read_text().split("\n")[0])["perturbed_text"][0] == "="
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page


@pytest.mark.parametrize("budget", [0, 1, 3])
def test_a_spent_budget_is_not_robustness_in_silence(budget):
    write([("good good good cast cast", "pos"), ("bad bad bad cast", "neg")])
    rows, summary = run(query_budget=budget)
    assert (rows["stop_reason"] == "query budget ran out").all()
    assert (rows["num_queries"] <= budget).all() and summary["n_out_of_queries"] == 2
    assert "ran out on 2 texts" in summary["warnings"][0] and summary["withstood_accuracy"] == 0
    page = Path("out/report.html").read_text()
    assert summary["inconclusive"] and "Inconclusive." in page
    assert "withstand" not in page and "100.0%" not in page.split("<h2>")[0].split("right.")[1]
    assert "<img" not in page
    with pytest.raises(BelowFloor):
        run(query_budget=budget, fail_under=0.1)


def test_an_attack_with_nothing_to_try_is_inconclusive_and_names_its_defence():
    write([("Goodwin", "pos"), ("Baden", "neg")])
    for defence, named in [("none", "with no defence"), ("safer", "defended by safer")]:
        _, summary = run(defence=defence, out_dir=defence)
        assert (summary["accuracy_under_attack"], summary["withstood_accuracy"]) == (1, 0)
        page = Path(defence, "report.html").read_text()
        assert named in page and "is inconclusive" in page and "withstand" not in page


def test_a_rare_class_that_is_broken_is_not_hidden_by_the_total():
    write([("good cast", "pos")] * 3 + [("bad cast", "neg")] * 20)
    _, summary = run()
    page = Path("out/report.html").read_text()
    assert summary["success_rate"] == 3 / 23
    assert "Not robust." in page and "breaks 3 of the 3 right texts of &#39;pos&#39;" in page


def test_one_wrong_text_of_a_tiny_class_is_not_accuracy_below_chance():
    write([("bad", "neg")] * 3 + [("good", "neg"), ("bad", "pos")])
    assert "below chance" not in " ".join(run()[1]["warnings"])


def test_labels_are_matched_by_name():
    assert "below chance" in run(model="model.py:backwards")[1]["warnings"][0]
    assert (
        run(model="model.py:backwards", classes="pos,neg", out_dir="b")[1]["clean_accuracy"] == 0.75
    )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": "model.py:nan"}, "model.py:nan returned NaN"),
        ({"defence": "dne"}, "cannot see inside model.py:predict"),
        ({"defence": "dne", "model": "bow"}, "lstm or cnn"),
        ({"attack": "genetic", "population": 10_001}, "population is 10,001; the limit is 10,000"),
        ({"attack": None, "encoder": "x"}, "-p attack textfooler"),
        ({"entity_model": "x", "covered_only": True}, "leave the table"),
    ],
)
def test_refusals_leave_no_folder(given, cause):
    write(ROWS * 2 + [(f"bad {i}", "neg") for i in range(9)])
    with pytest.raises(InputError, match=cause):
        run(**given)
    assert not Path("out").exists()


def test_edits_needs_no_table():
    write([("so good", "pos"), ("filmnya bagus sekali good", "pos")])
    Path("table.json").write_text("{}")
    rows, summary = run(attack="edits", max_swaps=1, classes="neg,pos")
    assert (rows["result_type"] == "Successful").all() and not summary["inconclusive"]
    assert summary["accuracy_by_swaps"] == [1, 0]
    assert "with at most 1 edit." in Path("out/report.html").read_text()
    with pytest.raises(InputError, match="does not cover edits"):
        run(attack="edits", defence="mask", covered_only=True)


def test_edits_brings_in_a_word_of_another_class_at_once():
    write([("a fine film", "pos"), ("the xq7 film", "neg")])
    rows, _ = run(attack="edits", model="model.py:secret", max_swaps=1)
    assert "xq7" in rows["perturbed_text"][0] and rows["num_queries"][0] < 10


def test_edits_goes_on_if_the_model_refuses_single_words():
    write([("a good film", "pos"), ("a bad film", "neg")])
    rows, summary = run(attack="edits", model="model.py:no_single_words", max_swaps=1)
    assert rows["result_type"][0] == "Successful"
    assert "failed on texts of one word" in " ".join(summary["warnings"])


def test_substitutes_with_symbols_are_tried_unless_the_run_began_without_them():
    write([("good", "pos"), ("bad", "neg")])
    Path("table.json").write_text(json.dumps({"good": ["g@@d"], "a b": ["c"]}))
    rows, summary = run()
    assert rows["perturbed_text"][0] == "g@@d" and "1 links" in summary["warnings"][0]
    assert run(covered_only=True, out_dir="b")[0]["perturbed_text"][0] == "good"
    claim = json.loads(Path("out/run.json").read_text())
    del claim["identity"]["symbols"]
    Path("out/run.json").write_text(json.dumps(claim | {"format_version": 1}))
    Path("out/rows.jsonl").unlink()
    assert run()[0]["perturbed_text"][0] == "good"


def test_the_entity_rule():
    write([("Goodwin", "pos"), ("Baden", "neg")])
    assert run(entity_model="model.py:names")[0]["perturbed_text"].tolist() == ["Baden", "Goodwin"]


def test_a_killed_run_resumes_and_another_is_refused():
    options = {"attack": "genetic", "defence": "mask", "mask_rate": 0.2, "n_samples": 50}
    whole, saved = run(**options)[0], Path("out/rows.csv").read_text()
    lines = Path("out/rows.jsonl").read_text()
    Path("out/rows.jsonl").write_text(lines[: len(lines) // 2])
    assert run(batch_size=3, **options)[0].equals(whole)
    assert Path("out/rows.csv").read_text() == saved
    with pytest.raises(InputError, match="differs in population"):
        run(population=9, **options)


def test_the_command_gives_the_same_rows_under_another_hash_seed():
    given = {"attack": "genetic", "defence": "safer", "n_samples": 50}
    run(**given)
    settings = parameters("attack", out_dir="b", **given)
    Path("settings.yml").write_text(json.dumps(settings))
    command = [Path(sys.executable).with_name("dpbook"), "run", "attack", "-f", "settings.yml"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    assert Path("b/rows.csv").read_text() == Path("out/rows.csv").read_text()


@pytest.fixture
def reviews(tmp_path, monkeypatch):
    monkeypatch.setenv("DPBOOK_CACHE", str(tmp_path / "cache"))
    kinds = [("good", "pos"), ("bad", "neg")]
    write(
        [
            (f"{word} " * (1 + i % 3) + f"cast n{i}", label)
            for word, label in kinds
            for i in range(25)
        ]
    )
    Path("table.json").write_text(json.dumps({"good": ["bad"], "cast": ["crew"]}))


@pytest.mark.parametrize("model", ["lstm", "cnn", "bow"])
def test_a_saved_adversarial_text_fools_the_reloaded_model(model, reviews):
    rows, _ = run(model=model, window=4, clean_epochs=15)
    won, saved = rows[rows["result_type"] == "Successful"], load_classifier("out/model")
    assert len(won) >= 5 and "truncated" in " ".join(rows["stop_reason"])
    assert {saved.classes[c] for c in saved(list(won["perturbed_text"])).argmax(axis=1)} == {"neg"}


@pytest.mark.parametrize("method", ["exponential", "mask", "safer", "ibp"])
def test_no_attack_inside_the_covered_table_breaks_a_certificate(method, reviews):
    given = {"max_swaps": 1, "n_samples": 200}
    certified, _ = runs.run(
        "certify", **parameters("certify", method=method, model="bow", out_dir="c", **given)
    )
    assert Path("c/covered_synonyms.json").exists() == (method != "mask")
    attacked = run(defence=method, model="c", covered_only=True, **given)[0]
    broken = attacked.set_index("row")["result_type"][certified["row"]] == "Successful"
    assert not (broken.to_numpy() & (certified["status"] == "certified")).any()
    assert method != "ibp" or (certified["status"] == "certified").any()


@pytest.mark.parametrize("defence", ["worddp", "dne"])
def test_defences_with_no_certificate_can_be_attacked(defence, reviews):
    rows, summary = run(defence=defence, model="cnn", clean_epochs=20, noisy_epochs=1, n_samples=16)
    assert (rows["result_type"] == "Successful").any()
    assert summary["parameters"]["query_budget"] == 2000
