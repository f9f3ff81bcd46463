"""A doubt about a file is a refusal that names its place. Ordinary files raise none."""

import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from lib.errors import InputError
from lib.runs.tables import read_table
from lib.runs.tables.header import require_names
from lib.runs.tables.totals import require_no_totals
from tests.runs.tables.helpers import read_private, read_texts, saved

RNG = np.random.default_rng(0)
N = 200
CLEAN = pd.DataFrame(
    {
        "name": [f"Zoë; {i}, Jr" for i in range(N)],
        "ward": RNG.choice(["north", "south", "east"], N),
        "pay": RNG.integers(20_000, 90_000, N).astype(str),
        "note": RNG.choice(["ok", "late", ""], N),
    }
)
LINES = CLEAN.to_csv(index=False).splitlines(keepends=True)
PLAIN = CLEAN.drop(columns="name").to_csv(index=False).splitlines(keepends=True)


def words(n, letters=8):
    return ["".join(word) for word in RNG.choice(list("abcdefghkmnprstu"), (n, letters))]


def same(table, other=CLEAN):
    return list(table) == list(other) and table.to_dict("list") == other.to_dict("list")


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.to_csv(index=False, sep=separator) for separator in ",;\t|"),
        "\ufeffsep=;\r\n" + CLEAN.to_csv(index=False, sep=";"),
        "Patients, as exported\n\n" + CLEAN.to_csv(index=False, sep=";"),
        "Patients,,,\nExported,2024-01-31,,\n,,,\n" + "".join(LINES),
        "Who,,Money,\n" + "".join(LINES),
        CLEAN.to_csv(),
        "".join(line.replace("\n", ",\n") for line in LINES),
        "".join(line.replace(",\n", "\n") for line in LINES),
        "".join([*LINES[:50], "\n  \n", LINES[0], *LINES[50:], ",,,\n"]),
    ],
    ids=range(12),
)
def test_files_as_people_save_them(tmp_path, content):
    assert same(read_private(saved(tmp_path, content)))


@pytest.mark.parametrize(
    "columns",
    [
        {"name": words(N), "ward": CLEAN["ward"]},
        {"name": [f"{a} {b}".title() for a, b in zip(words(N), words(N), strict=True)]},
        {"name": words(N), "street": words(N, 5)},
        {"name": words(N), "pay": CLEAN["pay"]},
        {"mail": [f"{word}@example.org" for word in words(N)], "other": ["Ann", *words(N - 1)]},
        {"key": [f"P{i:05}" for i in range(N)], "rare": ["gout", *["flu"] * (N - 1)]},
        {"sex": ["F", "M"] * 100, "pregnant": ["yes", "no"] * 100},
        {"name": words(N), "pay": ["NA", *CLEAN["pay"][1:]], "ward": CLEAN["ward"]},
        {"name": words(N), "rare": ["gout", *["flu"] * (N - 1)]},
        {"name": [f"Ann {word.title()}" for word in words(N)], "pay": ["no", *CLEAN["pay"][1:]]},
    ],
    ids=range(10),
)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_row_is_not_taken_for_the_header(tmp_path, columns, name):
    table, path = pd.DataFrame(columns), tmp_path / name
    (table.to_csv if name == "a.csv" else table.to_excel)(path, index=False, header=False)
    with pytest.raises(InputError, match=r"(Line|Row) 1 of a\.\w+ may be a row.* set header"):
        read_private(path)
    numbered = table.set_axis(map(str, range(table.shape[1])), axis=1)
    assert same(read_private(path, header=False), numbered)
    assert list(read_private(path, header=True)) == list(table.iloc[0])


@pytest.mark.parametrize(
    "columns",
    [
        {"sex": ["female", "male"] * 100},
        {"Full Name": [f"{word} Smith".title() for word in words(N)], "Ward": CLEAN["ward"]},
        {"question": [" ".join(words(5)) for _ in range(N)]},
        {"Q1": RNG.integers(1, 6, N), "q2_b": RNG.integers(1, 6, N)},
        {0: RNG.integers(2, size=N), 1: RNG.integers(2, size=N)},
        {"age": range(N), "pay": CLEAN["pay"], "smoker": ["smoker", "no"] * 100, "0-17": 1},
    ],
    ids=range(6),
)
def test_a_plain_header_passes(tmp_path, columns):
    table = read_private(saved(tmp_path, pd.DataFrame(columns).to_csv(index=False)))
    assert list(table) == list(map(str, columns)) and len(table) == N


def test_naming_a_column_settles_the_header_but_giving_a_position_does_not(tmp_path):
    path = saved(tmp_path, "town,2019\nx,1\n")
    for named in (["2019"], ["Town"]):
        assert list(read_private(path, named=named)) == ["town", "2019"]
    with pytest.raises(InputError, match="may be a row"):
        read_private(saved(tmp_path, "ann,1,gout\nbo,0,gout\n"), named=["1"])
    with pytest.raises(InputError, match="may be a row"):
        read_private(saved(tmp_path, "ann,1,gout\nbo,0,gout\n"), named=["gout"])


def test_a_frame_whose_names_were_a_row_is_refused():
    table = pd.DataFrame({"Ann": words(N), "north": CLEAN["ward"]})
    with pytest.raises(InputError, match="may be somebody's row, as 'north'"):
        require_names(table, [], "the table")
    assert require_names(CLEAN, [], "the table") is None


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("first", ["name\n", "name,ward\n"])
def test_a_short_header_is_not_skipped_for_the_row_below(tmp_path, first, header):
    rows = "".join(f"{word},John,north\n" for word in words(30))
    with pytest.raises(InputError, match=r"Line 1 of a\.csv has fewer cells"):
        read_private(saved(tmp_path, first + rows), header=header)


@pytest.mark.parametrize("length", [60, 2100])
def test_the_lines_of_one_cell_cannot_become_the_header(tmp_path, length):
    odd = 'x,"log\nAnn;has;cancer\n' + "1;2;3\n" * length + '"\n'
    rows = "".join(f"p,{i}\n" for i in range(60))
    try:
        assert list(read_private(saved(tmp_path, "name,age\n" + odd + rows))) == ["name", "age"]
    except InputError as error:
        assert "Line" in str(error)


@pytest.mark.parametrize("last", [31, 33, 150])
@pytest.mark.parametrize("column", [0, 1, 2])
def test_two_stray_quotes_are_refused_with_their_lines(tmp_path, column, last):
    rows = [line.rstrip("\n").split(",") for line in PLAIN]
    rows[29][column] = rows[last - 1][column] = '"'
    with pytest.raises(InputError, match=rf"Line 30 of a\.csv has a stray quote.* line {last}\."):
        read_private(saved(tmp_path, "\n".join(map(",".join, rows))))


def test_stray_quotes_are_refused_where_a_sorted_file_has_changed(tmp_path):
    rows = [f"{town},{i},ok" for town in ("Leeds", "Paris", "York") for i in range(2500)]
    for place in (3000, 7000):
        rows[place] = rows[place].replace("ok", '"')
    with pytest.raises(InputError, match=r"Line 3002 .* line 7002"):
        read_private(saved(tmp_path, "\n".join(["town,n,note", *rows])))


@pytest.mark.parametrize("order", [["text", "label"], ["label", "text"]])
def test_texts_of_several_lines_are_no_stray_quotes(tmp_path, order):
    long = ["Hi,\nthanks", "One, two\nthree", "a\npos, c", "red, blue\n" * 9, 'a, "b"\nc']
    texts = pd.DataFrame({"text": [*words(45), *long], "label": ["pos", "neg"] * 25})
    assert same(read_texts(saved(tmp_path, texts[order].to_csv(index=False))), texts)


@pytest.mark.parametrize("trimmed", [False, True])
@pytest.mark.parametrize(
    "broken", ["Ann\nLee,north,1,ok\n", "Ann,nor\nth,1,ok\n", "A,east,1,o\nk\n"]
)
def test_a_line_break_outside_quotes_is_refused(tmp_path, broken, trimmed):
    lines = [line.replace(",\n", "\n") if trimmed else line for line in LINES]
    content = "".join([*lines[:40], "Bo,east,2,ok\n", broken, *lines[40:]])
    with pytest.raises(InputError, match=r"Line 4[23] of a\.csv has fewer cells"):
        read_private(saved(tmp_path, content))


def test_a_line_break_in_every_row_and_a_file_cut_short_are_refused(tmp_path):
    notes = "n,ward,note\n" + ("1,east,ok\n" * 20 + "ill, tell nobody\n") * 5
    for content in (notes, "a,b,c,d\n" + "1,x\ny,2,3\n" * 40, "".join(LINES) + "Ann,nor"):
        with pytest.raises(InputError, match="fewer cells"):
            read_private(saved(tmp_path, content))


def test_bytes_of_another_encoding_are_refused_with_their_line(tmp_path):
    content = "".join(PLAIN).encode() + "café,1,ok\n".encode("cp1252")
    with pytest.raises(InputError, match=r"Line 202 of a\.csv is not utf-8 text\. Set encoding"):
        read_private(saved(tmp_path, content))
    with pytest.raises(InputError, match="Set encoding"):
        read_private(saved(tmp_path, "".join(PLAIN).encode("utf-16-le")))


def test_a_column_of_data_needs_a_name(tmp_path):
    with pytest.raises(InputError, match=r"Column 1 of a\.csv.* has no name"):
        read_table(saved(tmp_path, CLEAN.set_index("name").rename_axis(None).to_csv()))


PAY = CLEAN["pay"].astype(int)


@pytest.mark.parametrize(
    ("place", "line", "cause"),
    [
        (201, f",Total,{PAY.sum()},\n", "Line 202 .* a total"),
        (201, f',,"${PAY.sum():,}",\n', "Line 202 .* sum of the other"),
        (1, f"All wards,,{PAY.sum()},\n", "Line 2 .* sum of the other"),
        (201, "Total (n=200),,1000000,\n", "Line 202 .* 'Total"),
        (201, f",east,{PAY.sum() - 5},\n,north,5,\n,,{PAY.sum()},\n", "Line 204 .* sum of"),
        (201, "Average,,55000,\n", "Line 202 .* 'Average'"),
        (51, f"First quarter total,,{PAY[:50].sum()},\n", "Line 52 .* rows above"),
        (1, ",,(euros),\n", "Line 2 .* units"),
        (1, ",,-,\n", "Line 2 .* units"),
    ],
)
def test_a_total_or_a_row_of_units_is_refused(tmp_path, place, line, cause):
    table = read_private(saved(tmp_path, "".join([*LINES[:place], line, *LINES[place:]])))
    with pytest.raises(InputError, match=cause):
        require_no_totals(table, "a.csv")


def test_what_only_resembles_a_total_passes():
    table = CLEAN.assign(
        rating=["Average", "Good"] * 100,
        operation=["Total hip replacement", "Total"] * 100,
        flag=[1, 1, *[0] * 198],
        ledger=[900, 900, *[50, -50] * 99],
        pay=["NA", 9e9, "ninety", *PAY[3:]],
    )
    assert require_no_totals(table, "a") is None


def workbook(tmp_path, change):
    book = Workbook()
    for row in [list(CLEAN), *CLEAN.to_numpy().tolist()]:
        book.active.append(row)
    change(book.active)
    book.save(path := tmp_path / "a.xlsx")
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s.row_dimensions.group(5, 7, hidden=True), r"filtered rows \(3, from row 5\)"),
        (lambda s: s.column_dimensions.group("B", "C", hidden=True), r"hidden columns \(B, C\)"),
        (lambda s: s.merge_cells("B3:B6"), r"merged over several rows \(1, such as B3:B6\)"),
        (lambda s: s.cell(9, 3, "=1+1"), r"no saved value \(1, from cell C9\)"),
    ],
)
def test_what_a_sheet_hides_is_refused(tmp_path, change, cause):
    for read in (read_private, read_table, lambda path: read_texts(path, ["name", "ward"])):
        with pytest.raises(InputError, match=cause):
            read(workbook(tmp_path, change))


def test_hidden_rows_and_columns_that_are_empty_pass(tmp_path):
    def change(sheet):
        sheet.row_dimensions.group(300, 400, hidden=True)
        sheet.column_dimensions.group("G", "XFD", hidden=True)
        sheet["F3"] = "a note beside the table"

    assert same(read_private(workbook(tmp_path, change)))


@pytest.mark.parametrize(("value", "cell"), [("2", "2"), ("0", None)])
def test_a_formula_is_read_as_its_saved_value_unless_that_is_a_placeholder(tmp_path, value, cell):
    with zipfile.ZipFile(workbook(tmp_path, lambda s: s.cell(2, 3, "=1+1"))) as written:
        parts = {name: written.read(name) for name in written.namelist()}
    with zipfile.ZipFile(path := tmp_path / "b.xlsx", "w") as calculated:
        for name, part in parts.items():
            calculated.writestr(name, re.sub(rb"<v ?/>|<v></v>", f"<v>{value}</v>".encode(), part))
    if cell:
        assert read_table(path)["pay"][0] == cell
    else:
        with pytest.raises(InputError, match="no saved value"):
            read_table(path)


def sheets(tmp_path, hidden=(), **tables):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        for name, table in tables.items():
            table.to_excel(book, sheet_name=name, index=False)
        for name in hidden:
            book.sheets[name].sheet_state = "hidden"
    return path


def test_the_data_is_found_beside_notes_and_a_rival_sheet_is_refused(tmp_path):
    notes = pd.DataFrame({"About": words(40)})
    codes = pd.DataFrame({"column": list(CLEAN), "meaning": words(4)})
    assert same(read_private(sheets(tmp_path, About=notes, Data=CLEAN, Codes=codes)))
    for rival in (CLEAN[:5], CLEAN.add_prefix("old ")):
        path = sheets(tmp_path, About=notes, Old=rival, New=CLEAN)
        with pytest.raises(InputError, match=r"could be the data: 'Old', 'New'\. Set sheet"):
            read_private(path)
        assert same(read_private(path, sheet="new"))
    assert same(read_private(path, named=["pay"]))
    with pytest.raises(InputError, match="no sheet 'Data', only 'About'"):
        read_private(path, sheet="Data")
    with pytest.raises(InputError, match="hidden sheet 'Data'"):
        read_private(sheets(tmp_path, hidden=["Data"], About=notes, Data=CLEAN))


def test_a_key_that_most_lines_lack_must_be_listed_before_it_is_published(tmp_path):
    def lines(share):
        rows = CLEAN.to_dict("records")
        rows = [row | {"hiv": "yes"} if i < share * N else row for i, row in enumerate(rows)]
        return saved(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl")

    with pytest.raises(InputError, match=r"keys 'hiv'.* schema"):
        read_private(lines(0.4))
    for table in (read_private(lines(0.4), named=["hiv"]), read_table(lines(0.4))):
        assert same(table, CLEAN.assign(hiv=["yes"] * 80 + [""] * 120))
    assert list(read_private(lines(0.9))) == [*CLEAN, "hiv"]


def test_the_first_line_does_not_order_the_keys(tmp_path):
    rows = [dict(reversed(CLEAN.iloc[0].to_dict().items())), *CLEAN[1:].to_dict("records")]
    assert same(read_private(saved(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl")))
