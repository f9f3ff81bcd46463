"""What a user would have with no defence, which a `certify` report sets beside the result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from dpbook.jobs.text.inputs import Inputs
from lib.text.classifiers import Model
from lib.text.methods import METHODS
from lib.text.models.defence import Defence
from lib.text.models.spot_check import try_scores
from lib.text.words import Text


def _linear(rows: pd.DataFrame, classes: list[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(analyzer=lambda text: Text(text).folded or [""], sublinear_tf=True)
    svm = LinearSVC(C=0.3, class_weight="balanced", random_state=0)
    return make_pipeline(words, svm).fit(rows["text"], rows["label"].map(classes.index))


class Undefended:
    """A model that was trained for a defence has paid for it, so a plain one stands in for it."""

    def __init__(self, inputs: Inputs, defence: Defence, model: Model, *, tuned: object) -> None:
        self._inputs = inputs
        self._model = model
        self.name = "your model alone"
        self._found: dict[int, str] = {}
        if tuned:
            self.name = "the fine-tuned model with no noise"
        elif inputs.model is None and inputs.train is not None:
            if defence.noise:
                # This is the first stage of the model's own training, and so is in the cache.
                options = replace(
                    defence.options, clean_epochs=defence.options.clean_epochs or None
                )
                plain = Defence(METHODS["none"], defence.table, options)
                self._model = plain.train(inputs.train["text"], inputs.train["label"])
                self.name = f"the {options.model} trained with no noise"
            else:
                self._model = _linear(inputs.train, inputs.classes)
                self.name = "a plain linear model of the same training rows"

    def predictions(self, numbers: Sequence[int]) -> list[str]:
        """Each row's label by this model, or "" if it gives none."""
        new = [n for n in numbers if n not in self._found and not self._inputs.fault(n)]
        texts = [self._inputs.rows.at[number, "text"] for number in new]
        for number, row in zip(new, try_scores(self._model, texts), strict=True):
            if row is not None:
                self._found[number] = self._inputs.classes[row.argmax()]
        return [self._found.get(number, "") for number in numbers]
