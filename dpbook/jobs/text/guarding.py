"""A guard in a job: training the certified model, and setting its threshold on validation rows."""

from typing import Any

import numpy as np
import pandas as pd

from dpbook.folder import RunFolder
from dpbook.jobs.text.inputs import Inputs
from dpbook.jobs.text.settings import TextSettings
from lib.errors import InputError
from lib.text.models.defence import Defence
from lib.text.models.saved import read_guard, save_guard
from lib.text.models.spot_check import try_scores

#: Thresholds kept for the report's plot.
_POINTS = 200


def train_in_order(defence: Defence, rows: pd.DataFrame, classes: list[str]) -> Any:
    """A certified model whose columns are those of the user's."""
    model = defence.train(rows["text"], rows["label"].map(classes.index))
    model.classes = classes
    return model


def threshold(certified: Any, inputs: Inputs, settings: TextSettings, folder: RunFolder) -> float:
    """The threshold in `guard.json`, which is chosen first if the run has none yet."""
    from lib.text.models.thresholds import choose_threshold, guard_curve

    if not (folder.path / "guard.json").exists():
        assert inputs.validation is not None and inputs.model is not None
        found = try_scores(inputs.model, inputs.validation["text"].tolist())
        rows = inputs.validation[[row is not None for row in found]]
        if len(rows) < 0.9 * len(found):
            raise InputError(
                f"The model {settings.model} failed on {len(found) - len(rows):,} of the "
                f"{len(found):,} validation rows. The same command tries them again."
            )
        wanted = rows["label"].map(inputs.classes.index).to_numpy()
        answers = np.array([row.argmax() for row in found if row is not None])
        texts = rows["text"].tolist()
        curve = guard_curve(certified, texts, wanted, answers, max_swaps=settings.max_swaps)
        chosen = choose_threshold(curve, max_accuracy_loss=settings.accuracy_limit)
        # Counted from the last, at which the user's model gives every answer.
        spaced = curve.index[::-1] % (1 + len(curve) // _POINTS) == 0
        shown = spaced | (curve["threshold"] == chosen)
        points = curve[shown].to_dict("list")
        save_guard(folder.path, threshold=chosen, n_validation_rows=len(rows), curve=points)
    chosen = read_guard(folder.path)["threshold"]
    folder.pin("guard", repr(chosen))
    return chosen
