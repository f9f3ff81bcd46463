"""`release/README.html`, the data sheet for a recipient and an ethics board.

It is published, so it is made from the released generator alone: public facts and noisy answers.
Nothing here may see the job, its paths, its record of runs or its comparison with the real rows.
"""

import math
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from dpbook.report import Report, Verdict, counted
from lib.dp import dp_tradeoff
from lib.synth.methods import method_named
from lib.synth.tables.column import DAY, Column
from lib.synth.tables.generator import Facts, Generator, for_release
from lib.synth.tables.schema import read_schema

WEAK_EPSILON = 10  # above it the job warns: the odds on any guess may grow 22,000 times
TRYING_CODE = "Writing and testing code, and teaching."
RARE_GROUPS = "Small groups, extreme values, or anything about one person."

_ORIGIN = (
    "They come from a model that was fitted to a real table through noise. Nothing on this page "
    "says how well they match that table."
)
_FALSE_ALARMS = 0.01  # of the attacker by whom the sheet explains epsilon
#: How the ledger names a count table. It numbers the kept columns from 1.
_COUNTS = "counts of columns "
_AXIS = re.compile(r"(\d+)(?: in (\d+) groups)?")


class CountTable(NamedTuple):
    """One that was measured."""

    #: Each of its columns, with the number of groups into which it was merged, or "".
    groups: dict[str, str]
    #: The standard deviation of the noise on each count, in rows.
    noise: float


def count_tables(facts: Facts, kept: list[str]) -> list[CountTable]:
    """From the ledger. A table that was measured twice has the noise of the two pooled."""
    budgets: dict[str, float] = defaultdict(float)
    for what, rho, _ in facts["ledger"]:
        if what.startswith(_COUNTS):
            budgets[what] += rho
    return [
        CountTable(
            {kept[int(number) - 1]: groups for number, groups in _AXIS.findall(what)},
            facts["rows_per_person"] / math.sqrt(2 * rho),
        )
        for what, rho in budgets.items()
    ]


def described(column: Column) -> str:
    n_listed = len(column.texts) - bool(column.stand_in)
    parts = [counted(n_listed, "listed values")] if n_listed else []
    if column.stand_in:
        parts.append(f"{column.stand_in} for any category that is not listed")
    numbers = np.unique(column.points[~np.isnan(column.points)])
    if len(numbers):
        ends = dict.fromkeys(str(column.end(number)) for number in numbers[[0, -1]])
        parts[0] += f" ({' to '.join(ends)})"
    edges = column.edges()
    if len(edges):
        low = column.end(edges[0])
        high = column.end(edges[-1] - column.step)
        parts.append(f"{low} to {high} in {counted(len(edges) - 1, 'bins')}")
    if column.relative_to:
        unit = f" in {'days' if column.unit == DAY else 'seconds'}" * (column.kind == "date")
        parts.append(f"as a difference{unit} from {' + '.join(column.relative_to)}")
    if column.nullable:
        parts.append("empty cells")
    return f"Of kind {column.kind}: {', '.join(parts)}"


def exact_noise(facts: Facts) -> bool:
    """Whether the method draws only noise that the proof covers."""
    guarantee = method_named(facts["method"]).guarantee
    return guarantee is not None and guarantee.exact_noise


def takes_questions(facts: Facts) -> bool:
    """Whether the holder can have the generator answer a new analysis."""
    return facts["guarantee"] == "dp" and not facts["person_column"]


def _analyses(facts: Facts, *, with_number: bool) -> str:
    """The formulas that have a term with a number, or those that have a term without one."""
    chosen = [e for e in facts["estimates"] if (e["estimate"] is not None) == with_number]
    return "; ".join(dict.fromkeys(e["analysis"] for e in chosen))


def answered(facts: Facts) -> list[str]:
    """The use that a named analysis gives, if it gave any number."""
    formulas = _analyses(facts, with_number=True)
    return [f"The named analysis, by the intervals in estimates.csv: {formulas}."] * bool(formulas)


def inference(facts: Facts) -> list[str]:
    """The conclusions that no copy can bear, and then those of a named analysis that failed."""
    uses = [
        "Coefficients, intervals and tests computed from the copy. They can be wrong and look "
        "sure, and more rows do not help."
    ]
    if formulas := _analyses(facts, with_number=False):
        uses.append(f"The terms that got no number in: {formulas}.")
    return uses


def _warnings(facts: Facts) -> list[str]:
    if facts["guarantee"] != "dp":
        return []
    warnings = []
    if max(facts["epsilon_spent"] or 0, facts["epsilon_at_delta_1e-9"] or 0) > WEAK_EPSILON:
        warnings.append("Epsilon or delta is so large that the guarantee says very little.")
    if not exact_noise(facts):
        warnings.append(
            "Some of the noise was drawn in floating point, by a generator that is not "
            "cryptographic. The proof does not cover attacks on that noise."
        )
    return warnings


def data_sheet(generator: Generator, refusal: str, given: dict[str, str] | None = None) -> str:
    """The page. `refusal` says why the release must not be published, or is empty."""
    generator = for_release(generator)
    facts = generator.facts
    columns = {n: c for n, c in read_schema(generator.schema).items() if c.kind != "drop"}
    verdict = Verdict(
        "bad" if refusal else "caution",
        "Not for publishing." if refusal else "These rows are made up.",
        refusal or _ORIGIN,
        good_for=[*answered(facts), TRYING_CODE] if columns else [],
        not_for=[*inference(facts), RARE_GROUPS],
    )
    tables = count_tables(facts, list(columns))
    partners = {
        name: {other for table in tables if name in table.groups for other in table.groups} - {name}
        for name in columns
    }
    parts = {
        "facts": facts,
        "given": given,
        "columns": columns,
        "described": described,
        "takes_questions": takes_questions(facts),
        "tables": tables,
        "partners": partners,
        "n_measured": sum(map(len, partners.values())) // 2,
        "n_pairs": math.comb(len(columns), 2),
        "false_alarms": _FALSE_ALARMS,
    }
    epsilon, delta = facts["epsilon_spent"], facts["delta_spent"]
    if epsilon and delta:  # with no guarantee the number of rows is exact, so it is left out
        missed = float(dp_tradeoff(epsilon=epsilon, delta=delta)(_FALSE_ALARMS))
        parts |= {"n_rows": generator.n_rows, "caught": math.ceil((1 - missed) * 1000) / 1000}
        parts["strict"] = math.ceil((facts["epsilon_at_delta_1e-9"] or 0) * 100) / 100
    summary = {"warnings": _warnings(facts)}
    return Report("jobs/synthesize/data_sheet.html.jinja", verdict, summary, parts).html()
