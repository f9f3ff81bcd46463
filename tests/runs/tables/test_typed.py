import numpy as np
import pandas as pd
import pytest

from lib.errors import InputError
from lib.runs.tables import read_table

TABLE = pd.DataFrame({"mail": ["a@x.org", "b@x.org", "c@x.org"], "zip": ["00501", "7", "00501"]})


def rows(table):
    return sorted(table[sorted(table)].astype(str).to_numpy().tolist())


@pytest.mark.parametrize("index", ["mail", ["mail", "zip"]])
def test_a_named_index_is_a_column(tmp_path, index):
    TABLE.assign(n="1").set_index(index).to_parquet(path := tmp_path / "a.pq")
    assert rows(read_table(path)) == rows(TABLE.assign(n="1"))


def test_a_named_range_is_a_column_and_mere_row_numbers_are_not(tmp_path):
    long = pd.DataFrame({"x": "y"}, pd.RangeIndex(5, 200_005, 2, name="id"))
    long.to_parquet(path := tmp_path / "a.parquet")
    assert read_table(path)["id"].astype(int).tolist() == long.index.tolist()
    TABLE.iloc[[2, 0, 1]].to_parquet(path)
    assert list(read_table(path)) == list(TABLE)
    TABLE.set_index("mail").rename_axis(None).to_parquet(path)
    assert rows(read_table(path)) == rows(TABLE)


def test_periods_are_spelt_as_pandas_shows_them(tmp_path):
    months = pd.PeriodIndex(["2020-01", None, "2021-12"], freq="M")
    TABLE.assign(month=months, quarter=months.asfreq("Q")).to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    assert table["month"].tolist() == ["2020-01", "", "2021-12"]
    assert table["quarter"].tolist() == ["2020Q1", "", "2021Q4"]


def test_a_folder_of_parquet_files_with_its_partitions(tmp_path):
    TABLE.to_parquet(folder := tmp_path / "table.parquet", partition_cols=["zip"])
    (folder / "_SUCCESS").touch()
    (folder / ".part.crc").touch()
    assert rows(read_table(folder)) == rows(TABLE)
    TABLE.assign(more=1).to_parquet(folder / "z.parquet")
    with pytest.raises(InputError, match=r"same columns.* z\.parquet has .*'more'"):
        read_table(folder)
    (folder / "notes.txt").touch()
    with pytest.raises(InputError, match=r"only Parquet files.* 'notes\.txt'"):
        read_table(folder)
    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no Parquet file"):
        read_table(empty)


def test_stata_gives_labels_dates_and_empty_cells(tmp_path):
    table = TABLE.assign(
        sex=pd.Categorical(["F", None, "M"]),
        dose=np.array([0.1, np.nan, 2.5], "float32"),
        day=pd.to_datetime(["2020-01-31", None, "1950-02-01"]),
    )
    table.to_stata(path := tmp_path / "a.dta", write_index=False, convert_dates={"day": "td"})
    assert read_table(path).to_numpy().tolist() == [
        ["a@x.org", "00501", "F", "0.1", "2020-01-31"],
        ["b@x.org", "7", "", "", ""],
        ["c@x.org", "00501", "M", "2.5", "1950-02-01"],
    ]
