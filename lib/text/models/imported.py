"""A user's own model: running the file that defines it, and checking that it is one function."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lib.errors import InputError
from lib.runs.cache import digest
from lib.text.classifiers import Model, Scores, as_function, scores

__all__: list[str] = []


def check_repeatable(model: Model, texts: Sequence[str]) -> Scores:
    """Score `texts`, refusing a model whose answer changes between calls or with the batch.

    The confidence bounds need independent votes of one fixed function. Dropout or batch
    statistics left on break that. This is a spot check, not a proof.
    """
    together = scores(model, list(texts))
    again = scores(model, list(texts))
    singles = [scores(model, [text]) for text in texts]
    name = getattr(model, "__name__", type(model).__name__)
    if any(row.shape[1] != together.shape[1] for row in [again, *singles]):
        raise InputError(
            f"The model {name} returns a different number of classes from call to call."
        )
    # Half precision makes scores depend a little on the shape of the batch, but not votes.
    alone = np.vstack(singles)
    allowed = np.where(together.argmax(axis=1) == alone.argmax(axis=1), 0.03, 1e-4)[:, None]
    if np.abs(together - again).max() > 1e-4 or (np.abs(together - alone) > allowed).any():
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
        sys.path.append(str(self.path.parent))
        try:
            found = runpy.run_path(str(self.path), run_name=self.path.stem).get(name)
        except (Exception, SystemExit) as error:
            raise InputError(f"Importing {file} failed: {type(error).__name__}: {error}") from error
        self._function = as_function(found)
        if not callable(self._function):
            raise InputError(f"{file} defines no callable named {name!r}.")
        owner = getattr(found, "__self__", found)
        own = getattr(owner, "classes_", getattr(owner, "classes", None))
        self.classes = [str(label) for label in own] if isinstance(own, list | np.ndarray) else []
        #: Some texts, their scores and the file's hash, which a worker's copy must reproduce.
        self.expected: tuple[list[str], Scores, str] | None = None

    def expect(self, texts: list[str], found: Scores) -> None:
        """From now on, each call must give as many scores as `found`, and each worker the same."""
        self.expected = texts, found, self.fingerprint()

    @property
    def dpbook_n_scores(self) -> int | None:
        """How many scores `scores` demands for a text. No user's own model has this name."""
        return self.expected[1].shape[1] if self.expected else None

    def __call__(self, texts: Any) -> Any:
        try:
            return self._function(texts)
        except Exception as error:
            raise InputError(
                f"The model {self.__name__} raised {type(error).__name__}: {error}"
            ) from error

    def __reduce__(self) -> Any:
        # A worker runs the file itself, since what the file made may not survive pickling.
        return Imported, (f"{self.path}:{self.name}",), (self.__name__, self.expected)

    def __setstate__(self, state: Any) -> None:
        self.__name__, self.expected = state
        if self.expected:
            texts, wanted, code = self.expected
            if code != self.fingerprint() or np.abs(scores(self, texts) - wanted).max() > 1e-4:
                raise InputError(
                    f"The model {self.__name__} is another model on a worker. Its file must give "
                    "the same one each time that it is run: load saved weights, or fix the seed."
                )

    def fingerprint(self) -> str:
        return digest(self.path, self.name)
