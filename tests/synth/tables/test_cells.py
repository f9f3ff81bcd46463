from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.synth.tables import cells
from lib.synth.tables.cells import Cells, NumberFormat


def texts(*values):
    return pa.array(values, pa.large_string())


@pytest.mark.parametrize(
    ("text", "format", "digits", "number"),
    [
        ("12", "0.0", 0, 12),
        ("-12.50", "0.0", 2, -12.5),
        ("(12.50)", "0.0", 2, -12.5),
        ("12.5-", "0.0", 1, -12.5),
        ("1.2345E+02", "0.0", 2, 123.45),
        ("00501", "0.0", cells.MAX_DECIMALS + 5, 501),
        ("-$1,234.50", "$#,##0.0", 2, -1234.5),
        ("1.234,5", "#.##0,0", 1, 1234.5),
        ("1\xa0234,5 €", "# ##0,0 €", 1, 1234.5),
        ("0,125", "0,0", 3, 0.125),
        ("12%", "0.0%", 0, 12),
    ],
)
def test_numbers_as_people_spell_them(text, format, digits, number):
    (which,), (found,) = cells.number_spellings(texts(text))
    assert (cells.NUMBER_FORMATS[which], found) == (format, digits)
    assert NumberFormat.of(format).read(texts(text)) == [number]


@pytest.mark.parametrize("format", cells.NUMBER_FORMATS)
def test_a_written_number_is_read_back(format):
    numbers, spelling = np.array([-1234567.25, 0, 0.5, 999]), NumberFormat.of(format)
    assert (spelling.read(spelling.write(numbers, decimals=2)) == numbers).all()


@pytest.mark.parametrize("day", cells.DAY_FORMATS[:-1])
def test_dates_agree_with_the_standard_library(day):
    date = datetime(2024, 11, 23, 14, 5, tzinfo=UTC)
    spelt = texts(*(date.strftime(day + time) for time in cells.TIME_FORMATS))
    days, times, seconds = cells.date_spellings(spelt)
    assert {cells.DAY_FORMATS[i] for i in days} == {day}
    assert times.tolist() == list(range(len(cells.TIME_FORMATS)))
    assert (seconds[1:] == date.timestamp()).all()


def test_zones_and_fractions_of_a_second():
    spelt = texts("2024-01-01T12:00:00Z", "2024-01-01 14:00:00.25+02:00", "2024-01-01T07:00-0500")
    assert set(cells.read_dates(spelt, "%Y-%m-%d")) == {1_704_110_400}


ODD = st.one_of(
    st.text(),
    st.text("0123456789.,-+eE$%() '/:T", max_size=12),
    st.sampled_from(["1e999", "9" * 400, "1e-999", "inf", "0000-00-00", "2024-01-01 99:99", "1\0"]),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(ODD, min_size=2, max_size=6))
def test_no_cell_raises_or_changes_how_another_is_read(values):
    def readings(array):
        numbers = [NumberFormat.of(format).read(array) for format in ("0", "$#.##0,0")]
        dates = cells.read_dates(array, "%d/%m/%Y")
        return np.array([*cells.number_spellings(array), *numbers, dates])

    np.testing.assert_array_equal(readings(texts(*values))[:, :1], readings(texts(values[0])))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ([5, 0], None),
        ([5, 0], 0.5),
        ([0.0, 1e-5], -0.0),
        ([0.0, 1e-5], "word"),
        ([True, False], None),
        ([pd.Timestamp("2024-01-31")], pd.Timestamp("2024-01-31 12:00")),
    ],
)
def test_a_row_that_changes_the_dtype_changes_no_other_text(usual, odd):
    before, after = Cells.of(pd.Series(usual)), Cells.of(pd.Series([odd, *usual]))
    assert before.texts.take(before.index) == after.texts.take(after.index[1:])


@pytest.mark.parametrize(
    ("format", "odd"), [("E00000", "1E+05"), ("0.0E", "1E-5"), ("$0 $", "5 $")]
)
def test_an_affix_inside_a_cell_raises_no_error(format, odd):
    np.testing.assert_array_equal(NumberFormat.of(format).read(texts("12", odd)), [12, np.nan])


def test_a_short_cut_reads_a_cell_as_it_is_read_among_odd_ones():
    rng = np.random.default_rng(0)
    numbers = ["".join(rng.choice([*"0019.-"], k)) for k in rng.integers(0, 6, 150)]
    times = ["2024-02-29 23:59:59", "2023-02-29 00:00:00", "2024-01-01 24:00:00"]
    times += ["2016-12-31 23:59:60", "0999-01-01 00:00:00", "1000-01-01 00:00:00"]
    times += ["2024-01-31T16:30:00", "2024-01-31 16:30+01", "2024-01-31 16:30:0Z", "2024-01-31"]
    readers = [cells.NumberFormat.of(format).read for format in ("0", "#,##0.0", "0,0")]
    readers += [cells.number_spellings, lambda t: np.array(cells.date_spellings(t))]
    readers += [lambda t: cells.read_dates(t, "%Y-%m-%d %H:%M:%S")]
    every = [*dict.fromkeys(numbers), "9" * 400, *times]
    for read in readers:
        alone = np.concatenate([read(texts(text)) for text in every], axis=-1)
        np.testing.assert_array_equal(alone, read(texts(*every, "1e3"))[..., :-1])


def test_the_short_cut_for_times_reads_only_its_own_slice():
    plain, other = "2024-01-31 16:30:00", "2024-01-31T16:30:00"
    column = texts(plain, other, plain)
    found = [cells.date_spellings(column[i : i + 1])[1][0] for i in range(3)]
    assert [cells.TIME_FORMATS[i][0] for i in found] == [" ", "T", " "]


@pytest.mark.parametrize("decimals", [0, 1, 3, 15])
def test_numbers_are_written_as_python_writes_them(decimals):
    numbers = np.r_[np.random.default_rng(0).integers(-2000, 2000, 99), 0, -0.0] / 10**decimals
    for some in (numbers, np.r_[numbers, 1e18], numbers / 3):
        written = cells.NumberFormat.of("0").write(some, decimals=decimals)
        assert written.to_pylist() == [f"{number:z.{decimals}f}" for number in some]
