"""One row of an `attack` run: what the search did to a text."""

from functools import partial
from typing import Literal, TypedDict

from dpbook.folder import RunFolder
from dpbook.jobs.attack.searches import prepare
from dpbook.jobs.attack.settings import Settings
from dpbook.jobs.text.corpus import unusable
from dpbook.jobs.text.pipeline import RunPlan
from dpbook.jobs.text.results import RowMaker
from lib.errors import InputError
from lib.text.attacks.padding import PROBES, attack_with_padding
from lib.text.attacks.searches import Attack

#: How the `stop_reason` of a row with no result begins.
ERROR = "error: "


class AttackedRow(TypedDict):
    """A line of `rows.jsonl` and `rows.csv`. The first nine columns are TextAttack's."""

    original_text: str
    perturbed_text: str
    #: 1 minus the true class's probability.
    original_score: float | None
    perturbed_score: float | None
    #: Labels. An output is empty on abstention.
    original_output: str
    perturbed_output: str
    ground_truth_output: str
    num_queries: int
    result_type: Literal["Successful", "Failed", "Skipped"]
    row: int
    #: Each is [offset in the original text, old word, what stands in its place]. Padding comes
    #: last, and its old word is empty.
    edits: list[list[int | str]]
    stop_reason: str


class Attacker(RowMaker[AttackedRow]):
    label = "Attacking"

    def __init__(
        self, plan: RunPlan, folder: RunFolder, attack: Attack, settings: Settings
    ) -> None:
        super().__init__(plan, folder)
        self.attack = prepare(attack, plan, self.defended, settings.query_budget)
        self.query_budget = settings.query_budget
        self.max_padding = settings.max_padding or 0
        labels = set(self.rows["label"]) if self.max_padding else ()
        self.padding = {label: plan.padding.words(label)[:PROBES] for label in labels}

    def __call__(self, numbers: list[int]) -> list[AttackedRow]:
        return [self._row(number) for number in numbers]

    def failure(self, row: AttackedRow) -> str:
        reason = row["stop_reason"]
        failed = reason.startswith(ERROR) and not self._fault(row["row"])
        return reason.removeprefix(ERROR) if failed else ""

    def _fault(self, number: int) -> str:
        """What is wrong with the row itself, or "" if nothing is."""
        text, label = self.rows.loc[number]
        if unusable(text) or label in self.classes:
            return unusable(text)
        return "the label is not one of the classes" if label else "the label is empty"

    def _label(self, column: int | None) -> str:
        return "" if column is None else self.classes[column]

    def _row(self, number: int) -> AttackedRow:
        text, label = self.rows.loc[number]
        skipped = AttackedRow(
            original_text=text,
            perturbed_text=text,
            original_score=None,
            perturbed_score=None,
            original_output="",
            perturbed_output="",
            ground_truth_output=label,
            num_queries=0,
            result_type="Skipped",
            row=number,
            edits=[],
            stop_reason="",
        )
        if fault := self._fault(number):
            return skipped | {"stop_reason": ERROR + fault}
        search = self.attack.attack
        if self.max_padding:
            words, most = self.padding[label], self.max_padding
            search = partial(attack_with_padding, self.attack, words=words, max_padding=most)
        try:
            found = search(
                self.defended,
                text,
                self.classes.index(label),
                max_swaps=self.method.max_swaps,
                query_budget=self.query_budget,
                batch_size=self.settings.batch_size,
                rng=self.rng(number),
            )
        except InputError as error:
            return skipped | {"stop_reason": f"{ERROR}{error}"}
        return skipped | {
            "perturbed_text": found.perturbed_text,
            "original_score": round(found.original_score, 6),
            "perturbed_score": round(found.perturbed_score, 6),
            "original_output": self._label(found.original_output),
            "perturbed_output": self._label(found.perturbed_output),
            "num_queries": found.num_queries,
            "result_type": found.result_type,
            "edits": [list(edit) for edit in found.edits],
            "stop_reason": "; ".join([found.stop_reason, *self.truncated(text)]),
        }
