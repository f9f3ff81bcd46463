"""What the book's three classifiers share: a vocabulary, a window, and a folder on disk."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from lib.errors import require_count, require_texts
from lib.runs.stored import Format, write_weights
from lib.text.synonyms import SynonymTable
from lib.text.words import Copies, Text, fold

Ids = NDArray[np.int64]

UNKNOWN = 0
PADDING = -1


def pad(rows: Sequence[Ids]) -> Ids:
    """Rows of word ids as one array. A row with no word reads as one unknown word."""
    ids = np.full((len(rows), max(1, *map(len, rows))), PADDING)
    ids[:, 0] = UNKNOWN
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row)] = row
    return ids


def word_counts(texts: Iterable[Text]) -> Counter[str]:
    return Counter(word for text in texts for word in text.folded)


class WordClassifier:
    """A function from strings to class probabilities, by way of one id a word."""

    kind: ClassVar[str]
    #: Words read, unless another number is asked for.
    usual_window: ClassVar[int] = 400
    #: Texts in a training step, epochs in a stage of training, and the gradient's clipping norm.
    batch_size: ClassVar[int] = 32
    epochs: ClassVar[int] = 2
    max_gradient: ClassVar[float | None] = None
    #: The precision of predictions. Training and the saved weights are in single precision.
    precision: ClassVar[torch.dtype] = torch.float64

    def __init__(self, vocabulary: Sequence[str], classes: Sequence[str], *, window: int) -> None:
        require_count(window=window)
        self.vocabulary = list(vocabulary)
        self.classes = list(classes)
        self.window = window
        self._id = {word: i for i, word in enumerate(self.vocabulary, start=UNKNOWN + 1)}
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = self._network().to(self._device, self.precision)

    def _network(self) -> Any:
        raise NotImplementedError

    @classmethod
    def _untrained(
        cls,
        texts: list[Text],
        classes: list[str],
        *,
        window: int,
        profile: str,
        table: SynonymTable | None,
    ) -> Self:
        raise NotImplementedError

    @classmethod
    def _least_epochs(cls, texts: list[str]) -> int:
        return cls.epochs

    def _options(self) -> dict[str, Any]:
        """The constructor's keyword arguments, for `model.json`."""
        return {"window": self.window}

    def ids(self, folded: Iterable[str]) -> Ids:
        return np.fromiter(map(self._id.get, folded, repeat(UNKNOWN)), np.int64)

    def locate(self, text: Text) -> tuple[Ids, Ids]:
        # The ids that the network reads, and the place among them of each word in the window.
        ids = self.ids(text.folded[: self.window])
        return ids, np.arange(len(ids))

    def encode(self, text: Text) -> Ids:
        return self.locate(text)[0]

    def encode_copies(self, copies: Copies) -> Ids:
        """One row of ids a copy. The window is cut after the noise, never before."""
        original, places = self.locate(copies.text)
        inside = int(np.searchsorted(copies.positions, self.window))
        # In a string, the brackets of [MASK] and [UNK] would fall between the words.
        put = self.ids(fold(word.strip("[]")) for word in copies.words)
        ids = np.tile(original, (len(copies), 1))
        ids[:, places[copies.positions[:inside]]] = put[copies.choices[:, :inside]]
        return ids

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def padded(self, rows: Sequence[Ids]) -> Tensor:
        return self.tensor(pad(rows))

    def logits(self, ids: Ids) -> Tensor:
        return self.network(self.tensor(ids))

    @torch.inference_mode()
    def _probabilities(self, ids: Ids) -> NDArray[np.float64]:
        self.network.eval()
        return self.logits(ids).cpu().double().softmax(dim=1).numpy()

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """An (n, classes) array of probabilities."""
        require_texts(texts)
        rows = [self.encode(Text(text)) for text in texts]
        order = np.argsort([len(row) for row in rows])
        result = np.empty((len(rows), len(self.classes)))
        for start in range(0, len(rows), 64):
            batch = order[start : start + 64]
            result[batch] = self._probabilities(pad([rows[i] for i in batch]))
        return result

    def score_copies(self, copies: Copies) -> NDArray[np.float64]:
        ids = self.encode_copies(copies)
        return self._probabilities(ids if ids.size else pad(list(ids)))

    def save(self, folder: str | Path) -> None:
        """Write `weights.safetensors` and then `model.json` into `folder`."""
        folder = Path(folder)
        state = self.network.state_dict()
        arrays = {name: value.to("cpu", torch.float32, copy=True) for name, value in state.items()}
        weights = safetensors.torch.save(arrays)
        write_weights(folder / "weights.safetensors", weights, about="model.json")
        about = {"classes": self.classes, **self._options(), "vocabulary": self.vocabulary}
        Format(f"dpbook-{self.kind}").write(folder / "model.json", about, indent=None)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read what `save` wrote."""
        folder = Path(folder)
        stored = Format(f"dpbook-{cls.kind}")
        with stored.opened(folder / "model.json", model=True) as about:
            options = {key: about[key] for key in ("window", "n_common", "pairs") if key in about}
            model = cls(about["vocabulary"], about["classes"], **options)
            weights = safetensors.torch.load_file(folder / "weights.safetensors")
            model.network.load_state_dict(weights)
        return model
