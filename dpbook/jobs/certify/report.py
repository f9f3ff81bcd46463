"""What a `certify` run found: its summary, its verdict and its plots."""

import math

import numpy as np
import pandas as pd

from dpbook.jobs.certify.rows import CertifyJob
from dpbook.jobs.shares import INTERVAL_ALPHA
from dpbook.jobs.text import findings
from dpbook.jobs.text.findings import described
from dpbook.jobs.text.job import untouched
from dpbook.report import Level, Plot, Report, Summary, Verdict, counted, new_axes
from lib.dp import clopper_pearson_interval
from lib.text.models.saved import read_guard

#: A loss of accuracy that earns a caution. A guard has its own limit, `max_accuracy_loss`.
COSTLY_LOSS = 0.05


def _lost_classes(summary: Summary) -> list[str]:
    """Name each class that has lost a quarter of its right answers, or has few certificates."""
    faults = []
    for label, figures in summary["per_class"].items():
        n = figures["n_rows"]
        alone, right, certified = (
            round(n * figures[f"{name}_accuracy"]) for name in ("undefended", "clean", "certified")
        )
        if alone - right >= max(alone / 4, 2) or alone > right == 0:
            faults.append(
                f"The defence loses the class {label!r}: it gets {right:,} of its {n:,} texts "
                f"right, against {alone:,} with no defence."
            )
        elif n >= 5 and figures["certified_accuracy"] < summary["certified_accuracy"] / 3:
            faults.append(
                f"The class {label!r} is left out: {right:,} of its {n:,} texts are right, and "
                f"only {certified:,} of those are certified."
            )
    return faults


def _lost_accuracy(summary: Summary, limit: float | None) -> list[str]:
    """Whether a guard costs more than its `limit` on the texts that were certified."""
    loss = summary["undefended_accuracy"] - summary["clean_accuracy"]
    if limit is None or loss <= limit or math.isclose(loss, limit):
        return []
    return [
        f"The guard costs {100 * loss:.1f} points of accuracy on these {summary['n_rows']:,} "
        f"texts, over max_accuracy_loss={limit:g}. They may be too few, or unlike the validation "
        "rows."
    ]


def _percent_down(share: float) -> str:
    """So that a part never reads as 100%."""
    return f"{math.floor(share * 1000) / 1000:.1%}"


def _part_of_table(links_kept: float | None) -> list[str]:
    if links_kept is None or links_kept == 1:
        return []
    return [
        f"The certificates cover only {_percent_down(links_kept)} of the synonym table's links "
        "from these texts. An attacker who uses the others can break a certified text."
    ]


def _useless(summary: Summary) -> list[str]:
    if len(summary["per_class"]) < 2 or summary["clean_accuracy"] > summary["majority_baseline"]:
        return []
    return [
        f"Always answering {summary['majority_class']!r} is at least as accurate as the defended "
        "classifier, and no attack can change it."
    ]


def summarise(job: CertifyJob, rows: pd.DataFrame) -> Summary:
    """The contents of `summary.json`. Every share is over all the rows used."""
    labels = rows["label"]
    right = (rows["prediction"] == labels) & (labels != "")
    alone = pd.Series(job.undefended.predictions(rows["row"].tolist()))
    summary = findings.accuracies(
        labels,
        undefended_accuracy=(alone == labels) & (labels != ""),
        clean_accuracy=right,
        certified_accuracy=right & (rows["status"] == "certified"),
    )
    exactly = np.bincount(rows.loc[right, "radius"], minlength=job.settings.max_swaps + 1)

    errors = rows[rows["status"] == "error"].set_index("row")["note"]
    warnings = findings.error_warnings(errors, len(rows), "certified")
    if unanswered := ((alone == "") & (rows["status"] != "error")).sum():
        warnings.append(
            f"The undefended model failed on {unanswered:,} rows, which count as wrong."
        )
    guard = job.guard and read_guard(job.folder.path)
    links_kept = job.links_kept
    faults = [
        *_part_of_table(links_kept),
        *findings.model_faults(job, rows),
        *_lost_classes(summary),
        *_lost_accuracy(summary, job.settings.max_accuracy_loss),
        *(findings.prediction_faults(job, rows["prediction"], labels) or _useless(summary)),
    ]
    empty = untouched(job.words_covered) or not summary["certified_accuracy"]
    void = "The result is not fit to use" if faults or empty or not job.method.guarantee else ""
    missed = findings.floors_missed(job, summary, "certified_accuracy", void=void)
    statuses = ("certified", "uncertified", "abstained", "error")
    return {
        "format": "dpbook-certify-summary",
        "format_version": 1,
        "sound": bool(job.method.guarantee),
        "usable": not (void or missed),
        **summary,
        "certified_accuracy_by_radius": (exactly[::-1].cumsum()[::-1] / len(rows)).tolist(),
        "undefended_model": job.undefended.name,
        "n_training_rows": 0 if job.inputs.train is None else len(job.inputs.train),
        "statuses": {status: int((rows["status"] == status).sum()) for status in statuses},
        "classes": job.inputs.classes,
        "words_covered": job.words_covered,
        "mean_class_size": job.coverage and job.coverage.mean_class_size,
        "links_kept": links_kept,
        "floors_missed": missed,
        "warnings": job.warnings + warnings + faults,
        "parameters": job.settings.used(),
        "guard": guard,
    }


def _headline(job: CertifyJob, summary: Summary) -> str:
    guarantee = job.method.guarantee
    radius = job.settings.max_swaps
    claim = f"passed by an unsound rule at {counted(radius, 'swaps')}"
    if guarantee:
        claim = f"certified at {counted(radius, guarantee.threat.unit)} {guarantee.threat.scope}"
    if job.coverage:
        kept = _percent_down(job.coverage.links_kept)
        claim += f", which cover {kept} of the synonym table's links from these texts"
    return (
        f"Of {summary['n_rows']:,} texts, {described(summary, 'certified_accuracy')} are right and "
        f"{claim}. The {'guarded' if summary['guard'] else 'defended'} classifier gets "
        f"{summary['clean_accuracy']:.1%} right, {summary['undefended_model']} gets "
        f"{summary['undefended_accuracy']:.1%}, and always answering {summary['majority_class']!r} "
        f"gets {summary['majority_baseline']:.1%}."
    )


def _least_class_total(summary: Summary) -> float:
    """The sum of each class's least plausible certified accuracy. A constant answer's is 1."""
    classes = pd.DataFrame(summary["per_class"].values(), columns=["n_rows", "certified_accuracy"])
    counts = (classes["n_rows"] * classes["certified_accuracy"]).round()
    lows, _ = clopper_pearson_interval(counts, n=classes["n_rows"], alpha=INTERVAL_ALPHA)
    return float(np.sum(lows))


def _advice(job: CertifyJob, *, narrow: bool) -> str:
    if narrow and not job.coverage:
        return "Try method vote, which also covers substitutes that are not one word."
    if job.method.sampled:
        return (
            "Try method vote, which covers any edits, or ibp, which covers the whole synonym "
            "table. Both can guard a model of your own, at a loss of accuracy that you set."
        )
    if job.settings.max_swaps == 1:
        return "Try more labelled rows, in data or train_data."
    return (
        "Try a smaller max_swaps, since the model is trained for the radius that you ask for, "
        "or more training rows."
    )


def _verdict(job: CertifyJob, summary: Summary) -> Verdict:
    if summary["sound"] and not summary["per_class"]:
        count = summary["statuses"]["certified"]
        headline = f"{count:,} of the {summary['n_rows']:,} predictions are certified."
        return Verdict("caution", "No text has a label, so accuracy is unknown.", headline)
    shares = summary["certified_accuracy_by_radius"]
    few = shares[-1] < shares[0] / 2
    narrow = _part_of_table(summary["links_kept"])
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
    advice = [] if level == "good" else [_advice(job, narrow=bool(narrow))]
    return Verdict(level, answer, _headline(job, summary), advice, reasons)


def _accuracy_plot(job: CertifyJob, summary: Summary) -> Plot:
    shares = summary["certified_accuracy_by_radius"]
    guarantee = job.method.guarantee
    name = "certified accuracy" if guarantee else "claimed accuracy (unsound)"
    unit = guarantee.threat.unit if guarantee else "swaps"
    caption = (
        f"The share of texts that are right and have at least this radius is {shares[0]:.1%} with "
        f"no {unit} and {shares[-1]:.1%} at {len(shares) - 1}."
    )
    return findings.share_plot(shares, summary, caption, x=f"radius ({unit})", y=name)


def _threshold_plot(guard: Summary) -> Plot:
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


def write_report(job: CertifyJob, rows: pd.DataFrame) -> Report:
    """Report on these rows, which may be only those done so far."""
    summary = summarise(job, rows)
    plots = []
    if not findings.is_partial(job, summary):
        plots.append(_accuracy_plot(job, summary))
        if summary["guard"]:
            plots.append(_threshold_plot(summary["guard"]))
    return findings.write(job, "certify", _verdict(job, summary), summary, rows=rows, plots=plots)
