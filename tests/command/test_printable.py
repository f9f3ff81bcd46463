import csv
import io
import json
import sys
import unicodedata

from dpbook.folder import csv_lines
from dpbook.printable import printable, spreadsheet_safe

EVERYTHING = "".join(map(chr, range(sys.maxunicode + 1)))


def controls(text):
    return {character for character in text if unicodedata.category(character) in ("Cc", "Cs")}


def test_only_tabs_and_line_breaks_are_left():
    assert controls(printable(EVERYTHING)) == set("\t\n\r")
    assert printable("txt.\u202eexe") == r"txt.\u202eexe"


def test_ordinary_text_is_unchanged():
    text = "naïve 好 👩\u200d🔬 می\u200cخواهم\tC:\\new\r\n"
    assert printable(text) == spreadsheet_safe(text) == text


def test_formulas_are_escaped():
    for text in ("=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", " =1"):
        assert spreadsheet_safe(text) == "'" + text
    assert [spreadsheet_safe(value) for value in ("a=b", "-1.5", -1, "")] == ["a=b", "-1.5", -1, ""]


def test_a_csv_file_holds_no_control_character():
    words = ["a\x7f", "b\x9b\x00"]
    written = csv_lines([["\x00=1+1", "=\x1b[2J", words]])
    [[hidden, formula, listed]] = csv.reader(io.StringIO(written))
    assert (hidden, formula) == (r"\u0000=1+1", r"'=\u001b[2J")
    assert not controls(listed) and json.loads(listed) == words
