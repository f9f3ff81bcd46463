"""Matching the columns that a user names, whatever their letter case and spacing."""

from collections.abc import Sequence

import pandas as pd

from lib.errors import InputError


def name_key(name: str) -> str:
    return " ".join(name[:999].replace("_", " ").split()).casefold()


def has(row: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether there are `columns`, and `row` names them all."""
    return bool(columns) and set(map(name_key, columns)) <= set(map(name_key, row))


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + ", …" * (len(names) > 20)


def columns_like(names: Sequence[str], wanted: str) -> list[str]:
    """The `names` that are `wanted`, ignoring case and spacing if none is exactly.

    >>> columns_like(["age", "Zip code"], "zip_code"), columns_like(["age", "Age"], "Age")
    (['Zip code'], ['Age'])
    """
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if name_key(name) == name_key(wanted)]


def column_named(names: Sequence[str], wanted: str, source: object = "The table") -> str:
    """The one column like `wanted`. If there is none, or several, the error names `source`."""
    found = columns_like(names, wanted)
    if len(found) != 1:
        problem = "more than one" if found else "no"
        raise InputError(f"{source} has {problem} column {wanted!r}. Its columns: {listed(names)}.")
    return found[0]


def select_columns(table: pd.DataFrame, columns: Sequence[str], source: object) -> pd.DataFrame:
    """The named columns, under the names that were asked for."""
    names = [str(name) for name in table.columns]
    chosen = [names.index(column_named(names, wanted, source)) for wanted in columns]
    return table.iloc[:, chosen].set_axis(list(columns), axis=1)
