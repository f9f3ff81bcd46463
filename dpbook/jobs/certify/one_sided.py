"""The summary, verdict and report of a `certify` run with `flag`.

Every figure is a share of the flagged class or of the harmless texts, so none depends on how rare
the class is.
"""

from typing import cast

import numpy as np
import pandas as pd

from dpbook.jobs.certify.report import for_more_certificates
from dpbook.jobs.certify.rows import CertifiedRow, Certifier, count_statuses
from dpbook.jobs.shares import interval
from dpbook.jobs.text import findings
from dpbook.jobs.text.cheap import CheapTrial
from dpbook.jobs.text.pipeline import RunPlan
from dpbook.jobs.text.undefended import Undefended
from dpbook.report import Level, Report, Verdict, counted
from lib.text import EitherFlags, Filter
from lib.text.filter import Calibration, fewest_harmless

#: A filter is fit to use only if it surely certifies over this share of the flagged class.
MOST = 0.5
#: What a flag survives without limit, for each of `Filter.rule.covers`.
UNLIMITED = {
    "padding": "any words before and after them (set off by a space)",
    "insertions": "any words added before, between or after their words",
}


class FilterSummary(findings.TextSummary):
    format: str
    format_version: int
    sound: bool
    usable: bool
    flag: str
    #: How the filter counts its votes, and what that certifies: `padding` or `insertions`.
    rule: str
    covers: str
    #: The rows tested of the class `flag`, and of the other classes.
    n_flag_rows: int
    n_harmless: int
    #: Shares of the former: flagged; flagged under any padding; and under `max_swaps` edits too.
    recall: float
    recall_interval: list[float]
    padding_certified_recall: float
    padding_certified_recall_interval: list[float]
    certified_recall: float
    certified_recall_interval: list[float]
    certified_recall_by_radius: list[float]
    #: Shares of the latter: flagged, and flagged by the filter though not by the user's model.
    false_positive_rate: float
    false_positive_rate_interval: list[float]
    added_false_positive_rate: float
    added_false_positive_rate_interval: list[float]
    #: The filter's `Calibration`: the rate `asked`, and the `bound` that the validation rows give.
    calibration: dict[str, float]
    undefended_model: str
    undefended_recall: float
    undefended_false_positive_rate: float
    n_training_rows: int
    statuses: dict[str, int]


def _filter(certifier: Certifier) -> Filter:
    defended = certifier.defended
    return defended.filter if isinstance(defended, EitherFlags) else cast(Filter, defended)


def _share(hits: pd.Series) -> float:
    return float(hits.sum() / max(len(hits), 1))


def summarise(
    plan: RunPlan,
    certifier: Certifier,
    done: list[CertifiedRow],
    undefended: Undefended,
    cheap: CheapTrial,
) -> FilterSummary:
    """Of the rows `done` so far. An error counts as a miss, and not as a harmless text passed."""
    own = _filter(certifier)
    untested = Calibration(plan.settings.false_positive_rate, bound=1, n_harmless=0, n_flagged=0)
    rows = pd.DataFrame(done)
    labels = rows["label"]
    wanted = labels == plan.flag
    harmless = ~wanted & (labels != "") & (rows["status"] != "error")
    flagged = rows["prediction"] == plan.flag
    alone = pd.Series(undefended.predictions(rows["row"].tolist())) == plan.flag
    covered = rows["covers"] != ""
    added = covered & ~alone if isinstance(certifier.defended, EitherFlags) else covered
    radii = rows["radius"].where(covered, -1)[wanted]
    by_radius = [radii >= radius for radius in range(plan.method.max_swaps + 1)]
    summary: FilterSummary = {
        "format": "dpbook-certify-summary",
        "format_version": 2,
        "sound": True,
        "usable": False,
        "flag": own.flag,
        "rule": own.rule.name,
        "covers": own.rule.covers,
        "n_flag_rows": int(wanted.sum()),
        "n_harmless": int(harmless.sum()),
        "recall": _share(flagged[wanted]),
        "recall_interval": interval(flagged[wanted]),
        "padding_certified_recall": _share(by_radius[0]),
        "padding_certified_recall_interval": interval(by_radius[0]),
        "certified_recall": _share(by_radius[-1]),
        "certified_recall_interval": interval(by_radius[-1]),
        "certified_recall_by_radius": [*map(_share, by_radius)],
        "false_positive_rate": _share(flagged[harmless]),
        "false_positive_rate_interval": interval(flagged[harmless]),
        "added_false_positive_rate": _share(added[harmless]),
        "added_false_positive_rate_interval": interval(added[harmless]),
        "calibration": (own.calibration or untested)._asdict(),
        "undefended_model": undefended.name,
        "undefended_recall": _share(alone[wanted]),
        "undefended_false_positive_rate": _share(alone[harmless]),
        "n_training_rows": len(plan.trained.train) if plan.trained else 0,
        "statuses": count_statuses(rows),
        **findings.summarise(
            plan, labels, clean_accuracy=(rows["prediction"] == labels) & (labels != "")
        ),
        "cheap_attacks": list(cheap.results),
    }

    errors = rows[rows["status"] == "error"].set_index("row")["note"]
    faults = findings.model_faults(certifier.n_failed(done)) + cheap.faults()
    faults += _false_alarms(summary)
    summary["warnings"] += findings.error_warnings(errors, len(rows), "certified") + faults
    weak = summary["padding_certified_recall"] <= MOST
    unfit = "The result is not fit to use" if faults or weak else ""
    summary["floors_missed"] = findings.floors_missed(
        plan.settings, summary, "certified_recall", summary["certified_recall"], unfit=unfit
    )
    summary["usable"] = not (unfit or summary["floors_missed"])
    return summary


def _too_many_added(summary: FilterSummary) -> bool:
    """Whether the test rows show that the filter adds more false positives than were asked for."""
    return summary["added_false_positive_rate_interval"][0] > summary["calibration"]["asked"]


def _false_alarms(summary: FilterSummary) -> list[str]:
    if _too_many_added(summary):
        return [
            f"The filter adds {summary['added_false_positive_rate']:.1%} of false positives on "
            f"these texts, clearly over false_positive_rate={summary['calibration']['asked']:g}."
        ]
    if summary["false_positive_rate"] > MOST:
        return [
            "Most harmless texts are flagged. If your model's columns do not follow the sorted "
            "labels, name them in order with classes."
        ]
    return []


def _headline(plan: RunPlan, summary: FilterSummary) -> str:
    other = summary["undefended_model"]
    certified = findings.described(
        summary["certified_recall"], summary["certified_recall_interval"]
    )
    headline = (
        f"Of {counted(summary['n_flag_rows'], 'texts')} of {summary['flag']!r}, "
        f"{summary['recall']:.1%} are flagged; {other} flags {summary['undefended_recall']:.1%}. "
        f"{summary['padding_certified_recall']:.1%} are certified to stay flagged with "
        f"{UNLIMITED[summary['covers']]}, and {certified} with "
        f"{counted(plan.method.max_swaps, 'edits')} of their words as well."
    )
    if not summary["n_harmless"]:
        return f"{headline} No harmless text was tested."
    return (
        f"{headline} Of {counted(summary['n_harmless'], 'harmless texts')}, "
        f"{summary['false_positive_rate']:.1%} are flagged; {other} flags "
        f"{summary['undefended_false_positive_rate']:.1%}."
    )


def _promise(summary: FilterSummary) -> str:
    found = summary["calibration"]
    rows = counted(int(found["n_harmless"]), "harmless validation texts")
    # Rounded up, so that it is still a bound.
    bound = f"{np.ceil(found['bound'] * 10_000 - 1e-9) / 100:g}%"
    promise = f"With 95% confidence, the filter adds at most {bound} of false positives"
    if found["bound"] > found["asked"]:
        asked = f"{100 * found['asked']:g}%"
        return f"{promise}. That is all that {rows} can show, and you asked for {asked}."
    return f"{promise}, on texts like the {rows}."


def _verdict(plan: RunPlan, summary: FilterSummary, cheap: CheapTrial, *, alone: bool) -> Verdict:
    """`alone` says that the filter has no model of the user's beside it."""
    calibration = summary["calibration"]
    loose = calibration["bound"] > calibration["asked"]
    weak = summary["padding_certified_recall"] <= MOST
    few = summary["certified_recall"] <= MOST
    unsure = summary["certified_recall_interval"][0] <= MOST
    costly = summary["undefended_recall"] - summary["recall"] > findings.COSTLY_LOSS
    edits = counted(plan.method.max_swaps, "edits")
    answers: list[tuple[object, Level, str]] = [
        (weak, "bad", f"Not fit to use: at most half of {summary['flag']!r} is certified."),
        (cheap.worse, "bad", "Not fit to use: it is easier to evade than no defence."),
        (not summary["usable"], "bad", "Not fit to use."),
        (loose, "caution", "Certified, but with a higher false-positive rate than you asked for."),
        (few, "caution", f"Certified against padding, but often not against {edits} as well."),
        (unsure, "caution", "Certified, but on too few texts to be sure."),
        (costly, "caution", "Certified, at a cost in recall."),
        (cheap.beaten, "caution", "Certified, but a cheap attack beats it."),
        (True, "good", "Fit to use against this threat."),
    ]
    level, answer = next((level, answer) for holds, level, answer in answers if holds)

    reasons = [*summary["floors_missed"], _promise(summary)]
    reasons += [] if cheap.worse else cheap.weakest_spot()
    if not alone:
        reasons.append(
            "A text is flagged if the filter or your model flags it, so no flag of yours is lost. "
            "The certificates are the filter's, so serve the two together, with load_defended."
        )
    advice = []
    if not plan.trained:
        advice += ["Leave out model, to train a filter on rows like these."] * (level != "good")
    elif loose:
        fewest = fewest_harmless(calibration["asked"])
        advice.append(f"Give {fewest:,} harmless texts or more as validation_data.")
    elif _too_many_added(summary):
        advice.append("Give validation_data whose harmless texts are like those of data.")
    elif weak:
        advice.append(f"Train on more texts of {summary['flag']!r}, or raise false_positive_rate.")
    elif few or summary["floors_missed"]:
        advice.append(for_more_certificates(plan))
    elif unsure:
        advice.append(f"Test on more texts of {summary['flag']!r}.")
    if costly and plan.trained:
        advice.append("Give a model of your own as model. The filter then only adds to its flags.")
    return Verdict(level, answer, _headline(plan, summary), advice, reasons)


def write_report(
    plan: RunPlan,
    certifier: Certifier,
    rows: list[CertifiedRow],
    undefended: Undefended,
    cheap: CheapTrial,
) -> Report[FilterSummary]:
    """Report on these rows, which may be only those done so far."""
    summary = summarise(plan, certifier, rows, undefended, cheap)
    alone = not isinstance(certifier.defended, EitherFlags)
    plots = []
    if not findings.is_partial(plan, summary):
        shares = summary["certified_recall_by_radius"]
        caption = (
            f"With {UNLIMITED[summary['covers']]}, {shares[0]:.1%} of the texts of "
            f"{summary['flag']!r} provably stay flagged. With "
            f"{counted(len(shares) - 1, 'edits')} as well, {shares[-1]:.1%} do."
        )
        n, x = summary["n_flag_rows"], "edits, beside the padding"
        plots.append(findings.share_plot(shares, caption, n=n, x=x, y="certified recall"))
    parts = {"rows": rows, "plots": plots, "alone": alone, "threat": _filter(certifier).threat}
    verdict = _verdict(plan, summary, cheap, alone=alone)
    return findings.write("certify/one_sided", plan, verdict, summary, cheap, parts)
