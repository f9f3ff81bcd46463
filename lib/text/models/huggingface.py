"""A Hugging Face classifier as a function of strings, and its fine-tuning on a noise."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from lib.errors import InputError, require_count, require_texts
from lib.runs.cache import digest
from lib.text.classifiers import Scores
from lib.text.masking import MASK
from lib.text.models.descent import descend, seeded
from lib.text.models.pretrained import load_pretrained
from lib.text.outputs import head_classes, require_classifier
from lib.text.smoothing import Sampler
from lib.text.words import UNKNOWN_WORD, Text

if TYPE_CHECKING:
    from transformers import BatchEncoding

BATCH_SIZE = 16


class HuggingFaceClassifier:
    """A sequence classifier, by name or folder, as a function from strings to probabilities.

    Its columns follow `classes`, the model's own labels. A model with no trained head is refused,
    unless `new_head` says that it will be fine-tuned. It reads the first `window` tokens, and runs
    on CUDA where there is one.

    As in transformers' pipeline, a multi-label head takes a sigmoid of each logit, and its answer
    is the top label. A single logit with sigmoid p gives two columns, 1 - p and p.
    """

    def __init__(self, name: str | Path, *, new_head: bool = False) -> None:
        self.__name__ = str(name)
        with seeded(0):
            self.network, self.tokenizer = load_pretrained(
                str(name), "ForSequenceClassification", new_head=new_head
            )
        config = self.network.config
        if not new_head:
            require_classifier(config, str(name))
        self.classes = head_classes(config)
        # A tokenizer that was saved with no limit reports a huge one. Some models keep 2 places.
        self.window = self.tokenizer.model_max_length
        # XLNet has no limit of its own, and says -1.
        places = max(getattr(config, "max_position_embeddings", 0), 0) or 512
        if self.window > places:
            self.window = places - 2

    def _tokens(self, texts: Sequence[str], **options: object) -> "BatchEncoding":
        unknown = self.tokenizer.unk_token or UNKNOWN_WORD
        mask = self.tokenizer.mask_token or unknown
        # A tokenizer that adds no tokens of its own would make nothing of an empty text.
        empty = "" if self.tokenizer.num_special_tokens_to_add() else unknown
        spelt = [text.replace(UNKNOWN_WORD, unknown).replace(MASK, mask) or empty for text in texts]
        return self.tokenizer(spelt, truncation=True, max_length=self.window, **options)

    def _logits(self, texts: Sequence[str]) -> torch.Tensor:
        pads = (self.network.config.pad_token_id, self.tokenizer.pad_token_id)
        if len(texts) > 1 and None in pads:
            return torch.cat([self._logits([text]) for text in texts])
        # XLNet reads its answer off the last token, which must not be padding.
        last = getattr(self.network.config, "summary_type", "") == "last"
        padding = {"padding": len(texts) > 1, "padding_side": "left" if last else "right"}
        batch = self._tokens(texts, return_tensors="pt", **padding)
        return self.network(**batch.to(self.network.device)).logits

    @property
    def dpbook_multi_label(self) -> bool:
        """Tells `scores` that the rows are probabilities, though they do not add up to 1."""
        return self.network.config.problem_type == "multi_label_classification"

    def _probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        if logits.shape[1] == 1:
            return torch.hstack([-logits, logits]).sigmoid()
        return logits.sigmoid() if self.dpbook_multi_label else logits.softmax(dim=1)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Scores:
        """An (n, classes) array of probabilities."""
        require_texts(texts)
        self.network.eval()
        result = np.empty((len(texts), len(self.classes)))
        # Only texts of one length share a batch, since some architectures read their padding.
        lengths = np.array(
            [len(ids) for ids in self._tokens(texts)["input_ids"]] if len(texts) else []
        )
        for alike in (np.flatnonzero(lengths == length) for length in set(lengths)):
            for batch in np.array_split(alike, math.ceil(len(alike) / BATCH_SIZE)):
                logits = self._logits([texts[i] for i in batch])
                result[batch] = self._probabilities(logits.cpu().double())
        return result

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer(text, verbose=False)["input_ids"])

    def fingerprint(self) -> str:
        weights = [w.cpu().float().numpy() for w in self.network.state_dict().values()]
        return digest(weights, self.tokenizer.get_vocab(), self.window)

    def _relabel(self, classes: list[str]) -> None:
        """Rename the columns. The last layer starts afresh if their number changes."""
        config = self.network.config
        old = self.network.state_dict()
        n_logits = config.num_labels
        config.id2label = dict(enumerate(classes))
        config.problem_type = None
        config.label2id = {label: i for i, label in enumerate(classes)}
        if len(classes) != n_logits:
            self.network = type(self.network)(config).to(self.network.device)
            shapes = {name: value.shape for name, value in self.network.state_dict().items()}
            kept = {name: value for name, value in old.items() if value.shape == shapes[name]}
            self.network.load_state_dict(kept, strict=False)
        self.classes = classes

    def fine_tune(
        self,
        texts: Iterable[str],
        labels: Iterable[object],
        *,
        classes: Sequence[str] | None = None,
        noise: Sampler | None = None,
        epochs: int = 2,
        learning_rate: float = 5e-5,
        seed: int = 0,
    ) -> None:
        """Train every weight in place, on one fresh noisy copy of each text in each epoch.

        `classes` renames the columns first, in order, and may change their number.
        """
        require_count(epochs=epochs, least=0)
        strings = list(texts)
        names = [str(label) for label in labels]
        classes = list(classes or self.classes)
        if not strings or len(strings) != len(names) or not set(names) <= set(classes):
            raise InputError(f"Each text needs one label, from {classes[:10]}.")
        targets = torch.tensor(list(map(classes.index, names)), device=self.network.device)
        rng = np.random.default_rng(seed)
        n_batches = math.ceil(len(strings) / BATCH_SIZE)

        def losses() -> Iterator[torch.Tensor]:
            for _ in range(epochs):
                for batch in np.array_split(rng.permutation(len(strings)), n_batches):
                    copies = [strings[i] for i in batch]
                    if noise:
                        copies = [noise.sample(Text(t), 1, rng).strings()[0] for t in copies]
                    yield cross_entropy(self._logits(copies), targets[batch])

        with seeded(seed):
            self._relabel(classes)
            optimiser = torch.optim.AdamW(self.network.train().parameters(), lr=learning_rate)
            steps = epochs * n_batches
            descend(losses(), [optimiser], steps=steps, title="Fine-tuning", max_gradient=1.0)

    def save(self, folder: str | Path) -> None:
        """Write a Hugging Face folder, with safetensors weights."""
        self.tokenizer.save_pretrained(folder)
        self.network.save_pretrained(folder)
