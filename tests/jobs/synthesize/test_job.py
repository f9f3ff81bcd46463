import json
import shutil
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

from lib.errors import InputError
from lib.jobs.synthesize.dry_run import rehearse
from lib.jobs.synthesize.job import NOTICE, SynthesizeJob
from lib.jobs.synthesize.report import Findings
from lib.jobs.synthesize.settings import Settings
from lib.synth import Generator
from lib.synth.curator import Curator
from lib.synth.tables import pipeline, vae
from tests.jobs.steps import parameters

SEED = 918_273_645_546_372_819
HOSTILE = ["=SUM(A1:A9)", "<script>x</script>", r"$\broken{$", "好 🙂", "two\nlines"]


def settings_for(folder, **given):
    given = {"data": str(folder / "t.csv"), "out_dir": str(folder / "out")} | given
    return Settings(**parameters("synthesize", **given))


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
        "generator.json",
        "weights.safetensors",
    }
    identity = json.loads((folder / "out" / "run.json").read_text())["identity"]
    secrets = ["@example", "ninety", "9000000000", "unsure", str(SEED), identity["data"], "t.csv"]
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
            "Runs on the same data add up",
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
    schema["columns"]["pay"] = {"kind": "drop"}
    (tmp_path / "s.yml").write_text(yaml.safe_dump(schema))
    again = run(tmp_path, data=str(whole[0] / "t.csv"), schema=str(tmp_path / "s.yml"), seed=1)
    assert Generator.load(tmp_path / "out").schema == schema
    assert "row count" not in {entry["what"] for entry in again.summary["ledger"]}
    assert any("add its epsilon" in warning for warning in again.summary["warnings"])
    rehearse(replace(again.job.settings, dry_run=True))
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
    path.write_text(json.dumps(content | {"format_version": 3}))
    with pytest.raises(InputError, match="format version 3"):
        Generator.load(path)


@pytest.mark.parametrize("method", ["vae", "vae_gp"])
def test_no_guarantee_is_said(tmp_path, small, method):
    (findings := run(tmp_path, small, method=method, steps=2)).write()
    assert (findings.summary["guarantee"], findings.summary["epsilon_spent"]) == ("none", None)
    report = (tmp_path / "out" / "report.html").read_text()
    assert "guarantee: none" in findings.verdict().headline and "guarantee: none" in report
    assert "differentially private" not in report and "You may publish" not in report
    assert b"has no guarantee" in released(tmp_path)[NOTICE]


def test_four_rows_are_swamped(tmp_path):
    findings = run(tmp_path, pd.DataFrame({"name": list("abcd")}), target_column="name", seed=0)
    findings.write()
    assert any("Noise swamps so few rows" in warning for warning in findings.summary["warnings"])
    assert findings.summary["verdict"]["fit"] == "unfit"
    assert released(tmp_path)["synthetic.csv"] == b"name\r\n"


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
    monkeypatch.setattr("lib.runs.reader.Reader._require_room", None)
    with pytest.raises(InputError, match="500 columns"):
        job_for(tmp_path, pd.DataFrame({f"c{i}": [1] for i in range(500)}))
    assert not (tmp_path / "out").exists()


def test_a_parquet_file_with_people_and_a_number_to_predict(tmp_path):
    x = np.random.default_rng(0).integers(0, 8, 6000)
    table = pd.DataFrame({"Who": np.arange(6000) // 3, "x": x, "y": pd.array(x * 1.5, "Float64")})
    table.to_parquet(path := tmp_path / "t.parquet")
    people = {"person_column": "who", "max_rows_per_person": 2}
    summary = run(tmp_path, data=str(path), target_column="y", seed=0, **people).summary
    assert summary["unit"] == "person" and summary["scores"][0]["r2"] > 0.8
    assert any(warning.startswith("2,000 rows beyond") for warning in summary["warnings"])


def test_a_drop_matches_as_other_names_do_and_a_misspelt_one_is_warned_of(tmp_path, small):
    (tmp_path / "s.yml").write_text("columns: {hiv_status: {kind: drop}, sexx: {kind: drop}}")
    table = small.assign(**{"HIV status": "positive"})
    summary = run(tmp_path, table, schema=str(tmp_path / "s.yml"), seed=0).summary
    assert not any(b"positive" in file for file in released(tmp_path).values())
    assert list(summary["dropped_columns"]) == ["HIV status"]
    assert [w.split(",")[0] for w in summary["warnings"] if "misspelt" in w] == [
        "The schema drops 'sexx'"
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


@pytest.mark.parametrize(("delta", "warned"), [(1e-5, True), (7e-6, False)])
def test_delta_is_warned_of_from_a_hundredth_of_a_row(tmp_path, small, delta, warned):
    said = run(tmp_path, small, delta=delta, seed=0).summary["warnings"]
    assert any("delta times" in warning for warning in said) == warned


def test_a_lax_delta_qualifies_the_leave_to_publish(tmp_path, small):
    assert run(tmp_path, small, delta=1e-3).last_line().endswith("are settled.")


def test_a_long_fit_shows_its_progress(tmp_path, small, monkeypatch, capsys):
    def slow(*arguments, **options):
        time.sleep(0.2)
        return Generator(*arguments, **options)

    monkeypatch.setattr("lib.jobs.synthesize.job.PROGRESS_SECONDS", 0.02)
    monkeypatch.setattr(pipeline, "Generator", slow)
    run(tmp_path, small, seed=0)
    assert "s: fitting the model." in capsys.readouterr().out


def test_a_sheet_can_be_named_and_a_total_row_is_warned_of(tmp_path):
    table = pd.DataFrame({"town": ["a", "b"] * 30 + ["Total"], "n": [1] * 60 + [60]})
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        table.add_prefix("old ").to_excel(book, sheet_name="Old", index=False)
        table.to_excel(book, sheet_name="New", index=False)
    job = job_for(tmp_path, data=str(tmp_path / "t.xlsx"), sheet="New")
    assert list(job.table) == ["town", "n"] and any("total" in w.lower() for w in job.warnings)
    with pytest.raises(InputError, match="differs in sheet"):
        job_for(tmp_path, data=str(tmp_path / "t.xlsx"), sheet="Old")


def test_a_dry_run_reads_no_cell_and_claims_nothing(tmp_path, small, monkeypatch):
    options = {"dry_run": True, "expected_rows": 1200, "person_column": "who"}
    said = []
    for table in (small.assign(who=1, no="secret"), small[:60].assign(who=2, no="other")):
        table.to_csv(tmp_path / "t.csv", index=False)
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        with monkeypatch.context() as patch:
            patch.setattr(Curator, "measure", None)
            said.append(rehearse(settings_for(tmp_path, **options)))
    assert said[0] == said[1] and "nothing was spent" in said[0]
    assert "should survive" in said[0] and "delta should" not in said[0]
    assert "delta should be" in rehearse(settings_for(tmp_path, **options | {"delta": 1e-4}))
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
