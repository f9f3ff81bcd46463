import json
import shutil
import time
import warnings

import numpy as np
import pandas as pd
import pytest
import yaml

from dpbook.jobs.synthesize.dry_run import rehearse
from dpbook.jobs.synthesize.fit import SynthesizeJob
from dpbook.jobs.synthesize.release import NOTICE
from dpbook.jobs.synthesize.report import Findings
from dpbook.jobs.synthesize.settings import Settings
from lib.dp import zcdp_to_epsilon
from lib.errors import InputError
from lib.synth import Generator
from lib.synth.curator import Curator
from lib.synth.tables import pipeline, vae

SEED = 918_273_645_546_372_819
HOSTILE = ["=SUM(A1:A9)", "<script>x</script>", r"$\broken{$", "好 🙂", "two\nlines"]


def settings_for(folder, **given):
    given = {"data": str(folder / "t.csv"), "out_dir": str(folder / "out")} | given
    return Settings(**given)


def job_for(folder, table=None, **given):
    if table is not None:
        table.to_csv(folder / "t.csv", index=False)
    return SynthesizeJob(settings_for(folder, **given))


def run(folder, table=None, **given):
    job = job_for(folder, table, **given)
    return Findings(job, *job.run())


def released(folder):
    files = (folder / "out" / "release").rglob("*.*")
    return {file.name: file.read_bytes() for file in files}


@pytest.fixture
def small():
    return pd.DataFrame({"sex": ["F", "M", "M"] * 400})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder, rng, n = tmp_path_factory.mktemp("whole"), np.random.default_rng(0), 2000
    kind = rng.choice(HOSTILE, n)
    table = pd.DataFrame(
        {
            "email": [f"p{i}@example.org" for i in range(n)],
            "=$\\kind$": kind,
            "ill": np.where(np.arange(n) < n / 100, "unsure", np.where(kind < "=", "yes", "no")),
            "pay": [9e9, "inf", "ninety", *rng.integers(-500, 500, n - 3)],
        }
    )
    with warnings.catch_warnings(action="error"):
        findings = run(folder, table, target_column="ill", seed=SEED, delta="1e-6")
        findings.write()
    return folder, findings.summary, (folder / "out" / "report.html").read_text(encoding="utf-8")


def test_the_release_holds_no_real_row_seed_or_hash(whole):
    folder, summary, report = whole
    files = released(folder)
    assert set(files) - {NOTICE} == {
        "synthetic.csv",
        "schema.yml",
        "README.html",
        "generator.json",
        "weights.safetensors",
    }
    identity = json.loads((folder / "out" / "run.json").read_text())["identity"]
    secrets = [
        "@example",
        "ninety",
        "9000000000",
        "unsure",
        "email",
        str(SEED),
        identity["data"],
        "t.csv",
    ]
    assert not any(secret.encode() in file for secret in secrets for file in files.values())
    assert not any(str(SEED) in file.read_text() for file in (folder / "out").rglob("*.json*"))
    assert str(SEED) not in report and summary["n_rows"] != 2000


def test_the_summary_and_the_report(whole):
    folder, summary, report = whole
    assert json.loads((folder / "out" / "summary.json").read_text()) == summary
    totals = [summary[key] for key in ("guarantee", "epsilon_spent", "delta_spent")]
    assert totals == ["dp", 1, 1e-6] and list(summary["dropped_columns"]) == ["email"]
    assert summary["scores"][0]["accuracy"] > 0.9 > summary["scores"][2]["accuracy"]
    for phrase in (
        *[
            "NOT FOR RELEASE",
            "A seed fixed its noise",
            "Runs on the same people add up",
            "unsure (20)",
        ],
        *["taken as public", "The ledger", "at most 2.8% of members", "Pairs, real against"],
    ):
        assert phrase in report
    assert "Do not publish." in report and "You may publish" not in report
    assert "好 🙂" in report and "<script>" not in report and "@example" not in report


def test_text_stays_text_and_numbers_stay_numbers(whole):
    rows = pd.read_csv(whole[0] / "out" / "release" / "synthetic.csv")
    assert set(rows["'=$\\kind$"]) == {"'" + HOSTILE[0], *HOSTILE[1:]}
    assert rows["pay"].dtype == np.int64 and rows["pay"].min() < 0


def test_the_written_schema_can_be_edited_and_passed_back(whole, tmp_path):
    schema = yaml.safe_load(released(whole[0])["schema.yml"])
    schema["columns"]["ill"]["values"].append("unsure")
    schema["columns"] |= {"email": {"kind": "drop"}, "pay": {"kind": "drop"}}
    (tmp_path / "s.yml").write_text(yaml.safe_dump(schema))
    again = run(tmp_path, data=str(whole[0] / "t.csv"), schema=str(tmp_path / "s.yml"), seed=1)
    assert Generator.load(tmp_path / "out").schema == schema
    assert "row count" not in {entry["what"] for entry in again.summary["ledger"]}
    assert any("add its epsilon" in warning for warning in again.summary["warnings"])
    rehearse(again.job.settings.model_copy(update={"dry_run": True}))
    assert settings_for(
        tmp_path, schema=str(tmp_path / "out/draft_schema.yml")
    ).schema_was_paid_for()


def test_a_generator_draws_more_rows_with_no_data_and_no_cost(whole, tmp_path, monkeypatch):
    shutil.copytree(whole[0] / "out" / "release", tmp_path / "published")
    monkeypatch.setattr(Curator, "__init__", None)
    more = run(tmp_path, data=None, generator=str(tmp_path / "published"), n_rows=77)
    more.write()
    assert [more.summary[k] for k in ("n_rows", "epsilon_spent", "epsilon_added")] == [77, 1, 0]
    content = json.loads((path := tmp_path / "published/generator/generator.json").read_text())
    path.write_text(json.dumps(content | {"format_version": 4}))
    with pytest.raises(InputError, match="format version 4"):
        Generator.load(path)


@pytest.mark.parametrize("method", ["vae", "vae_gp"])
def test_no_guarantee_is_said(tmp_path, small, method):
    (findings := run(tmp_path, small, method=method, steps=2)).write()
    assert (findings.summary["guarantee"], findings.summary["epsilon_spent"]) == ("none", None)
    report = (tmp_path / "out" / "report.html").read_text()
    assert "guarantee: none" in findings.verdict().headline and "guarantee: none" in report
    assert "differentially private" not in report and "You may publish" not in report
    assert b"has no guarantee" in released(tmp_path)[NOTICE]
    sheet = released(tmp_path)["README.html"].decode()
    assert "has no guarantee" in sheet and "private" not in sheet and "1,200" not in sheet
    assert (tmp_path / "out/release/synthetic.csv").stat().st_mode & 0o077 == 0


def test_four_rows_are_swamped(tmp_path):
    findings = run(tmp_path, pd.DataFrame({"name": list("abcd")}), target_column="name", seed=0)
    findings.write()
    assert any("Noise swamps so few rows" in warning for warning in findings.summary["warnings"])
    assert findings.summary["verdict"]["fit"] == "unfit" and findings.summary["may_publish"] == "no"
    assert not any(b'"name"' in file or b"name:" in file for file in released(tmp_path).values())
    assert released(tmp_path)["synthetic.csv"].strip() == b""
    more = run(tmp_path, generator=str(tmp_path / "out"), out_dir=str(tmp_path / "more"))
    assert more.write().verdict.level == "bad"


@pytest.mark.parametrize(
    ("method", "module", "name"),
    [("marginals", pipeline, "Generator"), ("vae_dpsgd", vae, "Decoder")],
)
def test_a_killed_run_reuses_its_answers_and_releases_once(
    tmp_path, small, monkeypatch, method, module, name
):
    options, journal = {"method": method, "steps": 2}, tmp_path / "out/private/journal.jsonl"
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(module, name, None)  # fails when all the noise has been drawn
        run(tmp_path, small, **options)
    answers = journal.read_bytes()
    assert not released(tmp_path)
    run(tmp_path, **options)
    first = released(tmp_path)
    shutil.rmtree(tmp_path / "out" / "release")
    run(tmp_path, **options)
    assert released(tmp_path) == first and journal.read_bytes() == answers
    for lost in ("private", "release"):
        shutil.rmtree(tmp_path / "out" / lost)
        with pytest.raises(InputError, match="cannot resume"):
            run(tmp_path, **options)


def test_a_used_out_dir_is_refused_for_another_run(tmp_path, small):
    job_for(tmp_path, small)
    with pytest.raises(InputError, match="differs in epsilon"):
        job_for(tmp_path, epsilon=2)
    with pytest.raises(InputError, match="differs in data"):
        job_for(tmp_path, small[1:])


def test_too_many_columns_are_refused_before_the_rows_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("lib.runs.tables.reader.gather", None)
    with pytest.raises(InputError, match="500 columns"):
        job_for(tmp_path, pd.DataFrame({f"c{i}": [1] for i in range(500)}))
    assert not (tmp_path / "out").exists()


def test_a_parquet_file_with_people_and_a_number_to_predict(tmp_path):
    x = np.random.default_rng(0).integers(0, 8, 6000)
    table = pd.DataFrame({"Who": np.arange(6000) // 3, "x": x, "y": pd.array(x * 1.5, "Float64")})
    table.to_parquet(path := tmp_path / "t.parquet")
    people = {"person_column": "who", "max_rows_per_person": 2}
    summary = run(tmp_path, data=str(path), target_column="y", seed=0, **people).summary
    assert not any(b"Who" in file or b'"who' in file for file in released(tmp_path).values())
    assert summary["unit"] == "person" and summary["scores"][0]["r2"] > 0.8
    assert any(warning.startswith("2,000 rows beyond") for warning in summary["warnings"])


def test_a_drop_matches_as_other_names_do_and_a_misspelt_one_is_refused(tmp_path, small):
    (tmp_path / "s.yml").write_text("columns: {sexx: {kind: drop}}")
    with pytest.raises(InputError, match="drops 'sexx', and the table has 'sex'"):
        job_for(tmp_path, small, schema=str(tmp_path / "s.yml"))
    (tmp_path / "s.yml").write_text("columns: {hiv_status: {kind: drop}, pay: {kind: drop}}")
    table = small.assign(**{"HIV status": "positive"})
    summary = run(tmp_path, table, schema=str(tmp_path / "s.yml"), seed=0).summary
    assert not any(b"positive" in file for file in released(tmp_path).values())
    assert list(summary["dropped_columns"]) == ["HIV status"]
    assert [w.split(",")[0] for w in summary["warnings"] if "misspelt" in w] == [
        "The schema drops 'pay'"
    ]


def test_a_seeded_release_says_that_it_is_not_for_publishing(whole, tmp_path):
    again = run(tmp_path, data=None, generator=str(whole[0] / "out"), n_rows=5)
    assert "not for publishing" in again.last_line() and again.verdict().level == "bad"
    assert again.summary["verdict"]["fit"] == "unchecked"
    for folder, summary in ((whole[0], whole[1]), (tmp_path, again.summary)):
        files = released(folder)
        assert summary["guarantee"] == "dp" and summary["publishable"] is False
        assert b"not for publishing" in files[NOTICE] and b"not for pub" in files["schema.yml"]
        assert json.loads(files["generator.json"])["facts"]["publishable"] is False


def test_an_unseeded_release_may_be_published_whatever_draws_its_rows(tmp_path, small):
    first = run(tmp_path, small, n_rows=3)
    assert first.last_line().startswith("You may publish") and NOTICE not in released(tmp_path)
    assert first.summary["verdict"]["fit"] == "fit"  # of the generator, and not of three rows
    more = run(tmp_path, generator=str(tmp_path / "out"), out_dir=str(tmp_path / "more"), seed=1)
    assert more.summary["publishable"] and not (tmp_path / "more/release" / NOTICE).exists()
    with pytest.raises(InputError, match=r"differs in n_rows\. To draw .* -p generator .* again"):
        job_for(tmp_path, n_rows=4)


def test_the_default_delta_raises_no_alarm_and_a_strict_one_is_reported(tmp_path, small):
    findings = run(tmp_path, pd.concat([small] * 40))
    assert findings.summary["warnings"] == []
    assert findings.last_line() == f"You may publish {tmp_path}/out/release, and nothing else."
    strict = findings.summary["epsilon_at_delta_1e-9"]
    rho, delta = (sum(step[key] for step in findings.summary["ledger"]) for key in ("rho", "delta"))
    assert 1 < zcdp_to_epsilon(rho, delta=1e-9 - delta) <= strict < 1.5
    assert "at delta 1e-9" in findings.verdict().headline


def test_the_verdict_says_publish_then_good_for_then_not_for(tmp_path, small, capsys):
    findings = run(tmp_path, small.assign(email=[f"p{i}@example.org" for i in range(1200)]))
    report = findings.write()
    report.announce()
    parts = ["Yes, you may publish, once you have read", "Good for", "Not for", "Coefficients, int"]
    for text in (capsys.readouterr().out, report.html()):
        places = [text.index(part) for part in parts]
        assert places == sorted(places)
    assert findings.summary["not_for"][0].startswith("Coefficients, intervals and tests")


def test_a_published_interval_that_misses_the_real_coefficient_is_named(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 5, 4000)
    table = pd.DataFrame({"x": x, "y": x + rng.integers(0, 3, 4000)})
    job = job_for(tmp_path, table, analysis="y ~ x", seed=0)
    generator, rows = job.run()
    summary = Findings(job, generator, rows).summary
    assert "y ~ x" in summary["good_for"][0] and "of 'x' in y ~ x" not in str(summary["not_for"])
    generator.facts["estimates"][1] |= {"estimate": 3, "low": 2, "high": 4}
    assert "of 'x' in y ~ x" in str(Findings(job, generator, rows).summary["not_for"])


def test_wide_bins_are_blamed_and_the_advice_mends_them(tmp_path):
    table = pd.DataFrame({"pay": np.random.default_rng(0).lognormal(7, 0.5, 5000).astype(int)})

    def verdict(name, facts):
        (schema := tmp_path / f"{name}.yml").write_text(yaml.safe_dump({"columns": {"pay": facts}}))
        given = {"schema": str(schema), "out_dir": str(tmp_path / name), "seed": 0}
        return run(tmp_path, table, **given).summary["verdict"]

    (advice,) = verdict("wide", {"kind": "integer", "bins": [0, 5000, 20_000, 90_000]})["advice"]
    assert "schema is at fault for 'pay'" in advice and "only its kind" in advice
    assert verdict("mended", {"kind": "integer"})["fit"] == "fit"


def test_a_person_column_that_is_set_is_not_asked_for(tmp_path):
    table = pd.DataFrame({"who": range(2000), "ill": "no"})
    verdict = run(tmp_path, table, person_column="who", seed=0).summary["verdict"]
    assert "rows are the same" in verdict["reasons"][0]
    assert "person_column" not in " ".join(verdict["advice"])


def test_a_lax_delta_does_not_hide_a_weak_guarantee(tmp_path, small):
    findings = run(tmp_path, small, epsilon=4, delta=0.3)
    assert "only if the warnings" in findings.last_line()
    assert findings.summary["may_publish"] == "only if" and findings.verdict().level != "good"
    assert b"says very little" in released(tmp_path)["README.html"]
    assert "at delta 1e-9, so the guarantee says very little" in findings.summary["warnings"][0]


def test_dpsgd_is_never_simply_cleared_for_publishing(tmp_path, small):
    first = run(tmp_path, small, method="vae_dpsgd", steps=40, epsilon=5, n_rows=9)
    more = run(tmp_path, generator=str(tmp_path / "out"), out_dir=str(tmp_path / "more"))
    assert "floating-point" in more.last_line()
    assert not any("ou may publish" in findings.write().html() for findings in (first, more))
    assert more.summary["may_publish"] == "only if"
    assert b"floating point" in released(tmp_path)["README.html"]


def test_runs_on_the_same_people_add_up(tmp_path, small):
    def total(name, table=small, **given):
        findings = run(tmp_path, table, out_dir=str(tmp_path / name), **given)
        return findings.summary["epsilon_all_runs"], findings

    assert total("a")[0] == total("a")[0] == 1
    assert total("b", small[::-1].rename(columns=str.upper), epsilon=2)[0] == 3
    assert total("other", pd.DataFrame({"ill": ["yes", "no"] * 600}))[0] == 1
    epsilon, findings = total("c", small[1:], epsilon=8)
    said = "epsilon 11 and delta 3e-06, in 3 runs"
    assert epsilon == 11 and said in findings.last_line() and said in findings.write().html()
    assert not findings.last_line().startswith("You may publish")
    assert "bring epsilon to 12" in rehearse(settings_for(tmp_path, dry_run=True))
    assert total("d", data=None, generator=str(tmp_path / "a/release"))[0] == 11
    assert not any(b"all_runs" in file.read_bytes() for file in tmp_path.glob("c/release/*/*"))


def test_only_the_release_can_be_read_by_others(whole):
    out = whole[0] / "out"
    files = [path for path in out.rglob("*.*") if path.name != ".lock"]
    readable = {path for path in files if path.stat().st_mode & 0o044}
    assert readable == set(out.glob("release/**/*.*"))


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ann,F\nbo,M\ncy,F\n", "may be a row"),
        ("patient_id,sex\n1,F\n1,F\n2,M\n", "person_column"),
        ("sex,pay\n" + "F,1\n" * 30 + "Total,30\n", "Line 32 .* total"),
        ("sex,note\n" + "F,ok\n" * 30 + 'F,"\nF,ok\nF,"\n', "Line 32"),
    ],
    ids=range(4),
)
def test_a_doubtful_file_is_refused_with_nothing_spent(tmp_path, content, cause, dry_run):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        (rehearse if dry_run else SynthesizeJob)(settings_for(tmp_path, dry_run=dry_run))
    assert not (tmp_path / "out").exists()


def test_a_folder_of_parquet_files_is_one_table(tmp_path, small):
    small.assign(ward=["a", "b"] * 600).to_parquet(tmp_path / "t", partition_cols=["ward"])
    assert run(tmp_path, data=str(tmp_path / "t"), seed=0).summary["verdict"]["fit"] == "fit"


def test_a_long_fit_shows_its_progress(tmp_path, small, monkeypatch, capsys):
    def slow(*arguments, **options):
        time.sleep(0.2)
        return Generator(*arguments, **options)

    monkeypatch.setattr("dpbook.jobs.synthesize.fit.PROGRESS_SECONDS", 0.02)
    monkeypatch.setattr(pipeline, "Generator", slow)
    run(tmp_path, small, seed=0)
    assert "s: fitting the model." in capsys.readouterr().out


def test_a_sheet_can_be_named(tmp_path):
    table = pd.DataFrame({"town": ["a", "b"] * 30, "n": 1})
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        table.add_prefix("old ").to_excel(book, sheet_name="Old", index=False)
        table.to_excel(book, sheet_name="New", index=False)
    job = job_for(tmp_path, data=str(tmp_path / "t.xlsx"), sheet="New")
    assert list(job.table) == ["town", "n"]
    with pytest.raises(InputError, match="differs in sheet"):
        job_for(tmp_path, data=str(tmp_path / "t.xlsx"), sheet="Old")


def test_a_dry_run_shows_no_cell_and_claims_nothing(tmp_path, small, monkeypatch):
    options = {"dry_run": True, "expected_rows": 1200, "person_column": "who"}
    said = []
    for table in (small.assign(who=1, no="secret"), small[:60].assign(who=2, no="other")):
        table.to_csv(tmp_path / "t.csv", index=False)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        with monkeypatch.context() as patch:
            patch.setattr(Curator, "measure", None)
            said.append(rehearse(settings_for(tmp_path, **options)))
    assert said[0] == said[1] and "nothing was spent" in said[0]
    assert "should survive" in said[0]
    assert "will swamp" in rehearse(settings_for(tmp_path, **options | {"epsilon": 0.01}))
    (draft,) = (tmp_path / "out").iterdir()
    columns = {"sex": {}, "who": {"kind": "drop"}, "no": {}}
    assert yaml.safe_load(draft.read_text()) == {"columns": columns}
    edited = draft.read_text().replace("sex: {}", "sex: {values: [F, M]}")
    draft.write_text(edited)
    assert "left as it is" in rehearse(settings_for(tmp_path, **options))
    assert draft.read_text() == edited
    assert not job_for(tmp_path, schema=str(draft)).warnings
    with pytest.raises(InputError, match="dry_run"):
        job_for(tmp_path, expected_rows=1200)


def test_given_is_checked_before_spending_and_can_be_mended_after_it(tmp_path, small):
    small = small.assign(ill=["yes", "no"] * 600)
    for given, words in [("sex", "looks like"), ("sex=F; sex=M", "twice"), ("s=F", "no column")]:
        with pytest.raises(InputError, match=words):
            job_for(tmp_path, small, given=given)
    with pytest.raises(InputError, match=r"value 'X'.*spends nothing"):
        run(tmp_path, given="sex=X")
    findings = run(tmp_path, given="sex = F")
    assert findings.job.resumed and findings.summary["n_runs"] == 1
    assert "400 rows with the given values" in findings.summary["warnings"][-1]
    assert findings.summary["verdict"]["columns"]["sex"]["fit"] != "unfit"
    assert "all with sex = 'F'" in findings.verdict().headline
    assert set(pd.read_csv(tmp_path / "out/release/synthetic.csv")["sex"]) == {"F"}
    assert b"one group" in released(tmp_path)["README.html"]
    with pytest.raises(InputError, match="another given"):
        run(tmp_path)

    again = {"data": None, "generator": str(tmp_path / "out"), "out_dir": str(tmp_path / "more")}
    with pytest.raises(InputError, match="never gives"):
        job_for(tmp_path, given="ill=maybe", **again)
    assert not (tmp_path / "more").exists()
    assert set(run(tmp_path, given="sex=M;ill=no", **again).rows["ill"]) == {"no"}
