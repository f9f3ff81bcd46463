"""Where each question of discovery counts a row. These are quick, so `make mutate` runs them."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from dpbook.chapters.audits.replay import Neighbours, record, replay
from lib.synth.curator import Curator
from lib.synth.tables import values
from lib.synth.tables.cells import (
    Cells,
)
from lib.synth.tables.column import Column
from lib.synth.tables.discovery import Discovery
from lib.synth.tables.grids import tail_grid
from lib.synth.tables.outlook import Budget, new_ledger
from lib.synth.tables.tallies import UNIT
from tests.synth.tables.helpers import cells

N = 800
NAN = np.nan
ONE, TWO = [1000], [707, 707]  # a row's weight, if it has one counted cell and if it has two
PLAIN_COUNTS = ["row count", "repeated numbers"]


def discover(table, given=None, *, target=None, epsilon=20, rows_per_person=1):
    schema = {name: Column(**(given or {}).get(name, {})) for name in table}
    ledger = new_ledger(schema, epsilon=epsilon, delta=1e-6)
    curator = Curator(ledger, seed=0, rows_per_person=rows_per_person)
    columns = {name: Cells.of(table[name]) for name in table}
    return Discovery(columns, schema, curator, target).run(len(table))


def weights(columns, row, given=None, **settings):
    """What `row` first adds to each question that counts it, and the schema that is found.

    `replay` checks the sensitivities. Both tables have such a row, so no list of texts grows.
    """
    table = pd.DataFrame(columns).astype(str)
    once, twice = (pd.concat([table, pd.DataFrame([row] * k, columns=[*table])]) for k in (1, 2))
    schemas = []

    def run(rows):
        schemas.append(discover(rows, given, **settings))
        return schemas[-1]

    added = {}
    for old, new in replay(Neighbours(once, twice, run)):
        move = new.exact - old.exact
        assert (move >= 0).all() and isinstance(old.what, str)
        assert old.cost.get("sensitivity", 1) == (1 if old.what in PLAIN_COUNTS else UNIT)
        if move.any():
            added.setdefault(old.what.split(", look")[0], move[move > 0].tolist())
        assert old.cost["rho"] < old.curator.ledger.rho / 8  # most is left for the fit
    assert added.pop("row count") == [1]
    return added, schemas[0]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_targets_cell_weighs_twice_as_much_and_an_empty_cell_is_no_value(rng):
    table = {"team": rng.choice(["red", "blue", ""], N), "site": rng.choice(["east", "west"], N)}
    added, schema = weights(table, ["", "north"], target="site")
    assert added == {"kinds": [447, 894], "common values": ONE, "leftovers": [447, 894]}
    assert [column.nullable for column in schema.values()] == [True, False]


def test_a_listed_number_is_left_out_of_the_ranges_and_a_far_one_counts_for_the_tails(rng):
    table = {
        "gain": np.where(rng.random(N) < 0.75, 0, 5 * rng.integers(20, 200, N)),
        "days": rng.integers(100, 100 + N // 2, N),
    }
    added, schema = weights(table, ["0", "300"])
    first = {"kinds": TWO, "common values": TWO, "ranges": ONE}
    assert added == first | {"repeated numbers": [1], "steps": ONE}
    assert [(c.bins[0], c.bins[-1]) for c in schema.values()] == [(100, 1000), (100, 500)]
    added, _ = weights(table, ["3000", "5"])
    rest = {"ranges of the rest": ONE, "leftovers": TWO, "steps": TWO}
    assert added == first | rest


def test_a_rare_code_amid_listed_ones_needs_no_bin():
    listed = Column(kind="integer", format="0", values=["-5", "0", "3", "20", "50"])
    texts = ["-5", "-1", "0", "1", "19", "20", "30", "x"]
    discovery = Discovery({"a": cells(*texts)}, {"a": listed}, curator=None)
    for share, needs in ((0.81, [-1, 30]), (0.8, [-1, 1, 19, 30])):
        discovery._shares["a"] = share
        numbers = discovery._unlisted("a")
        assert sorted(numbers[~np.isnan(numbers)]) == needs
    for only, shares in ((["50"], {"a": 0.9}), (["0", "20"], {})):  # no codes, or none was found
        discovery.schema["a"].values, discovery._shares = only, shares
        assert {1, 19} <= set(discovery._unlisted("a"))


def test_a_number_on_an_edge_counts_for_the_bin_above_and_one_beyond_for_the_last():
    discovery = Discovery({"a": cells("x")}, {"a": Column()}, curator=None)
    tally = discovery._binned("a", np.array([-9, 9, 10, 20, 99, NAN]), np.array([0, 10, 20, 30]))
    assert (tally.labels.tolist(), tally.size) == ([0, 0, 1, 2, 2, -1], 3)


def test_an_empty_cell_an_unlisted_one_and_one_in_a_tail_have_bins_of_their_own():
    def leftovers(*texts):
        found = Column(kind="integer", format="0", values=[], bins=[100, 200])
        curator = Curator(new_ledger({}, epsilon=1, delta=1e-6), seed=0)
        discovery = Discovery({"a": cells(*texts)}, {"a": Column()}, curator)
        discovery.schema["a"], discovery.budget = found, Budget(1, N, 1, 1)
        discovery._ranges["a"] = Mock(with_tails=lambda *_, **__: [100, 200])
        (question,), _ = record(discovery.leftovers)
        assert question.cost["rho"] == curator.ledger.rho / 4  # it wanted more
        return (question.exact // UNIT).tolist()

    grid = tail_grid(Column(kind="integer", bins=[100, 200]), (-np.inf, np.inf))
    tails = [grid[0], 99, 200, grid[-1] - 1]
    numbers = [f"{x:.0f}" for x in (*tails, 100, 199, grid[0] - 1, grid[-1])]
    assert leftovers("", "x", "x", *numbers) == [1, 2, *np.histogram(tails, grid)[0]]


def test_dates_count_for_their_order_their_gap_and_their_hours(rng):
    start = np.datetime64("2024-01-01T09:00") + rng.integers(0, 200, N) * 1440
    table = {"start": start, "end": start.astype("M8[D]") + rng.integers(0, 200, N)}
    added, schema = weights(table, ["2024-02-01 09:00:00", "2024-02-03"])
    assert added == dict.fromkeys(["kinds", "common values", "ranges", "steps"], TWO) | {
        "spellings": ONE,
        "order of dates": ONE,
        "gaps between dates": ONE,
        "hours and weekdays": [577] * 3,
    }
    assert schema["end"].relative_to == ["start"] and 190 <= schema["end"].bins[-1] <= 250
    assert np.argmax(schema["start"].hours) == 9 and len(schema["start"].hours) == 24


def test_a_time_ties_with_its_own_day_and_a_gap_with_no_range_is_given_up(rng, monkeypatch):
    start = np.datetime64("2024-01-01T09:00") + rng.integers(0, 200, N) * 1440
    table = pd.DataFrame({"start": start, "end": start.astype("M8[D]") + np.arange(N) % 2})
    look = Discovery._look

    def blind_to_gaps(self, columns, what, **settings):
        if settings["question"] != "gaps":
            look(self, columns, what, **settings)

    monkeypatch.setattr(Discovery, "_look", blind_to_gaps)
    asked, schema = record(lambda: discover(table.astype(str)))
    (order,) = (question for question in asked if question.what == "order of dates")
    assert (order.exact // UNIT).tolist() == [N // 2, 0, N // 2, 0, 0]
    assert schema["end"].bins and not schema["end"].relative_to


def test_an_empty_date_has_no_weekday(rng):
    mondays = np.datetime64("2024-01-01") + 7 * rng.integers(0, 200, N)
    added, schema = weights({"day": mondays}, [""])
    assert added == {"kinds": ONE, "leftovers": ONE}
    assert np.allclose(schema["day"].weekdays, [100, 0, 0, 0, 0, 0, 0], atol=2)


def test_a_row_counts_once_for_a_group_of_flags(rng):
    on = rng.integers(2, size=N)
    added, schema = weights({"is_a": on, "is_b": 1 - on}, ["1", "1"])
    assert added == {"kinds": TWO, "common values": TWO, "groups": ONE, "exceptions to rules": ONE}
    assert schema["is_a"].exactly_one == ["is_a", "is_b"]


def test_a_zero_is_counted_if_a_range_starts_there(rng):
    added, schema = weights({"wait": rng.integers(1, 1000, 2 * N)}, ["0"], epsilon=40)
    assert added["zeros"] == ONE and schema["wait"].bins[0] <= 1


def test_a_number_off_the_step_is_an_exception(rng):
    added, schema = weights({"pay": 50 * rng.integers(20, 200, N)}, ["1001"])
    assert added["exceptions to rules"] == ONE and schema["pay"].multiple_of == 50


def test_a_faint_flag_is_counted_again_with_a_rows_whole_weight():
    added, schema = weights({"a": np.arange(N) < 12}, ["True"], epsilon=1)
    assert added == dict.fromkeys(["kinds", "common values", "rare flags"], ONE)
    assert schema["a"].values == ["False", "True"]


def test_serial_numbers_are_told_from_the_counts_of_repeats():
    added, schema = weights({"x": np.arange(N) + 5000}, ["5400"])
    assert added["repeated numbers"] == [1] and schema["x"].kind == "drop"


@pytest.mark.parametrize(("rows", "delta"), [(100, 9e-10), (9e7, 1e-11)])
def test_the_rounds_of_the_search_share_its_delta(rows, delta):
    schema = {"a": Column(kind="category", nullable=False)}
    curator = Curator(new_ledger(schema, epsilon=1, delta=1e-6), seed=0, rows_per_person=3)
    Discovery({"a": cells(*"x" * 100)}, schema, curator).run(int(rows))
    charged = [entry.delta for entry in curator.ledger.entries if entry.what == "common values"]
    assert charged == pytest.approx([delta / values.ROUNDS] * values.ROUNDS, rel=1e-3, abs=0)
