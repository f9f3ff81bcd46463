"""What `summary.json` holds. The guide explains each key."""

from typing import Literal, TypedDict

#: Where a model of the target learnt, and its value of each measure on real rows.
Score = dict[str, str | float]
Permission = Literal["yes", "only if", "no"]


class ColumnVerdict(TypedDict):
    fit: str
    problems: list[str]


class TableVerdict(TypedDict):
    fit: str
    answer: str
    reasons: list[str]
    advice: list[str]
    columns: dict[str, ColumnVerdict]


class LedgerLine(TypedDict):
    what: str
    rho: float
    delta: float


Summary = TypedDict(
    "Summary",
    {
        "format": str,
        "format_version": int,
        "verdict": TableVerdict,
        "may_publish": Permission,
        "good_for": list[str],
        "not_for": list[str],
        "publishable": bool,
        "guarantee": Literal["dp", "none"],
        "epsilon_spent": float | None,
        "delta_spent": float | None,
        "epsilon_added": float | None,
        "epsilon_at_delta_1e-9": float | None,
        "epsilon_all_runs": float | None,
        "delta_all_runs": float | None,
        "n_runs": int | None,
        "method": str,
        "unit": Literal["person", "row"],
        "seeded": bool,
        "n_rows": int,
        "ledger": list[LedgerLine],
        "dropped_columns": dict[str, str],
        "lost_categories": dict[str, int],
        "parameters": dict[str, object],
        "scores": list[Score],
        "warnings": list[str],
    },
)
