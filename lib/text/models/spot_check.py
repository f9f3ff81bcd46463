"""A model's answers on a few texts, kept with a run to tell that model from another."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from lib.errors import InputError
from lib.runs.stored import Format
from lib.text.classifiers import Model, Scores, scores
from lib.text.outputs import own_classes

FILE = "spot_check.json"
_FORMAT = Format("dpbook-spot-check")
#: Scores depend a little on the batch and on the processor.
_TOLERANCE = 0.01
#: Texts given to a user's model at once. A run's stored predictions are in batches of this size.
BATCH = 32


def try_scores(model: Model, texts: Sequence[str]) -> list[Scores | None]:
    """Each text's scores, or None for one that the model fails on."""
    found: list[Scores | None] = []
    for start in range(0, len(texts), BATCH):
        batch = list(texts[start : start + BATCH])
        try:
            found += list(scores(model, batch))
        except InputError:
            found += [try_scores(model, [text])[0] for text in batch] if batch[1:] else [None]
    return found


@dataclass(frozen=True)
class SpotCheck:
    """Only what the model answered both times is compared, so an outage is not a change."""

    answers: dict[str, list[float]]
    #: A hash of the model's file or weights.
    code: str = ""
    #: Its classes on batches of the run's rows, with None for a batch that it failed on.
    predictions: list[list[int] | None] = field(default_factory=list)
    #: The model's own labels, in the order of the scores.
    classes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        model: Model,
        texts: Sequence[str],
        code: str = "",
        predictions: Sequence[list[int] | None] = (),
    ) -> Self:
        found = zip(texts, try_scores(model, texts), strict=True)
        answers = {text: row.tolist() for text, row in found if row is not None}
        return cls(answers, code, list(predictions), own_classes(model))

    @property
    def only_labels(self) -> bool:
        """Whether every score is 0 or 1."""
        return bool(np.isin([*self.answers.values()], (0, 1)).all())

    def fits(self, model: Model) -> bool:
        """Whether `model` gives these answers."""
        now = SpotCheck.of(model, list(self.answers)).answers
        if self.answers and not now:
            scores(model, list(self.answers)[:1])  # raises the model's own error
        return all(
            len(row) == len(self.answers[text])
            and np.allclose(row, self.answers[text], rtol=0, atol=_TOLERANCE)
            for text, row in now.items()
        )

    def agrees(self, other: "SpotCheck") -> bool:
        """Whether the two have the same code, and the same classes where both have some."""
        pairs = zip(self.predictions, other.predictions, strict=False)
        return self.code == other.code and all(a == b for a, b in pairs if a and b)

    def save(self, folder: Path) -> None:
        _FORMAT.write(folder / FILE, vars(self), indent=None)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """What `save` wrote, or None for a run that has none."""
        if not (folder / FILE).exists():
            return None
        with _FORMAT.opened(folder / FILE) as content:
            classes = content.get("classes", [])
            return cls(content["answers"], content["code"], content["predictions"], classes)
