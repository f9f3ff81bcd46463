"""What a `certify` run can show at best, which is known before it starts."""

from collections import Counter
from typing import NamedTuple

from dpbook.jobs.certify.rows import has_swap
from dpbook.jobs.text.findings import few_swaps, links_left_out
from dpbook.jobs.text.pipeline import RunPlan
from lib.text.models.method import Sampled
from lib.text.smoothing import MANY


class TableReach(NamedTuple):
    """How much of the synonym table the certificates cover. None where that does not apply."""

    #: The share of the texts' words that have a covered swap.
    words_covered: float | None = None
    #: The share of the table's links from the texts' words that are covered.
    links_kept: float | None = None
    mean_class_size: float | None = None


def table_reach(plan: RunPlan) -> TableReach:
    method = plan.method
    if not method.listed_in():
        return TableReach()
    words_covered = plan.share_of_words(plan.covered)
    if not method.guarantee:
        return TableReach(words_covered)
    if method.listed_in() == "classes":
        coverage = method.classes.coverage(method.table, plan.words)
        return TableReach(words_covered, coverage.links_kept, coverage.mean_class_size)
    left_out = Counter(word for word, _ in method.table.left_out)
    counts = Counter(plan.words).items()
    kept = sum(count * len(method.table(word)) for word, count in counts)
    lost = sum(count * left_out[word] for word, count in counts)
    return TableReach(words_covered, kept / (kept + lost) if lost else 1.0)


def reach_warnings(plan: RunPlan, reach: TableReach) -> list[str]:
    method = plan.method
    warnings = []
    if not method.guarantee:
        warnings.append(
            f"Method {method.name} is unsound: a text that it calls certified can still be "
            "flipped. Use another method for a guarantee."
        )
    warnings += links_left_out(method.table.left_out, "not covered")
    warnings += few_swaps(reach.words_covered)
    return warnings + (_too_few_samples(plan, method) if isinstance(method, Sampled) else [])


def _too_few_samples(plan: RunPlan, method: Sampled) -> list[str]:
    texts = [text for text in plan.texts if has_swap(method, text)] or plan.texts
    needed = [method.fewest_samples(text, len(plan.model.classes)) for text in texts]
    short = [n for n in needed if n > method.n_samples]
    if not short:
        return []
    what = f"cannot certify {len(short):,} of the texts"
    if len(short) == len(needed):
        what = "can certify nothing"
    enough = f"{max(short):,} samples" if max(short) < MANY else "No practical number"
    others = [name for name in method.own_settings() if name != "n_samples"]
    setting = ", ".join(f"{name}={plan.parameters[name]}" for name in others)
    return [
        f"n_samples={method.n_samples} {what} at {method.max_swaps} swaps ({setting}), even if "
        f"every vote agrees. {enough} can; {method.if_too_few_samples}."
    ]
