"""What an `attack` run found: its summary, its plot, and each swap in its text."""

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from dpbook.jobs.attack.rows import AttackJob
from dpbook.jobs.text import findings
from dpbook.jobs.text.findings import described
from dpbook.jobs.text.job import untouched
from dpbook.report import Level, Plot, Report, Summary, Verdict, counted
from lib.text.attacks.victim import (
    ABSTAINED,
    NO_SCORES,
    NOTHING_TO_TRY,
    OUT_OF_QUERIES,
    SEARCH_ENDED,
    count_edits,
)

_TITLES = {"pwws": "PWWS", "textfooler": "TextFooler", "genetic": "the genetic attack"}
_TEXTS_SHOWN = 2000
_CONTEXT = 60
#: The ways in which an attack can fail and show nothing.
_DOUBTS = {
    "n_out_of_queries": (OUT_OF_QUERIES, "The query budget ran out"),
    "n_no_scores": (NO_SCORES, "The model gave only labels, or scores that never moved,"),
    "n_nothing_to_try": (NOTHING_TO_TRY, "The attack had nothing to try"),
    "n_abstained_under_attack": (ABSTAINED, "The attack made the classifier abstain"),
}


def summarise(job: AttackJob, rows: pd.DataFrame) -> Summary:
    """The contents of `summary.json`. Accuracies are over all the rows used."""
    kinds = {kind: rows["result_type"] == kind for kind in ("Successful", "Failed", "Skipped")}
    attacked = rows[~kinds["Skipped"]]
    labels = rows["ground_truth_output"]
    doubts = {name: rows["stop_reason"].str.startswith(why) for name, (why, _) in _DOUBTS.items()}
    if job.gives_only_labels:
        # A guard's or a noise's scores move, but they do not show the way through the model.
        doubts["n_no_scores"] |= rows["stop_reason"].str.startswith(SEARCH_ENDED)
    doubtful = pd.DataFrame(doubts).any(axis=1)
    withstood = kinds["Failed"] & ~doubtful
    summary = findings.accuracies(
        labels,
        clean_accuracy=~kinds["Skipped"],
        accuracy_under_attack=kinds["Failed"],
        withstood_accuracy=withstood,
    )

    errors = rows[rows["stop_reason"].str.startswith("error")].set_index("row")["stop_reason"]
    warnings = findings.error_warnings(errors, len(rows), "attacked")
    faults = findings.prediction_faults(job, rows["original_output"], labels)
    faults += findings.model_faults(job, rows)
    warnings += faults
    for name, (_, what) in _DOUBTS.items():
        if doubts[name].any():
            warnings.append(
                f"{what} on {counted(doubts[name].sum(), 'texts')}. That shows no robustness, so "
                "such a text does not count as right after the attack, though it is Failed."
            )
    cost = count_edits if job.settings.unit == "edits" else len
    swaps = rows.loc[kinds["Successful"], "edits"].map(cost).to_numpy(int)
    idle = doubtful.sum() >= len(attacked) / 2 or untouched(job.words_covered)
    broke_most = 2 * len(swaps) > len(attacked)
    inconclusive = bool(faults or (idle and not broke_most))
    void = "The attack is inconclusive" if inconclusive else ""
    return {
        "format": "dpbook-attack-summary",
        "format_version": 1,
        "inconclusive": inconclusive,
        **summary,
        **findings.share("success_rate", len(swaps), len(attacked)),
        "accuracy_by_swaps": ((len(attacked) - np.bincount(swaps).cumsum()) / len(rows)).tolist(),
        "result_types": {kind: int(found.sum()) for kind, found in kinds.items()},
        **{name: int(found.sum()) for name, found in doubts.items()},
        "mean_queries": float(attacked["num_queries"].mean()) if len(attacked) else None,
        "mean_swaps": float(swaps.mean()) if len(swaps) else None,
        "classes": job.inputs.classes,
        "words_covered": job.words_covered,
        "floors_missed": findings.floors_missed(job, summary, "withstood_accuracy", void=void),
        "warnings": job.warnings + warnings,
        "parameters": job.settings.used(),
    }


def _headline(job: AttackJob, summary: Summary) -> str:
    s = job.settings
    defence = "with no defence"
    if job.method.certifies or job.method.sampled:
        defence = f"{'guarded' if job.guard else 'defended'} by {s.defence}"
    threat = f"{_TITLES.get(s.attack, 'a search')} with at most {counted(s.max_swaps, s.unit)}"
    if s.covered_only:
        threat += " that the defence covers"
    sentences = [
        f"Of {summary['n_rows']:,} texts, the classifier {defence} gets "
        f"{described(summary, 'clean_accuracy')} right."
    ]
    doubtful = sum(summary[name] for name in _DOUBTS)
    if summary["inconclusive"]:
        broken = summary["result_types"]["Successful"]
        sentences.append(f"The result of {threat} is inconclusive: it broke {broken:,} of them.")
    else:
        sentences.append(f"{described(summary, 'withstood_accuracy')} withstand {threat}.")
    if doubtful and not summary["inconclusive"]:
        sentences.append(f"On {counted(doubtful, 'right texts')} the search is inconclusive.")
    if summary["mean_swaps"] is not None:
        sentences.append(
            f"The attack succeeds on {summary['success_rate']:.1%} of the right ones, with "
            f"{summary['mean_swaps']:.1f} {s.unit} on average, and asks "
            f"{summary['mean_queries']:,.0f} queries a text."
        )
    return " ".join(sentences)


def _broken_classes(summary: Summary) -> list[str]:
    """Name each class that loses half of its right answers. A rare one barely moves the total."""
    found = []
    for label, figures in summary["per_class"].items():
        right, left = (
            round(figures["n_rows"] * figures[name])
            for name in ("clean_accuracy", "accuracy_under_attack")
        )
        if right - left >= max(right / 2, 2):
            found.append(f"It breaks {right - left:,} of the {right:,} right texts of {label!r}.")
    return found


def _verdict(job: AttackJob, summary: Summary) -> Verdict:
    advice = []
    if summary["n_out_of_queries"]:
        advice.append("Raise query_budget, so that each search can end.")
    if summary["n_no_scores"]:
        advice.append("Have the model return its scores, which lead a search to weak spots.")
    if summary["n_no_scores"] and job.settings.attack != "edits":
        advice.append("Or try attack edits, which can search without them.")
    elif summary["n_nothing_to_try"] or untouched(job.words_covered):
        advice.append("Try attack edits, which needs no synonym table.")
    advice.append("For a proof, run the certify job. A better search may break more than this one.")
    broken = _broken_classes(summary)
    cut_short = summary["n_out_of_queries"] or summary["n_no_scores"]
    answers: list[tuple[object, Level, str]] = [
        (summary["inconclusive"], "caution", "Inconclusive."),
        (summary["success_rate"] >= 0.5 or broken, "bad", "Not robust."),
        (summary["floors_missed"], "bad", "Below the floor."),
        (summary["success_rate"], "caution", "Some texts can be broken."),
        (cut_short, "caution", "No text was broken, but some searches could not finish."),
        (True, "good", "This attack broke no text."),
    ]
    level, answer = next((level, answer) for holds, level, answer in answers if holds)
    reasons = summary["floors_missed"] + broken[:5]
    return Verdict(level, answer, _headline(job, summary), advice, reasons)


def accuracy_plot(summary: Summary) -> Plot:
    shares = summary["accuracy_by_swaps"] or [summary["clean_accuracy"]] * 2
    caption = (
        f"Accuracy falls from {shares[0]:.1%} to {shares[-1]:.1%} as the attacks that needed more "
        "changes are counted."
        if shares[-1] < shares[0]
        else f"No attack succeeded, so accuracy stays at {shares[0]:.1%}."
    )
    return findings.share_plot(shares, summary, caption, x="words changed", y="accuracy")


def _shortened(gap: str) -> str:
    start, end = gap[:_CONTEXT].rsplit(" ", 1)[0], gap[-_CONTEXT:].split(" ", 1)[-1]
    return gap if len(gap) < 3 * _CONTEXT else f"{start} … {end}"


class _Paragraph(Markup):
    """HTML that a notebook shows as it is. `format` escapes what it is given."""

    _repr_html_ = Markup.__html__


def highlighted(row: Any) -> Markup:
    """A row's swaps, each in the words around it."""
    changes = Markup()
    end = 0
    for offset, old, new in row.edits:
        before = _shortened(row.original_text[end:offset])
        changes += Markup("{}<del>{}</del> <ins>{}</ins>").format(before, old, new)
        end = offset + len(old)
    title = f"Row {row.row}: {row.original_output} becomes {row.perturbed_output}."
    rest = _shortened(row.original_text[end:])
    return _Paragraph("<p><strong>{}</strong> {}{}</p>").format(title, changes, rest)


def write_report(job: AttackJob, rows: pd.DataFrame) -> Report:
    """Report on these rows, which may be only those done so far."""
    summary = summarise(job, rows)
    won = rows[rows["result_type"] == "Successful"].head(_TEXTS_SHOWN)
    reasons = rows["stop_reason"].str.replace(r"[:;].*", "", regex=True)
    # The flat curve of a search that showed nothing would pass for robustness.
    drawn = not (summary["inconclusive"] or findings.is_partial(job, summary))
    parts = {
        "plots": [accuracy_plot(summary)] if drawn else [],
        "outcomes": rows.groupby([reasons, "result_type"]).size(),
        "changes": list(map(highlighted, won.itertuples())),
    }
    return findings.write(job, "attack", _verdict(job, summary), summary, **parts)
