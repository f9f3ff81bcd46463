"""The settings of the `synthesize` job: those of a fit, and what to read and to write."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

import lib.settings
from lib.errors import InputError
from lib.settings import Count, Maybe, Name, Profile
from lib.synth.tables.settings import FitSettings


class _Table(lib.settings.Settings):
    profile: Profile = "quick"
    """quick for the embedded data, paper for the full set"""
    data: Maybe[Name] = None
    """a CSV, TSV, JSON Lines, Parquet, Stata or xlsx file; unset, adult"""
    schema: Maybe[Name] = None  # type: ignore[assignment]
    """a YAML file of public facts; the rest is found privately"""


class Settings(FitSettings, _Table):
    n_rows: Maybe[Count] = None
    """rows to draw; unset, the noisy count"""
    generator: Maybe[Name] = None
    """a saved generator, for more rows at no cost, or to answer a new analysis"""
    dry_run: bool = False
    """check the table, spend nothing, and write a schema to fill in"""
    expected_rows: Maybe[Count] = None
    """a public guess, from which a dry run says what will survive"""
    out_dir: Name = "out/synthesize"
    """where results go; the same run resumes there"""

    @model_validator(mode="after")
    def _one_mode(self) -> Self:
        if self.expected_rows and not self.dry_run:  # or a forgotten flag would spend the budget
            raise InputError("expected_rows is for a dry run. Add -p dry_run true, or unset it.")
        if self.dry_run and self.generator:
            raise InputError("dry_run is for a new fit, and not for a saved generator.")
        if self.generator and self.analysis and self.data is None:
            raise InputError("An analysis reads the real rows. Give data, and a new epsilon.")
        return self

    @property
    def file(self) -> str | None:
        """The table's file, unless it is the built-in Adult."""
        return None if self.data == "adult" else self.data

    def schema_was_paid_for(self) -> bool:
        """Whether an earlier run wrote the schema, out of a budget of its own."""
        content = Path(self.schema).expanduser().read_bytes() if self.schema else b""
        return b"dpbook-schema" in content
