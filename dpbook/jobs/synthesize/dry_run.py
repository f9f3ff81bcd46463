"""A look before the budget is spent. It checks the table, and then uses only its names."""

import math
from pathlib import Path

import yaml

from dpbook.jobs.synthesize.fit import read_table
from dpbook.jobs.synthesize.settings import Settings
from lib.dp import epsilon_to_zcdp, zcdp_to_epsilon
from lib.errors import InputError
from lib.synth.analysis import widening
from lib.synth.tables.answers import ANALYSIS_SHARE
from lib.synth.tables.checks import schema_for
from lib.synth.tables.design import PERIODS
from lib.synth.tables.fingerprint import Fingerprint
from lib.synth.tables.formula import Factor, parse
from lib.synth.tables.outlook import outlook
from lib.synth.tables.record import Record
from lib.synth.tables.schema import Schema, plain_schema, read_schema

_NOTE = """\
# Fill in what is already public, from a code book or a form, and never from the rows.
# What you leave as {} is found privately, out of the budget. For example:
#   age: {kind: integer, min: 17, max: 90}
#   sex: {kind: category, values: [F, M], nullable: false}
#   admitted: {kind: date, min: 2020-01-01, max: 2024-12-31}
#   name: {kind: drop}
"""


def _write_draft(schema: Schema, s: Settings) -> str:
    draft = Path(s.out_dir).expanduser() / "draft_schema.yml"
    if draft.exists():
        return f"{draft} is already there, and was left as it is."
    content = plain_schema(schema)
    if not s.schema_was_paid_for():  # these keys mark a schema that cost an earlier run its budget
        del content["format"], content["format_version"]
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(_NOTE + text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to out_dir {s.out_dir}: {error.strerror}.") from None
    return f"Fill in {draft}, and pass it as schema."


def _survival(schema: Schema, s: Settings, rows: int) -> list[str]:
    cap = s.max_rows_per_person
    rho = epsilon_to_zcdp(s.epsilon, delta=s.delta)
    epsilon = s.epsilon
    if s.analysis:
        rho *= 1 - ANALYSIS_SHARE
        epsilon = zcdp_to_epsilon(rho, delta=s.delta)
    found = outlook(schema, rows=rows, epsilon=epsilon, delta=s.delta, rows_per_person=cap)
    alike: dict[str, list[str]] = {}
    for name, sentence in found.columns.items():
        alike.setdefault(sentence, []).append(repr(name))
    rho *= 1 - found.share
    noise = cap * math.sqrt(len(found.columns) / (2 * rho))
    effect = "Common values should survive. Links between columns are less sure."
    if rows < 50 * noise:
        effect = "Expect rough columns, and few of the links between them."
    if rows < 10 * noise:
        effect = "Noise will swamp the table: use fewer columns, or a larger epsilon."
    budget = "copy's budget" if s.analysis else "budget"
    return [
        f"With about {rows:,} rows at epsilon {s.epsilon:g}, finding the schema takes about "
        f"{found.share:.0%} of the {budget}.",
        *(f"- {', '.join(names)}: {sentence}" for sentence, names in alike.items()),
        f"The rest buys one table of counts for each column, with noise of about {noise:,.0f} rows "
        f"({noise / rows:.1%}) in every count. {effect}",
    ]


def _widths(schema: Schema, s: Settings, analysis: str, rows: int) -> list[str]:
    def slopes(factor: Factor) -> int:
        column = schema[factor.column]
        categories = column.kind == "category" and not factor.operation
        return max(len(column.texts) - 1, 1) if categories else 1

    formulas = parse(analysis, list(schema))
    rho = epsilon_to_zcdp(s.epsilon, delta=s.delta) * ANALYSIS_SHARE / len(formulas)
    lines = [
        f"The analyses share {ANALYSIS_SHARE:.0%} of the budget. Empty cells, rare values, and "
        "categories that the schema does not list will make their intervals wider than this."
    ]
    for formula in formulas:
        size = sum(math.prod(map(slopes, term)) for term in formula.terms)
        ratio = widening(n=rows, size=size + (PERIODS if formula.time else 1), rho=rho)
        verdict = f"intervals about {ratio:.1f} times as wide as without privacy."
        if math.isinf(ratio):
            verdict = "too few rows for an answer. Ask for fewer terms or fewer analyses."
        lines.append(f"- {formula.text}: {verdict}")
    return lines


def rehearse(s: Settings) -> str:
    """Write a schema to fill in, and say what a run would keep. `out_dir` is not claimed."""
    given = read_schema(s.schema)
    table = read_table(s, given)
    names = list(table)
    schema = schema_for(names, given, s)
    lines = [f"The table passes the check. The column names are taken as public: {names}"]
    if s.file and (total := Record().total(Fingerprint.of(table))).runs:
        lines.append(
            f"Earlier runs on these people have spent {total}. This one would bring epsilon to "
            f"{total.epsilon + s.epsilon:g}."
        )
    if s.expected_rows:
        lines += _survival(schema, s, s.expected_rows)
        lines += _widths(schema, s, s.analysis, s.expected_rows) if s.analysis else []
    else:
        lines.append("Give expected_rows, a public guess, to learn what will survive.")
    lines.append(_write_draft(schema, s))
    return "\n".join([*lines, "This was a dry run: nothing was spent, and there is no release."])
