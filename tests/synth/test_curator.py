import json

import numpy as np
import opendp.mod
import pytest
from scipy import stats

from lib.dp import Ledger
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.journal import set_aside_if_outdated
from lib.synth import curator as module
from lib.synth.curator import Curator

# The unseeded tests fail by chance once in a billion runs each.
CHANCE = 1e-9


def rich(**options):
    return Curator(Ledger(epsilon=1e5, delta=1e-5), **{"seed": None} | options)


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("sigma", [0.4, 1, 3.5])
def test_both_paths_draw_the_discrete_gaussian(seed, sigma):
    noisy, scale = rich(seed=seed).measure("x", np.full((100, 200), 7), rho=0.5 / sigma**2)
    assert scale == pytest.approx(sigma) and noisy.shape == (100, 200)
    z, edge = np.arange(-99, 100), int(2.5 * sigma)
    weights = np.exp(-(z**2) / (2 * sigma**2))
    expected = np.bincount(z.clip(-edge, edge) + edge, weights / weights.sum()) * noisy.size
    seen = np.bincount((noisy.ravel() - 7).clip(-edge, edge) + edge)
    assert stats.chisquare(seen, expected).pvalue > CHANCE


@pytest.mark.parametrize("seed", [None, 0])
def test_both_paths_draw_the_exponential_mechanism(seed):
    """At these scores permute-and-flip, OpenDP's rule for pure DP, would fail the test."""
    curator, scores = rich(seed=seed, rows_per_person=2), np.array([0, 6, 12]) + 10**9
    draws = [curator.choose("x", scores, rho=0.5, sensitivity=3) for _ in range(2000)]
    weights = np.exp([0, 1, 2])  # epsilon is 2, and a person moves a score by 6
    assert stats.chisquare(np.bincount(draws), 2000 * weights / weights.sum()).pvalue > CHANCE


@pytest.mark.parametrize("rho", [1e-7, 0.003, 11.0])
@pytest.mark.parametrize(("rows", "sensitivity"), [(1, 1.0), (3, 5**0.5)])
def test_opendp_prices_what_ran_at_what_was_charged(monkeypatch, rho, rows, sensitivity):
    prices = []
    for name in ("exact_gaussian", "exact_choice"):

        def priced(scale, make=getattr(module, name)):  # noqa: B008
            measurement = make(scale)
            assert "ZeroConcentrated" in str(measurement.output_measure)
            prices.append(measurement.map(rows * sensitivity))
            return measurement

        monkeypatch.setattr(module, name, priced)
    curator = rich(rows_per_person=rows)
    curator.measure("x", [1, 2], rho=rho, sensitivity=sensitivity)
    curator.choose("y", [1, 2], rho=rho, sensitivity=sensitivity)
    assert [entry.rho for entry in curator.ledger.entries] == [rho, rho]
    assert len(prices) == 2 and all(rho * (1 - 1e-9) < price <= rho for price in prices)


def test_nothing_is_drawn_or_written_for_a_question_beyond_the_budget(tmp_path):
    curator = Curator(Ledger(epsilon=1, delta=1e-5), seed=None, journal=tmp_path / "journal")
    before = (tmp_path / "journal").read_text()
    for ask in (curator.measure, curator.choose):
        with pytest.raises(ValueError, match="overspend"):
            ask("x", [1, 2], rho=0.031)
    assert (tmp_path / "journal").read_text() == before and not curator.ledger.entries


def session(journal, counts=(5, 6, 7), rho=1e-4):
    curator = rich(journal=journal)
    answers = [curator.rng.random(), curator.measure("a", counts, rho=rho)[0].tolist()]
    answers += [curator.choose("b", [0] * 1000, rho=rho)]
    return [*answers, curator.measure("c", [0] * 9, rho=rho)[0].tolist()], curator.ledger.entries


def test_a_journal_replays_and_only_an_unfinished_answer_is_drawn_again(tmp_path):
    first, charged = session(journal := tmp_path / "journal")
    assert session(journal) == (first, charged)
    assert session(tmp_path / "other")[0][1:] != first[1:]
    journal.write_bytes(journal.read_bytes()[:-5])
    second, _ = session(journal)
    assert second[:3] == first[:3] and second[3] != first[3]
    assert session(journal)[0] == second
    assert journal.stat().st_mode & 0o077 == 0


def test_a_journal_of_other_questions_or_another_version_is_refused(tmp_path):
    session(journal := tmp_path / "journal")
    content = journal.read_text()
    for change in ({"counts": (7, 6, 5)}, {"rho": 2e-4}):
        with pytest.raises(InputError, match="cannot resume"):
            session(journal, **change)
    assert journal.read_text() == content
    assert json.loads(content.splitlines()[0])["question"]["format_version"] == 3
    for damaged in (content.replace('"format_version": 3', '"format_version": 4'), "[]\n", "{\n"):
        journal.write_text(damaged)
        with pytest.raises(InputError, match="cannot resume"):
            session(journal)


def test_seeded_noise_repeats_and_ignores_the_use_of_rng_and_earlier_sizes():
    first, second = rich(seed=3), rich(seed=3)
    first.rng.random(10)
    first.measure("a", [], rho=0.1)
    second.measure("a", [1] * 50, rho=0.1)
    answers = [c.measure("b", [0] * 20, rho=1e-3)[0].tolist() for c in (first, second, first)]
    assert answers[0] == answers[1] != answers[2]


def test_questions_outside_the_hypotheses_are_refused():
    curator = rich()
    with pytest.raises(InputError, match="integers"):
        curator.measure("x", [0.5], rho=1)
    for options in ({"rho": 0}, {"rho": np.nan}, {"rho": 1, "sensitivity": 0}):
        for ask in (curator.measure, curator.choose):
            with pytest.raises(InputError):
                ask("x", [1], **options)
    for scores in ([], [np.nan], [-np.inf, 0], [np.inf, 0], [[1]]):
        with pytest.raises(ValueError, match=r"\bscores\b"):
            curator.choose("x", scores, rho=1)
    assert not curator.ledger.entries


def test_each_question_is_charged_under_its_name_at_sensitivity_one_by_default(tmp_path):
    ledger = Ledger(epsilon=100, delta=1e-5, threshold_delta=5e-6)
    curator = Curator(ledger, seed=0, journal=tmp_path / "journal")
    curator.measure("a", [1, 2], rho=2, delta=3e-6)
    curator.choose("b", [1, 2, 3], rho=8)
    assert ledger.entries == [("a", 2, 3e-6), ("b", 8, 0)]
    assert curator.sigma(rho=2) == pytest.approx(0.5)
    lines = (tmp_path / "journal").read_text().splitlines()
    assert [json.loads(line)["question"] for line in lines] == [
        {"format": "dpbook-journal", "format_version": 3, "seeded": True},
        {"what": "a", "sigma": pytest.approx(0.5), "counts": digest(np.array([1, 2], np.int64))},
        {"what": "b", "scale": pytest.approx(0.25), "options": 3},
    ]


def test_a_lone_count_gets_noise_of_the_full_scale_and_stays_exact():
    curator, count = rich(seed=0), 2**60 + 1
    noise = [int(curator.measure("x", [count], rho=0.02)[0][0]) - count for _ in range(300)]
    assert abs(np.mean(noise)) < 1 and 4.3 < np.std(noise) < 5.7
    assert curator.measure("x", [], rho=1)[0].dtype == np.int64


def test_an_answer_is_on_disk_before_it_is_returned(tmp_path, monkeypatch):
    journal, synced = tmp_path / "journal", []
    monkeypatch.setattr("os.fsync", lambda _: synced.append(journal.read_text()))
    rich(journal=journal).measure("a", [1], rho=1)
    assert synced[-1] == journal.read_text()


def test_a_refused_question_does_not_move_the_journal_on(tmp_path):
    first = rich(journal=tmp_path / "journal").measure("a", [0] * 9, rho=1e-4)[0]
    curator = rich(journal=tmp_path / "journal")
    with pytest.raises(InputError, match="cannot resume"):
        curator.choose("a", [0], rho=1)
    assert (curator.measure("a", [0] * 9, rho=1e-4)[0] == first).all()


def test_each_seed_has_its_own_generator():
    draws = [rich(seed=seed).rng.random() for seed in [0, *range(40)]]
    assert draws[0] == draws[1] and len(set(draws)) == 40


def test_opendp_needs_no_setting_up_by_the_caller():
    opendp.mod.disable_features("contrib")
    assert rich().measure("x", [3, 7], rho=1e4)[0].tolist() == [3, 7]
    opendp.mod.disable_features("contrib")
    assert rich().choose("x", [3, 7], rho=1e4) == 1


@pytest.mark.parametrize("bad", [{"rows_per_person": 0}, {"rows_per_person": 0.5}, {"seed": -1}])
def test_a_curator_outside_the_hypotheses_is_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        rich(**bad)


def test_a_seeded_run_that_resumes_draws_what_it_would_have_drawn(tmp_path):
    """If it lost its place, two questions could share their noise."""

    def answers(n, journal):
        curator = rich(seed=0, journal=journal)
        return [tuple(curator.measure("a", [0] * 9, rho=1e-4)[0]) for _ in range(n)]

    answers(2, tmp_path / "journal")
    resumed = answers(5, tmp_path / "journal")
    assert resumed == answers(5, None) and len(set(resumed)) == 5


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_only_an_earlier_releases_journal_is_set_aside(tmp_path, version):
    header = {"format": "dpbook-journal", "format_version": version, "seeded": False}
    (journal := tmp_path / "journal").write_text(
        json.dumps({"question": header, "answer": 7}) + "\n"
    )
    assert set_aside_if_outdated(journal) == (version < 3) != journal.exists()
    assert not set_aside_if_outdated(journal)
