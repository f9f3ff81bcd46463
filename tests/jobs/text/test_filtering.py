"""A rare class that an attacker wants to escape: the cheap attacks, and `flag` in both jobs."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from dpbook import jobs
from dpbook.jobs import BelowFloor
from dpbook.jobs.text.cheap import CheapTrial, compare
from lib.errors import InputError
from lib.text import load_defended
from lib.text.attacks.cheap import CHEAP_ATTACKS, cheaply_attacked
from tests.jobs.text import runs

SPAM = ["prize", "cash", "winner", "urgent", "voucher", "bonus", "jackpot", "offer"]
HAM = ["home", "dinner", "sorry", "thanks", "meeting", "mum", "train", "weekend"]
BOTH = ["the", "you", "now", "and", "your", "for", "today", "here"]
MODEL = f"""
import re
import unicodedata

def count(words, text):
    return sum(word in words for word in re.findall("[a-z]+", text))

def summed(texts):
    return [[-30, -30.5 + count({SPAM} + ["zebra"], t) - count({HAM}, t)] for t in texts]

def careful(texts):
    plain = [unicodedata.normalize("NFKC", text).replace("\\u200b", "") for text in texts]
    return [[-1.5, -3 + count({SPAM}, text)] for text in plain]

def everything(texts):
    return [[0.1, 0.9]] * len(texts)

def ascii_only(texts):
    return summed([text.encode("ascii").decode() for text in texts])
"""
OWN = {"model": "model.py:summed"}


def write(name, n_ham, n_spam, *, harmless=("ham",)):
    rng = np.random.default_rng([*name.encode()])

    def text(words):
        return " ".join(rng.permutation([*rng.choice(words, 6, False), *rng.choice(BOTH, 3)]))

    rows = [(text(HAM), harmless[i % len(harmless)]) for i in range(n_ham)]
    rows += [(text(SPAM), "Spam") for _ in range(n_spam)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(f"{name}.csv", index=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(MODEL)
    write("train", 700, 100)
    write("data", 200, 24)


def usual(job, given):
    trains = {"train_data": "train.csv"} if job == "certify" else {}
    return {"data": "data.csv", "max_swaps": 1, "out_dir": job} | trains | given


def run(job="certify", **given):
    return runs.run(job, **usual(job, given))


def verdict(job="certify", **given):
    return jobs.run(job, **usual(job, given)).verdict


def page(folder="certify"):
    return html.unescape(Path(folder, "report.html").read_text(encoding="utf-8"))


def cheap(summary, label):
    return {found["attack"]: found for found in summary["cheap_attacks"] if found["label"] == label}


@pytest.mark.parametrize("method", ["vote", "ibp"])
def test_a_guard_that_padding_beats_is_not_fit_and_the_advice_names_flag(method):
    Path("table.json").write_text(json.dumps({word: [word + "s"] for word in BOTH}))
    given = {"model": "model.py:careful", "method": method, "synonyms": "table.json"}
    _, summary = run(**given)
    padding = cheap(summary, "Spam")["chosen_padding"]
    assert (padding["n_rows"], padding["undefended"], padding["clearly_worse"]) == (24, 1, True)
    assert summary["certified_accuracy"] > 0.95 and not summary["usable"]
    assert summary["n_left_to_model"] == 0
    for said in ("easier to evade", "-p flag Spam", "Your model was replaced", "zero-width"):
        assert said in page()


@pytest.mark.parametrize(("lost", "won"), [(9, 0), (10, 0), (12, 2), (30, 15), (40, 15)])
def test_clearly_worse_takes_a_sign_test_and_a_gap(lost, won):
    alone, defended = (pd.DataFrame(True, range(100), list(CHEAP_ATTACKS)) for _ in range(2))
    defended.loc[: lost - 1, "hyphens"] = False
    alone.loc[100 - won :, "hyphens"] = False
    significant = binomtest(lost, lost + won, alternative="greater").pvalue <= 0.004
    worse = [r["attack"] for r in compare("a", alone, defended, alpha=0.004) if r["clearly_worse"]]
    assert worse == ["hyphens"] * bool(significant and lost - won >= 10)


def test_a_model_that_an_attack_makes_constant_gains_nothing_by_it():
    alone, defended = (pd.DataFrame(True, range(100), list(CHEAP_ATTACKS)) for _ in range(2))
    alone.loc[:19, "none"] = defended.loc[:19] = False
    found = compare("a", alone, defended, alpha=0.05)
    assert {(r["undefended"], r["defended"], r["clearly_worse"]) for r in found} == {
        (0.8, 0.8, False)
    }


def test_a_model_that_fails_on_a_disguise_is_not_fit():
    _, summary = run(model="model.py:ascii_only", method="mask", train_data=None, limit=4)
    assert "that a cheap attack had changed" in " ".join(summary["warnings"])
    assert not summary["usable"]


def test_many_lost_classes_get_one_warning():
    labels = [f"c{i}" for i in range(12)]
    pd.DataFrame({"text": labels * 3, "label": labels * 3}).to_csv("data.csv", index=False)
    Path("many.py").write_text(f"f = lambda ts: [[t == y for y in {sorted(labels)}] for t in ts]")
    given = {"model": "many.py:f", "method": "mask", "train_data": None, "n_samples": 100}
    with pytest.raises(BelowFloor, match=r"The same goes for .* and 7 more"):
        run(fail_under_class=0.5, **given)
    assert page().count("The defence loses the class") == page().count("below fail_under") == 1
    assert "all classes" in page()


@pytest.mark.parametrize("given", [OWN, {}], ids=["beside a model", "alone"])
def test_a_filter_is_certified_served_and_resumed(given):
    with Path("data.csv").open("a") as file:
        file.write("zebra,Spam\n,Spam\n")
    rows, summary = run(flag="spam", **given)
    assert (summary["flag"], summary["n_flag_rows"], summary["n_harmless"]) == ("Spam", 26, 200)
    assert summary["certified_recall"] == summary["padding_certified_recall"] == 24 / 26
    assert summary["recall"] == (25 if given else 24) / 26
    assert summary["false_positive_rate"] <= summary["calibration"]["bound"] == 0.01
    assert "Fit to use against this threat." in page() and summary["covers"] in page()
    assert not rows.loc[rows["prediction"] != "Spam", ["covers", "radius"]].any(axis=None)
    assert ("only your model flags it" in rows.at[224, "note"]) == bool(given)
    assert all(found["defended"] >= 24 / 25 for found in cheap(summary, "Spam").values())

    served = load_defended("certify", given.get("model"))
    texts = pd.read_csv("data.csv")["text"][:224].tolist()
    found = served.certify_all(texts, max_swaps=1)
    assert [(c.covers or "", c.radius) for c in found] == list(
        zip(rows["covers"], rows["radius"], strict=True)
    )[:224]
    attacked = cheaply_attacked(texts[-1], ordinary=BOTH, chosen=HAM)
    assert {served.classes[served.predict(text)] for text in attacked.values()} == {"Spam"}

    Path("certify/rows.jsonl").write_text("")
    assert run(flag="SPAM", fail_under=0.9, **given)[0].equals(rows)
    with pytest.raises(BelowFloor, match=r"certified_recall is 0\.9231, below"):
        run(flag="Spam", fail_under=0.95, **given)
    with pytest.raises(InputError, match="differs in false_positive_rate"):
        run(flag="Spam", false_positive_rate=0.05, **given)


@pytest.mark.parametrize("given", [OWN, {}], ids=["beside a model", "alone"])
def test_padding_and_edits_break_no_certified_flag(given):
    run(flag="Spam", **given)
    saved = {"guard": "certify", **given} if given else {"model": "certify"}
    rows, summary = run("attack", defence="vote", limit=1, **saved)
    assert rows["ground_truth_output"].tolist() == ["Spam"]
    assert (summary["withstood_accuracy"], summary["parameters"]["max_padding"]) == (1, 200)
    assert "This attack broke no text." in page("attack") and "-p flag" not in page("attack")
    with pytest.raises(InputError, match="flags 'Spam'"):
        run("attack", defence="vote", flag="ham", out_dir="b", **saved)


def test_an_attack_with_flag_spends_its_rows_on_that_class_and_pads():
    rows, summary = run("attack", flag="spam", limit=10, **OWN)
    assert (len(rows), summary["success_rate"], summary["false_positive_rate"]) == (10, 1, 0)
    assert (summary["mean_swaps"], summary["mean_padding"]) == (0, 8)
    added = rows["edits"].map(lambda edits: edits[0][2])
    assert (rows["original_text"] + added).equals(rows["perturbed_text"])
    assert "Not robust." in page("attack") and "-p flag Spam" in page("attack")

    given = {"flag": "Spam", "limit": 2, "query_budget": 900, "fail_under": 0.5, "out_dir": "b"}
    with pytest.raises(BelowFloor, match="inconclusive"):
        run("attack", model="model.py:everything", **given)
    assert "also flags 100.0% of 200 harmless texts" in page("b")


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"flag": "Spam"}, ("good", "Fit to use against this threat.")),
        ({}, ("caution", "Certified, but a cheap attack beats it.")),
    ],
    ids=["flag", "no flag"],
)
def test_the_verdict_does_not_depend_on_how_rare_the_class_is(given, wanted):
    found = set()
    for n_ham in (100, 700):
        write("data", n_ham, 24)
        with Path("data.csv").open("a") as file:  # right, and not certified
            file.writelines(f"home {i},ham\n" for i in range(n_ham // 8))
        found.add(verdict(out_dir=str(n_ham), **given)[:2])
    assert found == {wanted}


def test_a_defence_that_falls_with_the_model_is_not_called_fit(monkeypatch):
    report = jobs.run("certify", **usual("certify", {}))
    padding = cheap(report.summary, "Spam")["chosen_padding"]
    assert padding["undefended"] < 0.5 > padding["defended"] and not padding["clearly_worse"]
    assert report.verdict.level == "caution" and "-p flag Spam" in report.verdict.advice[0]
    assert "Fit to use" not in page()
    monkeypatch.setattr(CheapTrial, "beaten", [])
    assert verdict().level == "good"


def test_a_filter_that_falls_with_the_model_is_not_called_fit(monkeypatch):
    def with_a_fatal_disguise(text, **padding):
        return cheaply_attacked(text, **padding) | {"hyphens": "home"}

    monkeypatch.setattr("dpbook.jobs.text.cheap.cheaply_attacked", with_a_fatal_disguise)
    found = verdict(flag="Spam", **OWN)
    assert found[:2] == ("caution", "Certified, but a cheap attack beats it.")
    assert f"{CHEAP_ATTACKS['hyphens']}, it gets 0% right" in " ".join(found.reasons)


def test_too_few_validation_rows_say_what_they_allow():
    write("validation", 58, 5)
    found = verdict(flag="Spam", validation_data="validation.csv", **OWN)
    assert found.level == "caution" and "Give 299 harmless texts" in found.advice[0]
    assert f"at most {np.ceil(1e4 * (1 - 0.05 ** (1 / 58))) / 100}%" in found.reasons[0]


def test_more_false_positives_than_were_asked_for_are_not_fit():
    rows = pd.read_csv("data.csv")
    rows.loc[:19, "text"] += " cash prize winner urgent bonus"
    rows.to_csv("data.csv", index=False)
    _, summary = run(flag="Spam", **OWN)
    assert summary["added_false_positive_rate"] >= 0.1 and not summary["usable"]
    assert "validation_data whose harmless texts are like" in page()


@pytest.mark.parametrize(
    "given",
    [{}, {"validation_data": "v.csv"}, *({"train_data": None, "seed": i} for i in range(5))],
)
def test_a_frequent_text_keeps_its_weight_in_the_threshold(given):
    write("v", 700, 0)
    write("data", 700, 24)
    for name in ("train", "data", "v"):
        with Path(f"{name}.csv").open("a") as file:
            file.write("your bonus code is ready,ham\n" * 175)
    plan = runs.plan("certify", **usual("certify", {"flag": "Spam"} | given))
    validation = plan.defence.validation
    assert validation["text"].str.contains("code").mean() == pytest.approx(0.2, abs=0.06)
    assert "validation_data" not in " ".join(plan.warnings)
    if "validation_data" not in given:
        others = plan.defence.train if not given else pd.concat([plan.defence.train, plan.rows])
        assert len(others) + len(validation) == (899 if given else 975)
        assert not validation.index.isin(others.index).any()


@pytest.mark.parametrize("given", [OWN, {"flag": "Spam"}], ids=["guard", "filter"])
def test_validation_data_spares_the_test_rows_and_must_be_new(given):
    def plan(*parts):
        pd.concat(parts).to_csv("v.csv", index=False)
        return runs.plan("certify", **usual("certify", given), validation_data="v.csv")

    write("new", 300, 0)
    train, data, new = (pd.read_csv(f"{name}.csv") for name in ("train", "data", "new"))
    found = plan(new)
    assert (len(found.defence.validation), len(found.defence.train)) == (300, 800)
    assert len(found.rows) == 224 and not found.warnings
    assert "25% of validation_data seems to be training" in plan(new, train[:100]).warnings[0]
    assert "not an independent check" in plan(new, data[:100]).warnings[0]
    with pytest.raises(InputError, match="cannot set a threshold"):
        plan(train)


def test_a_filter_alone_joins_the_harmless_classes():
    for name, n_ham in [("train", 700), ("data", 30)]:
        write(name, n_ham, 40, harmless=("work", "family"))
    rows, summary = run(flag="Spam")
    assert set(rows["label"]) == set(rows["prediction"]) == {"Spam", "not Spam"}
    assert summary["usable"] and not summary["warnings"]
    assert run(model="certify", train_data=None, out_dir="again")[0].equals(rows)


@pytest.mark.parametrize(
    ("job", "given", "cause"),
    [
        ("certify", {"flag": "junk"}, "'junk', which is not a label. Give 'ham' or 'Spam'"),
        ("attack", {"flag": "junk", **OWN}, "not a label"),
        ("certify", {"flag": "Spam", "method": "ibp"}, "Only method vote"),
        ("certify", {"flag": "Spam", "fail_under_class": 0.5}, "Give fail_under"),
        ("certify", {"flag": "Spam", "false_positive_rate": 0}, "false_positive_rate"),
        ("certify", {"flag": "Spam", "validation_data": "spam.csv"}, "none to spare"),
        ("certify", {"flag": "Spam", "data": "ham.csv"}, "none of the rows to test"),
        ("certify", {"flag": "Spam", "train_data": "ham.csv", **OWN}, "training rows of 'Spam'"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(job, given, cause):
    write("ham", 20, 0)
    write("spam", 0, 20)
    with pytest.raises(InputError, match=cause):
        run(job, **given)
    assert not Path(job).exists()
