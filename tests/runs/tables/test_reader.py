import gzip
import json

import pandas as pd
import pytest

from lib.errors import InputError
from lib.runs.tables import read_table
from tests.runs.tables.helpers import read_texts

ROWS = [['Good, and; "naïve"', "1"], ["NA", "0"], ["two\nlines", ""], ["00501", "1"]]
CLEAN = pd.DataFrame(ROWS, columns=["text", "label"])


def saved(separator=",", ending="\n", frame=CLEAN):
    return frame.to_csv(index=False, sep=separator, lineterminator=ending)


def read(path, **options):
    return read_table(path, columns=["text", "label"], **options).to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        *(saved(separator) for separator in ",;\t|"),
        saved(ending="\r\n"),
        saved().replace("\n", "\r").replace("two\r", "two\n"),
        "\ufeff" + saved(),
        "sep=;\n" + saved(";"),
        "Reviews, as exported\n\n" + saved(";"),
        "Reviews,\n,\n" + saved() + ",\n\n",
        saved().replace("text,label", " Text , LABEL "),
        saved() + "text,label\n",
        CLEAN.assign(other="x")[["label", "other", "text"]].to_csv(),
    ],
)
def test_delimited_files_as_people_save_them(tmp_path, content):
    (path := tmp_path / "a.CSV").write_bytes(content.encode())
    assert read(path) == ROWS


@pytest.mark.parametrize("separator", ",;\t")
def test_the_header_is_found_without_column_names(tmp_path, separator):
    (path := tmp_path / "a.csv").write_text(
        "A title\n\n" + saved(separator, frame=CLEAN.replace("", "0"))
    )
    assert list(read_table(path)) == ["text", "label"]


@pytest.mark.parametrize("last", ['ends"', "ends"])
def test_a_tsv_with_no_quoting(tmp_path, last):
    (path := tmp_path / "a.tsv").write_text(f'text\tlabel\n"Starts\t1\n{last}\t0\n')
    assert read(path) == [['"Starts', "1"], [last, "0"]]


def test_typed_formats(tmp_path):
    typed = CLEAN.assign(label=pd.array([1, 0, None, 1], dtype="Int64"))
    typed.to_parquet(tmp_path / "a.parquet")
    lines = typed.to_json(orient="records", lines=True, force_ascii=False)
    (tmp_path / "a.jsonl").write_text(lines + "\n", encoding="utf-8")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="notes")
        typed.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    for name in ("a.parquet", "a.jsonl", "a.xlsx"):
        assert read(tmp_path / name) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(tmp_path, encoding):
    (path := tmp_path / "a.csv").write_bytes(saved().encode(encoding))
    with pytest.raises(InputError, match="Set encoding"):
        read(path)
    assert read(path, encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "review;label\nx;1\n", "no column 'text'. Its columns: 'review', 'label'"),
        ("a.csv", "text,text,label\nx,y,1\n", "more than one column 'text'"),
        ("a.csv", "text,label\nx,1\ngood, really,1\n", "Line 3 .* has 3 cells"),
        ("a.csv", 'text,label\n"open,1\nx,0\n', "quote mark"),
        ("a.jsonl", json.dumps({"text": "x"}) + "\n[1]", "Line 2"),
        ("a.parquet", "text,label", "Cannot read"),
        ("a.xlsx", "text,label", "Cannot read"),
        ("a.pkl", "", "Save .* as CSV"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, name, content, cause):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "text,label\nx,1\n\n,\ngood, really,1\ny,0\n", "Line 5 of a.csv has 3 cells"),
        ("a.csv", 'text,label\nx,1\n"open,1\n"y",0\n', "Line 3 of a.csv has a quote mark"),
        ("a.csv", 'text,label\nx,1\n"open,1\ny,0', "Line 3 of a.csv has a quote mark"),
        ("a.tsv", 'text\tlabel\nx\t1\n"a" b\tc\t1\ny\t0\n', "Line 3 of a.tsv has 3 cells"),
        ("a.jsonl", '{"text":"x","label":1}\n{}\n[1]\n{"text":"y","label":0}', "Line 3"),
        (
            "a.jsonl",
            '{"text":"x","label":1}\n' + "[" * 10**5 + '\n{"text":"y","label":0}',
            "Line 2",
        ),
    ],
    ids=range(6),
)
def test_a_malformed_row_is_refused_with_its_line(tmp_path, name, content, cause):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read_texts(path)


def test_rows_are_kept_in_order_across_chunks(tmp_path):
    long = pd.DataFrame({"text": [f"row {i}" for i in range(4500)], "label": "1"})
    long.to_csv(path := tmp_path / "a.csv", index=False)
    pd.testing.assert_frame_equal(read_table(path), long)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_header_is_found_above_an_index_with_no_name(tmp_path, name):
    table = pd.DataFrame({"age": ["30", "41", "52"], "sex": ["F", "M", "F"]})
    (table.to_csv if name == "a.csv" else table.to_excel)(tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name)[["age", "sex"]], table)


TEXTS = [[f'Film {i}{"," * (i % 3)} "très" bon', ["pos", "neg", "neg"][i % 3]] for i in range(12)]


def written(line, rows=TEXTS):
    return "".join(line.format(text, label) + "\n" for text, label in rows)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("SMSSpamCollection", written("{1}\t{0}"), {}),
        ("labelled.txt", written("{0}\t{1}"), {}),
        ("a.data", pd.DataFrame(TEXTS).to_csv(header=False, index=False), {}),
        ("stsa.binary.train", written("{1} {0}"), {}),
        ("a.txt", "label text\n" + written("{1} {0}"), {}),
        ("a.train", written("__label__{1} {0}"), {}),
        ("a.train", written("__label__{1} , {0}"), {}),
        ("a.txt.gz", written("{0} __label__{1}"), {}),
        ("a.csv.gz", pd.DataFrame(TEXTS, columns=["text", "label"]).to_csv(), {}),
        (
            "rows",
            pd.DataFrame(TEXTS, columns=["text", "label"]).to_json(orient="records", lines=True),
            {},
        ),
        ("a.tsv", written("x\t{1}\t{0}"), {"columns": ["2", "1"]}),
        ("a.tsv", "y\tx\n" + written("{1}\t{0}"), {"columns": ["1", "0"], "header": True}),
        ("a.tsv", "y\tx\n" + written("{1}\t{0}"), {"columns": ["x", "0"]}),
        ("a.csv", pd.DataFrame(TEXTS).to_csv(index=False), {"columns": ["0", "1"]}),
    ],
    ids=range(14),
)
def test_data_sets_as_they_are_published(tmp_path, name, content, options):
    pack = gzip.compress if name.endswith(".gz") else bytes
    (path := tmp_path / name).write_bytes(pack(content.encode()))
    assert read_texts(path, **options).to_numpy().tolist() == TEXTS


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        (written("{1}\t{0}", TEXTS[:2]), ["text", "label"], "set header to false"),
        ("y\tx\n" + written("{1}\t{0}"), ["1", "0"], "set header to true"),
        (("y\tx\n" + written("{1}\t{0}")) * 2, ["text", "label"], "starts with 'y', 'x'"),
        (written("x\t{1}\t{0}"), ["text", "label"], "by position, from 0. Its first row is 'x'"),
        (written("{1}\t{0}"), ["2", "0"], "by position"),
        (written("What is {0}"), ["text", "label"], "set header to false"),
    ],
    ids=range(6),
)
def test_an_ambiguous_file_gets_its_cause_and_the_fix(tmp_path, content, columns, cause):
    (path := tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_texts(path, columns)


def test_a_text_that_is_a_columns_name_makes_no_header(tmp_path):
    rows = [*TEXTS, ["Text", "neg"]]
    (path := tmp_path / "a").write_text(written("{1}\t{0}", rows))
    assert read_texts(path).to_numpy().tolist() == rows


def test_header_false_settles_it_and_two_labels_are_refused(tmp_path):
    (path := tmp_path / "a").write_text(written("{1}\t{0}", TEXTS[:2]))
    table = read_texts(path, header=False)
    assert table.to_numpy().tolist() == TEXTS[:2]
    path.write_text("__label__a x y\n__label__a __label__b z\n")
    with pytest.raises(InputError, match="Line 2 of a has 2 labels"):
        read_texts(path)
