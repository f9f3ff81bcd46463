import math

import dp_accounting
import numpy as np
import pytest
from dp_accounting.pld import PLDAccountant
from dp_accounting.rdp import RdpAccountant
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.dp import Ledger, dpsgd_noise, gaussian_delta


@pytest.mark.parametrize("epsilon", [0.001, 0.01, 1, 100])
@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_the_budget_is_sound_for_a_gaussian_and_nearly_the_best_of_all_orders(epsilon, kept):
    ledger = Ledger(epsilon=epsilon, delta=1e-6, threshold_delta=kept * 1e-6)
    mu, left = math.sqrt(2 * ledger.rho), (1 - kept) * 1e-6
    assert gaussian_delta(mu=mu, epsilon=epsilon) <= left
    peer = RdpAccountant([ledger.order]).compose(dp_accounting.GaussianDpEvent(1 / mu))
    assert 0.999 * epsilon < peer.get_epsilon(left) <= epsilon


def test_an_overspend_is_refused_and_charges_nothing():
    ledger = Ledger(epsilon=1, delta=1e-5, threshold_delta=4e-6)
    assert (ledger.epsilon_spent, ledger.delta_spent) == (0, 0)
    ledger.spend("first", rho=ledger.rho / 2, delta=3e-6)
    for cost in ({"rho": ledger.rho * 0.5000001}, {"rho": 0, "delta": 1.1e-6}):
        with pytest.raises(ValueError, match="second would overspend"):
            ledger.spend("second", **cost)
    assert ledger.entries == [("first", ledger.rho / 2, 3e-6)]
    assert 0.6 < ledger.epsilon_spent < 0.75
    with pytest.raises(ValueError, match="overspend"):
        Ledger(epsilon=1, delta=1e-5).spend("no threshold was planned", rho=0, delta=1e-300)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0.01, 100), st.lists(st.floats(1e-6, 1), min_size=1, max_size=60))
def test_any_split_of_the_budget_fits_and_nothing_more(epsilon, weights):
    ledger = Ledger(epsilon=epsilon, delta=1e-5)
    for rho in np.array(weights) / sum(weights) * ledger.rho_left:
        ledger.spend("share", rho=rho)
    assert (1 - 1e-6) * epsilon < ledger.epsilon_spent <= epsilon
    assert ledger.delta_spent == 1e-5
    with pytest.raises(ValueError, match="overspend"):
        ledger.spend("more", rho=1e-9 * ledger.rho)


def test_dpsgd_after_other_steps_against_another_accountant():
    ledger = Ledger(epsilon=1, delta=1e-5, threshold_delta=5e-6)
    ledger.spend("counts", rho=0.01)
    noise = ledger.spend_dpsgd("training", rate=0.02, steps=300)
    step = dp_accounting.PoissonSampledDpEvent(0.02, dp_accounting.GaussianDpEvent(noise))
    peer = PLDAccountant(value_discretization_interval=1e-3).compose(step, 300)
    peer.compose(dp_accounting.GaussianDpEvent(1 / math.sqrt(2 * 0.01)))
    assert 0.85 < peer.get_epsilon(5e-6) <= 1
    assert noise > dpsgd_noise(epsilon=1, delta=5e-6, rate=0.02, steps=300)
    assert ledger.rho_left < 1e-12 and ledger.epsilon_spent == pytest.approx(1)
    with pytest.raises(ValueError, match="overspend"):
        ledger.spend_dpsgd("again", rate=0.02, steps=1)


@pytest.mark.parametrize(
    "bad",
    [{"epsilon": e} for e in (0, -1, math.nan, math.inf)]
    + [{"delta": d} for d in (0, 1, math.nan)]
    + [{"threshold_delta": d} for d in (-1e-9, 1e-5, math.nan)]
    + [{"delta": 1, "threshold_delta": 0.5}],
)
def test_a_budget_outside_the_hypotheses_is_refused(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        Ledger(**{"epsilon": 1, "delta": 1e-5} | bad)


@pytest.mark.parametrize(
    ("name", "values"), [("rho", [-1e-3, math.nan, math.inf]), ("delta", [-1e-9, math.nan, 1])]
)
def test_there_are_no_refunds(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name} must lie"):
            Ledger(epsilon=1, delta=1e-5).spend("refund", **{"rho": 0, name: value})


@pytest.mark.parametrize(
    ("name", "values"), [("rate", [0, 1.1, math.nan]), ("steps", [0, 2.5, math.inf, [1, 2]])]
)
def test_a_run_outside_the_hypotheses_is_refused(name, values):
    ledger = Ledger(epsilon=1, delta=1e-5)
    for value in values:
        with pytest.raises(ValueError, match=f"^{name} must"):
            ledger.spend_dpsgd("training", **{"rate": 0.1, "steps": 5, name: value})
    assert not ledger.entries


@pytest.mark.parametrize("epsilon", [1, 100])
def test_without_sampling_dpsgd_pays_the_price_of_gaussian_sums(epsilon):
    ledger = Ledger(epsilon=epsilon, delta=1e-5)
    noise = ledger.spend_dpsgd("training", rate=1, steps=3)
    assert ledger.rho * (1 - 3e-5) < 3 / (2 * noise**2) <= ledger.rho
    assert ledger.entries == [("training", ledger.rho, 0)]


@pytest.mark.parametrize(("left", "steps"), [(1e-11, 1), (1, 1e20)])
def test_dpsgd_is_refused_on_crumbs_and_when_no_noise_is_enough(left, steps):
    ledger = Ledger(epsilon=1, delta=1e-5)
    ledger.spend("counts", rho=ledger.rho * (1 - left))
    with pytest.raises(ValueError, match="training would overspend"):
        ledger.spend_dpsgd("training", rate=1, steps=steps)
    assert len(ledger.entries) == 1


def test_the_slack_is_let_through_and_was_held_back():
    ledger = Ledger(epsilon=1, delta=1e-5, threshold_delta=9e-6)
    rho, delta = ledger.rho * (1 + 0.9e-10), 9e-6 * (1 + 0.9e-10)
    ledger.spend("all", rho=rho, delta=delta)
    peer = RdpAccountant([ledger.order]).compose(dp_accounting.ZCDpEvent(rho))
    assert peer.get_delta(1) + delta <= 1e-5
    whole = Ledger(epsilon=1, delta=1e-5)
    peer = RdpAccountant([whole.order]).compose(dp_accounting.ZCDpEvent(whole.rho * (1 + 0.9e-10)))
    assert peer.get_epsilon(1e-9) <= whole.epsilon_at(1e-9, dpsgd=True)


@pytest.mark.parametrize("epsilon", [0.01, 1, 100])
@pytest.mark.parametrize("delta", [1e-9, 1e-7, 1e-3])
def test_epsilon_at_another_delta_is_sound_for_a_gaussian_and_nearly_the_best(epsilon, delta):
    ledger = Ledger(epsilon=epsilon, delta=1e-6, threshold_delta=9e-10)
    ledger.spend("a little", rho=ledger.rho / 100)  # the answer is about the whole budget
    found, mu = ledger.epsilon_at(delta), math.sqrt(2 * ledger.rho)
    assert gaussian_delta(mu=mu, epsilon=found) + 9e-10 <= delta
    peer = RdpAccountant(1 + np.geomspace(0.01, 1e5, 2000))
    peer.compose(dp_accounting.GaussianDpEvent(1 / mu))
    assert found == pytest.approx(peer.get_epsilon(delta - 9e-10), rel=1e-3, abs=1e-6)


def test_no_epsilon_is_claimed_where_a_threshold_may_fail_and_none_above_the_budget():
    ledger = Ledger(epsilon=1, delta=1e-5, threshold_delta=1e-9)
    assert [ledger.epsilon_at(d) for d in (1e-12, 1e-9, 1e-9 * (1 + 2e-10))] == [None] * 3
    assert ledger.epsilon_at(1e-3) < ledger.epsilon_at(1e-5) <= 1 < ledger.epsilon_at(0.999e-5)
    assert Ledger(epsilon=1, delta=1e-5).epsilon_at(1e-30) < 3
    for delta in (0, 1, math.nan):
        with pytest.raises(ValueError, match=r"^delta must"):
            ledger.epsilon_at(delta)


def test_after_dpsgd_only_the_order_of_the_ledger_counts():
    ledger = Ledger(epsilon=1, delta=1e-5, threshold_delta=9e-10)
    every_order, foreseen = ledger.epsilon_at(1e-9), ledger.epsilon_at(1e-9, dpsgd=True)
    noise = ledger.spend_dpsgd("training", rate=0.002, steps=300)
    step = dp_accounting.PoissonSampledDpEvent(0.002, dp_accounting.GaussianDpEvent(noise))
    peer = RdpAccountant([ledger.order]).compose(dp_accounting.ZCDpEvent(ledger.rho))
    assert ledger.epsilon_at(1e-9) == foreseen == pytest.approx(peer.get_epsilon(1e-10))
    exact = PLDAccountant(value_discretization_interval=1e-3).compose(step, 300)
    assert exact.get_epsilon(1e-10) <= foreseen
    assert ledger.epsilon_at(1e-5) <= 1 < every_order < foreseen


def test_what_is_reserved_is_not_offered():
    ledger = Ledger(epsilon=1, delta=1e-6)
    ledger.reserved = ledger.rho / 4
    assert ledger.rho_left == pytest.approx(0.75 * ledger.rho)
