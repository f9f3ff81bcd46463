from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from dpbook.jobs.synthesize import comparison
from dpbook.jobs.synthesize.comparison import Comparison
from dpbook.jobs.synthesize.report import _check_group
from dpbook.jobs.synthesize.verdict import Fitness
from lib.synth.tables.schema import plain_schema, read_schema

NUMBER = {"kind": "float", "bins": [-1e6, 1e6]}
COLUMNS = dict.fromkeys(["income", "value", "rare", "code", "start", "end"], NUMBER)
COLUMNS |= {"town": {"values": list("abcde")}, "rich": {"values": ["True", "False"]}}


def people(seed, n=3000):
    rng = np.random.default_rng(seed)
    income, start = rng.normal(size=(2, n))
    table = {"income": income, "value": income + rng.normal(size=n)}
    table |= {"rare": (rng.random(n) < 0.02) * 1, "code": rng.choice([1, 2, 7], n)}
    table |= {"start": start, "end": start + rng.random(n) / 100}
    table |= {"town": rng.choice(list("abcde"), n, p=[0.4, 0.3, 0.12, 0.1, 0.08])}
    return pd.DataFrame(table | {"rich": income + rng.normal(size=n) > 0})


def judge(copy, real=None, target=None, columns=COLUMNS):
    real = (people(0) if real is None else real).astype(str)
    copy = copy.astype(str)
    facts = {"notes": {name: "" for name in real if name not in copy}}
    facts |= {"given": dict.fromkeys(real, ()), "method": "marginals", "person_column": None}
    generator = SimpleNamespace(facts=facts, schema={"columns": real}, sample=lambda *_, **__: copy)
    found = Comparison(real, copy, read_schema({"columns": columns})) if copy.size else None
    scores = found.scores(target) if target in copy else []
    return Fitness(generator, real, found, target, scores).summary()


def shuffled(table, *names):
    rng = np.random.default_rng(9)
    return table.assign(**{name: rng.permutation(table[name]) for name in names})


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_fresh_rows_of_the_same_law_are_fit(seed):
    verdict = judge(people(seed), target="rich" if seed == 1 else None)
    assert (verdict["fit"], verdict["reasons"], verdict["advice"]) == ("fit", [], [])


@pytest.mark.parametrize(
    ("name", "spoil", "fit", "phrase"),
    [
        ("rare", lambda t: 0, "unfit", "constant"),
        (
            "code",
            lambda t: t.code.where(t.index % 25 > 0, 3),
            "partly",
            "4% of its values are made",
        ),
        ("town", lambda t: t.town.replace("e", "a"), "partly", "lacks the categories of 8%"),
        ("value", lambda t: t.value + 2, "unfit", "would have to change"),
        ("value", lambda t: t.value.clip(upper=2), "partly", "beyond its range"),
        ("value", lambda t: t.value[::-1].to_numpy(), "partly", "correlation with 'income'"),
        ("value", lambda t: -t.value, "partly", "correlation with 'income' is -0.6"),
        (
            "code",
            lambda t: np.select([t.start < -0.43, t.start < 0.43], [1, 2], 7),
            "partly",
            "0.9",
        ),
        ("rare", lambda t: t.rare.where(t.index > 2, 10**18), "unfit", "beyond the real range"),
        ("rare", lambda t: t.rare.where(t.index > 0, 3), "partly", "by 2 times"),
        ("value", lambda t: t.value.where(t.index > 0, -500), "unfit", "beyond the real range"),
        ("value", lambda t: t.value.where(t.index % 20 > 0, 13), "unfit", "standard deviation is"),
        ("value", lambda t: t.value.clip(-0.8, 0.8), "unfit", "standard deviation is 0.4"),
        ("value", lambda t: t.value + 0.5, "partly", "mean is off by 0.3"),
        ("end", lambda t: t.end - 0.005, "partly", "below 'start' in"),
    ],
)
def test_each_flaw_is_named_in_its_column(name, spoil, fit, phrase):
    verdict = judge(people(1).assign(**{name: spoil}))
    column = verdict["columns"][name]
    assert column["fit"] == fit and phrase in " ".join(column["problems"])
    assert verdict["fit"] != "fit" and repr(name) in " ".join(verdict["reasons"])
    assert "schema" in verdict["advice"][0] or "noise" in verdict["advice"][0]


def test_exact_columns_with_no_links_are_unfit():
    verdict = judge(shuffled(people(0), *COLUMNS))
    assert verdict["fit"] == "unfit" and "lost over half their strength" in verdict["reasons"][0]


def test_pairs_that_are_worse_than_shuffled_columns_are_said_to_be():
    real = people(0)[["code", "town"]]
    copy = real.assign(code=np.sort(real["code"]), town=np.sort(real["town"]))
    verdict = judge(copy, real)
    assert verdict["fit"] == "unfit" and "if shuffled" in verdict["reasons"][0]


def test_a_target_that_is_unlinked_or_dropped_makes_the_copy_unfit():
    unlinked = judge(shuffled(people(1), "rich"), target="rich")
    assert unlinked["fit"] == "unfit" and "A model of 'rich'" in unlinked["reasons"][0]
    dropped = judge(people(1).drop(columns="rich"), target="rich")
    assert dropped["fit"] == "unfit" and "'rich' was dropped" in dropped["reasons"][0]


def test_identical_rows_and_no_columns_are_unfit():
    same = people(0).iloc[[0] * 500]
    for verdict in (judge(same), judge(same, same), judge(same[[]])):
        assert verdict["fit"] == "unfit"


def test_identifiers_are_no_loss_and_other_dropped_columns_are():
    real = people(0).assign(email=lambda t: "p" + t.index.astype(str), number=range(3000))
    verdict = judge(people(1).drop(columns=["value", "town"]), real)
    fits = [verdict["columns"][name]["fit"] for name in ("email", "number", "value", "town")]
    assert fits == ["left out", "left out", "unfit", "unfit"]


def test_a_copy_need_not_have_the_wild_value_of_one_real_row():
    real = people(0).assign(value=lambda t: t.value.where(t.index > 0, 9e9))
    assert judge(people(1), real)["fit"] == "fit"


def test_a_wild_value_is_seen_beyond_the_rows_that_are_sampled(monkeypatch):
    monkeypatch.setattr(comparison, "MOST_ROWS", 500)
    copy = people(1).assign(rare=lambda t: t.rare.where(t.index > 0, 10**18))
    assert judge(copy)["columns"]["rare"]["fit"] == "unfit"


def drawn(pattern, distinct):
    numbers = np.random.default_rng(0).integers(distinct, size=3000)
    return [pattern.format(n, "".join(chr(97 + int(d)) for d in str(n))) for n in numbers]


@pytest.mark.parametrize(
    ("name", "cells", "fit"),
    [
        ("who", drawn("Ann O'{1}", 900), "left out"),
        ("Surname", drawn("{1}", 200), "left out"),
        ("contact", drawn("{1}@example.org", 500), "left out"),
        ("said", drawn("they came in with a sore {1}", 300), "left out"),
        ("household_id", drawn("{0}", 700), "left out"),
        ("x", [str(n) if n % 3 else "" for n in range(3000)], "left out"),
        ("x", drawn("7{0:09}", 10**9), "left out"),
        ("income", drawn("{0}", 10**7), "unfit"),
        ("diagnosis", drawn("J{0}", 600), "unfit"),
        ("drug_name", drawn("{1}", 200), "unfit"),
        ("zone", drawn("Upper Side{1}", 150), "unfit"),
        ("phone", drawn("{1}", 2), "unfit"),
    ],
)
def test_a_dropped_name_is_left_out_and_a_dropped_category_or_amount_is_unfit(name, cells, fit):
    copy = people(0)[["code", "town"]]
    verdict = judge(copy, copy.assign(**{name: cells}))
    assert verdict["columns"][name]["fit"] == fit
    assert (verdict["fit"] == "fit") == (fit == "left out")


def claims(seed, share=0.05, scale=1, otherwise="0"):
    rng = np.random.default_rng(seed)
    amounts = np.where(
        rng.random(9000) < share, rng.lognormal(0, scale, 9000).astype(str), otherwise
    )
    return pd.DataFrame({"value": amounts, "town": people(seed, 9000)["town"]})


@pytest.mark.parametrize("otherwise", ["0", ""])
@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({}, ""),
        ({"scale": 0.1}, "of its numbers would have"),
        ({"share": 0.09}, "have a number other"),
    ],
)
def test_a_column_of_mostly_zeros_or_gaps_is_judged_on_the_rest(change, phrase, otherwise):
    copy, real = claims(1, **change, otherwise=otherwise), claims(0, otherwise=otherwise)
    problems = " ".join(judge(copy, real)["columns"]["value"]["problems"])
    assert phrase in problems and bool(problems) == bool(phrase)


@pytest.mark.parametrize("seed", range(3))
def test_the_model_of_a_rare_target_comes_near_the_best_possible(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["income", "value"])
    risk = 2 * table["income"] + table["value"]
    table["rich"] = risk + rng.logistic(size=len(table)) > 8
    assert table["rich"].mean() < 0.005
    texts = table.astype(str)
    scores = Comparison(texts, texts, read_schema({"columns": COLUMNS})).scores("rich")
    scored = np.random.default_rng(0).permutation(len(table))[:5000]  # as Comparison draws them
    assert scores[1]["auc"] > roc_auc_score(table["rich"][scored], risk[scored]) - 0.05


def test_rare_values_that_meet_by_luck_are_no_link():
    real = people(0)[["rare", "code"]].assign(rare=0, code=1)
    copy = real.copy()
    real.loc[0] = 2
    copy.loc[0, "rare"] = copy.loc[1, "code"] = 2
    assert judge(copy, real)["fit"] == "fit"


@pytest.mark.parametrize(("every", "fit"), [(100, "fit"), (5, "partly")])
def test_a_pair_that_no_real_row_has_is_counted_and_shown(every, fit):
    real, copy = (people(seed)[["town", "rich"]] for seed in (0, 1))
    real.loc[real["town"] == "a", "rich"] = False
    in_a = copy["town"] == "a"
    copy.loc[in_a, "rich"] = np.arange(in_a.sum()) % every == 0
    wrong = int((in_a & copy["rich"]).sum())
    found = Comparison(real.astype(str), copy.astype(str), read_schema({"columns": COLUMNS}))
    assert found.unseen == [(wrong, "town", "a", "rich", "True")]
    assert found.unseen_share == wrong / len(copy)
    verdict = judge(copy, real)
    assert verdict["fit"] == fit
    assert any("'town' a with 'rich' True" in text for text in verdict["reasons"]) == (fit != "fit")


@pytest.mark.parametrize(
    ("listed", "fit", "share"), [("abcd", "partly", "8%"), ("ab", "unfit", "31%")]
)
def test_the_stand_in_matches_the_rare_categories_and_their_loss_is_still_a_flaw(
    listed, fit, share
):
    copy = people(1)
    copy["town"] = copy["town"].where(copy["town"].isin([*listed]), "(other)")
    verdict = judge(copy, columns=COLUMNS | {"town": {"values": [*listed], "other": True}})
    problem = f"It lacks the categories of {share} of real rows, and has (other) for them."
    assert verdict["columns"]["town"] == {"fit": fit, "problems": [problem]}
    assert verdict["reasons"] == [f"{'Unfit' if fit == 'unfit' else 'Partly fit'} columns: 'town'."]


def test_rows_with_given_values_are_judged_against_the_real_rows_with_those():
    real = people(0).astype(str)
    schema = plain_schema(read_schema({"columns": COLUMNS}))
    rich = people(1).query("rich").astype(str)
    generator = SimpleNamespace(schema=schema, sample=lambda n, **_: rich[:n])

    def flawed(rows, **given):
        return {flaw.column for flaw in _check_group(real, rows, generator, given)[1]}

    assert flawed(rich, rich="True") == flawed(rich[:10], rich="True") == set()
    assert flawed(real.assign(rich="True"), rich="True") == {"income", "value"}
    assert flawed(rich.assign(code="5"), code="5") == set(real)
