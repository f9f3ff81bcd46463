"""The one reader of users' tables. A doubt about a file is a refusal that names its remedy."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lib.runs.tables.names import select_columns
from lib.runs.tables.reader import read_file
from lib.runs.tables.source import Source

__all__ = ["read_table"]


def read_table(
    path: str | Path,
    *,
    columns: Sequence[str] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
    header: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, JSON Lines, Parquet, Stata or xlsx file, with every cell as a string.

    `NA` stays text and an empty cell is "". Empty rows and titles above the header are dropped,
    and the separator may be a comma, tab, semicolon or bar. With `columns`, only those are
    returned, and they help to find the header and the sheet. Where the file leaves a doubt,
    `InputError` says so, and `header` or `sheet` settles it.
    """
    source = Source(
        path=Path(path),
        encoding=encoding,
        sheet=sheet,
        header=header,
        named=columns,
        only_named=bool(columns),
        longest=None,
    )
    table = read_file(source).astype(str).reset_index(drop=True)
    return select_columns(table, columns, source.name) if columns else table
