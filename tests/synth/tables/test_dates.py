from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.synth.tables import cells
from lib.synth.tables.dates import strptime

FORMATS = [day + time for day in cells.DAY_FORMATS for time in cells.TIME_FORMATS]
FORMATS += ["%Y%m%d", "%d%b%Y", "%Y%m%d%H%M%S", "%Y年%m月%d日", "(%Y) %j", "%a, %d %b %Y %H:%M %z"]
ZONES = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
DATES = st.datetimes(datetime(1000, 1, 2), datetime(9999, 12, 30), timezones=ZONES)


def read(format, *texts):
    return strptime(pa.array(texts, pa.large_string()), format)


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.sampled_from(FORMATS), DATES, st.sampled_from([str, str.upper]))
def test_it_agrees_with_the_standard_library(format, date, case):
    text = case(date.strftime(format))
    try:
        wanted = datetime.strptime(text, format)
        seconds = wanted.replace(tzinfo=wanted.tzinfo or UTC).timestamp()
    except ValueError:  # 29 February, in another century
        seconds = np.nan
    np.testing.assert_array_equal(read(format, "no date", text, ""), [np.nan, seconds, np.nan])


@pytest.mark.parametrize(
    ("format", "texts"),
    [
        ("%Y-%m-%d", ["2023-02-29", "2024-04-31", "2024-13-01", "2024-00-10", "2024-01-00"]),
        ("%Y-%m-%d", ["24-01-01", "2024-01-01x", "2024-01-01\0", "٢٠٢٤-01-01"]),
        ("%Y %H:%M%z", ["2024 24:00Z", "2024 10:60Z", "2024 10:00+2400", "2024 10:00"]),
        ("%Y %I:%M %p", ["2024 0:30 AM", "2024 13:00 PM", "2024 1:00"]),
        ("%Y%m%d", ["202411"]),
        ("%Y %Y", ["2024 2024"]),
        ("%Y %", ["2024"]),
    ],
)
def test_what_is_no_date(format, texts):
    assert np.isnan(read(format, *texts)).all()


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("%F %T", "1970-01-02 01:00:00"),
        ("%-d/%-m/%Y %H", "2/1/1970 1"),
        ("%e %B %Y %R%z", " 2 JANUARY 1970 03:00 +02"),
        ("%d %B %Y %I:%M %p%z", "1 jan 1970 11:30pm-01:30"),
    ],
)
def test_other_spellings(format, text):
    assert read(format, text) == [90_000]


def test_the_systems_strptime_is_not_needed(monkeypatch):
    monkeypatch.delattr(pc, "strptime")
    texts = pa.array(["2 January 1970 1:00 AM", "1970-01-02T03:00+02:00", "Auguſt 1, 1970"])
    assert cells.read_dates(texts, "%Y-%m-%d").tolist() == [90_000, 90_000, 212 * 86_400]
