from itertools import product

import numpy as np
import pandas as pd
import pytest

from lib.data import load_adult
from lib.synth.curator import Curator
from lib.synth.tables import identifiers, relations, values
from lib.synth.tables.cells import Cells
from lib.synth.tables.column import Column
from lib.synth.tables.discovery import Discovery
from lib.synth.tables.outlook import new_ledger, outlook
from lib.synth.tables.schema import plain_schema, read_schema


def curator(rows=1, epsilon=1, seed=0, kind=Curator):
    ledger = new_ledger({"open": Column()}, epsilon=epsilon, delta=1e-6)
    return kind(ledger, seed=seed, rows_per_person=rows)


def discover(table, curator, given=None):
    cells = {name: Cells.of(table[name]) for name in table}
    schema = {name: Column(**(given or {}).get(name, {})) for name in table}
    return Discovery(cells, schema, curator).run(len(table))


def test_the_order_of_the_rows_changes_nothing():
    table = load_adult()[0][["race", "age"]][:5000]
    assert discover(table, curator()) == discover(table[::-1], curator())


class Recorder(Curator):
    """Keeps each question's exact counts, and gives the answers of `script` if it has one."""

    script = None

    def measure(self, what, counts, *, rho, sensitivity=1.0, delta=0.0):
        answer = super().measure(what, counts, rho=rho, sensitivity=sensitivity, delta=delta)
        self.asked = [*getattr(self, "asked", []), (what, np.array(counts), sensitivity, answer)]
        return self.script[len(self.asked) - 1][3] if self.script else answer


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_given_the_same_answers_one_row_moves_no_question_past_its_sensitivity(rng, monkeypatch):
    start = np.datetime64("2024-01-01T09:00") + rng.integers(0, 60, N) * 1440
    table = pd.DataFrame(
        {
            "kind": rng.choice(["a", "b", ""], N),
            "gain": np.where(rng.random(N) < 0.5, 0, rng.integers(1, 50, N)),
            "price": (price := rng.integers(100, 200, N) / 100),
            "total": (price + rng.integers(0, 90, N) / 100).round(2),
            "start": start.astype(str),
            "end": (start + rng.integers(0, 50, N)).astype(str),
            "days": rng.integers(0, N, N),
            "due": (start.astype("M8[D]") + rng.integers(0, 3, N)).astype(str),
            "is_a": (is_a := rng.integers(0, 2, N)),
            "is_b": 1 - is_a,
            "pay": 50 * rng.integers(0, 150, N),
            "month": pd.DatetimeIndex(start).strftime("%Y%m%d"),
            "clock": [f"{minute // 60}:{minute % 60:02}" for minute in rng.integers(0, 1440, N)],
        }
    ).astype(str)
    odd = ["", "9e9", "-1.234,5", "31/12/1850 23:59", "0", "1e308", "7"]
    extras = [*(pd.DataFrame([dict.fromkeys(table, cell)]) for cell in odd), table[:1]]
    # A new text lengthens the list of common values, which the threshold pays for. So list all.
    texts = {*pd.concat([table, *extras]).to_numpy().ravel(), *(f"{k / 100:g}" for k in range(90))}
    monkeypatch.setattr(
        values, "candidates", lambda _, known, **__: dict.fromkeys(texts - {*known}, 5)
    )
    given = {"total": {"relative_to": ["price"]}}
    first = curator(epsilon=3, kind=Recorder)
    schema = discover(table, first, given)
    codes = relations.encode(schema, {n: Cells.of(table[n]) for n in table}, N)
    assert schema["end"].relative_to == ["start"] and schema["start"].hours
    moved = set()
    for extra in extras:
        second, larger = curator(epsilon=3, kind=Recorder), pd.concat([extra, table])
        second.script = first.asked
        assert discover(larger, second, given) == schema
        assert first.ledger.entries == second.ledger.entries
        for (what, old, most, _), (_, new, _, _) in zip(first.asked, second.asked, strict=True):
            assert np.linalg.norm(new - old) <= most and (new >= old).all(), what
            moved |= {what} if (new > old).any() else set()
        cells = {name: Cells.of(larger[name]) for name in larger}
        assert (relations.encode(schema, cells, N + 1)[1:] == codes).all()
    assert moved >= {"repeated numbers", "steps", "groups", "zeros", "exceptions to rules"}


@pytest.mark.parametrize("delta", [1e-12, 1e-9, 1e-6, 0.5])
def test_every_run_has_a_finite_epsilon_at_one_in_a_billion(delta):
    ledger = new_ledger({"open": Column()}, epsilon=1, delta=delta)
    assert 0 < ledger.threshold_delta <= delta / 2 and ledger.epsilon_at(1e-9) < 20
    listed = {"sex": Column(values=["F", "M"])}
    assert new_ledger(listed, epsilon=1, delta=delta).threshold_delta == 0


@pytest.mark.parametrize("sigma", [60, 1e6, 1e9])
@pytest.mark.parametrize("rows", [10, 1e6, 3e6, 1e8, 4e9, 1e12])
def test_under_a_thousandth_of_a_value_is_exposed_however_the_count_errs(rows, sigma):
    z = np.linspace(-12, 12, 2001)
    deltas = [values.search_delta(0.25, n=rows + sigma * error, sigma=sigma) for error in z]
    assert rows * np.average(deltas, weights=np.exp(-(z**2) / 2)) < 0.001


@pytest.mark.parametrize("rows_per_person", [1, 5])
def test_the_search_of_a_huge_table_takes_less_delta(rows_per_person):
    asker, cells = curator(rows_per_person), {"a": Cells.of(pd.Series(["x"] * 100))}
    Discovery(cells, {"a": Column()}, asker).run(50_000_000)
    assert 0.0008 < 50_000_000 * sum(entry.delta for entry in asker.ledger.entries) < 0.001


def test_adult_keeps_its_columns_and_kinds_for_under_half_the_budget():
    table, asker = load_adult()[0], curator()
    found = discover(table, asker)
    assert [c.kind for c in found.values()] == [
        "integer" if kind.kind == "i" else "category" for kind in table.dtypes
    ]
    assert "Holand-Netherlands" not in found["native-country"].values
    assert asker.ledger.rho_left > asker.ledger.rho / 2


@pytest.mark.parametrize(
    ("low", "high"), [(1990, 2021), (40.6, 40.9), (-5e-4, 5e-4), (-3e12, -1e12), (0, 100)]
)
def test_a_range_is_found_at_any_scale(low, high):
    table = pd.DataFrame({"x": np.random.default_rng(0).uniform(low, high, 3000)})
    edges = discover(table, curator())["x"].edges()
    assert np.allclose(edges[[0, -1]], [low, high], rtol=0, atol=(high - low) / 4)


def test_a_partial_schema_is_obeyed_and_completed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(0, 900, 3000), "y": rng.choice(["1", "2"], 3000)})
    given = {"x": {"kind": "integer", "min": 300}, "y": {"kind": "category"}}
    found = discover(table, curator(), given)
    assert found["x"].edges()[0] == 300 and 800 <= found["x"].edges()[-1] <= 1100
    assert (found["y"].kind, sorted(found["y"].values)) == ("category", ["1", "2"])


N = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def through(columns, seed=0, target=None):
    """The table encoded and decoded by what is found, with no fit between, and the notes."""
    table = pd.DataFrame(columns)
    cells = {name: Cells.of(table[name]) for name in table}
    discovery = Discovery(cells, {name: Column() for name in table}, curator(seed=seed), target)
    schema = read_schema(plain_schema(discovery.run(len(table))))
    codes = relations.encode(schema, cells, len(table))
    rows = relations.draw(schema, lambda n, _: codes[:n], len(table), np.random.default_rng(0))
    return rows, discovery.notes


@pytest.mark.parametrize("flags", [["0", "1"], ["no", "yes"], ["False", "True"], ["0.0", "1.0"]])
def test_rare_flags_are_kept(rng, flags):
    table = pd.DataFrame({f"c{j}": rng.choice(flags, N, p=[0.98, 0.02]) for j in range(10)})
    assert (through(table)[0] == table).all(axis=None)


def test_a_faint_flag_is_counted_again_and_a_constant_column_stays_constant(rng):
    table = pd.DataFrame({f"c{j}": (rng.permutation(N) < 45) * 1 for j in range(10)})
    asker = curator()
    found = discover(table.assign(none=0), asker)
    assert "rare flags" in [entry.what for entry in asker.ledger.entries]
    assert sum(sorted(column.values) == ["0", "1"] for column in found.values()) >= 9
    assert (found["none"].values, found["none"].bins) == (["0"], [])


def invented(column, real):
    """Whether a copy could hold a value that `real` lacks, or a number far from all its own."""
    edges = column.edges()
    if column.nullable or not set(column.texts) <= set(real.astype(str)):
        return True
    if not len(edges):
        return False
    room = np.ptp(real) if real.nunique() > 12 else 0
    return edges[0] < max(real.min() - room, 0) or edges[-1] - column.step > real.max() + room


@pytest.mark.parametrize(("copies", "runs"), [(2, 15), (12, 3)])
def test_noise_invents_nothing_in_a_narrow_table_or_a_wide_one(rng, copies, runs):
    makers = [
        lambda: (rng.random(2 * N) < 0.1) * 1,
        lambda: rng.choice([1, 2, 7], 2 * N),
        lambda: rng.choice(["A", "B"], 2 * N),
        lambda: rng.choice(["mon", "tue", "wed"], 2 * N),
        lambda: rng.integers(0, 90, 2 * N),
    ]
    table = pd.DataFrame({f"c{j}": make() for j, make in enumerate(makers * copies)})
    for seed in range(runs):
        found = discover(table, curator(epsilon=2, seed=seed))
        assert not [name for name in table if invented(found[name], table[name])], seed


def test_the_thin_tail_of_a_count_is_kept(rng):
    visits = np.where(rng.random(N) < 0.9, rng.integers(0, 5, N), rng.integers(5, 21, N))
    rows, _ = through({f"c{j}": rng.integers(18, 90, N) for j in range(6)} | {"visits": visits})
    assert rows["visits"].astype(int).mean() == pytest.approx(visits.mean(), rel=0.1)


@pytest.mark.parametrize(("rows", "width"), [(5, 3), (4, 6)])
def test_no_law_repeats_less_often_than_the_uniform_one(rng, rows, width):
    draws = np.array(list(product(range(width), repeat=rows)))
    repeats = np.array([rows - len(set(draw)) for draw in draws])
    least = identifiers.least_repeats(rows, width)
    assert repeats.mean() == pytest.approx(least)
    assert all(law[draws].prod(1) @ repeats > least for law in rng.dirichlet([5] * width, 20))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "serials",
    [
        np.arange(N),
        np.arange(N) + 51_624,
        np.random.default_rng(0).permutation(3 * N)[:N],
        np.r_[np.arange(N // 2) + 10_000, np.arange(N // 2) + 70_000],
        [f"{number:06}" if number % 5 else "" for number in range(N)],
    ],
)
def test_serial_numbers_are_dropped_under_any_name_and_quantities_are_not(rng, serials, seed):
    table = {
        "x": serials,
        "days": rng.integers(1, N, N),
        "wait": rng.exponential(N / 2, N).astype(int),
        "weight": rng.lognormal(12, 0.5, N).astype(int),
        "stamp": 1_700_000_000 + 3600 * np.arange(N),
    }
    rows, notes = through(table, seed)
    assert list(rows) == ["days", "wait", "weight", "stamp"]
    assert notes["x"].startswith("an identifier")


@pytest.mark.parametrize("name", ["x", "pid"])
@pytest.mark.parametrize("facts", [{"kind": "integer"}, {"nullable": False}, None])
def test_a_serial_number_that_the_user_describes_or_predicts_is_kept(name, facts):
    cells, schema = {name: Cells.of(pd.Series(range(N)))}, {name: Column(**facts or {})}
    found = Discovery(cells, schema, curator(), None if facts else name).run(N)
    assert found[name].kind == "integer"


@pytest.mark.parametrize("seed", range(3))
def test_codes_are_kept_and_none_is_invented(rng, seed):
    table = {
        "target": rng.choice(["1", "2"], N, p=[0.95, 0.05]),
        "code": rng.choice(["1", "2", "7"], N),
        "race": rng.choice(
            list("12356789"), N, p=[0.8, 0.06, 0.002, 0.002, 0.08, 0.003, 0.013, 0.04]
        ),
        "zip": rng.choice(rng.integers(10_000, 99_999, 300), N),
    }
    rows, notes = through(table, seed)
    assert (rows["target"] == table["target"]).all() and (rows["code"] == table["code"]).all()
    assert set("1269") <= set(rows["race"]) <= set(table["race"])
    assert list(notes) == ["zip"] and "made-up" in notes["zip"]


def test_spellings_signs_hours_and_empty_cells_are_kept(rng):
    days = pd.Series(rng.choice(pd.bdate_range("2022-01-01", "2023-12-31"), N))
    stamps = days + pd.to_timedelta(rng.integers(9 * 3600, 17 * 3600, N), "s")
    rows, _ = through(
        {
            "whole": [f"{x}.0" for x in rng.integers(100, 900, N)],
            "day": days.sample(frac=1, random_state=0).dt.strftime("%Y%m%d").to_numpy(),
            "at": stamps.astype(str),
            "balance": (rng.lognormal(6.5, 1, N) * rng.choice([1, -0.5], N, p=[0.92, 0.08])).round(
                2
            ),
            "gappy": np.where(rng.random(N) < 0.2, np.nan, rng.normal(50, 5, N).round(1)),
        }
    )
    assert rows["whole"].str.fullmatch(r"\d+\.0").all()
    assert (pd.to_datetime(rows["day"], format="%Y%m%d").dt.day_of_week < 5).mean() > 0.95
    assert pd.to_datetime(rows["at"]).dt.hour.between(9, 16).mean() > 0.95
    assert (rows["balance"].astype(float) < 0).mean() == pytest.approx(0.08, abs=0.01)
    assert (rows["gappy"] == "").mean() == pytest.approx(0.2, abs=0.02)


def test_an_order_of_dates_is_found_and_none_is_made_up(rng):
    def days(most):
        return pd.to_timedelta(rng.integers(0, most, N), "D")

    admitted = pd.Timestamp("2020-01-01") + days(1000)
    table = {"left": admitted + days(20), "admitted": admitted, "born": admitted - days(30_000)}
    rows, notes = through(table | {"other": pd.Timestamp("2020-01-01") + days(1000)})
    rows = rows.apply(pd.to_datetime)
    assert (rows["born"] <= rows["admitted"]).all() and rows["admitted"].min().year >= 2019
    assert (rows["left"] - rows["admitted"]).dt.days.between(0, 30).all()
    assert notes["left"] == "taken never to come before 'admitted'"
    assert 0.4 < (rows["other"] < rows["admitted"]).mean() < 0.6


@pytest.mark.parametrize(
    "format", ["%Y%m%d%H%M%S", "%Y%m%d%H%M", "%d%m%Y", "%m%d%Y", "%Y%m", "%H:%M", "%I:%M:%S %p"]
)
def test_dates_in_digits_alone_and_times_of_day_stay_valid(rng, format):
    real = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 9 * 10**7, N), "s")
    table = {"at": real.strftime(format), "code": rng.integers(190_000, 210_000, N)}
    rows, _ = through(table, target="code")
    copy, real = (pd.to_datetime(side["at"], format=format) for side in (rows, table))
    assert (copy.dt.strftime(format) == rows["at"]).all()
    assert abs(copy.mean() - real.mean()) < real.std() / 10
    assert (rows["code"].astype(int) % 100 > 12).mean() > 0.8


def test_a_month_is_drawn_from_a_bin_of_whole_months(rng):
    months = (np.datetime64("2015-01") + rng.integers(0, 100, N)).astype(str)
    column = discover(pd.DataFrame({"month": months}), curator())["month"]
    assert len(column.bins) > 5 and all(edge.endswith("-01") for edge in column.bins)


def test_steps_are_kept_and_none_is_made_up(rng):
    n = 3 * N
    slots = pd.Timestamp("2024-01-01") + pd.to_timedelta(15 * rng.integers(0, 30_000, n), "min")
    rows, _ = through(
        {
            "pay": 500 * rng.integers(40, 300, n),
            "price": rng.integers(40, 900, n) / 4,
            "heaped": rng.integers(0, 900, n) * rng.choice([1, 5], n, p=[0.3, 0.7]),
            "slot": slots.strftime("%Y-%m-%d %H:%M"),
        }
    )
    assert np.gcd.reduce(rows["pay"].astype(int)) == 500
    assert np.gcd.reduce((100 * rows["price"].astype(float)).round().astype(int)) == 25
    assert np.gcd.reduce(rows["heaped"].astype(int)) == 1
    assert set(rows["slot"].str[-2:]) == {"00", "15", "30", "45"}


def test_a_zero_is_drawn_only_if_it_was_seen_or_may_be_common(rng):
    days = np.ceil(rng.exponential(300, 3 * N)).astype(int)
    table = {"days": days, "some": days * (rng.random(3 * N) > 0.03), "age": days % 30}
    assert (through(table)[0].astype(int).min() == 0).tolist() == [False, True, True]


@pytest.mark.parametrize("spread", [900, 20])
def test_a_time_is_compared_with_a_date_by_its_day(rng, spread):
    due = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, spread, N), "D")
    early = pd.to_timedelta(rng.geometric(0.4 if spread > 20 else 0.02, N) - 1, "D")
    sent = (
        due
        - early * np.sign(rng.integers(0, 5, N))
        + pd.to_timedelta(rng.integers(1, 86_400, N), "s")
    )
    rows = through({"sent": sent, "due": due})[0].apply(pd.to_datetime)
    ahead = (rows["due"] - rows["sent"].dt.normalize()).dt.days
    assert ahead.min() == 0 and (ahead == 0).mean() > 0.5 * (sent.normalize() == due).mean()


@pytest.mark.parametrize("spelling", [[0, 1], [False, True]])
def test_a_one_hot_group_is_found_and_other_flags_are_left_alone(rng, spelling):
    plan, size = rng.integers(0, 3, (2, 2 * N))
    on = {f"plan_{k}": plan == k for k in range(3)}
    on |= {f"has_{k}": rng.random(2 * N) < 1 / 3 for k in range(3)}
    on |= {f"size_{k}": size == k for k in range(2)}  # the third size has no column
    table = pd.DataFrame({name: np.array(spelling)[flag * 1] for name, flag in on.items()})
    found = discover(table.assign(x="x", left=size > 0, right=size == 0), curator())
    groups = [column.exactly_one for column in found.values() if column.exactly_one]
    assert groups == [["plan_0", "plan_1", "plan_2"], ["left", "right"]]


@pytest.mark.parametrize(("n", "share"), [(1000, 0.07), (5000, 0.04)])
def test_a_minority_is_not_lost_to_a_group_a_step_or_a_clock(rng, n, share):
    few = rng.random(n) < share
    plan = np.where(few, 9, rng.integers(0, 2, n))
    seconds = rng.normal(23 * 60, 200, n).astype(int)
    table = {"plan_a": 1 * (plan == 0), "plan_b": 1 * (plan == 1)}
    table["pay"] = np.where(few, rng.integers(1, 480, n), 500 * rng.integers(1, 99, n))
    table |= {"active": 1 * (rng.random(n) < 0.98), "fraud": 1 * (rng.random(n) < 0.02)}
    table["race"] = [f"{second // 60}:{second % 60:02}" for second in seconds]
    for seed in range(3):
        found = discover(pd.DataFrame(table), curator(seed=seed))
        assert not any(c.exactly_one or c.multiple_of or c.clock for c in found.values())


def test_the_gaps_between_clusters_stay_nearly_empty(rng):
    usual = np.array([[140, 3], [0.95, 0.18], [260, 55], [7.4, 0.04]])[test := np.arange(3 * N) % 4]
    real = pd.Series(rng.normal(*usual.T).round(2))
    copy = through({"result": real})[0]["result"].astype(float)
    assert np.allclose(copy.groupby(test).mean(), real.groupby(test).mean(), rtol=0.04)


def test_the_target_outlasts_columns_like_it(rng):
    table = {f"c{j}": rng.choice(["red", "green", "blue"], 450) for j in range(20)}
    rows, notes = through(table, target="c0")
    assert (rows["c0"] == table["c0"]).all() and len(notes) > 10


def test_a_thin_tail_beside_many_zeros_is_found_among_other_columns(rng):
    gain = np.where(rng.random(N) < 0.9, 0, rng.lognormal(7, 1, N).round())
    rows, _ = through({f"c{j}": rng.integers(18, 90, N) for j in range(6)} | {"gain": gain})
    assert ((rows["gain"].astype(int) > 0) == (gain > 0)).all()
    assert rows["gain"].astype(int).mean() == pytest.approx(gain.mean(), rel=0.5)


def test_the_outlook_is_near_what_a_run_finds():
    table, asker = load_adult()[0][:3000], curator()
    cells, schema = {n: Cells.of(table[n]) for n in table}, {n: Column() for n in table}
    expected = outlook(schema, rows=3000, epsilon=1, delta=1e-6)
    discovery = Discovery(cells, schema, asker)
    found = discovery.run(3000)
    assert expected.least_count == pytest.approx(discovery.least_count, rel=0.3)
    assert expected.share == pytest.approx(asker.ledger.rho_spent / asker.ledger.rho, abs=0.05)
    assert outlook(found, rows=3000, epsilon=1, delta=1e-6)[:3] == (0, 0, 0)
    wide = outlook({str(j): Column() for j in range(80)}, rows=176, epsilon=1, delta=1e-6)
    assert wide.columns["0"].count("probably be dropped") == 2


def odd_column(rng, n):
    days = np.datetime64(rng.choice(["1000-01-05", "2024-01-01", "9999-11-01"]))
    makers = [
        lambda: rng.normal(0, 10.0 ** rng.integers(-14, 19), n),
        lambda: -rng.integers(0, 10 ** rng.integers(1, 19), n),
        lambda: np.where(rng.random(n) < 0.8, 0, 1e18),
        lambda: rng.choice(["", "1", "2.50", "x", "1e400", "007", "$3"], n),
        lambda: (days + rng.integers(0, 50, n)).astype(str),
        lambda: (days + rng.integers(0, 3000, n).astype("m8[s]")).astype(str),
    ]
    return makers[rng.integers(len(makers))]()


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_noise_says_the_schema_can_be_read_back_and_drawn_from(seed):
    rng = np.random.default_rng(seed)
    n, epsilon = rng.choice([0, 30, 400]), rng.choice([0.01, 3, 1000])
    table = pd.DataFrame({name: odd_column(rng, n) for name in "abcd"})
    given = [{}, {"a": {"relative_to": ["b"]}}, {"a": {"kind": "float", "max": -0.5}}][seed % 3]
    given = given | {"c": {"never": [{"c": ["x"], "d": {"min": "2024-01-09"}}]}}
    found = discover(table, curator(epsilon=epsilon, seed=seed), given)
    schema = relations.linked(read_schema(plain_schema(found)))
    sizes = [column.size for column in schema.values() if column.kind != "drop"]
    assert sizes == [column.size for column in found.values() if column.kind != "drop"]
    codes = relations.encode(schema, {name: Cells.of(table[name]) for name in table}, n)
    assert ((codes >= 0) & (codes < sizes)).all()
    if sizes:
        rows = relations.draw(schema, lambda n, r: r.integers(sizes, size=(n, len(sizes))), 9, rng)
        assert len(rows) == 9
