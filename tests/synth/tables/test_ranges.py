"""Worked examples. The noise's scale is 10 rows, and a count of over 50 is beyond doubt."""

import numpy as np
import pytest

from lib.synth.tables import ranges
from lib.synth.tables.column import DAY, Column
from lib.synth.tables.ranges import RangeSearch
from tests.synth.tables.helpers import floats

WHOLE = Column(kind="integer")


def test_a_window_of_bins_must_stand_out_by_the_root_of_its_size():
    assert ranges.clear_windows(floats(5, -1, 3, 3, 0), 4) == [(0, 1), (2, 4), (0, 4)]
    assert ranges.clear_windows(floats(2, 2, 2, 1.9), 4) == []


@pytest.mark.parametrize(
    ("noisy", "run"), [([2, 0, 0, 3, 2, 0], (3, 5)), ([2, -1, 1.5], (0, 1)), ([-2, -1], (1, 2))]
)
def test_the_clearest_run_of_bins(noisy, run):
    assert ranges.clearest(floats(*noisy)) == slice(*run)


def looked(grid, *answers, column=WHOLE, **options):
    search = RangeSearch(column, floats(*grid), **options)
    for noisy in answers:
        search.look(floats(*noisy), 10, sigmas=5)
    return search


def test_what_is_beyond_doubt_is_the_inner_edge_of_the_outermost_clear_windows():
    search = looked([0, 10, 20, 30, 40, 50], [0, 60, 0, 60, 0])
    assert (search.low, search.high) == (20, 30)


def test_a_faint_range_is_asked_again_and_is_not_kept_unless_it_is_confirmed():
    grid, faint = [0, 1, 10, 1e17, 1e18], [0, 0, 0, 40]
    search = looked(grid, faint)
    assert search.grid.tolist() == grid and not len(search.edges)
    assert looked(grid, faint, faint).edges.tolist() == [1e17, 1e18]
    for answers in ([[0, 0, 0, 30]], [faint, [0, 0, 0, 0]]):
        search = looked(grid, *answers)
        assert not (len(search.grid) or len(search.edges) or len(search.mass))


@pytest.mark.parametrize(("sigmas", "mass"), [(5.3, [128]), (5.4, [])])
def test_a_repeated_look_is_weighed_by_its_precision(sigmas, mass):
    search = RangeSearch(WHOLE, floats(0, 1000))
    search.look(floats(160), 40, sigmas=5)
    search.look(floats(110), 30, sigmas=sigmas)  # together 128, give or take 24
    assert search.mass.tolist() == pytest.approx(mass)


def test_rows_that_are_sure_but_spread_thin_are_kept_and_asked_about_again():
    search = RangeSearch(WHOLE, floats(0, 100, 200, 300, 400))
    search.look(floats(0, 28, 28, 0), 10, sigmas=3)
    assert (search.edges.tolist(), search.mass.tolist()) == ([100, 200, 300], [28, 28])
    assert search.grid.tolist() == [0, 100, 200, 300, 400]


def test_a_search_zooms_in_until_no_bin_is_crowded():
    search = looked([0, 100, 200, 500], [0, 55, 0])
    assert search.edges.tolist() == [100, 200] and not search.clustered
    assert search.grid.tolist() == [100, 120, 140, 160, 180, 200]
    search.look(floats(0, 25, 25, 25, 0), 10, sigmas=5)
    assert (search.edges.tolist(), search.mass.tolist()) == ([120, 140, 160, 180], [25] * 3)
    assert not len(search.grid)


def test_the_first_look_is_the_stricter_and_is_followed_by_another_although_none_is_crowded():
    search = looked(range(100, 300, 10), [*[12] * 9, *[35] * 10])
    assert search.edges[[0, -1]].tolist() == [190, 290] and len(search.grid)


def test_a_small_cluster_is_not_lost_when_its_bins_are_split():
    search = looked([100, 200, 900, 1000], [100, 0, 100])
    assert search.clustered
    assert search.grid.tolist() == [*range(100, 201, 10), *range(900, 1001, 10)]
    search.grid = floats(*range(100, 201, 20), *range(900, 1001, 20))
    search.look(floats(0, 35, 35, 35, 0, 0, 0, 5, 5, 5, 0), 10, sigmas=5)
    assert search.clustered and search.edges[0] == 100 and search.edges[-1] > 200
    assert {130, 150, 170, 1000} <= set(search.grid)


def test_a_stray_count_neither_stretches_a_range_nor_makes_it_negative():
    search = looked([-1e3, 0, 20, 50, 100, 1e6, 1e7], [48, 200, 400, 200, 0, 48])
    assert search.edges.tolist() == [0, 20, 50, 100, 105]
    assert search.mass.tolist() == [200, 400, 200, 0]


def test_the_next_look_has_an_edge_at_each_fence_to_tell_whether_rows_lie_beyond():
    search = looked([0, 1000, 1020, 1040, 1e6], [48, 400, 400, 48])
    assert search.edges.tolist() == [974, 1000, 1020, 1040, 1066]
    assert {0, 974, 1066, 1e6} <= set(search.grid)


def test_a_range_may_be_one_number():
    assert looked([5, 6, 7], [60, 0]).edges.tolist() == [5, 6]


def test_the_quartiles_take_each_bin_as_evenly_filled_and_as_one_row_at_least():
    search = looked([100, 200, 300, 400], [100, -1, 100])
    assert search._quartiles.tolist() == pytest.approx([150.25, 250, 349.75])


def test_the_quartiles_stay_where_most_rows_were_first_seen():
    search = looked([100, 200, 300, 400], [30, 60, 0])
    assert search._quartiles.tolist() == pytest.approx([200, 225, 262.5])
    search.grid = floats(0, 200, 400, 600)
    search.look(floats(101, -5, 102), 10, sigmas=5)
    assert search._quartiles.tolist() == [200, 300, 300]


def test_the_rest_of_a_column_stays_near_what_is_sure():
    column = Column(kind="integer", values=[0])
    search = looked([0, 1e3, 1e4, 1e5], [0, 60, 0], column=column, rest=True)
    search.look(np.where(search.grid[:-1] == 6000, 20.0, 0), 10, sigmas=5)
    assert 1000 == search.edges[0] < search.edges[-1] <= 3000


def sure_of(quartiles, low, high, *, rest=None, **facts):
    column = Column(**{"kind": "integer"} | facts)
    search = RangeSearch(column, floats(), **{"rest": True} if rest else {})
    search._quartiles, search.low, search.high = floats(*quartiles), low, high
    return search


@pytest.mark.parametrize(
    ("quartiles", "sure", "facts", "ends"),
    [
        ([100, 110, 130], (105, 115), {}, [65, 200]),  # the fences
        ([1, 1.5, 2], (1.5, 1.5), {"kind": "float", "decimals": 2}, [0, 3.8]),
        ([100, 101, 102], (91, 111), {}, [70, 132]),  # as far again as rows were seen
        ([100, 100, 100], (101, 99), {}, [100, 100]),
        ([100, 100, 100], (100, 100), {"kind": "float", "decimals": 1}, [99.9, 100.1]),
        # A few whole numbers may be codes, if they are small or some are listed.
        ([2, 3, 12], (2, 9), {}, [1, 12]),
        ([0, 3, 5], (1, 7), {}, [0, 8]),
        ([10, 15, 20], (12, 14), {}, [10, 20]),
        ([5, 5, 5], (3, 7), {}, [2, 8]),
        ([100, 101, 102], (101, 101), {"values": [1, 2]}, [100, 102]),
        ([100, 101, 102], (101, 101), {"values": [1]}, [96, 106]),
        ([2, 3, 13], (2, 9), {}, [0, 48]),
        ([2, 3, 12], (2, 9), {"kind": "float"}, [0, 44]),
        # A minus sign must have been seen, but a date may come before 1970.
        ([1, 10, 30], (0, 10), {}, [-35, 100]),
        ([1, 10, 30], (1, 10), {}, [0, 100]),
        ([DAY] * 3, (DAY, 9 * DAY), {"kind": "date", "format": "%F"}, [-7 * DAY, 17 * DAY]),
        # The rest stay near the listed numbers, and near what is beyond doubt.
        ([0, 500, 900], (120, 105), {"values": [100, "x", 110], "rest": True}, [84, 126]),
        ([0, 500, 900], (90, 130), {"values": [100, 110], "rest": True}, [25, 195]),
        ([100, 100, 100], (100, 100), {"values": [0], "rest": True}, [99, 101]),
        ([100, 110, 130], (105, 115), {"values": [100, 110]}, [65, 200]),
    ],
)
def test_how_far_a_range_may_reach(quartiles, sure, facts, ends):
    assert sure_of(quartiles, *sure, **facts).clip(floats(-1e9, 1e9)).tolist() == ends


@pytest.mark.parametrize(
    ("noisy", "edges"),
    [
        ([0, 0, 0, 0, 0], [1000, 1050, 1100]),
        ([0, 40, 0, 40, 0], [980, 1000, 1050, 1100, 1120]),
        ([40, 0, 0, 0, 40], [930, 980, 1000, 1050, 1100, 1120, 1170]),  # faint, so only near
        ([60, 0, 0, 0, 60], [840, 980, 1000, 1050, 1100, 1120, 1260]),
    ],
)
def test_tails_are_added_as_far_as_they_are_believed(noisy, edges):
    search = sure_of([1040, 1050, 1060], 1050, 1050, bins=[1000, 1050, 1100])
    tails = floats(500, 980, 1000, 1100, 1120, 1600)
    assert search.with_tails(tails, floats(*noisy), 10, sigmas=5).tolist() == edges


def test_the_tails_never_cut_into_the_range():
    facts = {"bins": [1000, 1050, 1075, 1100], "values": [1040, 1060]}
    search = sure_of([1040, 1050, 1060], 1050, 1050, rest=True, **facts)
    tails = floats(980, 1000, 1100, 1120)
    assert search.with_tails(tails, floats(40, 0, 40), 10, sigmas=5).tolist() == facts["bins"]
