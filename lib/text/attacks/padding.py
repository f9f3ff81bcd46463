"""An attacker who may append text: a search for padding, and then any other search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lib.errors import require_count
from lib.text.attacks.cheap import padded
from lib.text.attacks.searches import Attack
from lib.text.attacks.victim import ABSTAINED, AttackResult, Randomised, Victim, rough_scores
from lib.text.classifiers import Model, Scores
from lib.text.smoothing import Seed
from lib.text.words import Text

#: The most words whose harm is measured, and the largest share of the queries that goes on it.
PROBES, PROBE_SHARE = 200, 0.25


def _paddings(words: list[str], most: int) -> list[str]:
    """The first 1, 2, 4, … `most` words, and then the first word `most` times."""
    lengths = sorted({min(2**k, most) for k in range(most.bit_length() + 1)})
    return [*(padded("", words, length) for length in lengths), padded("", words[:1], most)]


def _best_padding(
    victim: Victim, words: list[str], *, max_padding: int, batch_size: int
) -> tuple[str, int]:
    """The shortest padding that seems to fool the model or else the most harmful, and its queries.

    It leaves out each word that helps the model when it is appended alone.
    """
    model, text, label = victim.model, victim.text.string, victim.label
    seed = int(victim.rng.integers(2**63))

    def ask(endings: list[str]) -> Scores:
        texts = [text + ending for ending in endings]
        return rough_scores(model, texts, batch_size=batch_size, seed=seed)

    n_other = 1 + len(_paddings(words, max_padding))
    n_probes = int(min(PROBES, len(words), PROBE_SHARE * victim.left - n_other))
    if n_probes < 1:
        return padded("", words, max_padding), 0
    bare, *after = ask(["", *(f" {word}" for word in words[:n_probes])])[:, label]
    harmful = [words[i] for i in np.argsort(after, kind="stable") if after[i] <= bare]
    if not harmful:
        return "", 1 + n_probes
    tries = _paddings(harmful, max_padding)
    found = ask(tries)
    fooling = np.flatnonzero(found.argmax(axis=1) != label)
    # Among equals the longest: scores that do not move yet may do so once the text is edited.
    worst = min(reversed(range(len(tries) - 1)), key=lambda i: found[i, label])
    worst = len(tries) - 1 if found[-1, label] < found[worst, label] else worst
    return tries[fooling[0] if len(fooling) else worst], n_probes + n_other


def attack_with_padding(
    attack: Attack,
    model: Model | Randomised,
    text: str,
    label: int,
    *,
    words: Sequence[str],
    max_padding: int,
    max_swaps: int,
    query_budget: int | None = None,
    batch_size: int = 128,
    rng: Seed = None,
) -> AttackResult:
    """Append up to `max_padding` of `words`. If that fails, `attack` edits the padded text.

    The padding does not count towards `max_swaps`. It is the last of the result's `edits`, and the
    only one that replaces nothing.

    >>> model = lambda texts: [[t.count("hi"), t.count("win")] for t in texts]
    >>> limits = {"words": ["win", "hi"], "max_padding": 9, "max_swaps": 1}
    >>> attack_with_padding(Attack(lambda word: []), model, "win win", 1, **limits).edits
    [(7, '', ' hi hi')]
    """
    require_count(max_padding=max_padding)
    rng = np.random.default_rng(rng)
    limits = {"max_swaps": max_swaps, "batch_size": batch_size}
    victim = Victim(model, text, label, query_budget=query_budget, rng=rng, **limits)
    bare = victim.result(None)
    if not victim.starts_right():
        return bare
    padding, spent = _best_padding(
        victim, list(words), max_padding=max_padding, batch_size=batch_size
    )
    found = attack.attack(
        model,
        text + padding,
        label,
        query_budget=None if query_budget is None else query_budget - spent,
        rng=rng,
        editable=len(Text(text).words),
        **limits,
    )
    if found.result_type == "Skipped" and found.original_output is None:
        found = replace(found, result_type="Failed", stop_reason=ABSTAINED)
    elif found.result_type == "Skipped":
        found = replace(found, result_type="Successful", stop_reason="fooled")
    return replace(
        found,
        edits=[*found.edits, (len(text), "", padding)] if padding else found.edits,
        original_output=bare.original_output,
        original_score=bare.original_score,
        num_queries=spent + found.num_queries,
    )
