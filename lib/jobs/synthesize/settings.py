"""The parameters of the `synthesize` job. Its notebook gives their defaults and their help."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lib.data import load_adult
from lib.errors import InputError
from lib.synth.tables.pipeline import Recipe, checked_table
from lib.synth.tables.schema import FORMAT, Schema

__all__: list[str] = []


@dataclass(frozen=True, kw_only=True)
class Settings(Recipe):
    profile: str
    data: str | None
    schema: str | None
    n_rows: int | None
    generator: str | None
    dry_run: bool
    expected_rows: int | None
    out_dir: str

    def __post_init__(self) -> None:
        if self.expected_rows and not self.dry_run:  # or a forgotten flag would spend the budget
            raise InputError("expected_rows is for a dry run. Add -p dry_run true, or unset it.")
        if self.dry_run and self.generator:
            raise InputError("A saved generator costs nothing, so it has no dry_run.")
        if self.generator is None:
            super().__post_init__()

    @property
    def file(self) -> str | None:
        """The table's file, unless it is the built-in Adult."""
        return None if self.data == "adult" else self.data

    def read(self, schema: Schema) -> pd.DataFrame:
        """The table, once it has passed every check."""
        return checked_table(self.file or load_adult(self.profile)[0], schema, self)

    def schema_was_paid_for(self) -> bool:
        """Whether an earlier run wrote the schema, out of a budget of its own."""
        content = Path(self.schema).expanduser().read_bytes() if self.schema else b""
        return FORMAT.encode() in content
