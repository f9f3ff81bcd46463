"""The verdict and the plots of a `certify` run."""

import numpy as np
import pandas as pd

from dpbook.jobs.certify.rows import CertifiedRow
from dpbook.jobs.certify.summary import CertifySummary, part_of_table, percent_down
from dpbook.jobs.shares import INTERVAL_ALPHA
from dpbook.jobs.text import findings
from dpbook.jobs.text.cheap import CheapTrial, flag_advice
from dpbook.jobs.text.corpus import BUILT_IN
from dpbook.jobs.text.pipeline import RunPlan
from dpbook.report import Level, Plot, Report, Verdict, counted, new_axes
from lib.dp import clopper_pearson_interval
from lib.text.models.method import Method, Sampled
from lib.text.models.saved import GuardFile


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


def for_more_certificates(plan: RunPlan, *, narrow: bool = False) -> str:
    method = plan.method
    if isinstance(method, Sampled):
        return (
            "Try method vote, which covers any edits, or ibp, which covers the whole synonym "
            "table. Both can guard a model of your own, at a loss of accuracy that you set."
        )
    if narrow:
        return "Try method vote, which also covers substitutes that are not one word."
    tries = ["a smaller max_swaps"] if method.max_swaps > 1 else []
    if not plan.trained:
        tries.append("leaving out model, so that the job trains one for this radius")
    elif (plan.settings.train_data or plan.settings.data) not in BUILT_IN:
        tries.append("more labelled rows, in data or train_data")
    elif plan.settings.profile == "quick":
        tries.append("-p profile paper, which trains on more rows")
    return f"Try {', or '.join(tries)}." if tries else "Try another method."


def _verdict(plan: RunPlan, summary: CertifySummary, cheap: CheapTrial) -> Verdict:
    """Each class counts alike, so the verdict does not depend on how rare one is."""
    if summary["sound"] and not summary["per_class"]:
        count = summary["statuses"]["certified"]
        headline = f"{count:,} of the {summary['n_rows']:,} predictions are certified."
        return Verdict("caution", "No text has a label, so accuracy is unknown.", headline)
    alone, right, certified = (
        findings.class_mean(summary, f"{name}_accuracy")
        for name in ("undefended", "clean", "certified")
    )
    few = certified < right / 2
    narrow = bool(part_of_table(summary["links_kept"]))
    costly = alone - right > findings.COSTLY_LOSS and not summary["guard"]
    weak = _least_class_total(summary) <= 1
    replaced = findings.replaced(summary)
    answers: list[tuple[object, Level, str]] = [
        (not summary["sound"], "bad", "No guarantee."),
        (not certified, "bad", "Nothing is certified at this radius."),
        (narrow, "bad", "Not fit to use: only a part of the synonym table is covered."),
        (cheap.worse, "bad", "Not fit to use: it is easier to evade than no defence."),
        (not summary["usable"], "bad", "Not fit to use."),
        (few, "caution", "Most answers have no certificate at this radius."),
        (weak, "caution", "Certified, but not clearly better than a constant answer."),
        (costly, "caution", "Certified, at a cost in accuracy."),
        (replaced, "caution", "Certified, but your model was replaced."),
        (cheap.beaten, "caution", "Certified, but a cheap attack beats it."),
        (True, "good", "Fit to use against this threat."),
    ]
    level, answer = next((level, answer) for holds, level, answer in answers if holds)

    reasons = summary["floors_missed"] + replaced
    if few:
        share = certified / right
        reasons.append(f"In the average class, {share:.0%} of the right answers are certified.")
    if not cheap.worse:
        reasons += [f"{spot} The certificate does not cover that." for spot in cheap.weakest_spot()]
    if summary["guard"]:
        reasons.append(
            "The certificates are for your model behind its guard, a small model that answers the "
            "texts that it is sure of. They say nothing of your model alone, so serve the two "
            "together, with load_defended."
        )

    advice = []
    if cheap.worse or cheap.beaten or replaced:
        advice.append(flag_advice(plan, cheap.worse or cheap.beaten))
    nearer_perfect_than_constant = certified > (1 + 1 / max(len(summary["per_class"]), 1)) / 2
    if weak and summary["usable"] and nearer_perfect_than_constant:
        advice.append("Test on more texts of each class, so that the figures are surer.")
    elif few or weak or costly or narrow or not (summary["usable"] or cheap.worse):
        advice.append(for_more_certificates(plan, narrow=narrow))
    return Verdict(level, answer, _headline(plan.method, summary), advice, reasons)


def _accuracy_plot(method: Method, summary: CertifySummary) -> Plot:
    shares = summary["certified_accuracy_by_radius"]
    name = "certified accuracy" if method.guarantee else "claimed accuracy (unsound)"
    unit = method.unit()
    caption = (
        f"The share of texts that are right and have at least this radius is {shares[0]:.1%} with "
        f"no {unit} and {shares[-1]:.1%} at {len(shares) - 1}."
    )
    n, constant = summary["n_rows"], summary["majority_baseline"]
    return findings.share_plot(
        shares, caption, n=n, x=f"radius ({unit})", y=name, constant=constant
    )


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
    plan: RunPlan,
    summary: CertifySummary,
    rows: list[CertifiedRow],
    cheap: CheapTrial,
    *,
    folds: bool,
) -> Report[CertifySummary]:
    """Report on these rows, which may be only those done so far.

    `folds` says whether the certified model undoes disguises before it reads a text.
    """
    method = plan.method
    plots = []
    if not findings.is_partial(plan, summary):
        plots.append(_accuracy_plot(method, summary))
        if summary["guard"]:
            plots.append(_threshold_plot(summary["guard"]))
    verdict = _verdict(plan, summary, cheap)
    return findings.write(
        "certify/report",
        plan,
        verdict,
        summary,
        cheap,
        {"rows": rows, "plots": plots, "folds": folds},
    )
