"""Hugging Face models, by name or folder. Only safetensors weights are read, and no code is run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from lib.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_SAVE_TOKENIZER = "Save its tokenizer beside it, with tokenizer.save_pretrained(folder)."


def require_vocabulary(tokenizer: "PreTrainedTokenizerBase", name: str) -> None:
    """Given no files, transformers makes a tokenizer of special tokens and at most a space."""
    special = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    if len(tokenizer.get_vocab().keys() - special) < 2:
        raise InputError(
            f"The Hugging Face model {name} has no tokenizer files, so it would read every word "
            f"as unknown. {_SAVE_TOKENIZER}"
        )


def _in_short(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".")


def load_pretrained(name: str, head: str, *, new_head: bool = False) -> tuple[Any, Any]:
    """The model that `AutoModel{head}` reads, and its tokenizer. Their types vary with `name`."""
    try:
        import transformers
    except ImportError:
        raise InputError(
            f"The model {name} needs transformers: pip install 'dpbook[huggingface]'"
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # On Windows, a Path would turn the slash in a hub name into a backslash.
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    # A config, an index of shards or an adapter can each name a pickle, whatever is asked for here.
    no_pickle = patch("torch.load", side_effect=ValueError("its weights are not safetensors."))
    # Otherwise transformers asks the hub to convert a model that has no safetensors.
    no_request = patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1")
    try:
        with no_pickle, no_request:
            model, about = getattr(transformers, f"AutoModel{head}").from_pretrained(
                source, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
    except (OSError, ValueError, SafetensorError) as error:
        reason = _in_short(error)
        raise InputError(f"Cannot load the Hugging Face model {name}: {reason}.") from None
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError, TypeError, ImportError) as error:  # by the family of the model
        raise InputError(
            f"Cannot load the tokenizer of the Hugging Face model {name}: {_in_short(error)}. "
            f"Are its files missing? {_SAVE_TOKENIZER}"
        ) from None
    require_vocabulary(tokenizer, name)
    if head and not new_head and about["missing_keys"]:
        raise InputError(f"The Hugging Face model {name} has no trained head for this task.")
    return model.float().eval().to("cuda" if torch.cuda.is_available() else "cpu"), tokenizer


class EntityTagger:
    """A token classifier, such as `dslim/bert-base-NER`, as the tagger of `Entities`."""

    def __init__(self, name: str) -> None:
        model, tokenizer = load_pretrained(name, "ForTokenClassification")
        from transformers import pipeline

        self._tag = pipeline(
            "token-classification",
            model,
            tokenizer=tokenizer,
            aggregation_strategy="first",
            stride=16,  # a long text is read in parts that overlap by this many tokens
        )

    def __call__(self, text: str) -> list[tuple[int, int, str]]:
        return [(int(e["start"]), int(e["end"]), e["entity_group"]) for e in self._tag(text)]


class SentenceEncoder:
    """The mean of a model's token states, as `sentence-transformers/all-MiniLM-L6-v2` is used."""

    def __init__(self, name: str) -> None:
        self._model, self._tokenizer = load_pretrained(name, "")

    @torch.inference_mode()
    def __call__(self, texts: list[str]) -> NDArray[np.float32]:
        batch = self._tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        states = self._model(**batch.to(self._model.device)).last_hidden_state
        present = batch["attention_mask"][:, :, None]
        return ((states * present).sum(dim=1) / present.sum(dim=1)).float().cpu().numpy()
