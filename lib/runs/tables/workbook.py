"""The rows of an xlsx workbook, if one sheet is plainly the data and shows all that it holds."""

import re
import warnings
from collections.abc import Generator, Iterator
from itertools import islice
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from lib.errors import InputError
from lib.runs.tables.header import HEADER_WITHIN, filled
from lib.runs.tables.names import has, listed, name_key
from lib.runs.tables.source import Row, Source
from lib.runs.tables.values import cell_text

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet as Sheet

#: A sheet with this many rows could be the data, and so could one with a tenth of the longest's.
_LONG = 50
#: A range such as A2:A6. Merged, it shows its value for every row, and holds it for the first.
_DOWNWARDS = re.compile(r"([A-Z]+)\d+:\1\d+")


def _rows(sheet: "Sheet") -> Iterator[Row]:
    """Each is as long as its own last cell makes it. An error such as #N/A is an empty cell."""
    from openpyxl.cell.cell import ERROR_CODES

    sheet.reset_dimensions()  # or every row is padded to the widest
    for number, values in enumerate(islice(sheet.iter_rows(values_only=True), 2**20), start=1):
        cells = ["" if v is None or v in ERROR_CODES else cell_text(v) for v in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells


def _could_be_data(sheets: list["Sheet"], source: Source) -> list["Sheet"]:
    tops = {sheet: [cells for _, cells in islice(_rows(sheet), 10 * _LONG)] for sheet in sheets}
    named = [s for s in sheets if any(has(row, source.named) for row in tops[s][:HEADER_WITHIN])]
    if named:
        return named
    # Notes are in one column, and count only if no sheet has more.
    tables = {sheet: [row for row in top if filled(row) > 1] for sheet, top in tops.items()}
    tables = tables if any(len(rows) > 1 for rows in tables.values()) else tops
    longest = max(tables.values(), key=len)
    return [
        sheet
        for sheet, rows in tables.items()
        if 10 * len(rows) >= len(longest) or (len(rows) > 1 and has(rows[0], longest[0]))
    ]


def _choose(sheets: list["Sheet"], source: Source) -> "Sheet":
    titles = [sheet.title for sheet in sheets]
    if len(sheets) == 1:
        return sheets[0]
    if source.sheet is None:
        found = _could_be_data(sheets, source)
    else:
        found = [sheet for sheet in sheets if name_key(sheet.title) == name_key(source.sheet)][:1]
        if not found:
            raise InputError(f"{source.name} has no sheet {source.sheet!r}, only {listed(titles)}.")
    if len(found) > 1:
        raise InputError(
            f"Several sheets of {source.name} could be the data: "
            f"{listed([sheet.title for sheet in found])}. Set sheet to one of them."
        )
    if source.sheet is None and found[0].sheet_state != "visible":
        raise InputError(
            f"The data of {source.name} seems to be in the hidden sheet {found[0].title!r}. Set "
            f"sheet to that, or to another of {listed(titles)}."
        )
    source.name = f"{source.path.name} (sheet {found[0].title!r})"
    return found[0]


def _is_hidden(element: Element, size: str) -> bool:
    return element.get("hidden") in ("1", "true") or float(element.get(size, 1)) < 0.5


def _unseen(sheet: "Sheet", *, uncalculated: bool) -> list[str]:
    """What the sheet holds and does not show, or shows and does not hold.

    openpyxl's streaming reader tells neither, so this reads the sheet's XML.
    """
    from openpyxl.utils import get_column_letter

    hidden: set[str] = set()  # the letters of the hidden columns, empty ones too
    rows = []
    columns = set()
    merged = []
    formulas = {}  # the saved value of each, by cell
    with sheet._get_source() as file:
        for _, element in iterparse(file):
            if element.tag.endswith("}col") and _is_hidden(element, "width"):
                span = range(int(element.attrib["min"]), min(int(element.attrib["max"]), 2**14) + 1)
                hidden.update(map(get_column_letter, span))
            elif element.tag.endswith("}mergeCell") and _DOWNWARDS.fullmatch(element.attrib["ref"]):
                merged.append(element.attrib["ref"])
            elif element.tag.endswith("}row"):
                used = [cell for cell in element if len(cell)]
                if used and _is_hidden(element, "ht"):
                    rows.append(element.get("r"))
                if hidden:
                    columns |= hidden & {cell.get("r", "").rstrip("0123456789") for cell in used}
                for cell in used:
                    if cell[0].tag.endswith("}f"):
                        is_text = cell.get("t") == "str"  # whose saved value may be empty
                        formulas[cell.get("r")] = cell.findtext("{*}v") or ("text" * is_text)
                element.clear()
    # Some writers save 0 as the value of every formula.
    placeholders = uncalculated and set(formulas.values()) == {"0"}
    unsaved = [cell for cell, value in formulas.items() if placeholders or not value]
    found = []
    if rows:
        found.append(f"hidden or filtered rows ({len(rows):,}, from row {rows[0]})")
    if columns:
        found.append(f"hidden columns ({', '.join(sorted(columns)[:20])})")
    if merged:
        found.append(f"cells merged over several rows ({len(merged):,}, such as {merged[0]})")
    if unsaved:
        found.append(f"formulas with no saved value ({len(unsaved):,}, from cell {unsaved[0]})")
    return found


def sheet_rows(source: Source) -> Generator[Row, None, None]:
    from openpyxl import load_workbook

    with source.open() as file, warnings.catch_warnings(action="ignore"):  # they quote cells
        archive = ZipFile(file)
        source.require_room(text=sum(part.file_size for part in archive.infolist()))
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheet = _choose(book.worksheets, source)
        yield from _rows(sheet)
        settings = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/workbook.xml")
        if unseen := _unseen(sheet, uncalculated=b'fullCalcOnLoad="1"' in settings):
            raise InputError(
                f"{source.name} has {' and '.join(unseen)}. Open it in a spreadsheet program, "
                "show or delete whatever is hidden, fill in merged cells, and save it again."
            )
