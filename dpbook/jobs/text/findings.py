"""What the two text reports share: shares with 95% intervals, each class's figures, and floors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpbook.jobs import BelowFloor
from dpbook.jobs.shares import INTERVAL_ALPHA, share
from dpbook.jobs.text.job import TextJob
from dpbook.report import Plot, Report, Summary, Verdict, counted, new_axes
from lib.dp import clopper_pearson_interval


def described(summary: Summary, name: str) -> str:
    low, high = summary[f"{name}_interval"]
    return f"{summary[name]:.1%} (95% interval {low:.1%} to {high:.1%})"


def accuracies(labels: pd.Series, **right: pd.Series) -> Summary:
    """Each named accuracy, over all the rows and for each label, and the majority baseline."""
    summary: Summary = {"n_rows": len(labels)}
    for name, hits in right.items():
        summary |= share(name, hits.sum(), len(labels))
    groups = pd.DataFrame(right)[labels != ""].groupby(labels)
    sizes = groups.size()
    return summary | {
        "majority_class": sizes.idxmax() if len(sizes) else None,
        "majority_baseline": int(max(sizes, default=0)) / len(labels),
        "per_class": groups.mean().assign(n_rows=sizes).to_dict("index"),
    }


def prediction_faults(job: TextJob, predictions: pd.Series, labels: pd.Series) -> list[str]:
    answered = (predictions != "") & (labels != "")
    predictions = predictions[answered]
    labels = labels[answered]
    if predictions.nunique() == 1 and labels.nunique() > 1:
        return [
            f"Every prediction is the same constant class, {predictions.iloc[0]!r}. "
            "Such a model is robust, and useless."
        ]
    if (predictions == labels).mean() < 1 / len(job.inputs.classes):
        return [
            "Accuracy is below chance. If the model's columns do not follow the sorted labels, "
            "name them in order with classes."
        ]
    return []


def model_faults(job: TextJob, rows: pd.DataFrame) -> list[str]:
    count = sum(bool(job.failure(row)) for row in rows.to_dict("records"))
    if not count:
        return []
    return [f"The model failed on {counted(count, 'rows')}. The same command tries them again."]


def error_warnings(reasons: pd.Series, n_rows: int, what: str) -> list[str]:
    """A warning of the rows that have no result. `reasons` is indexed by their numbers."""
    if reasons.empty:
        return []
    return [
        f"{len(reasons):,} of {n_rows:,} rows could not be {what} and count as wrong. "
        f"Row {reasons.index[0]}: {reasons.iloc[0].rstrip('.')}."
    ]


def floors_missed(job: TextJob, summary: Summary, name: str, *, void: str) -> list[str]:
    """How the accuracy called `name` falls short of `fail_under` and `fail_under_class`.

    `void` says why that figure shows nothing, if it does not. Then it passes no floor.
    """
    if void and (job.settings.fail_under, job.settings.fail_under_class) != (None, None):
        return [f"{void}, so it passes no floor.", *floors_missed(job, summary, name, void="")]
    checks = [(name, summary[name], "fail_under")]
    for label, figures in summary["per_class"].items():
        checks.append((f"{name} of class {label!r}", figures[name], "fail_under_class"))
    return [
        f"{what} is {value:.4g}, below {floor}={getattr(job.settings, floor):g}."
        for what, value, floor in checks
        if value < (getattr(job.settings, floor) or 0)
    ]


def require_floors(summary: Summary) -> None:
    if summary["floors_missed"]:
        raise BelowFloor(" ".join(summary["floors_missed"][:5]))


def share_plot(shares: Sequence[float], summary: Summary, caption: str, *, x: str, y: str) -> Plot:
    """Shares of the texts at 0, 1, 2, … swaps."""
    n = summary["n_rows"]
    swaps = np.arange(len(shares))
    figure, axes = new_axes(x=x, y=y)
    band = clopper_pearson_interval((np.array(shares) * n).round(), n=n, alpha=INTERVAL_ALPHA)
    axes.plot(swaps, shares, marker="o" if len(swaps) <= 30 else None, markersize=4)
    axes.fill_between(swaps, *band, color="#0072B2", alpha=0.2, linewidth=0, label="95% interval")
    axes.axhline(summary["majority_baseline"], color="grey", ls=":", label="one constant answer")
    axes.locator_params(axis="x", integer=True, nbins=5, steps=[1, 2, 5, 10])
    return Plot(figure, caption)


def is_partial(job: TextJob, summary: Summary) -> bool:
    """A partial report has no plot, as a dying kernel has little time."""
    return summary["n_rows"] < len(job.inputs.rows)


def write(job: TextJob, name: str, verdict: Verdict, summary: Summary, **parts: Any) -> Report:
    partial = is_partial(job, summary)
    if partial:
        verdict = Verdict("caution", "Partial result.", verdict.headline)
    parts |= {"job": job, "partial": partial}
    report = Report(f"jobs/{name}/report.html.jinja", verdict, summary, parts)
    report.write(job.folder.path, finished=not partial)
    return report
