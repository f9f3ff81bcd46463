"""`vote`, and a guard in front of a user's model, from the job to serving and attacking it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dpbook.jobs.text.corpus import hold_out
from lib.errors import InputError
from lib.text import load_classifier, load_defended
from tests.jobs.text import runs

# Its columns are pos and neg, against the sorted order. It reads the order of two words, which
# votes cannot.
MODEL = """
import pandas as pd

def f(texts):
    pos = [text.count("good") > text.count("bad") or "up down" in text for text in texts]
    return [[float(p), 0.5] for p in pos]

known = set(pd.read_csv("train.csv")["text"])

def by_heart(texts):
    return [row if text in known else [0, 1] for text, row in zip(texts, f(texts))]
"""


GOOD, BAD = (" ".join(word + end for end in ["", *"abcde"]) for word in ("good", "bad"))


def write(name, count):
    kinds = [(GOOD, "pos"), (BAD, "neg")] * 2 + [
        ("up down", "pos"),
        ("down up", "neg"),
    ]
    rows = [(f"{kinds[i % 6][0]} {name}{i}", kinds[i % 6][1]) for i in range(count)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(f"{name}.csv", index=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    Path("table.json").write_text(json.dumps({"good": ["fine"], "bad": ["poor"]}))
    write("train", 1000)
    write("data", 24)


def usual(job):
    return {"data": "data.csv", "synonyms": "table.json", "out_dir": job, "max_swaps": 1}


def start(job="certify", **given):
    return runs.plan(job, **usual(job) | given)


def run(job="certify", **given):
    return runs.run(job, **usual(job) | given)


def certify(**given):
    return run(train_data="train.csv", **given)


def broken(**given):
    return (
        run("attack", attack="edits", query_budget=700, **given)[0]["result_type"] == "Successful"
    )


OWN = {"model": "model.py:f", "classes": "pos,neg"}


def test_votes_are_trained_served_and_not_broken_inside_their_radius():
    rows, summary = certify(method="vote")
    assert "certified at 1 edit of any words" in Path("certify/report.html").read_text()
    assert summary["guard"] is None and summary["certified_accuracy"] >= 2 / 3
    texts = pd.read_csv("data.csv")["text"].tolist()
    served = load_defended("certify").certify_all(texts, max_swaps=1)
    assert [found.radius for found in served] == rows["radius"].tolist()
    assert not (broken(defence="vote", model="certify") & (rows["radius"] == 1)).any()
    assert run(method="vote", model="certify", out_dir="again")[0].equals(rows)


@pytest.mark.parametrize("method", ["vote", "ibp"])
def test_a_guard_keeps_the_users_accuracy_and_columns(method):
    rows, summary = certify(method=method, **OWN)
    plain = ~pd.read_csv("data.csv")["text"].str.contains("up")
    assert summary["clean_accuracy"] == summary["undefended_accuracy"] == 1
    assert (rows["status"][plain] == "certified").all()
    # A bow reads pairs of words too.
    assert method == "ibp" or not rows["radius"][~plain].any()
    assert (summary["guard"]["n_validation_rows"], summary["n_training_rows"]) == (334, 666)
    page = Path("certify/report.html").read_text()
    assert "certificate is the small model" in page and page.count("<img") == 2

    served = load_defended("certify", "model.py:f")
    assert served.classes == summary["classes"] == ["pos", "neg"]
    assert served.predict_all([GOOD, BAD, "up down", "down up"]).tolist() == [0, 1] * 2
    Path("certify/rows.jsonl").unlink()
    assert certify(method=method, **OWN)[0].equals(rows)
    with pytest.raises(InputError, match=r"differs in max_accuracy_loss\."):
        certify(method=method, max_accuracy_loss=0.5, **OWN)


def test_a_guard_is_attacked_and_served_only_with_its_model():
    rows, _ = certify(method="vote", **OWN)
    won = broken(defence="vote", guard="certify", limit=None, **OWN)
    assert won.any() and not (won & (rows["radius"] == 1)).any()
    for mistake, cause in [
        (lambda: load_defended("certify"), "Give that model too"),
        (lambda: load_defended("certify", lambda texts: np.eye(2)[[0] * len(texts)]), "not score"),
        (lambda: load_classifier("certify"), "guards a model of your own"),
        (lambda: start("attack", defence="ibp", guard="certify", **OWN), "no guard by ibp"),
        (lambda: start(method="vote", train_data="data.csv", model="lstm"), "inside lstm"),
    ]:
        with pytest.raises(InputError, match=cause):
            mistake()


def test_an_attack_keeps_off_the_rows_that_trained_the_guard():
    write("train", 1500)
    certified = run(method="vote", data="train.csv", **OWN)[0]["row"].tolist()
    attack = start("attack", defence="vote", data="train.csv", guard="certify", **OWN)
    assert attack.rows.index.tolist() == certified and len(certified) == 300


@pytest.mark.parametrize("model", ["votes", "votes/model"])
@pytest.mark.parametrize("job", ["attack", "certify"])
def test_a_model_that_a_run_trained_is_tested_on_the_rows_that_it_held_out(job, model):
    held_out = run(method="vote", data="train.csv", out_dir="votes")[0]["row"].tolist()
    given = {"model": model, "synonyms": None, "seed": 1}
    plan = start(job, data="train.csv", **given)
    assert plan.rows.index.tolist() == held_out and len(held_out) == 200
    assert not plan.warnings and "rows it has not seen" in plan.notes[0]
    write("other", 1000)  # the same labels in the same order, so the same split
    assert len(start(job, data="other.csv", **given).rows) == 1000


def test_a_run_that_began_on_the_training_rows_resumes_on_them_with_a_warning():
    run(method="vote", data="train.csv", out_dir="votes")
    Path("attack").mkdir()
    claim = {"format": "dpbook-run", "format_version": 1, "identity": {"job": "attack"}}
    Path("attack/run.json").write_text(json.dumps(claim))
    plan = start("attack", data="train.csv", model="votes")
    assert len(plan.rows) == 1000 and "trained on most of data" in plan.warnings[0]


def test_validation_rows_are_new_to_both_models_and_are_not_certified():
    def parts(**given):
        plan = start(method="vote", classes="pos,neg", **given)
        found = [
            set(part["text"]) for part in (plan.defence.train, plan.defence.validation, plan.rows)
        ]
        assert len(set.union(*found)) == sum(map(len, found))
        return [len(part) for part in found], "data" in min(found[1])

    write("data", 1200)
    assert parts(model="model.py:f", out_dir="a") == ([640, 320, 240], True)
    given = {"train_data": "train.csv"}
    assert parts(model="model.py:f", out_dir="b", **given) == ([666, 334, 1200], False)
    assert parts(model="model.py:f", out_dir="c", limit=50, **given) == ([1000, 1000, 50], True)
    assert parts(model="model.py:by_heart", out_dir="d", **given) == ([1000, 400, 800], True)


def test_a_guard_that_costs_more_than_its_limit_on_the_test_rows_is_not_usable():
    # Votes cannot tell that the last word decides these, and the training rows never show it.
    Path("model.py").write_text(MODEL + "\nlast = lambda ts: f([t.split('but')[-1] for t in ts])")
    write("data", 96)
    with Path("data.csv").open("a") as file:
        file.writelines(f"{GOOD} but bad {i},neg\n" for i in range(4))
    given = {"method": "vote", "model": "model.py:last", "classes": "pos,neg"}
    _, summary = certify(**given)
    assert (summary["undefended_accuracy"], summary["clean_accuracy"]) == (1, 0.96)
    assert not summary["usable"] and "costs 4.0 points" in summary["warnings"][-1]
    assert "Not fit to use" in Path("certify/report.html").read_text()
    _, summary = certify(max_accuracy_loss=0.04, out_dir="b", **given)
    assert summary["clean_accuracy"] == 0.96 and "costs" not in " ".join(summary["warnings"])


# The guard takes it for pos, and the model knows better.
FREQUENT = f"{GOOD} but bad"


def repeat(name, count):
    with Path(f"{name}.csv").open("a") as file:
        file.write(f"{FREQUENT},neg\n" * count)


@pytest.mark.parametrize(
    ("n_rows", "given"),
    [
        (1800, {}),
        (1800, {"limit": 20}),
        (180, {"train_data": "train.csv"}),
        (1800, {"train_data": "train.csv", "limit": 50}),
    ],
    ids=["one file", "a sample of one file", "training rows", "spare rows"],
)
def test_a_frequent_text_has_its_share_of_the_validation_rows(n_rows, given):
    write("data", n_rows)
    repeat("data", n_rows // 9)
    repeat("train", 111)
    for seed in range(5):
        plan = start(method="vote", seed=seed, **OWN | given)
        validation, train = plan.defence.validation, plan.defence.train
        assert 0.06 < (validation["text"] == FREQUENT).mean() < 0.14
        used = [set(part.reset_index().itertuples(index=False)) for part in (train, plan.rows)]
        assert not set(validation.reset_index().itertuples(index=False)) & set.union(*used)


def test_a_guard_keeps_its_limit_on_a_frequent_text_that_it_never_trained_on():
    Path("model.py").write_text(MODEL + "\nlast = lambda ts: f([t.split('but')[-1] for t in ts])")
    write("data", 900)
    repeat("data", 100)
    data = pd.read_csv("data.csv")
    seed = next(s for s in range(99) if FREQUENT in set(hold_out(data, seed=s)[1]["text"]))
    run(method="vote", model="model.py:last", classes="pos,neg", seed=seed, limit=20)
    served = load_defended("certify", "model.py:last")
    answers = np.take(served.classes, served.predict_all(data["text"].tolist()))
    assert (answers != data["label"]).mean() <= 0.02


def test_copies_that_only_the_training_rows_have_are_held_out_whole():
    pd.concat([pd.read_csv("train.csv")] * 3).to_csv("train.csv", index=False)
    guard = start(method="vote", train_data="train.csv", **OWN).defence
    assert (len(guard.train), len(guard.validation)) == (2400, 600)
    assert not guard.validation["text"].isin(guard.train["text"]).any()


@pytest.mark.parametrize("given", [{"validation_data": "v.csv"}, {"limit": 50}])
def test_honest_repeats_of_validation_texts_stay_in_training(given):
    """`thm-guard-loss` needs a guard that does not depend on the validation rows."""
    for name, count in [("train", 1000), ("data", 1000), ("v", 300)]:
        write(name, count)
        repeat(name, count // 9)
    plan = start(method="vote", train_data="train.csv", **OWN | given)
    assert len(plan.defence.train) == 1111 and FREQUENT in set(plan.defence.validation["text"])
    assert "left out" not in " ".join(plan.warnings)


@pytest.mark.parametrize(("copies", "n_shared"), [(1, 2), (2, 300)])
def test_copies_of_validation_rows_are_not_trained_on(copies, n_shared):
    write("v", 300 - n_shared)
    train = pd.read_csv("train.csv")
    pd.concat([train] * copies).to_csv("train.csv", index=False)
    train[:n_shared].to_csv("v.csv", index=False, header=False, mode="a")
    guard = start(method="vote", train_data="train.csv", validation_data="v.csv", **OWN).defence
    assert len(guard.train) == copies * (1000 - n_shared)


def test_chance_in_a_small_training_file_is_not_taken_for_copies():
    """A share of 16% in 420 rows is within chance of the 12% in a far larger file."""
    write("train", 352)
    repeat("train", 68)
    write("data", 4400)
    repeat("data", 600)
    guard = start(method="vote", train_data="train.csv", **OWN).defence
    assert 0.1 < (guard.validation["text"] == FREQUENT).mean() < 0.22
    assert len(guard.rows) == 5000


def test_rows_of_data_among_the_training_rows_do_not_set_the_threshold():
    pd.read_csv("train.csv")[:100].to_csv("data.csv", index=False)
    plan = start(method="vote", train_data="train.csv", **OWN)
    assert not plan.defence.validation["text"].isin(plan.rows["text"]).any()
    assert "also training texts" in plan.warnings[-1]


def test_an_attack_on_one_class_keeps_a_frequent_text():
    repeat("train", 111)
    repeat("data", 3)
    plan = start("attack", defence="ibp", train_data="train.csv", flag="neg", **OWN)
    assert FREQUENT in set(plan.defence.validation["text"])
    assert (plan.rows["text"] == FREQUENT).sum() == 3


def test_a_run_that_held_out_whole_texts_resumes_on_the_same_rows():
    write("data", 900)
    repeat("data", 100)
    Path("certify").mkdir()
    identity = {"job": "certify", "defaults": {}}
    claim = {"format": "dpbook-run", "format_version": 1, "identity": identity}
    Path("certify/run.json").write_text(json.dumps(claim))
    plan = start(method="vote", **OWN)
    offered, tested = hold_out(pd.read_csv("data.csv"), seed=0)
    train, validation = hold_out(offered, seed=0, one_in=2)
    found = plan.rows, plan.defence.train, plan.defence.validation
    assert [[*rows.index] for rows in found] == [[*r.index] for r in (tested, train, validation)]
