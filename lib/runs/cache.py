"""Slow results kept on disk under a key made of data, parameters and source code.

The cache is `DPBOOK_CACHE`, by default the user's cache folder. It is always safe to delete.
"""

import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

if TYPE_CHECKING:
    import pandas as pd

#: The folder that holds the packages `lib` and `dpbook`.
_ROOT = Path(__file__).parents[2]
#: Stands for source that cannot be read, so that no other process reuses what it computed.
_THIS_PROCESS = uuid.uuid4().hex


def _plain(value: object) -> object:
    """What stands for `value` in JSON."""
    if hasattr(value, "to_csv"):  # a frame; importing pandas would slow `dpbook help`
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


def digest(*parts: object) -> str:
    """A short hash of JSON values, arrays, frames and files.

    >>> digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1}) != digest({"a": 2, "b": 1})
    True
    """
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _package_hash(package: str) -> str:
    return digest(sorted((_ROOT / package).rglob("*.py")))


def _module_source(name: str) -> object:
    """A module's file or, for a notebook, every cell that has been run so far, in order."""
    names = getattr(sys.modules.get(name), "__dict__", {})
    if "_ih" in names:  # IPython's history of inputs
        return [cell for cell, _ in groupby(names["_ih"])]  # running a cell again adds nothing
    file = Path(names.get("__file__") or "")
    return file if file.is_file() else _THIS_PROCESS


def source_hash(code: Callable[..., object]) -> str:
    """A hash of the source that a function or a class may run.

    For one of `lib`, that is all of `lib`. For one of `dpbook`, it is both packages. So two
    notebooks that call the same function share its results. For any other, it is both packages
    and the file or notebook that defines it.
    """
    while isinstance(code, partial):
        code = code.func
    module = getattr(code, "__module__", None) or ""
    package = module.partition(".")[0]
    if package == "lib":
        return _package_hash("lib")
    own = None if package == "dpbook" else _module_source(module)
    return digest(_package_hash("lib"), _package_hash("dpbook"), own)


def cached_folder(
    name: str, key: object, build: Callable[[Path], object], *, by_source: bool = True
) -> Path:
    """The folder that `build` filled for this `key`. One process builds it while others wait.

    `key` holds the data and the parameters, and the `source_hash` of any function or class that
    `build` was handed by its caller. That of `build` itself is added here, unless `by_source` is
    false because the folder holds nothing that our code computed.
    """
    root = Path(os.environ.get("DPBOOK_CACHE") or user_cache_path("dpbook") / "cache")
    folder = root / f"{name}-{digest(key, source_hash(build) if by_source else None)}"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            unfinished = Path(f"{folder}.partial")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir(mode=0o700)  # a model keeps the words of its training texts
            build(unfinished)
            unfinished.rename(folder)
    return folder


def cached_frame(name: str, key: object, compute: Callable[[], "pd.DataFrame"]) -> "pd.DataFrame":
    """The frame that `compute` gave for this `key`. Cache each step and a killed sweep resumes."""

    def build(folder: Path) -> None:
        compute().to_parquet(folder / "frame.parquet")

    folder = cached_folder(name, [key, source_hash(compute)], build)
    import pandas as pd

    return pd.read_parquet(folder / "frame.parquet")
