"""`run.json`, by which a run claims its folder: what identifies the run, and what it has made."""

from pathlib import Path
from typing import Any

from lib.runs.stored import Format

FORMAT = Format("dpbook-run")
FILE = "run.json"


def stored_identity(folder: Path) -> dict[str, Any] | None:
    """What identifies the run in a folder, or None if there is none."""
    return FORMAT.read(folder / FILE).get("identity", {}) if (folder / FILE).exists() else None


def pinned(folder: Path) -> dict[str, str]:
    """The hashes of what the run in a folder has made, such as its model."""
    return FORMAT.read(folder / FILE).get("pinned", {})
