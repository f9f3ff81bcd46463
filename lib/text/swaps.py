"""Every swap that a table allows in some texts, as the ids that a model reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from lib.text.words import Substitutes, Text

if TYPE_CHECKING:
    from lib.text.models.base import WordClassifier


class Swaps(NamedTuple):
    """A padded batch of `ids`, in which `substitute[e]` may replace `ids.flatten()[place[e]]`.

    The places never fall.
    """

    ids: Tensor
    place: Tensor
    substitute: Tensor


#: One text's share of `Swaps`.
TextSwaps = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]


class SwapFinder:
    """Looks words up in the table by their spelling, so it serves words that the model lacks."""

    def __init__(self, model: "WordClassifier", table: Substitutes) -> None:
        self.model = model
        self.table = table
        self._found: dict[str, NDArray[np.int32]] = {}

    def _substitutes(self, word: str) -> NDArray[np.int32]:
        ids = np.setdiff1d(self.model.ids(self.table(word)), self.model.ids([word]))
        return ids.astype(np.int32)

    def __call__(self, text: Text) -> TextSwaps:
        ids, places = self.model.locate(text)
        words = text.folded[: len(places)]
        for word in set(words).difference(self._found):
            self._found[word] = self._substitutes(word)
        others = list(map(self._found.__getitem__, words))
        place = np.repeat(places.astype(np.int32), list(map(len, others)))
        return ids, place, np.concatenate([np.empty(0, np.int32), *others])

    def batch(self, texts: Sequence[TextSwaps]) -> Swaps:
        ids = self.model.padded([row for row, _, _ in texts])
        place = np.concatenate([at + i * ids.shape[1] for i, (_, at, _) in enumerate(texts)])
        substitute = np.concatenate([others for _, _, others in texts])
        return Swaps(ids, self.model.tensor(place).long(), self.model.tensor(substitute).long())


def largest_sum(changes: Tensor, count: int) -> Tensor:
    """The sum of the `count` largest entries along dimension 1, or of all (`lem-budget`)."""
    if count < changes.shape[1]:
        changes = changes.topk(count, dim=1, sorted=False).values
    return changes.sum(dim=1)
