import math
from itertools import combinations

import numpy as np
import pytest

from lib.synth.tables import steps
from lib.synth.tables.column import DAY, Column
from tests.synth.tables.helpers import floats

DAYS = {"kind": "date", "format": "%Y-%m-%d", "bins": ["2024-01-01", "2024-02-10"]}
TIMES = DAYS | {"format": "%Y-%m-%d %H:%M:%S"}
GAP = {"relative_to": ["a"], "bins": [0, 240]}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"kind": "integer", "bins": [100, 500]}, [1, 5, 10, 25, 50, 100]),
        ({"kind": "integer", "bins": [100, 499]}, [1, 5, 10, 25, 50]),
        ({"kind": "integer", "bins": [0, 2]}, [1]),
        ({"kind": "float", "decimals": 2, "bins": [0, 1]}, [0.01, 0.05, 0.1, 0.25]),
        (TIMES, [1, 60, 300, 600, 900, 1800, 3600, DAY]),
        (DAYS, [DAY]),
        (DAYS | {"bins": ["2024-01-01", "2024-01-02"]}, [DAY]),
        (TIMES | GAP, [1, 60]),
        (DAYS | GAP, [1, 5, 10, 25, 50]),
    ],
)
def test_a_candidate_is_a_round_step_that_fits_the_range_several_times(facts, expected):
    assert steps.candidates(Column(**facts)).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("facts", "top"), [({"kind": "integer", "bins": [0, 1e18]}, 5e8), (TIMES, DAY)]
)
def test_two_candidates_least_common_multiple_is_a_candidate(facts, top):
    sizes = steps.candidates(Column(**facts)).astype(int).tolist()
    assert {math.lcm(*pair) for pair in combinations(sizes, 2)} <= set(sizes)
    assert sizes[-1] == top


@pytest.mark.filterwarnings("error")  # a warning of an overflow would betray the row
def test_a_number_counts_for_the_largest_step_that_divides_it():
    numbers = floats(0, 0.1, 0.3, -0.5, 2e14, 2.0**53 / 10, 1e308, -1e308, np.nan)
    found = steps.labels(numbers, floats(0.1, 0.5, 1))
    assert found.tolist() == [-1, 0, 0, 1, 2, -1, -1, -1, -1]


@pytest.mark.parametrize(
    ("noisy", "step"),
    [
        ([20, -8, 400, 300, 90], 0.05),
        ([20, -8, 400, 30, 90], 0.1),
        ([40, -8, 400, 0, 90], 0.01),
        ([0, 0, 0, 0, 90], 0.5),
        ([0, 0, 0, 0, 80], 0.01),
    ],
)
def test_the_step_divides_every_candidate_that_has_rows(noisy, step):
    assert steps.common(floats(1, 5, 10, 25, 50) / 100, floats(*noisy), sigma=10) == step


def test_a_number_off_the_step_is_an_exception():
    found = steps.exceptions(np.array([0, 1, 2, 3, 4, -1]), floats(1, 5, 10, 25, 50) / 10, 1)
    assert found.tolist() == [0, 0, -1, 0, -1, -1]
    assert steps.exceptions(np.arange(4), floats(1, 5, 10, 25), 5).tolist() == [0, -1, -1, -1]


@pytest.mark.parametrize(
    ("bins", "moved", "step"),
    [([1, 20, 30, 101], [50, 150], 50), ([0, 60, 200], [0, 100, 200], 50), ([1, 9], [1, 9], 1)],
)
def test_edges_move_up_to_the_step_unless_no_bin_is_left(bins, moved, step):
    column = Column(kind="integer", bins=bins)
    steps.adopt(column, 50)
    assert (column.bins, column.step) == (moved, step)


@pytest.mark.parametrize(
    ("format", "bins", "moved"),
    [
        ("%Y-%m", "2024-01-01 2024-01-02 2024-01-31", "2024-01-01 2024-02-01"),
        ("%Y%m", "2023-12-31 2024-02-01 2024-02-09", "2024-01-01 2024-02-01 2024-03-01"),
        ("%Y-%m", "2024-01-02 2024-01-31", None),
        ("%Y-%m", "9999-10-02 9999-11-02 9999-12-02", None),
        ("%Y-%m-%d", "2024-01-02 2024-03-02", None),
    ],
)
def test_the_edges_of_months_move_up_to_firsts_if_a_valid_bin_is_left(format, bins, moved):
    column = Column(kind="date", format=format, bins=bins.split())
    steps.align_months(column)
    assert column.bins == (moved or bins).split()
