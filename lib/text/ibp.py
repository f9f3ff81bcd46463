"""Certificates with no sampling: bounds that a model propagates through its own layers."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from numpy.typing import NDArray

from lib.errors import InputError, require_count, require_non_negative, require_texts
from lib.text.classifiers import Scores
from lib.text.smoothing import Certificate
from lib.text.swaps import SwapFinder
from lib.text.synonyms import SynonymTable
from lib.text.words import Copies, Text

if TYPE_CHECKING:
    from lib.text.models.base import WordClassifier
    from lib.text.models.bow import BowNetwork
    from lib.text.models.cnn import CNNNetwork

#: A lead must exceed this, so that rounding error in double precision cannot make a certificate.
LEAD = 1e-6

#: From a number of swaps to lower bounds on one text's leads over the other classes.
Leads = Callable[[int], NDArray[np.float64]]


def require_bounded(kind: object) -> None:
    if kind not in ("cnn", "bow"):
        raise InputError(f"ibp bounds the layers of a cnn or a bow, and cannot see inside {kind}.")


def bounded_network(model: "WordClassifier") -> "BowNetwork | CNNNetwork":
    """The network of a model that `require_bounded` accepts. It has the method `bound`."""
    return cast("BowNetwork | CNNNetwork", model.network)


def _over_others(bound: Callable[[int], torch.Tensor], row: int, y: int, r: int) -> Scores:
    """The bounds on one text's leads after `r` swaps, without that of its class `y` over itself."""
    return np.delete(bound(r)[row].cpu().numpy(), y)


class BoundedClassifier:
    """A `cnn` or `bow`, with a deterministic certificate over the whole of `table` (`thm-ibp`).

    There is no noise: calling this, or the model itself, gives the scores that are certified.
    """

    def __init__(self, model: "WordClassifier", table: SynonymTable) -> None:
        require_bounded(getattr(model, "kind", "this model"))
        self.model = model
        self.table = table
        self.classes = model.classes
        self._finder = SwapFinder(model, table)
        self._no_swaps = SwapFinder(model, SynonymTable({}))

    def __call__(self, texts: Sequence[str]) -> Scores:
        """An (n, classes) array of probabilities."""
        return self.model(texts)

    def score_copies(self, copies: Copies) -> Scores:
        return self.model.score_copies(copies)

    def predict(self, text: str) -> int:
        """The class, as an index into `model.classes`."""
        return int(self([text]).argmax())

    @torch.inference_mode()
    def _bounds(
        self, texts: Iterable[str], finder: SwapFinder
    ) -> Iterator[tuple[int, int, int, Leads]]:
        """For each text, by length: its number, its class, how many swaps it has, and its leads."""
        require_texts(texts)
        network = bounded_network(self.model).eval()
        found = [finder(Text(text)) for text in texts]
        order = sorted(range(len(found)), key=lambda i: len(found[i][0]))
        size = max(1, self.model.batch_size // len(self.model.classes))
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            swaps = finder.batch([found[i] for i in batch])
            y = network(swaps.ids).softmax(dim=1).argmax(dim=1)
            bound = cache(torch.inference_mode()(network.bound(swaps, y)))
            for row, (i, own) in enumerate(zip(batch, y.tolist(), strict=True)):
                yield i, own, len(found[i][1]), partial(_over_others, bound, row, own)

    def leads(
        self, texts: Iterable[str], *, max_swaps: int
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Each text's class, and a lower bound on its least lead after `max_swaps` swaps."""
        require_count(max_swaps=max_swaps, least=0)
        bounds = self._bounds(texts, self._finder if max_swaps else self._no_swaps)
        rows = sorted((i, y, leads(max_swaps).min()) for i, y, _, leads in bounds)
        return np.array([y for _, y, _ in rows], np.int64), np.array([lead for *_, lead in rows])

    def certify(self, text: str, *, max_swaps: int) -> Certificate:
        """The radius up to which the predicted class provably leads every other.

        The certificate's `lower_bound` bounds that class's probability within the radius.
        """
        return self.certify_all([text], max_swaps=max_swaps)[0]

    def certify_all(
        self, texts: Iterable[str], *, max_swaps: int, threshold: float = 0.0
    ) -> list[Certificate]:
        """Certify each text against up to `max_swaps` swaps. It is faster than one at a time.

        Within a radius above 0, the lead exceeds a positive `threshold`. With no threshold, a text
        that no swap can change has the whole radius, even in a tie.
        """
        require_count(max_swaps=max_swaps, least=0)
        require_non_negative(threshold=threshold)

        def can_fall(leads: Leads, r: int) -> bool:
            return not (leads(r) > threshold + LEAD).all()

        certificates: dict[int, Certificate] = {}
        for i, y, n_swaps, leads in self._bounds(texts, self._finder):
            radius = max_swaps
            if (n_swaps or threshold) and can_fall(leads, radius):
                smaller = range(1, min(max_swaps, n_swaps))
                radius = bisect_left(smaller, True, key=partial(can_fall, leads))
            probability = np.exp(-np.logaddexp.reduce([0, *-leads(radius)]))
            certificates[i] = Certificate(y, radius, float(probability), sound=True)
        return [certificates[i] for i in range(len(certificates))]
