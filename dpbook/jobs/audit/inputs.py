"""The inputs of the `audit` job, read and checked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dpbook.folder import RunFolder
from dpbook.jobs.audit.attacks import Audit
from dpbook.jobs.audit.settings import Settings
from lib.data import load_adult
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.tables.names import column_named, columns_like, listed, select_columns
from lib.runs.tables.reader import read_file
from lib.runs.tables.source import Source
from lib.runs.tables.totals import require_no_totals

TABLES = ("members", "non_members", "synthetic")
MAX_BYTES = 300_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 200
MAX_CELLS = 30_000_000


def example(profile: str, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Rows of Adult, and a "synthetic" table of other rows with 3% of the members among them."""
    rows = load_adult(profile)[0].astype(str)
    size = 3000 if profile == "quick" else 10_000
    tables = [rows.iloc[part] for part in rng.permutation(len(rows))[: 3 * size].reshape(3, size)]
    copied = size * 3 // 100
    tables[2] = pd.concat([tables[0].sample(copied, random_state=rng), tables[2][copied:]])
    return [table.reset_index(drop=True) for table in tables]


def _check_names(names: list[str], source: str) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS}.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{source} has more than one column {twice[0]!r}.")


def _shared_columns(
    tables: Sequence[pd.DataFrame], ignored: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The members' columns that all three tables have, and warnings about the others."""

    def has(table: pd.DataFrame, name: str) -> bool:
        return len(columns_like(list(table), name)) == 1

    members = tables[0]
    warnings = []
    for name in ignored:
        column_named(list(members), name, "members")  # refuses a misspelt one
    names = [name for name in members if not columns_like(ignored, name)]
    for role, table in zip(TABLES[1:], tables[1:], strict=True):
        absent = [name for name in names if not has(table, name)]
        names = [name for name in names if name not in absent]
        if not names:
            raise InputError(
                f"No column is left that members shares with {role}, whose columns are "
                f"{listed(list(table))}."
            )
        if absent:
            warnings.append(f"Left out, because {role} lacks them: {listed(absent)}.")
    if extra := [name for name in tables[2] if not has(members, name)]:
        warnings.append(f"Not examined, because members lacks them: {listed(extra)}.")
    return names, warnings


class AuditJob:
    """Making one reads and checks the three tables, and only then claims `out_dir`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = s = settings
        self.warnings: list[str] = []
        missing = [role for role in TABLES if getattr(s, role) is None]
        if len(missing) == 3:
            tables = example(s.profile, np.random.default_rng(s.seed))
            self.warnings.append(
                "No tables were given, so this is the built-in example: rows of Adult, with 3% of "
                "the members planted in the synthetic table."
            )
        elif missing:
            raise InputError(
                f"Give all three tables, or none for the example: {missing[0]} is unset."
            )
        else:
            tables = [self._read(role) for role in TABLES]
        self.members = tables[0]
        names, left_out = _shared_columns(tables, s.ignore_columns or [])
        self.warnings += left_out
        self.tables = [select_columns(table, names, "") for table in tables]

        hashes = [
            pd.util.hash_pandas_object(table, index=False).to_numpy() for table in self.tables
        ]
        if np.array_equal(np.sort(hashes[0]), np.sort(hashes[1])):
            raise InputError(
                "members and non_members hold the same rows. non_members must be rows of the same "
                "source that the generator never saw."
            )
        identity = {"job": "audit", "alpha": s.alpha, "seed": s.seed, "n_at_risk": s.n_at_risk}
        identity |= dict(zip(TABLES, map(digest, hashes), strict=True)) | {"columns": digest(names)}
        self.folder = RunFolder(s.out_dir, identity, ["at_risk.csv"])

    def _read(self, role: str) -> pd.DataFrame:
        s = self.settings
        source = Source(
            path=Path(getattr(s, role)),
            encoding=s.encoding,
            sheet=s.sheet,
            header=s.header,
            most_rows=MAX_ROWS,
            most_cells=MAX_CELLS,
        )
        if sum(file.stat().st_size for file in source.files()) > MAX_BYTES:
            raise InputError(f"{source.path} is over the limit of {MAX_BYTES // 10**6} MB.")
        table = read_file(source, lambda names: _check_names(names, source.name))
        require_no_totals(table, source.name)
        return table.astype(str).reset_index(drop=True)

    def attack(self) -> Audit:
        # The second entry keeps this shuffle apart from a split that was made with the same seed.
        return Audit(*self.tables, rng=np.random.default_rng([self.settings.seed, 0xA0D17]))
