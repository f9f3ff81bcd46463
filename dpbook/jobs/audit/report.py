"""The report of an `audit` run: its verdict, its plot and the records most at risk."""

from typing import cast

import numpy as np
import pandas as pd

from dpbook.folder import csv_lines
from dpbook.jobs.audit.attacks import Audit
from dpbook.jobs.audit.inputs import AuditJob
from dpbook.jobs.audit.summary import AuditSummary, summarise
from dpbook.report import Plot, Report, Verdict, new_axes
from lib.runs.files import write_text
from lib.synth.attacks import attack_curve


def _p_text(value: float) -> str:
    return "< 1e-12" if value < 1e-12 else f"{value:.2g}"


def _copies(summary: AuditSummary) -> str:
    n = summary["n_rows"]
    return (
        f"The synthetic table holds an exact copy of {summary['members_copied']:,} of "
        f"{n['members']:,} members, against {summary['non_members_copied']:,} of "
        f"{n['non_members']:,} non-members"
    )


def _best_evidence(summary: AuditSummary, alpha: float) -> str:
    """What shows the leak best: the copies if they do, or else the most suspicious rows."""
    n = summary["n_rows"]
    found = summary["evidence"]
    inside, outside = summary["members_copied"], summary["non_members_copied"]
    copied = summary["attacks"]["exact copies"]["p_value"] <= alpha
    if found is None or (copied and inside / n["members"] >= 2 * outside / n["non_members"]):
        return _copies(summary)
    return (
        f"Of the {found['accused']:,} real rows that the attack “{found['attack']}” suspects most, "
        f"{found['members']:,} are members, where chance would give {found['expected']:,.0f}"
    )


def verdict(summary: AuditSummary) -> Verdict:
    alpha = cast(float, summary["parameters"]["alpha"])
    count = summary["detectable_copies"]
    test = f"(p-value {_p_text(summary['p_value'])}, false-alarm rate {alpha:g})"
    if summary["leak_found"]:
        headline = f"Leak found. {_best_evidence(summary, alpha)} {test}."
        advice = [
            "Generate the table again with differential privacy, as the synthesize job does, or "
            "at a lower ε if it has that. Deleting the exposed rows is no cure, since their "
            "absence can tell too."
        ]
        differ = ["The two real tables differ, which alone can raise this alarm."]
        reasons = differ if summary["tables_differ_in"] else []
        return Verdict("bad", "Do not publish.", headline, advice, reasons)
    if summary["looks_swapped"]:
        headline = f"The attacks find the non-members, not the members. {_copies(summary)}."
        advice = ["Check that members holds the rows that the generator saw, and non_members none."]
        return Verdict("caution", "Inconclusive.", headline, advice)
    if count is None:
        headline = f"No leak found {test}, but these tables are too small to have shown one."
        advice = ["Audit with more distinct members and non-members."]
        return Verdict("caution", "Inconclusive.", headline, advice)
    headline = (
        f"That does not make the table private: it would have taken about {count:,} more exact "
        f"copies of members ({count / summary['n_rows']['members']:.1%} of them) to raise the "
        f"alarm {test}, and subtler leaks need more."
    )
    doubts = ["Read the warnings: they weaken this result."] if summary["warnings"] else []
    return Verdict("caution" if doubts else "good", "No leak found.", headline, doubts)


def _curve_plot(audit: Audit) -> Plot:
    figure, axes = new_axes(x="non-members accused", y="members caught")
    judging = audit.tested & ~audit.choosing
    least = 0.1
    for name, style in zip(audit.scores, ["-", "--", "-.", ":", (0, (8, 2))], strict=False):
        inside, outside = (
            audit.scores[name][judging & s].dropna() for s in (audit.member, ~audit.member)
        )
        if len(inside) and len(outside):
            curve = attack_curve(inside, outside)
            least = min(least, 1 / len(outside))
            rates = np.geomspace(1 / len(outside), 1, 400)
            caught = np.interp(rates, curve.type_two[::-1], 1 - curve.type_one[::-1])
            axes.plot(rates, caught, linestyle=style, label=name)
    axes.plot([least, 1], [least, 1], color="grey", linestyle="-", linewidth=0.7, label="guessing")
    axes.set(xscale="log", yscale="log", xlim=(least / 1.3, 1.3), ylim=(least / 1.3, 1.3))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        axis.set_minor_formatter("")
    caption = (
        "Each attack at every threshold, on half of the rows. A leak shows as a curve above the "
        "line of guessing. The left end rests on a handful of rows, so it wanders by chance."
    )
    return Plot(figure, caption)


def _at_risk_csv(members: pd.DataFrame, risks: pd.DataFrame) -> str:
    """Each exposed member's scores, and then its own cells."""
    scores = risks.map(lambda v: "" if pd.isna(v) else f"{v:.3g}" if isinstance(v, float) else v)
    cells = members.iloc[risks["row"]].reset_index(drop=True)
    table = pd.concat([scores, cells.rename(columns={n: f"{n} (data)" for n in risks})], axis=1)
    return csv_lines([table.columns, *table.itertuples(index=False)])


def write_report(job: AuditJob, audit: Audit) -> Report[AuditSummary]:
    """Write `at_risk.csv`, `report.html` and `summary.json`."""
    summary = summarise(job, audit)
    risks = audit.risks().head(job.settings.n_at_risk)
    write_text(job.folder.path / "at_risk.csv", _at_risk_csv(job.members, risks))
    parts = {"members": job.members, "risks": risks, "copies": _copies(summary)}
    parts |= {"plot": _curve_plot(audit), "p_text": _p_text}
    report = Report("jobs/audit/report.html.jinja", verdict(summary), summary, parts)
    report.write(job.folder.path)
    return report
