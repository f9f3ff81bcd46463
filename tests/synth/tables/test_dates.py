import time
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from lib.synth.tables import cells
from lib.synth.tables.dates import strptime

FORMATS = [[day + hour for day in cells.DAY_FORMATS] for hour in cells.TIME_FORMATS]
FORMATS += [["%Y%m%d", "%d%b%Y", "%Y%m%d%H%M%S", "%Y年%m月%d日", "%H:%M", "%I:%M", "%D"]]
FORMATS += [["(%Y) %j", "%a, %d %b %Y %H:%M %z", "-"]]  # Python reads these


def read(format, *texts):
    return strptime(pa.array(texts, pa.large_string()), format)


def by_the_standard_library(text, format):
    try:
        date = datetime.strptime(text, format.replace("%D", "%m/%d/%y"))
    except ValueError:  # 29 February, in another century
        return np.nan
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


@pytest.mark.parametrize("formats", FORMATS)
def test_it_agrees_with_the_standard_library(formats):
    rng = np.random.default_rng(FORMATS.index(formats))
    for format in formats:
        seconds = rng.integers(cells.FIRST_DATE + 86_400, cells.LAST_DATE - 86_400, 10).tolist()
        zones = [timezone(timedelta(minutes=m)) for m in rng.integers(-1439, 1440, 10).tolist()]
        dates = map(datetime.fromtimestamp, seconds, zones)
        texts = ["no date", "", *(date.strftime(format) for date in dates)]
        texts += [text.upper() for text in texts]
        wanted = [by_the_standard_library(text, format) for text in texts]
        np.testing.assert_array_equal(read(format, *texts), wanted)


@pytest.mark.parametrize(
    ("format", "texts"),
    [
        ("%Y-%m-%d", ["2023-02-29", "2024-04-31", "2024-13-01", "2024-00-10", "2024-01-00"]),
        ("%Y-%m-%d", ["24-01-01", "2024-01-01x", "2024-01-01\0", "٢٠٢٤-01-01"]),
        ("%Y %H:%M%z", ["2024 24:00Z", "2024 10:60Z", "2024 10:00+2400", "2024 10:00"]),
        ("%Y %I:%M %p", ["2024 0:30 AM", "2024 13:00 PM", "2024 1:00"]),
        ("%Y-%m %I %S", ["2024-13 1 0", "2024-12 1 61"]),
        ("%Y%m%d", ["202411"]),
        ("%d%m%Y", ["112024"]),
        ("%d%m%Y %H", ["1012024 9"]),
        ("%d%Y", ["12024"]),
        ("%Y %H%M", ["2024 930"]),
        ("%Y %X", ["2024 1"]),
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
        ("%F %T%z", "1970-01-02 00:59:60Z"),
        ("%j %Y %H.%f", "002 1970 01.5"),
        ("%-d/%-m/%Y %H", "2/1/1970 1"),
        ("%e %B %Y %R%z", " 2 JANUARY 1970 03:00 +02"),
        ("%d %B %Y %I:%M %p%z", "1 jan 1970 11:30pm-01:30"),
    ],
)
def test_other_spellings(format, text):
    assert read(format, text) == [90_000]


@pytest.mark.parametrize("format", ["%d%m%Y", "%m%d%Y"])
def test_a_spreadsheet_may_have_dropped_the_first_zero(format):
    assert read(format, "1011970") == [0]


def test_a_year_of_two_digits_is_from_1969_to_2068():
    assert read("%y", "69", "68").tolist() == read("%Y", "1969", "2068").tolist()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change its zone")
def test_the_systems_time_zone_is_not_read(monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EST5")
            time.tzset()
            assert read("%Y %j", "1970 001") == [0]
    finally:
        time.tzset()


def test_the_systems_strptime_is_not_needed(monkeypatch):
    monkeypatch.delattr(pc, "strptime")
    texts = pa.array(["2 January 1970 1:00 AM", "1970-01-02T03:00+02:00", "Auguſt 1, 1970"])
    assert cells.read_dates(texts, "%Y-%m-%d").tolist() == [90_000, 90_000, 212 * 86_400]
