"""What an `audit` run found, as `summary.json` holds it."""

from typing import TypedDict

import numpy as np

from dpbook.jobs.audit.attacks import Audit, Evidence
from dpbook.jobs.audit.columns import ColumnKind
from dpbook.jobs.audit.inputs import TABLES, AuditJob
from dpbook.jobs.audit.rates import Rates, judge
from lib.runs.tables.names import listed

_MAX_SHARED = 0.2  # of the non-members may equal a member before there is a warning


class RatesAndPValue(Rates):
    p_value: float


class AuditSummary(TypedDict):
    format: str
    format_version: int
    leak_found: bool
    #: For all the attacks together.
    p_value: float
    #: Those of the strongest attack.
    auc: float
    auc_interval: list[float]
    strongest_attack: str
    attacks: dict[str, RatesAndPValue]
    #: Only if a leak is found.
    evidence: Evidence | None
    #: If none is found, how many more copied members would have shown one. None if no number would.
    detectable_copies: int | None
    members_copied: int
    non_members_copied: int
    looks_swapped: bool
    tables_differ_in: list[str]
    n_rows: dict[str, int]
    n_rows_tested: int
    columns: dict[str, ColumnKind]
    warnings: list[str]
    parameters: dict[str, object]


def _warnings(audit: Audit) -> list[str]:
    """Where the tables break the test's hypothesis, or leave it little to work with."""
    warnings = []
    if shifted := [column.name for column in audit.shifted if column.kind != "serial number"]:
        warnings.append(
            f"members and non_members do not look like a random split of one pool: they differ in "
            f"{listed(shifted)}. An attack can then succeed with no leak, or miss one, and the "
            "false-alarm rate does not hold. Split at random and generate the table again, or, if "
            "only an identifier differs, name it in ignore_columns."
        )
    if serials := [column.name for column in audit.shifted if column.kind == "serial number"]:
        warnings.append(
            f"The serial numbers in {listed(serials)} tell members from non_members, so copied "
            "serial numbers were not looked for. If they also order the rows by time or place, the "
            "two tables are not a random split of one pool."
        )
    if unmatched := [column.name for column in audit.of_kind("unmatched")]:
        warnings.append(
            f"Left out, because no synthetic cell is like the real ones: {listed(unmatched)}. If "
            "they are encoded or binned, decode them first."
        )
    if (shared := audit.in_both[~audit.member].mean()) > _MAX_SHARED:
        warnings.append(
            f"{shared:.0%} of the rows of non_members are also in members. No attack can tell such "
            "rows apart, which weakens the audit. Check that the generator never saw non_members."
        )
    scored = audit.scores["distance"].count() if "distance" in audit.scores else np.inf
    if scored < audit.tested.sum():
        warnings.append(
            f"The tables are large, so the distance and density-ratio attacks scored a sample of "
            f"{scored:,} real rows. Copies were looked for among all the rows."
        )
    return warnings


def summarise(job: AuditJob, audit: Audit) -> AuditSummary:
    alpha = job.settings.alpha
    rows = audit.tested
    best = audit.strongest()
    attacks: dict[str, RatesAndPValue] = {}
    for name, p_value in audit.p_values.items():
        rates = judge(audit.scores[name][rows], audit.member[rows], audit.choosing[rows])
        attacks[name] = {"p_value": p_value, **rates}
    found = audit.p_value <= alpha
    swapped = not found and audit.looks_swapped()
    warnings = job.warnings + _warnings(audit)
    detectable = None if found else audit.detectable_copies(alpha)
    if not (found or swapped or detectable):
        warnings.append(
            f"There are too few distinct rows for a test at alpha={alpha:g}: it could miss even a "
            "copy of every member. Finding no leak says nothing here."
        )
    return {
        "format": "dpbook-audit-summary",
        "format_version": 1,
        "leak_found": found,
        "p_value": audit.p_value,
        "auc": attacks[best]["auc"],
        "auc_interval": attacks[best]["auc_interval"],
        "strongest_attack": best,
        "attacks": attacks,
        "evidence": audit.evidence() if found else None,
        "detectable_copies": detectable,
        "members_copied": int((audit.copies[audit.member] > 0).sum()),
        "non_members_copied": int((audit.copies[~audit.member] > 0).sum()),
        "looks_swapped": swapped,
        "tables_differ_in": [column.name for column in audit.shifted],
        "n_rows": {role: len(table) for role, table in zip(TABLES, job.tables, strict=True)},
        "n_rows_tested": int(rows.sum()),
        "columns": {column.name: column.kind for column in audit.columns},
        "warnings": warnings,
        "parameters": dict(job.settings),
    }
