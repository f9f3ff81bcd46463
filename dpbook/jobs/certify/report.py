"""The verdict and the plots of a `certify` run."""

import numpy as np
import pandas as pd

from dpbook.jobs.certify.rows import CertifiedRow
from dpbook.jobs.certify.summary import CertifySummary, part_of_table, percent_down
from dpbook.jobs.shares import INTERVAL_ALPHA
from dpbook.jobs.text import findings
from dpbook.jobs.text.pipeline import RunPlan
from dpbook.report import Level, Plot, Report, Verdict, counted, new_axes
from lib.dp import clopper_pearson_interval
from lib.text.models.method import Method, Sampled
from lib.text.models.saved import GuardFile

#: A loss of accuracy that earns a caution. A guard has its own limit, `max_accuracy_loss`.
COSTLY_LOSS = 0.05


def _headline(method: Method, summary: CertifySummary) -> str:
    guarantee = method.guarantee
    radius = method.max_swaps
    claim = f"passed by an unsound rule at {counted(radius, 'swaps')}"
    if guarantee:
        claim = f"certified at {counted(radius, guarantee.threat.unit)} {guarantee.threat.scope}"
    if method.listed_in() == "classes":
        kept = percent_down(summary["links_kept"] or 0)
        claim += f", which cover {kept} of the synonym table's links from these texts"
    share = findings.described(
        summary["certified_accuracy"], summary["certified_accuracy_interval"]
    )
    return (
        f"Of {summary['n_rows']:,} texts, {share} are right and "
        f"{claim}. The {'guarded' if summary['guard'] else 'defended'} classifier gets "
        f"{summary['clean_accuracy']:.1%} right, {summary['undefended_model']} gets "
        f"{summary['undefended_accuracy']:.1%}, and always answering {summary['majority_class']!r} "
        f"gets {summary['majority_baseline']:.1%}."
    )


def _least_class_total(summary: CertifySummary) -> float:
    """The sum of each class's least plausible certified accuracy. A constant answer's is 1."""
    classes = pd.DataFrame(summary["per_class"].values(), columns=["n_rows", "certified_accuracy"])
    counts = (classes["n_rows"] * classes["certified_accuracy"]).round()
    lows, _ = clopper_pearson_interval(counts, n=classes["n_rows"], alpha=INTERVAL_ALPHA)
    return float(np.sum(lows))


def _advice(method: Method, *, narrow: bool) -> str:
    if narrow and method.listed_in() != "classes":
        return "Try method vote, which also covers substitutes that are not one word."
    if isinstance(method, Sampled):
        return (
            "Try method vote, which covers any edits, or ibp, which covers the whole synonym "
            "table. Both can guard a model of your own, at a loss of accuracy that you set."
        )
    if method.max_swaps == 1:
        return "Try more labelled rows, in data or train_data."
    return (
        "Try a smaller max_swaps, since the model is trained for the radius that you ask for, "
        "or more training rows."
    )


def _verdict(method: Method, summary: CertifySummary) -> Verdict:
    if summary["sound"] and not summary["per_class"]:
        count = summary["statuses"]["certified"]
        headline = f"{count:,} of the {summary['n_rows']:,} predictions are certified."
        return Verdict("caution", "No text has a label, so accuracy is unknown.", headline)
    shares = summary["certified_accuracy_by_radius"]
    few = shares[-1] < shares[0] / 2
    narrow = part_of_table(summary["links_kept"])
    loss = summary["undefended_accuracy"] - summary["clean_accuracy"]
    costly = loss > COSTLY_LOSS and not summary["guard"]
    weak = shares[-1] <= summary["majority_baseline"] or _least_class_total(summary) <= 1
    answers: list[tuple[object, Level, str]] = [
        (not summary["sound"], "bad", "No guarantee."),
        (not shares[-1], "bad", "Nothing is certified at this radius."),
        (narrow, "bad", "Not fit to use: only a part of the synonym table is covered."),
        (not summary["usable"], "bad", "Not fit to use."),
        (few, "caution", "Most answers have no certificate at this radius."),
        (weak, "caution", "Certified, but not clearly better than a constant answer."),
        (costly, "caution", "Certified, at a cost in accuracy."),
        (True, "good", "Fit to use against this threat."),
    ]
    level, answer = next((level, answer) for holds, level, answer in answers if holds)

    reasons = list(summary["floors_missed"])
    if few:
        reach = sum(share >= shares[0] / 2 for share in shares) - 1
        reasons.append(f"Half of the right answers are certified up to a radius of {reach}.")
    if summary["guard"]:
        reasons.append(
            "The certificates are for your model behind its guard, a small model that answers the "
            "texts that it is sure of. They say nothing of your model alone, so serve the two "
            "together, with load_defended."
        )
    advice = [] if level == "good" else [_advice(method, narrow=bool(narrow))]
    return Verdict(level, answer, _headline(method, summary), advice, reasons)


def _accuracy_plot(method: Method, summary: CertifySummary) -> Plot:
    shares = summary["certified_accuracy_by_radius"]
    name = "certified accuracy" if method.guarantee else "claimed accuracy (unsound)"
    unit = method.unit()
    caption = (
        f"The share of texts that are right and have at least this radius is {shares[0]:.1%} with "
        f"no {unit} and {shares[-1]:.1%} at {len(shares) - 1}."
    )
    return findings.share_plot(shares, summary, caption, x=f"radius ({unit})", y=name)


def _threshold_plot(guard: GuardFile) -> Plot:
    curve = pd.DataFrame(guard["curve"])
    chosen = curve[curve["threshold"] == guard["threshold"]].iloc[0]
    figure, axes = new_axes(x="accuracy", y="certified accuracy")
    axes.plot("accuracy", "certified_accuracy", data=curve, label="each threshold")
    axes.plot(chosen["accuracy"], chosen["certified_accuracy"], "o", label="the one chosen")
    axes.axvline(curve["accuracy"].iloc[-1], color="grey", ls=":", label="your model alone")
    axes.set_xlim(curve["accuracy"].min() - 0.02, curve["accuracy"].max() + 0.02)
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_formatter("{x:.0%}")
    caption = (
        f"A higher threshold leaves more texts to your model, and certifies fewer. On the "
        f"{guard['n_validation_rows']:,} validation rows, the one chosen "
        f"({guard['threshold']:.3g}) gets {chosen['accuracy']:.1%} right, against your model's "
        f"{curve['accuracy'].iloc[-1]:.1%}, and certifies {chosen['certified_accuracy']:.1%}."
    )
    return Plot(figure, caption)


def write_report(
    plan: RunPlan, summary: CertifySummary, rows: list[CertifiedRow]
) -> Report[CertifySummary]:
    """Report on these rows, which may be only those done so far."""
    method = plan.method
    plots = []
    if not findings.is_partial(plan, summary):
        plots.append(_accuracy_plot(method, summary))
        if summary["guard"]:
            plots.append(_threshold_plot(summary["guard"]))
    parts = {"rows": rows, "plots": plots, "sampled": isinstance(method, Sampled)}
    return findings.write("certify", plan, _verdict(method, summary), summary, parts)
