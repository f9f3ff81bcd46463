import json

import pandas as pd
import pytest

from lib.errors import InputError
from lib.synth.table_file import read_private

CLEAN = pd.DataFrame({"name": ["Ann; B", "Zoë, C"] * 15, "age": [str(20 + i) for i in range(30)]})
LINES = CLEAN.to_csv(index=False).splitlines(keepends=True)


def read(tmp_path, content, name="a.csv", **options):
    (path := tmp_path / name).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_private(path, **options)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.to_csv(index=False, sep=separator) for separator in ",;\t|"),
        "\ufeffsep=;\r\n" + CLEAN.to_csv(index=False, sep=";"),
        "Patients, as exported\n\n" + CLEAN.to_csv(index=False, sep=";"),
        "Patients,\n,\n" + "".join(LINES),
        CLEAN.to_csv(),
    ],
    ids=range(8),
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content)[0].to_dict("list") == CLEAN.to_dict("list")


@pytest.mark.parametrize("place", [1, 2, 31])
@pytest.mark.parametrize(
    "odd", [b"a,b,c,d\n", b'"open,1\n', b'"a"b,1\n', b"a;b;c;d;e\n", b"\xff\xfe,1\n", b"\0,\n"]
)
def test_one_odd_row_changes_no_other_and_no_name(tmp_path, odd, place):
    lines = [line.encode() for line in LINES]
    table, _ = read(tmp_path, b"".join([*lines[:place], odd, *lines[place:]]))
    others = table.drop(index=place - 1) if len(table) > len(CLEAN) else table
    assert others.to_dict("list") == CLEAN.to_dict("list")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("".join(LINES[1:]), "looks like a value"),
        ("ann@example.org,F\nbo@example.org,M\n", "looks like a value"),
        ("name\n" + "Smith, John\n" * 30, "more cells than its first line"),
        ("name,sex\n" + "Smith,John,M\n" * 30, "Most rows are malformed"),
        ("name,age\n", "no rows"),
        ("naïve,age\nx,1\n".encode("cp1252"), "Set encoding"),
        ("name,age\nx,1\n".encode("utf-16"), "Set encoding"),
    ],
    ids=range(7),
)
def test_a_row_is_not_taken_for_the_header(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_doubtful_files_get_warnings(tmp_path):
    assert "do not release" in read(tmp_path, "Ann,F\nBo,M\nCy,F\nDi,F\n")[1][0]
    assert "Set encoding" in read(tmp_path, "".join(LINES).encode("cp1252"))[1][0]
    assert "stray quote" in read(tmp_path, 'a,b\n"x,1\ny,2\nz",3\n')[1][0]


def test_a_numeric_name_is_accepted_once_named(tmp_path):
    assert list(read(tmp_path, "town,2019\nx,1\n", named=["2019"])[0]) == ["town", "2019"]


def test_one_line_cannot_add_or_reorder_json_keys(tmp_path):
    odd = [{"age": "9", "Ann has cancer": 1, "name": "x"} | dict.fromkeys(map(str, range(500))), []]
    content = "\n".join(map(json.dumps, [*odd, *CLEAN.to_dict("records")]))
    table, warnings = read(tmp_path, content, "a.jsonl")
    assert list(table) == ["name", "age"] and len(table) == 31 and len(warnings) == 2


def test_a_workbook_with_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Exported today": ["see the next sheet"]}).to_excel(book, sheet_name="cover")
        CLEAN.astype({"age": float}).to_excel(book, sheet_name="data", index=False, startrow=2)
    assert read_private(path)[0].to_dict("list") == CLEAN.to_dict("list")
