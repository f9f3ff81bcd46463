"""Worked examples. Wherever there is noise, its scale is 10 rows."""

import numpy as np
import pytest

from lib.synth.tables import grids
from lib.synth.tables.column import CLOCK_DAY, DAY, HOUR, Column
from tests.synth.tables.helpers import floats

WHOLE = Column(kind="integer")
TIMES = Column(kind="date", format="%Y-%m-%d %H:%M:%S")
SKEWED = [0, 20, 50, 100, 200, 500, 1000], [50, 200, 300, 250, 150, 50]


@pytest.mark.parametrize(
    ("noisy", "span"),
    [
        ([0, 4, 0], None),
        ([5], slice(0, 1)),
        ([1.5, 3, 3, 1], slice(0, 3)),
        ([1, 5, 0, 0, 0, 0, 0, 5, 0], slice(1, 8)),
        ([-9, 3, 0, 3, 2], slice(1, 5)),  # a run outlasts a dip
        ([3, -1, 5], slice(2, 3)),
        ([10, 0, 3.5], slice(0, 3)),
        ([10, 0, 0, 0, 4], slice(0, 1)),  # the last only regains what the run had lost
        ([10, 0, 0, 0, 0, 4.5], slice(0, 6)),  # but here it is a run of its own
        ([10, 0, 0, 0, 0, 4], slice(0, 1)),
    ],
)
def test_the_heavy_span_is_from_the_first_run_to_the_last(noisy, span):
    assert grids.heavy_span(floats(*noisy), drift=1, threshold=3) == span


@pytest.mark.parametrize(
    ("noisy", "first", "later"),
    [
        ([0, 44, 0], None, None),
        ([0, 50, 0], slice(1, 2), slice(1, 2)),
        ([0, *[12] * 9], None, slice(1, 10)),
        ([*[5.25] * 24, 200, *[5.15] * 24], slice(24, 25), slice(0, 25)),
        ([*[5.15] * 24, 200, *[5.25] * 24], slice(24, 25), slice(24, 49)),
    ],
)
def test_a_later_look_also_keeps_thin_bins_that_add_up(noisy, first, later):
    assert [grids.occupied(floats(*noisy), 10, first=f) for f in (True, False)] == [first, later]


def first_edges(*options, **facts):
    chosen = {option: option in options for option in ("coarse", "small", "yearlike")}
    return grids.first_edges(Column(**{"kind": "integer"} | facts), **chosen).tolist()


def test_the_first_grid_holds_any_number_or_all_that_the_schema_allows():
    powers = [10.0**k for k in range(19)]
    assert first_edges("coarse") == [*-floats(*powers[::-1]), 0, *powers]
    assert first_edges()[-4:] == [1e17, 2e17, 5e17, 1e18] == [-x for x in first_edges()[3::-1]]
    assert first_edges(min=-3, max=11) == [-3, -2, -1, 0, 1, 2, 5, 10, 12]
    assert first_edges("coarse", kind="float", decimals=2, min=0, max=3) == [0, 0.01, 0.1, 1, 3.01]
    assert first_edges("coarse", "yearlike", min=1000)[:4] == [1000, 1900, 2050, 10_000]


def test_the_first_grid_of_dates_has_centuries_and_decades_and_that_of_a_clock_hours():
    years = [*range(1000, 1900, 100), *range(1900, 2101, 10), 2200, 9999]
    assert [TIMES.end(edge) for edge in first_edges(kind="date")] == [f"{y}-01-01" for y in years]
    clock = first_edges(kind="date", format="%H:%M")
    assert clock == [CLOCK_DAY + hour * HOUR for hour in range(0, 25, 2)]


@pytest.mark.parametrize(
    ("listed", "edges"),
    [
        ([], [0, 1, 10, 100]),
        ([0, 2, 3, "x"], [*range(21), 100]),  # codes
        ([1, 2, 3], [0, 1, 2, 3, 4, 7, 15, 100]),  # a count
        ([78, 79, 80], [*range(21), 81, 84, 92]),
    ],
)
def test_the_first_grid_of_small_numbers_is_fine_beside_those_that_are_listed(listed, edges):
    assert first_edges("coarse", "small", values=listed, min=0)[: len(edges) + 1] == [*edges, 1000]


@pytest.mark.parametrize(
    ("listed", "edges"),
    [
        ([960, 970, 980, "x"], [100, 930, 1010, 10_000]),
        ([1020, 1030, 1040], [100, 990, 1070, 10_000]),
        ([960, 980], [100, 1000, 10_000]),
        ([800, 900, 1000], [100, 1000, 10_000]),
        ([810, 900, 1010], [100, 510, 1310, 10_000]),
    ],
)
def test_the_first_grid_has_one_bin_around_listed_numbers_that_lie_close(listed, edges):
    assert first_edges("coarse", values=listed, min=100)[: len(edges)] == edges


@pytest.mark.parametrize(
    ("column", "high", "pieces", "edges"),
    [
        (WHOLE, 200_000, 2, [0, 100_000, 200_000]),
        (WHOLE, 110, 1.9, [0, 110]),
        (TIMES, 3 * DAY, 9, [0, DAY, 2 * DAY, 3 * DAY]),
        (TIMES, DAY, 2, [0, 50_000, DAY]),
        (TIMES.model_copy(update={"multiple_of": 7 * DAY}), 14 * DAY, 9, [0, 7 * DAY, 14 * DAY]),
    ],
)
def test_a_bin_is_split_at_round_numbers_or_whole_days(column, high, pieces, edges):
    start = 7 * DAY * 10**5
    assert (grids._split(column, start, start + high, pieces) - start).tolist() == edges


@pytest.mark.parametrize(
    ("mass", "first", "later"),
    [
        ([900, 0], False, False),  # the full bin holds one number
        ([900, 0.5], True, False),
        ([100, 45], True, True),
        ([100, 35], True, False),
        ([900, 150], True, True),
        ([1900, 150], True, False),
    ],
)
def test_another_look_is_paid_for_if_a_bin_that_can_be_split_is_crowded(mass, first, later):
    cents, edges = Column(kind="float", decimals=2), floats(0, 0.01, 0.03)
    found = [grids.needs_closer_look(cents, edges, floats(*mass), 10, first=f) for f in (1, 0)]
    assert found == [first, later]
    assert not grids.needs_closer_look(cents, edges[:2], floats(900), 10, first=True)


@pytest.mark.parametrize(
    ("edges", "mass", "clustered"),
    [
        ([0, 2, 5, 6, 8], [100, 8, 8, 100], True),
        ([0, 2, 5, 6, 8], [100, 9, 9, 100], False),  # the gap is not empty
        ([0, 2, 4, 6], [100, 0, 100], True),
        ([0, 4, 6, 8], [100, 0, 900], False),  # so thin a bin promises little
        ([0, 2, 4, 8], [900, 0, 100], False),
        ([0, 1, 9, 10], [85, 8, 900], False),  # too few on one side
        ([0, 1, 9, 10], [900, 0, 80], False),
        ([0, 1, 2, 9, 10, 11], [50, 50, 0, 50, 50], True),
        ([0, 1, 2, 9, 10, 11], [50, 50, 16, 50, 50], False),
        ([0, 1, 2, 3, 4], [900, 0, 20, 900], False),
    ],
)
def test_clusters_are_many_rows_on_each_side_of_an_empty_stretch(edges, mass, clustered):
    assert grids.has_clusters(floats(*edges), floats(*mass), 10) == clustered


def pieces(mass, *, clustered=False):
    """How many edges the next grid has in each bin, its end included, of bins 6,000 wide."""
    edges = 6000.0 * np.arange(1, len(mass) + 2)
    grid = grids.next_grid(WHOLE, edges, floats(*mass), 10, clustered=clustered)
    assert grid[[0, -1]].tolist() == edges[[0, -1]].tolist()
    return np.diff(np.searchsorted(grid, edges, "right")).tolist()


@pytest.mark.parametrize(
    ("mass", "expected"),
    [
        ([10, 10.5, -9, 19.5, 20, 1, 5, 5], [0, 1, 0, 1, 0, 1, 0, 1]),  # light bins are merged
        ([19, 0, 5, 5], [0, 0, 1, 1]),
        ([45, 95, 190, 190, 55], [1, 3, 6, 6, 3]),  # heavy ones are split, and so are full ends
        ([55, 55, 55, 45], [3, 1, 1, 1]),
        ([5, 70, 5], [1, 6, 1]),  # a bin with most of the rows gets as many as the noise allows
        ([5, 500, 5], [1, 12, 1]),
    ],
)
def test_the_next_grid_follows_the_rows(mass, expected):
    assert pieces(mass) == expected


def test_among_clusters_every_full_bin_is_split_and_the_two_before_it_stay_apart():
    mass = [1, 1, 1, 1, 35, 25, 1, 1, 1, 35, 35]
    assert pieces(mass, clustered=True) == [0, 0, 1, 1, 3, 1, 0, 1, 1, 3, 3]
    assert pieces(mass) == [0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(("last", "edges"), [(9, [-9, 0, 9]), (-2, [-9, -2])])
def test_zero_is_an_edge_of_the_next_grid_if_it_is_inside(last, edges):
    grid = grids.next_grid(WHOLE, floats(-9, -5, last), floats(1, 1), 10, clustered=False)
    assert grid.tolist() == edges


def final_bins(edges, mass, most, *, clustered=False):
    return grids.final_bins(
        WHOLE, floats(*edges), floats(*mass), most, clustered=clustered
    ).tolist()


@pytest.mark.parametrize(
    ("edges", "mass", "most", "bins"),
    [
        ([0, 1000], [1000], 5, [0, 200, 400, 600, 800, 1000]),
        ([-300, 0, 700], [300, 700], 2, [-300, 0, 700]),  # zero stays an edge
        ([0, 100, 200, 300, 400], [100, 400, -50, 200], 3, [0, 100, 200, 400]),  # so does a jump
        ([-10_000, 0, 100, 10_000], [20, 500, 20], 3, [-10_000, 0, 100, 10_000]),
        # With more bins than that, the outer ones are cut to what their few rows need.
        ([0, 100, 200, 10_000], [500, 500, 20], 4, [0, 80, 160, 200, 210]),
        ([-1e4, 0, 100, 200, 1e4], [20, 500, 500, 20], 6, [-10, 0, 80, 120, 160, 200, 210]),
        ([0, 1000, 2000, 1e5], [500, 500, 0], 4, [0, 800, 1600, 2000, 2005]),
        ([-1e4, 0, 10, 990, 1000, 1e4], [20, 90, 90, 40, 20], 5, [-5, 0, 10, 990, 1000, 1010]),
        (*SKEWED, 8, [0, 40, 70, 100, 140, 200, 400, 500, 700]),
    ],
)
def test_the_final_bins_have_like_shares_of_the_rows(edges, mass, most, bins):
    assert final_bins(edges, mass, most) == bins


def test_clusters_get_more_bins_and_their_ends_are_fenced_off_from_the_gap():
    bins = final_bins([0, 10, 20, 1000, 1010, 1020], [200, 300, 0, 300, 200], 4, clustered=True)
    assert bins == [0, 10, 20, 50, 140, 880, 970, 1000, 1010, 1020]
    bins = final_bins(*SKEWED, 8, clustered=True)
    assert bins == [0, 20, 50, 70, 100, 140, 200, 300, 400, 500, 700]


def test_a_wide_bin_beside_a_narrow_one_is_cut_near_it():
    edges = grids._fenced(WHOLE, floats(0, 10, 1000, 1002))
    assert edges.tolist() == [0, 10, 40, 130, 976, 994, 1000, 1002]
    assert grids._fenced(WHOLE, floats(0, 10, 55, 64)).tolist() == [0, 10, 28, 55, 64]


@pytest.mark.parametrize(("bins", "cuts"), [(51, [994]), (52, []), (53, [])])
def test_only_the_sharpest_cuts_are_made_if_a_column_has_little_room(bins, cuts):
    edges = np.r_[0, 10, 1000 + 2 * np.arange(bins - 1.0)]
    assert np.setdiff1d(grids._fenced(WHOLE, edges), edges).tolist() == cuts


def test_the_tails_grid_widens_outwards_and_has_zero_as_an_edge():
    column, anywhere = Column(kind="integer", bins=[1000, 1500, 2000]), (-np.inf, np.inf)
    below, above = [-1800, -400, 0, 300, 700, 880, 960], [2040, 2120, 2300, 2700, 3400, 4800]
    assert grids.tail_grid(column, anywhere).tolist() == [*below, 1000, 2000, *above]
    assert grids.tail_grid(column, (900, 2100)).tolist() == [900, 960, 1000, 2000, 2040, 2101]
    assert grids.tail_grid(column, (1010, 1900)).tolist() == [1000, 2000]
    negative = Column(kind="integer", bins=[-9903, -9003])  # the tails' edges are still round
    assert grids.tail_grid(negative, anywhere)[-7:-4].tolist() == [-9003, -8960, -8900]
    assert grids.tail_grid(negative, anywhere)[-1] == -6480
    assert grids.tail_grid(Column(kind="integer", bins=[9000, 10_000]), anywhere)[0] == 6200


def test_the_tails_end_where_numbers_and_dates_do():
    huge = Column(kind="integer", bins=[-9e17, 9e17])
    assert grids.tail_grid(huge, (-np.inf, np.inf))[[0, -1]].tolist() == [-1e18, 1e18]
    ages = Column(kind="date", format="%Y-%m-%d", bins=["1100-01-01", "9000-01-01"])
    ends = grids.tail_grid(ages, (-np.inf, np.inf))[[0, -1]]
    assert [ages.end(end) for end in ends] == ["1000-01-01", "9999-12-31"]


@pytest.mark.parametrize(
    ("counts", "ends"),
    [
        ([0, 0, 0, 900, 0, 0, 0], [3, 4]),
        ([0, 0, 31, 0, 29, 0, 0], [2, 4]),
        ([34.5, 0, 0, 0, 0, 0, 36], [3, 7]),  # farther out it takes more
        ([36, 0, 0, 0, 31, 0, 0], [0, 5]),
    ],
)
def test_a_tail_reaches_as_far_as_rows_seem_to_be(counts, ends):
    found = grids.occupied_tails(floats(3, 3.5, 4), np.arange(8.0), floats(*counts), 10)
    assert found[[0, -1]].tolist() == ends
