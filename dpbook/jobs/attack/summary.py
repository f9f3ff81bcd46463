"""What an `attack` run found: its `summary.json`, and whether it shows anything."""

import numpy as np
import pandas as pd

from dpbook.jobs.attack.rows import ERROR, AttackedRow
from dpbook.jobs.shares import interval
from dpbook.jobs.text import findings
from dpbook.jobs.text.models import GivenModel
from dpbook.jobs.text.pipeline import RunPlan
from dpbook.report import counted
from lib.text.attacks.victim import (
    ABSTAINED,
    INCONCLUSIVE,
    NO_SCORES,
    NOTHING_TO_TRY,
    OUT_OF_QUERIES,
    SEARCH_ENDED,
    count_edits,
)

#: How a warning begins, for each way in which a search can fail and show nothing.
_WARNINGS = {
    OUT_OF_QUERIES: "The query budget ran out",
    NO_SCORES: "The model gave only labels, or scores that never moved,",
    NOTHING_TO_TRY: "The attack had nothing to try",
    ABSTAINED: "The attack made the classifier abstain",
}


class AttackSummary(findings.TextSummary):
    format: str
    format_version: int
    #: Whether the run as a whole shows nothing.
    inconclusive: bool
    #: The share of rows that are right after a search that ran to its end. This is the headline.
    withstood_accuracy: float
    withstood_accuracy_interval: list[float]
    #: The share that are `Failed`, inconclusive searches included.
    accuracy_under_attack: float
    accuracy_under_attack_interval: list[float]
    #: The share of the right rows that the attack broke.
    success_rate: float
    success_rate_interval: list[float]
    #: Accuracy if only the successes with at most 0, 1, 2, … changes count.
    accuracy_by_swaps: list[float]
    result_types: dict[str, int]
    #: Rows whose search was inconclusive, for each reason.
    n_out_of_queries: int
    n_no_scores: int
    n_nothing_to_try: int
    n_abstained_under_attack: int
    #: Over the rows attacked, and over those broken.
    mean_queries: float | None
    mean_swaps: float | None


def _inconclusive_rows(plan: RunPlan, reasons: pd.Series) -> pd.DataFrame:
    """A column for each inconclusive reason, which is true of the rows that ended so."""
    found = pd.DataFrame({why: reasons.str.startswith(why) for why in INCONCLUSIVE})
    if isinstance(plan.model, GivenModel) and plan.model.spot_check.only_labels:
        # A guard's or a noise's scores move, but they do not show the way through the model.
        found[NO_SCORES] |= reasons.str.startswith(SEARCH_ENDED)
    return found


def summarise(
    plan: RunPlan, done: list[AttackedRow], unit: str, words_covered: float | None, *, n_failed: int
) -> AttackSummary:
    """Of the rows `done` so far, whose changes count in `unit`. The model failed on `n_failed`."""
    rows = pd.DataFrame(done)
    labels, reasons = rows["ground_truth_output"], rows["stop_reason"]
    kinds = {kind: rows["result_type"] == kind for kind in ("Successful", "Failed", "Skipped")}
    attacked = ~kinds["Skipped"]
    broken = kinds["Successful"][attacked]
    doubts = _inconclusive_rows(plan, reasons)
    in_doubt = doubts.any(axis=1)
    withstood = kinds["Failed"] & ~in_doubt
    cost = count_edits if unit == "edits" else len
    swaps = rows.loc[kinds["Successful"], "edits"].map(cost).to_numpy(int)

    faults = findings.prediction_faults(rows["original_output"], labels, len(plan.model.classes))
    faults += findings.model_faults(n_failed)
    barely_searched = in_doubt.sum() >= len(broken) / 2 or findings.few_swaps(words_covered)
    broke_most = broken.sum() > len(broken) / 2
    shared = findings.summarise(
        plan,
        labels,
        clean_accuracy=attacked,
        accuracy_under_attack=kinds["Failed"],
        withstood_accuracy=withstood,
    )
    summary: AttackSummary = {
        "format": "dpbook-attack-summary",
        "format_version": 1,
        "inconclusive": bool(faults or (barely_searched and not broke_most)),
        "withstood_accuracy": float(withstood.mean()),
        "withstood_accuracy_interval": interval(withstood),
        "accuracy_under_attack": float(kinds["Failed"].mean()),
        "accuracy_under_attack_interval": interval(kinds["Failed"]),
        "success_rate": len(swaps) / max(len(broken), 1),
        "success_rate_interval": interval(broken),
        "accuracy_by_swaps": ((len(broken) - np.bincount(swaps).cumsum()) / len(rows)).tolist(),
        "result_types": {kind: int(found.sum()) for kind, found in kinds.items()},
        "n_out_of_queries": int(doubts[OUT_OF_QUERIES].sum()),
        "n_no_scores": int(doubts[NO_SCORES].sum()),
        "n_nothing_to_try": int(doubts[NOTHING_TO_TRY].sum()),
        "n_abstained_under_attack": int(doubts[ABSTAINED].sum()),
        "mean_queries": float(rows.loc[attacked, "num_queries"].mean()) if len(broken) else None,
        "mean_swaps": float(swaps.mean()) if len(swaps) else None,
        **shared,
        "words_covered": words_covered,
    }

    errors = rows[reasons.str.startswith(ERROR)].set_index("row")["stop_reason"]
    summary["warnings"] += findings.error_warnings(errors, len(rows), "attacked") + faults
    summary["warnings"] += [
        f"{_WARNINGS[why]} on {counted(doubts[why].sum(), 'texts')}. That shows no robustness, so "
        "such a text does not count as right after the attack, though it is Failed."
        for why in INCONCLUSIVE
        if doubts[why].any()
    ]
    unfit = "The attack is inconclusive" if summary["inconclusive"] else ""
    summary["floors_missed"] = findings.floors_missed(
        plan.settings, summary, "withstood_accuracy", summary["withstood_accuracy"], unfit=unfit
    )
    return summary
