"""Recorded runs: `book/results/NAME.csv`, with how it was made in `NAME.json` beside it."""

import os
import platform
import subprocess
from collections.abc import Mapping, Sized
from pathlib import Path

import pandas as pd

from dpbook.paths import RESULTS
from lib.runs.cache import digest
from lib.runs.files import write_text
from lib.runs.stored import Format

_FORMAT = Format("dpbook-result", public=True)


def _commit() -> str:
    command = ["git", "describe", "--always", "--abbrev=10", "--exclude=*"]
    commit = subprocess.run(command, cwd=RESULTS, capture_output=True, text=True).stdout.strip()
    changed = subprocess.run(
        ["git", "status", "--porcelain", "--", ":/lib", ":/dpbook", ":/notebooks"],
        cwd=RESULTS,
        capture_output=True,
    ).stdout
    return f"{commit or 'unknown'}{'-modified' if changed else ''}"


def _hardware() -> str:
    import torch

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, {gpu}"


def write_result(
    name: str, table: pd.DataFrame, *, parameters: Mapping[str, object], data: Mapping[str, Sized]
) -> None:
    """Record `table`. `parameters` holds the seed; `data` names each frame or array used."""
    about = {
        "parameters": dict(parameters),
        "data": {part: {"rows": len(rows), "hash": digest(rows)} for part, rows in data.items()},
        "commit": _commit(),
        "hardware": _hardware(),
    }
    write_text(RESULTS / f"{name}.csv", table.to_csv(index=False, float_format="%.6g"), public=True)
    _FORMAT.write(RESULTS / f"{name}.json", about)


def read_result(name: str) -> pd.DataFrame:
    """A recorded table. Its `attrs` hold the parameters, data hashes, commit and hardware."""
    table = pd.read_csv(RESULTS / f"{name}.csv")
    table.attrs = _FORMAT.read(RESULTS / f"{name}.json")
    return table


def result_caption(table: pd.DataFrame) -> str:
    """The sentence that labels a table from `read_result` as recorded."""
    about = table.attrs
    return (
        f"Recorded with the `{about['parameters']['profile']}` profile at commit "
        f"`{about['commit']}` ({about['hardware']})."
    )
