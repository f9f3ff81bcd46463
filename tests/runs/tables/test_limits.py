"""Small files that stand for huge tables."""

import gzip
import json
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from lib.errors import InputError
from lib.runs.tables import read_table, source
from tests.runs.tables.helpers import read_private, read_texts

COLUMNS = ["text", "label"]
READERS = {"texts": read_texts, "private": read_private}


@pytest.fixture(params=READERS)
def read(request):
    start = time.process_time()
    yield READERS[request.param]
    assert time.process_time() - start < 10


@pytest.mark.parametrize("stray", ["Z1048576", "XFD1", "XFD2"])
def test_a_stray_cell_in_a_sheet_costs_nothing(tmp_path, read, stray):
    book = Workbook()
    for row in [COLUMNS, *[["x", 1]] * 20]:
        book.active.append(row)
    book.active[stray] = "note"
    book.save(path := tmp_path / "a.xlsx")
    assert read(path)[COLUMNS].to_numpy().tolist() == [["x", "1"]] * 20


def test_a_parquet_file_is_refused_before_it_is_unpacked(tmp_path, read, monkeypatch):
    monkeypatch.setattr(source, "ROOM", 10**7)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", None)
    zeros = np.zeros(10**6, np.int8)
    pq.write_table(pa.table({"text": zeros, "label": zeros}), path := tmp_path / "a.parquet")
    with pytest.raises(InputError, match="too large"):
        read(path)


def test_one_long_text_in_every_row_is_refused(tmp_path, read):
    zeros = np.zeros(10**6, np.int8)
    texts = pa.DictionaryArray.from_arrays(zeros, ["x" * 900_000])
    table = pa.table({"text": texts, "label": zeros})
    pq.write_table(table, path := tmp_path / "a.parquet", store_schema=False)
    assert path.stat().st_size < 10**6
    with pytest.raises(InputError, match="too large"):
        read(path)


@pytest.mark.parametrize("rows", [b"x" * 10**6, b"x,1\n" * 10**5], ids=["one line", "many"])
def test_a_packed_file_is_refused_once_it_fills_the_room(tmp_path, read, rows, monkeypatch):
    monkeypatch.setattr(source, "ROOM", 10**6)
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text,label\n" + rows))
    with pytest.raises(InputError, match="too large"):
        read(path)


def test_a_new_key_on_each_line_adds_no_work(tmp_path):
    lines = (json.dumps({f"k{i}": 0, "text": "x", "label": 1}) for i in range(5000))
    (path := tmp_path / "a.jsonl").write_text("\n".join(lines))
    assert read_texts(path).shape == (5000, 2)
    with pytest.raises(InputError, match="5,002 different keys"):
        read_table(path)


@pytest.mark.parametrize("depth", [400, 900, 2000])
def test_deep_nesting_is_read_or_refused_with_its_line(tmp_path, read, depth):
    deep = '{"label": 1, "text": ' + "[" * depth + "]" * depth + "}\n"
    (path := tmp_path / "a.jsonl").write_text(deep + '{"label": 1, "text": "x"}\n' * 20)
    try:
        assert (read(path)["text"] == "x").sum() == 20
    except InputError as error:
        assert "Line 1 of a.jsonl" in str(error)


def test_a_huge_cell_is_cut_and_its_row_is_kept(tmp_path, read):
    (path := tmp_path / "a.csv").write_text('text,label\n"' + "é b\n" * 300_000 + '",1\nx,0\n')
    assert read(path)["text"].str.len().tolist() == [10**6, 1]
    assert len(read_table(path)["text"][0]) == 1_200_000


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.dta", "a.gz", "a.bz2", "a.xz"])
def test_a_damaged_file_gets_one_line(tmp_path, read, name):
    (path := tmp_path / name).write_bytes(b"PK\3\4 not what it says\n" * 9)
    with pytest.raises(InputError, match=r"^Cannot read [^\n]*$"):
        read(path)
