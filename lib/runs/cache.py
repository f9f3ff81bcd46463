"""Slow results kept on disk under a key made of data, parameters and code.

The cache is `DPBOOK_CACHE`, by default the user's cache folder. It is always safe to delete.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from platformdirs import user_cache_path

from lib.runs.code import code_key


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_csv(index=False)
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return value.tolist()
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    raise TypeError(f"a {type(value).__name__} cannot be part of a key")


def digest(*parts: Any) -> str:
    """A short hash of JSON values, arrays, frames and files.

    >>> digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1}) != digest({"a": 2, "b": 1})
    True
    """
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def cached_folder(name: str, key: Any, build: Callable[[Path], object]) -> Path:
    """The folder that `build` filled for this `key`. One process builds it while others wait.

    `key` holds the data and the parameters. The code that `build` can reach is added here.
    """
    root = Path(os.environ.get("DPBOOK_CACHE") or user_cache_path("dpbook") / "cache")
    folder = root / f"{name}-{digest(key, code_key(build))}"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(mode=0o700)  # a model keeps the words of its training texts
            build(partial)
            partial.rename(folder)
    return folder


def cached_frame(name: str, key: Any, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """The frame that `compute` gave for this `key`. Cache each step and a killed sweep resumes."""
    folder = cached_folder(name, key, lambda folder: compute().to_parquet(folder / "frame.parquet"))
    return pd.read_parquet(folder / "frame.parquet")
