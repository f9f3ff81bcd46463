import csv
import html
import json
from pathlib import Path

import pandas as pd
import pytest

from dpbook.jobs import BelowFloor
from dpbook.jobs.text.models import GivenModel, NewModel
from lib.errors import InputError
from lib.text import ExponentialNoise, LSTMClassifier, MaskNoise, SmoothedClassifier
from tests.jobs.text import runs

MODEL = """
import numpy as np

def predict(texts):
    good = [sum(map(text.lower().count, ["good", "fine"])) for text in texts]
    bad = [sum(map(text.lower().count, ["bad", "poor", "nice"])) + 0.5 for text in texts]
    return np.transpose([bad, good])

def backwards(texts):
    return predict(texts)[:, ::-1]

def constant(texts):
    return [[0, 1]] * len(texts)

def nan(texts):
    return predict(texts) * np.nan

def fussy(texts):
    assert not any("bad" in text or "poor" in text for text in texts), "no bad words"
    return predict(texts)
"""
MORE = """
import os

def flaky(texts):
    if os.path.exists("down") and any(int(t.split()[1]) >= int(open("down").read()) for t in texts):
        raise ConnectionError("no answer")
    return predict(texts)

def wide(texts):
    return [[0, 0, 1]] * len(texts) if "row 12 " in texts[0] else predict(texts)

def spam(texts):
    return [[0.5, "prize" in text] for text in texts]
"""
TABLE = {"good": ["fine"], "bad": ["poor", "not good"], "nice": ["goodish"], "unused": ["idle"]}
ROWS = [("GOOD film, Fine cast", "pos"), ("a bad film", "neg"), ("nice", "pos"), ("good", "neg")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("more.py").write_text(MODEL + MORE)
    Path("table.json").write_text(json.dumps(TABLE))
    write(ROWS)


def write(rows, name="data.csv"):
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(name, index=False)


def run(**given):
    usual = {"data": "data.csv", "model": "model.py:predict", "synonyms": "table.json"}
    usual |= {"method": "exponential", "out_dir": "out", "n_samples": 300, "max_swaps": 3}
    return runs.run("certify", **usual | given)


def page():
    return html.unescape(Path("out/report.html").read_text(encoding="utf-8"))


def warned(summary):
    return " ".join(summary["warnings"])


def test_rows_summary_and_covered_table():
    _, summary = run()
    assert Path("out/rows.csv").read_text().splitlines() == [
        "row,label,prediction,radius,status,note",
        "0,pos,pos,3,certified,",
        "1,neg,neg,3,certified,",
        "2,pos,,0,abstained,",
        "3,neg,pos,3,certified,",
    ]
    assert json.loads(Path("out/summary.json").read_text()) == summary
    assert (summary["sound"], summary["clean_accuracy"], summary["certified_accuracy"]) == (
        True,
        0.5,
        0.5,
    )
    assert summary["links_kept"] == 4 / 5
    assert "'bad' to 'not good'" in summary["warnings"][0]
    covered = {"bad": ["poor"], "fine": ["good"], "good": ["fine"], "nice": ["goodish"]}
    assert json.loads(Path("out/covered_synonyms.json").read_text()) == covered


def test_a_smaller_radius_is_uncertified():
    write([("good " * 9, "pos"), ("bad", "neg")])
    rows, summary = run(epsilon=1.5, early_stop=False)
    assert rows[["radius", "status"]].to_numpy().tolist() == [[2, "uncertified"], [3, "certified"]]
    assert summary["certified_accuracy_by_radius"] == [1, 1, 1, 0.5]
    assert "cannot certify 1 of the texts" in warned(summary)


def test_worddp_says_unsound_everywhere():
    rows, summary = run(method="worddp")
    assert summary["sound"] is False
    assert (rows["status"] == "certified").any()
    assert rows["note"].str.contains("unsound").all()
    assert "passed by an unsound rule" in page() and "can still be flipped" in page()
    assert "No guarantee." in page() and "gives the same prediction" not in page()


def test_odd_rows_get_a_status_and_the_run_goes_on():
    write([("", "pos"), ("NA", "neg"), ("null", "neg"), ("good", ""), ("x" * 100_001, "neg")])
    rows, summary = run()
    assert rows["status"].tolist() == ["error", "certified", "certified", "certified", "error"]
    causes = ["empty", "no word has a synonym", "no word has a synonym", "label is empty", "limit"]
    assert all(cause in note for cause, note in zip(causes, rows["note"], strict=True))
    assert summary["clean_accuracy"] == 2 / 5


def test_texts_with_no_labels_get_their_radii_and_no_verdict():
    write([("good", ""), ("bad", "")])
    rows, summary = run(classes="neg,pos")
    assert rows["radius"].tolist() == [3, 3] and not summary["usable"]
    assert "No text has a label" in page() and "Nothing is certified" not in page()


def test_a_model_that_fails_on_one_row():
    rows, summary = run(model="model.py:fussy")
    assert rows["status"].tolist() == ["certified", "error", "abstained", "certified"]
    assert "model.py:fussy raised AssertionError: no bad words" in warned(summary)


def test_users_text_stays_text():
    write([("<script>good</script>", "=SUM(A1:A9)"), ("bad", "<script>")])
    run()
    with Path("out/rows.csv").open() as file:
        assert list(csv.reader(file))[1][1:3] == ["'=SUM(A1:A9)"] * 2
    assert json.loads(Path("out/rows.jsonl").read_text().splitlines()[0])["label"] == "=SUM(A1:A9)"
    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;good" in page
    assert "http" not in page.replace("http-equiv", "").split("base64,")[0]


@pytest.mark.parametrize(
    "labels", [["pos", "neg", " POS", "Neg."], ["10", "9", "10.0", "9"], ["1", "-1", "1", "-1"]]
)
def test_labels_match_by_name(labels):
    write(zip(["good", "bad", "fine", "poor"], labels, strict=True))
    rows, summary = run()
    assert rows["prediction"].tolist() == labels[:2] * 2
    assert summary["certified_accuracy"] == 1


def test_columns_in_another_order():
    write(ROWS[:2])
    assert "below chance" in warned(run(model="model.py:backwards")[1])
    assert run(model="model.py:backwards", classes="pos,neg", out_dir="b")[1]["clean_accuracy"] == 1
    assert "constant" in run(model="model.py:constant", out_dir="c")[1]["warnings"][-1]


@pytest.mark.parametrize("method", ["exponential", "worddp"])
def test_too_few_samples_is_said_before_the_run(method, capsys):
    run(n_samples=10, method=method)
    before = capsys.readouterr().out.split("Of 4 texts")[0]
    assert "can certify nothing" in before
    enough = int(before.split(" samples can")[0].split()[-1])
    assert "n_samples" not in warned(run(n_samples=enough, method=method, out_dir="b")[1])


def test_a_row_is_the_same_whatever_the_batch_size_or_the_limit():
    write([("nice " * (i % 7) + "good " * (i % 3), ["pos", "neg"][i % 2]) for i in range(1, 21)])
    whole, _ = run(epsilon=0.6, n_samples=60)
    part, _ = run(epsilon=0.6, n_samples=60, batch_size=7, limit=12, out_dir="b")
    assert whole["radius"].nunique() > 2
    assert part["row"].tolist() == sorted(part["row"]) != list(range(12))
    assert part.equals(whole.loc[part["row"]].reset_index(drop=True))


def test_changed_inputs_never_reuse_rows():
    run()
    before = Path("out/rows.csv").read_bytes()
    with pytest.raises(InputError, match="differs in alpha"):
        run(alpha=0.01)
    for file, addition, cause in [("data.csv", "x,pos\n", "data"), ("model.py", "# 2\n", "model")]:
        Path(file).write_text((old := Path(file).read_text()) + addition)
        with pytest.raises(InputError, match=rf"differs in {cause}\."):
            run()
        Path(file).write_text(old)
    run(batch_size=5, data=str(Path("data.csv").resolve()))
    assert Path("out/rows.csv").read_bytes() == before


def test_other_weights_behind_the_same_file_never_reuse_rows():
    write([(f"row {i}", ["neg", "pos"][i % 2]) for i in range(20)])
    Path("loads.py").write_text("f = lambda texts: [[0.5, t == open('w').read()] for t in texts]")
    Path("w").write_text("row 18")
    run(model="loads.py:f", n_samples=20)
    Path("w").write_text("row 19")
    with pytest.raises(InputError, match="differs in model"):
        run(model="loads.py:f", n_samples=20)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"data": "nope.csv"}, "no file nope.csv"),
        ({"data": "imbd"}, "neither a file nor one of imdb"),
        ({"data": "ag_news"}, "set profile to 'paper'"),
        ({"text_column": "review"}, "no column 'review'. Its columns: 'text', 'label'"),
        ({"train_data": "nope.csv"}, "no file nope.csv"),
        ({"model": "nope"}, "no model 'nope'"),
        ({"model": "."}, "model.json"),
        ({"model": "nope.py:f"}, "nope.py does not exist"),
        ({"model": "model.py:nope"}, "no callable named 'nope'"),
        ({"model": "model.py:nan"}, "model.py:nan returned NaN"),
        ({"model": "model.py:predict", "classes": "a,b,c"}, "returns 2 scores"),
        ({"model": "model.py:predict", "classes": "a,b"}, "not among the model's"),
        ({"synonyms": "nope.json"}, "nope.json is no file"),
        ({"synonyms": "counterfitted"}, "set profile to 'paper'"),
        ({"out_dir": "data.csv"}, "Cannot write to out_dir"),
        ({"epsilon": -1}, "epsilon"),
        ({"epsilon": 1e9}, "epsilon"),
        ({"alpha": 1}, "alpha"),
        ({"max_swaps": 10**9}, "max_swaps"),
        ({"method": "magic"}, "method"),
        ({"method": "dne"}, "method"),
        ({"batch_size": 10**10}, "batch_size cannot be 10000000000: .* 1000000"),
        ({"method": "worddp", "fail_under": 0.5}, "cannot meet a floor"),
    ],
)
def test_a_mistake_is_named_before_training_and_leaves_nothing(given, cause):
    with pytest.raises(InputError, match=cause):
        run(**{"model": "lstm"} | given)
    assert not Path("out").exists()


def test_train_on_a_split_then_reuse_and_serve_the_model(monkeypatch):
    monkeypatch.setenv("DPBOOK_CACHE", "cache")
    words = [("good", "pos"), ("bad", "neg")]
    write([(f"a {word} film of {year}", label) for year in range(50) for word, label in words] * 2)
    rows, summary = run(model="lstm", window=3)
    assert (len(rows), summary["n_training_rows"], summary["certified_accuracy"]) == (40, 160, 1)
    assert set(rows["row"] % 100) == set(rows["row"][:20])
    assert rows["note"].str.contains("reads the first 3 of 5 words").all()

    served = SmoothedClassifier(
        LSTMClassifier.load("out/model"), ExponentialNoise.load("out/noise.json")
    )
    assert [served.predict(text) for text in ("a poor film", "a FINE film")] == [0, 1]
    write([("a fine film", "1"), ("a poor film", "0")], "other.csv")
    assert (
        run(data="other.csv", model="out/model", classes="0,1", out_dir="b")[1]["clean_accuracy"]
        == 1
    )

    assert summary["undefended_model"] == "the lstm trained with no noise"
    monkeypatch.setattr(NewModel, "_fit", None)
    assert run(model="lstm", window=3)[0].equals(rows)
    LSTMClassifier(["other"], ["neg", "pos"], window=3).save("out/model")
    with pytest.raises(InputError, match="not the one that its rows were made with"):
        run(model="lstm", window=3)


def test_mask_holds_for_any_word_and_writes_no_table():
    write([("good " * 40, "pos"), ("a bad film", "neg")])
    rows, summary = run(method="mask", synonyms=None)
    assert rows["status"].tolist() == ["certified", "certified"]
    assert "to any words" in page() and summary["warnings"] == []
    assert MaskNoise.load("out/noise.json").mask_rate ** 3 == pytest.approx(2 / 3, abs=1e-3)
    assert not Path("out/covered_synonyms.json").exists()
    warnings = run(method="mask", mask_rate=0.5, epsilon=1, out_dir="b")[1]["warnings"]
    assert "epsilon and synonyms have no effect" in warnings[
        0
    ] and "can certify nothing" in " ".join(warnings)


@pytest.mark.parametrize(
    ("method", "model"), [("safer", "model.py:predict"), ("ibp", None), ("ibp", "cnn")]
)
def test_safer_and_ibp_cover_the_table_as_it_is(method, model):
    write([(f"{w} film {i}", c) for w, c in (("good", "pos"), ("bad", "neg")) for i in range(20)])
    _, summary = run(method=method, model=model, max_swaps=5000)
    assert (summary["sound"], summary["certified_accuracy"]) == (True, 1)
    covered = json.loads(Path("out/covered_synonyms.json").read_text())
    assert covered == {"bad": ["poor"], "good": ["fine"]}


def test_ibp_refuses_a_model_that_it_cannot_see_inside():
    with pytest.raises(InputError, match="kind cnn or bow, and cannot see inside lstm"):
        run(method="ibp", model="lstm")


def test_a_row_with_too_many_cells_is_refused():
    Path("data.csv").write_text("text,label\ngood,pos\ngood, good,pos\nbad,neg\n")
    with pytest.raises(InputError, match=r"Line 3 of data\.csv has 3 cells"):
        run()


def test_a_folder_from_before_mask_rate_and_set_size_resumes():
    whole = run()[0]
    identity = {
        "profile": "quick",
        "text_column": "text",
        "label_column": "label",
        "limit": None,
        "classes": None,
        "window": 400,
        "clean_epochs": None,
        "noisy_epochs": None,
        "max_class_size": 8,
        "method": "exponential",
        "epsilon": 0.1,
        "estimator": "repaired",
        "max_swaps": 3,
        "n_samples": 300,
        "alpha": 0.001,
        "seed": 0,
        "job": "certify",
        "data": "9093a7f8ed5fdc91",
        "model": "00f8fac17f75026b",
        "synonyms": "57318f374506ea5c",
    }
    claim = {"format": "dpbook-run", "format_version": 1, "identity": identity}
    Path("out/run.json").write_text(json.dumps(claim))
    Path("out/spot_check.json").unlink()
    assert run()[0].equals(whole)


def numbered(count):
    write([(f"row {i} {['bad', 'good'][i % 2]}", ["neg", "pos"][i % 2]) for i in range(count)])


@pytest.mark.parametrize("down_at_the_start", [True, False])
def test_an_outage_stops_the_run_and_the_next_one_fills_the_gap(down_at_the_start, monkeypatch):
    numbered(100)
    given = {"model": "more.py:flaky", "n_samples": 50}
    run(out_dir="whole", **given)
    if down_at_the_start:
        Path("down").write_text("16")

    def goes_down(*arguments, load=GivenModel.load):
        Path("down").write_text("16")
        return load(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(GivenModel, "load", goes_down)
        with pytest.raises(InputError, match=r"Stopped at row 25, .* ConnectionError: no answer"):
            run(**given)
    assert "partial: it covers 16 of 100 rows" in page() and "model alone gets 100.0%" in page()
    assert not Path("out/summary.json").exists()
    # Rows that have failed before do not stop it again, so a run is never stuck.
    with pytest.raises(InputError, match="Stopped at row 35"):
        run(**given)

    Path("down").unlink()
    assert run(**given)[1]["certified_accuracy"] == 1
    for name in ("rows.jsonl", "rows.csv"):
        assert Path("out", name).read_bytes() == Path("whole", name).read_bytes()
    assert "partial" not in Path("out/report.html").read_text()


def test_a_short_outage_is_said_and_its_rows_are_tried_again():
    numbered(20)
    Path("down").write_text("16")
    _, summary = run(model="more.py:flaky")
    assert "failed on 4 rows" in warned(summary) and not summary["usable"]
    Path("down").unlink()
    assert run(model="more.py:flaky")[1]["statuses"]["certified"] == 20


def test_three_columns_for_one_text_fail_that_row():
    numbered(20)
    rows, _ = run(model="more.py:wide")
    assert rows.loc[rows["status"] == "error", "row"].tolist() == [12]
    assert "returned 3 scores, not 2" in rows.at[12, "note"]


def test_a_defence_that_loses_the_rare_class_is_not_a_success():
    write([("win a prize now", "spam")] * 4 + [("see you at lunch", "ham")] * 26)
    given = {"model": "more.py:spam", "method": "mask"}
    _, summary = run(**given)
    assert summary["certified_accuracy"] == summary["majority_baseline"] == 26 / 30
    assert summary["undefended_accuracy"] == 1
    assert summary["per_class"]["spam"] == {
        "n_rows": 4,
        "undefended_accuracy": 1,
        "clean_accuracy": 0,
        "certified_accuracy": 0,
    }
    assert "loses the class 'spam': it gets 0 of its 4 texts right, against 4" in warned(summary)
    assert "Not fit to use." in page()
    assert "always answering 'ham' gets 86.7%" in page()

    with pytest.raises(BelowFloor, match="not fit to use, so it passes no floor"):
        run(fail_under=0.8, **given)
    with pytest.raises(BelowFloor, match=r"0.8667, below fail_under=0\.9"):
        run(fail_under=0.9, **given)
    with pytest.raises(BelowFloor, match="class 'spam' is 0, below fail_under_class"):
        run(fail_under_class=0.5, **given)


@pytest.mark.parametrize(
    ("count", "answer"), [(1, "not clearly better"), (5, "but a cheap attack")]
)
def test_a_handful_of_texts_of_a_class_is_not_a_success(count, answer):
    write([("good " * 40, "pos")] * count + [("bad " * 40, "neg")] * 20)
    assert run(method="mask")[1]["certified_accuracy"] == 1
    assert answer in page()


def test_a_table_in_another_language_is_not_a_success():
    filler = "film ini menurut saya sangat sekali tidak untuk "
    write([(filler + "good", "pos"), (filler + "bad", "neg")])
    _, summary = run()
    assert summary["certified_accuracy"] == 1 and not summary["usable"]
    assert "barely touches these texts: 11.1% of their words" in warned(summary)
    assert "classes, which cover 66.6% of the synonym table's links" in page()


@pytest.mark.parametrize(
    ("name", "line", "given"),
    [
        ("data.tsv", "{label}\t{text}", {}),
        ("data.txt", "__label__{label} {text}", {}),
        ("data", "7\t{text}\t{label}", {"header": False, "text_column": 1, "label_column": 2}),
    ],
)
def test_a_file_with_no_header_gives_the_same_rows(name, line, given):
    Path(name).write_text("".join(line.format(text=t, label=y) + "\n" for t, y in ROWS * 3))
    write(ROWS * 3)
    assert run(data=name, **given)[0].equals(run(out_dir="b")[0])
