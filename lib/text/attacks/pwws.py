"""PWWS: measure each swap alone, then apply them in order (`def-pwws`)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from lib.text.attacks.language import Entities
from lib.text.attacks.searches import Attack, Candidates, greedy, saliency
from lib.text.attacks.victim import Edits, Victim
from lib.text.words import Text

#: Partly swapped texts that are scored together. More are quicker, but waste queries on a success.
BATCH = 20


@dataclass(frozen=True, kw_only=True)
class PWWS(Attack):
    """Probability-weighted word saliency (Ren et al., 2019). Run it with `attack`."""

    pos_filter: bool = True
    #: The named-entity rule. Its swaps lie outside every certificate over a table.
    entities: Entities | None = None
    #: If the published pass fails, go again in its order, choosing each substitute afresh.
    retry: bool = False

    def candidates(self, text: Text, label: int) -> Candidates:
        names = self.entities.swaps(text, label) if self.entities else {}
        found = super().candidates(text, label) | {i: [name] for i, name in names.items()}
        return dict(sorted(found.items()))

    def search(self, victim: Victim, candidates: Candidates) -> Edits | None:
        positions, original, without = saliency(victim, candidates)
        p = original[victim.label]
        S = p - without[:, victim.label]
        weight = dict(zip(positions, softmax(S), strict=True))
        positions = _affordable(victim, candidates, weight)

        victim.ask([{i: word} for i in positions for word in candidates[i]])  # in large batches
        w = {}
        H = {}
        for i in positions:
            drops = p - victim.ask([{i: word} for word in candidates[i]])[:, victim.label]
            w[i] = candidates[i][drops.argmax()]
            H[i] = weight[i] * drops.max()

        order = sorted(positions, key=H.__getitem__, reverse=True)
        steps = range(1, min(victim.max_swaps, len(order)) + 1)
        texts = [{i: w[i] for i in order[:count]} for count in steps]
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            victim.ask(batch)
            for edits in batch:
                if victim.fooled(edits):
                    return edits
        return greedy(victim, candidates, order) if self.retry else None


def _affordable(victim: Victim, candidates: Candidates, weight: dict[int, float]) -> list[int]:
    """A short budget goes to the most salient words, and keeps enough back to apply the swaps."""
    salient = sorted(weight, key=weight.__getitem__, reverse=True)
    cost = np.cumsum([len(candidates[i]) for i in salient])
    reserve = np.minimum(np.arange(len(cost)), victim.max_swaps - 1)
    count = max(1, int(np.sum(cost + reserve <= victim.left)))
    victim.starved |= count < len(salient)
    return sorted(salient[:count])
