import numpy as np
import pytest

from lib.synth.tables import timing
from lib.synth.tables.column import Column
from tests.synth.tables.helpers import floats

NAN = np.nan


def years(first, last):
    return Column(kind="date", bins=[f"{first}-01-01", f"{last}-01-01"])


def test_only_dates_whose_ranges_overlap_are_compared():
    schema = {"a": years(2000, 2010), "b": years(2010, 2020), "c": years(1990, 2000)}
    schema["listed"] = Column(kind="date", values=["2005-01-01", "2012-01-01"])
    schema["lost"] = Column(kind="date", bins=[])
    schema["number"] = Column(kind="integer", bins=[0, 1e10])
    assert timing.overlapping(schema) == [("a", "listed"), ("b", "listed")]
    many = {str(j): years(2000, 2010) for j in range(timing.MOST_DATES + 1)}
    assert set().union(*timing.overlapping(many)) == set(list(many)[:-1])


def test_a_pair_of_dates_counts_for_one_case():
    first, second = np.array([[9, 10, 10, 19, 10, NAN, NAN], [10, 9, 19, 10, NAN, 10, NAN]])
    tally = timing.order_tally(first, second, unit=10)
    assert (tally.labels[tally.rows].tolist(), tally.size) == ([0, 1, 2, 2, 3, 4, -1], 5)


B_AFTER_A, A_BEFORE_B = [("b", "a", True)], [("a", "b", False)]


@pytest.mark.parametrize(
    ("counts", "start_of_b", "expected"),
    [
        ([90, 20, 0, 20, 20], 2000, B_AFTER_A),
        ([20, 90, 0, 0, 0], 2000, [("a", "b", True)]),
        ([60, 0, 30, 0, 0], 2000, B_AFTER_A),
        ([60, 0, 10, 0, 0], 2000, []),  # too few rows
        ([40, 0, 900, 0, 0], 2000, []),  # nothing but ties
        ([900, 40, 0, 0, 0], 2000, []),  # some go the other way
        ([90, 0, 0, 40, 0], 2000, B_AFTER_A),
        ([90, 0, 0, 20, 40], 2000, A_BEFORE_B),  # a is sometimes missing, so it is no base
        ([90, 0, 0, 40, 40], 2000, []),
        ([90, 0, 0, 0, 0], 2016, A_BEFORE_B),  # b is far narrower
        ([90, 0, 0, 40, 0], 2016, B_AFTER_A),
    ],
)
def test_which_date_follows_which(counts, start_of_b, expected):
    schema = {"a": years(2000, 2020), "b": years(start_of_b, 2020)}
    assert list(timing.followers(schema, {("a", "b"): (floats(*counts), 10)})) == expected


def test_a_date_is_offered_its_nearest_base_first():
    schema = dict.fromkeys("abc", years(2000, 2020))
    answers = dict.fromkeys([("a", "c"), ("b", "c"), ("a", "b")], (floats(90, 0, 0, 0, 0), 10))
    offers = [name + base for name, base, _ in timing.followers(schema, answers)]
    assert offers == ["cb", "ba", "ca"]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([100, 200, 15, -5, 15, 5], [33.3, 66.7, 0, 0, 0, 0]),
        ([110, 230, 11, 19, 15, 15], [27.5, 57.5, 3.8, 3.8, 3.8, 3.8]),
        ([20, 80, 0, 0], [20, 80, 0, 0]),
        ([90, 100, 110, 100], None),  # even
        ([70, 0, 0, 0], None),  # too few
        ([100, *[15] * 5, 0], None),  # too many are in hours that do not show
    ],
)
def test_a_profile_keeps_the_hours_that_stand_out(counts, expected):
    assert timing.profile(floats(*counts), sigma=10) == expected
