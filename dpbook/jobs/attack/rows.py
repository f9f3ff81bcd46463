"""One row of an `attack` run: what the search did to a text."""

from dataclasses import dataclass
from typing import Literal, TypedDict

import pandas as pd

from dpbook.jobs.attack.settings import Settings
from dpbook.jobs.text.corpus import unusable
from dpbook.jobs.text.findings import truncated
from dpbook.jobs.text.pipeline import row_rng
from lib.errors import InputError
from lib.text.attacks.searches import Attack
from lib.text.classifiers import Model
from lib.text.models.method import Defended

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
    #: Each is [offset in the original text, old word, what stands in its place].
    edits: list[list[int | str]]
    stop_reason: str


@dataclass(frozen=True)
class Attacker:
    """Attacks rows by their numbers. It is all that a worker is sent."""

    rows: pd.DataFrame
    classes: list[str]
    attack: Attack
    model: Model
    defended: Defended
    max_swaps: int
    settings: Settings

    def __call__(self, numbers: list[int]) -> list[AttackedRow]:
        return [self._row(number) for number in numbers]

    def failure(self, row: AttackedRow) -> str:
        """How the model failed on a row, or "" if it did not. Such a row is tried again."""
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
        try:
            found = self.attack.attack(
                self.defended,
                text,
                self.classes.index(label),
                max_swaps=self.max_swaps,
                query_budget=self.settings.query_budget,
                batch_size=self.settings.batch_size,
                rng=row_rng(self.settings.seed, number),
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
            "stop_reason": "; ".join([found.stop_reason, *truncated(self.model, text)]),
        }
