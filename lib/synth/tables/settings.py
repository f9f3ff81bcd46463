"""The settings of a fit, which `synthesize` and its job share."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from lib.errors import InputError
from lib.settings import Count, Maybe, Name, Positive, Probability, Settings, Whole
from lib.synth.methods import described, method_named
from lib.synth.tables.formula import parse

ONE_ROW_EACH = (
    "An analysis needs one row for each person: its intervals take the rows as independent. Keep "
    "one row of each person, drop the identifier in the schema, and unset person_column."
)


class FitSettings(Settings):
    encoding: Name = "utf-8"
    """of CSV, TSV and JSON Lines files"""
    sheet: Maybe[Name] = None
    """of a workbook in which several could be the table"""
    header: Maybe[bool] = None
    """whether the first line holds the column names, if that is in doubt"""
    method: Name = "marginals"
    """how the table is modelled"""
    epsilon: Annotated[Positive, Field(ge=1e-3, le=1e6)] = 1.0
    """the whole budget, finding the schema included"""
    delta: Annotated[Probability, Field(ge=1e-30)] = 1e-6
    """the chance that the bound of epsilon fails"""
    person_column: Maybe[Name] = None
    """says whose each row is; unset, one row is one person"""
    max_rows_per_person: Annotated[Count, Field(le=10_000)] = 1
    """rows kept of each person; the noise grows with it"""
    one_row_per_person: bool = False
    """true if that is so, although an identifier seems to repeat"""
    target_column: Maybe[Name] = None
    """a column to be predicted: favoured, and scored in the report"""
    analysis: Maybe[Name] = None
    """regressions to estimate on the real rows, such as y ~ a + b; z ~ a"""
    steps: Maybe[Count] = None
    """training steps of a VAE; unset, 500 for vae_dpsgd, else 1,000"""
    seed: Maybe[Whole] = None
    """for tests: a release fitted with a seed is not for publishing"""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        method_named(self.method)
        if self.max_rows_per_person > 1 and self.person_column is None:
            raise InputError("max_rows_per_person needs a person_column, to say whose each row is.")
        if self.max_rows_per_person > 1 and self.one_row_per_person:
            raise InputError("one_row_per_person contradicts a max_rows_per_person above 1.")
        if self.analysis is not None:
            parse(self.analysis)
            if self.person_column is not None:
                raise InputError(ONE_ROW_EACH)
            guarantee = method_named(self.method).guarantee
            if not (guarantee and guarantee.exact_noise):
                raise InputError(f"Method {self.method} takes no analysis. Use marginals.")
        return self

    @classmethod
    def choices(cls) -> dict[str, dict[str, str]]:
        return {"method": described()}

    def named(self, schema: Iterable[str]) -> list[str]:
        """The columns that the user has named, which help to find a file's header."""
        return [name for name in (*schema, self.person_column, self.target_column) if name]
