"""A user's own model: running the file that defines it, and checking that it is one function."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lib.errors import InputError
from lib.runs.cache import digest
from lib.text.classifiers import Model, Scores, as_function, scores
from lib.text.models import script
from lib.text.models.labels import likely_classes
from lib.text.outputs import Answer, answers_in, is_pipeline, model_name, own_classes

#: To learn a model's labels, it is tried on at least the first number of texts, and on up to the
#: second if it has not yet shown as many labels as the data has.
FEWEST_TRIED, MOST_TRIED = 128, 1000
#: Scores that differ by no more than this are the same but for rounding.
ROUNDING = 1e-4
#: In half precision, a score may move this far with the shape of its batch. The class may not.
HALF_PRECISION_ROUNDING = 0.03


class Expected(NamedTuple):
    """What a worker's copy of a model must reproduce."""

    texts: list[str]
    scores: Scores
    fingerprint: str


def with_classes(model: Model, classes: list[str]) -> Model:
    """`model`, with these `classes` if it names none itself. The model is not changed."""
    if not classes or own_classes(model):
        return model
    named = partial(as_function(model))
    vars(named).update(__name__=model_name(model), classes=classes)
    return named


def check_repeatable(model: Model, texts: Sequence[str]) -> Scores:
    """Score `texts`, refusing a model whose answer changes between calls or with the batch.

    The confidence bounds need independent votes of one fixed function. Dropout or batch
    statistics left on break that. This is a spot check, not a proof.
    """
    together = scores(model, list(texts))
    again = scores(model, list(texts))
    singles = [scores(model, [text]) for text in texts]
    name = model_name(model)
    if any(row.shape[1] != together.shape[1] for row in [again, *singles]):
        raise InputError(
            f"The model {name} returns a different number of classes from call to call."
        )
    alone = np.vstack(singles)
    same_class = together.argmax(axis=1) == alone.argmax(axis=1)
    allowed = np.where(same_class, HALF_PRECISION_ROUNDING, ROUNDING)[:, None]
    if np.abs(together - again).max() > ROUNDING or (np.abs(together - alone) > allowed).any():
        raise InputError(
            f"The model {name} scores the same text differently from one call or batch to the "
            "next, so no certificate would hold. Is it in training mode? Call its eval() first."
        )
    return together


class Imported:
    """The callable or scikit-learn classifier that `file.py:name` names. This runs the file."""

    def __init__(self, spec: str) -> None:
        file, _, name = spec.rpartition(":")
        self.__name__ = spec
        self.name = name
        self.path = Path(file).expanduser().resolve()
        if not self.path.is_file():
            raise InputError(f"The model's file {file} does not exist.")
        try:
            self._module = script.run_file(self.path)
        except (Exception, SystemExit) as error:
            reason = script.explained(error, self.path)
            raise InputError(f"Importing {file} failed: {reason}") from error
        found = getattr(self._module, name, None)
        self._function = as_function(found)
        if not callable(self._function):
            raise InputError(f"{file} defines no callable named {name!r}.")
        if is_pipeline(found) and found.tokenizer is not None:
            from lib.text.models.pretrained import require_vocabulary

            require_vocabulary(found.tokenizer, spec)
        self.classes = own_classes(found)
        self.dpbook_multi_label = getattr(found, "dpbook_multi_label", False)
        self._has_answered = False
        self.expected: Expected | None = None

    def learn_classes(self, texts: list[str], labels: list[str]) -> None:
        """If it returns labels and names no classes, find them by trying it on the data."""
        if self.classes:
            return
        texts = texts[:: 1 + len(texts) // MOST_TRIED]
        # Batches from all through the data, which may be sorted by label. The first few are
        # single texts, so that one which the model fails on spoils no other.
        n_batches = 1 + len(texts) // 32
        batches = [[text] for text in texts[:8]] + [texts[i::n_batches] for i in range(n_batches)]
        answers: list[Answer] = []
        for batch in filter(None, batches):
            with suppress(InputError):
                if not (found := answers_in(self(batch))):
                    return
                answers += found
            if len(answers) >= FEWEST_TRIED and len(set().union(*answers)) >= len(labels):
                break
        if answers:
            self.classes = likely_classes(answers, labels, self.__name__)

    def expect(self, texts: list[str], found: Scores) -> None:
        """From now on, each call must give as many scores as `found`, and each worker the same."""
        self.expected = Expected(texts, found, self.fingerprint())

    @property
    def dpbook_n_scores(self) -> int | None:
        """How many scores `scores` demands for a text. No user's own model has this name."""
        return self.expected.scores.shape[1] if self.expected else None

    def __call__(self, texts: list[str]) -> object:
        # A model may put off loading its pickle until it is first called.
        as_main = script.standing_in(self._module, "__main__")
        try:
            with nullcontext() if self._has_answered else as_main:
                output = script.call(partial(self._function, texts))
        except Exception as error:
            reason = script.explained(error, self.path)
            raise InputError(f"The model {self.__name__} raised {reason}") from error
        self._has_answered = True
        return output

    def __reduce__(self) -> tuple[object, ...]:
        # A worker runs the file itself, since what the file made may not survive pickling.
        state = self.__name__, self.classes, self.expected
        return Imported, (f"{self.path}:{self.name}",), state

    def __setstate__(self, state: tuple[str, list[str], Expected | None]) -> None:
        self.__name__, self.classes, self.expected = state
        if self.expected:
            texts, wanted, code = self.expected
            if code != self.fingerprint() or np.abs(scores(self, texts) - wanted).max() > ROUNDING:
                raise InputError(
                    f"The model {self.__name__} is another model on a worker. Its file must give "
                    "the same one each time that it is run: load saved weights, or fix the seed."
                )

    def fingerprint(self) -> str:
        return digest(self.path, self.name)
