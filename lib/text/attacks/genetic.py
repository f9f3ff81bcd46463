"""The genetic attack: a population of sets of swaps (`def-genetic`)."""

from dataclasses import dataclass

import numpy as np

from lib.errors import InputError, require_count
from lib.text.attacks.searches import Attack, Candidates
from lib.text.attacks.victim import Edits, Victim

MOST_MEMBERS = 10_000


@dataclass(frozen=True, kw_only=True)
class Genetic(Attack):
    """The population search of Alzantot et al. (2018), as Jia et al. run it. Run it with `attack`.

    Substitutes are always for the original word, and no member exceeds the swap budget.
    """

    population: int = 60
    generations: int = 40

    def __post_init__(self) -> None:
        require_count(population=self.population, least=2)
        if self.population > MOST_MEMBERS:
            raise InputError(f"population is {self.population:,}; the limit is {MOST_MEMBERS:,}.")
        require_count(generations=self.generations)

    def _mutate(self, victim: Victim, candidates: Candidates, members: list[Edits]) -> list[Edits]:
        """Give each member the most harmful word at a random position, freeing a swap for it."""
        rng = victim.rng
        options = []
        for edits, i in zip(members, rng.choice(list(candidates), len(members)), strict=True):
            others = rng.permutation([j for j in sorted(edits) if j != i]).tolist()
            kept = {j: edits[j] for j in others[: victim.max_swaps - 1]}
            unswapped = {j: edits[j] for j in others[: victim.max_swaps]}
            options.append([unswapped, *(kept | {int(i): word} for word in candidates[i])])
        victim.ask([edits for tries in options for edits in tries])
        return [tries[victim.ask(tries)[:, victim.label].argmin()] for tries in options]

    def search(self, victim: Victim, candidates: Candidates) -> Edits | None:
        rng = victim.rng
        members = self._mutate(victim, candidates, [{}] * self.population)
        for generation in range(1, self.generations + 1):
            found = victim.ask(members)
            fitness = np.delete(found, victim.label, axis=1).sum(axis=1) + 1e-300
            elite = members[np.lexsort((fitness, found.argmax(axis=1) != victim.label))[-1]]
            if victim.fooled(elite):
                return elite
            if generation < self.generations:
                pairs = rng.choice(len(members), (len(members) - 1, 2), p=fitness / fitness.sum())
                children = [crossover(members[a], members[b], rng) for a, b in pairs]
                members = [elite, *self._mutate(victim, candidates, children)]
        return None


def crossover(first: Edits, second: Edits, rng: np.random.Generator) -> Edits:
    """At each position, the word of one parent or the other, by a fair coin."""
    positions = sorted(first | second)
    parents = [first if heads else second for heads in rng.random(len(positions)) < 0.5]
    return {i: parent[i] for i, parent in zip(positions, parents, strict=True) if i in parent}
