"""`run.json`, by which a run claims its folder: what identifies the run, and what it has made."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lib.runs.stored import Format

FORMAT = Format("dpbook-run", version=2)
FILE = "run.json"


class Legacy(NamedTuple):
    """How a text run that an earlier release began differs from a new one. It resumes that way."""

    #: The parameters whose defaults were different, with those defaults.
    defaults: Mapping[str, object] = {}
    #: A guard held out a fifth of its rows for validation, however few those were.
    few_validation_rows: bool = False
    #: A guard's validation rows had all the copies of a text or none, and no text that was tested.
    validation_by_text: bool = False
    #: An attack tried no substitute with a symbol or a space, such as `g@@d`.
    plain_substitutes: bool = False
    #: A model that another run had trained on part of the file was tested on all of it.
    tests_training_rows: bool = False
    #: The attack `edits` had no first pass, and read no texts but those that it attacked.
    no_first_pass: bool = False


def _upgraded(old: dict[str, object]) -> dict[str, object]:
    """A text run's identity in version 1, as version 2 would have it."""
    early_stop = bool(old.get("early_stop"))  # version 1 had None for "off"
    defaults: dict[str, object] = {} if early_stop else {"early_stop": False}
    # The key "defaults" came with the radius that suits the texts, and the budget of `edits`.
    earliest = "defaults" not in old
    if earliest:
        defaults["max_swaps"] = 20
    if earliest and old["job"] == "attack" and old.get("query_budget") is None:
        defaults["query_budget"] = None
    legacy = Legacy(
        defaults,
        few_validation_rows=earliest,
        validation_by_text=True,
        plain_substitutes=not old.get("symbols"),
        tests_training_rows=not old.get("guard"),
        no_first_pass=True,
    )
    return old | {
        "early_stop": early_stop,
        "fine_tune": bool(old.get("fine_tune")),
        "guarded": old.get("max_accuracy_loss") is not None,
        "legacy": legacy._asdict(),
    }


def stored_identity(folder: Path) -> dict[str, Any] | None:
    """The parameters and hashes that identify the run in a folder, or None if there is none."""
    if not (folder / FILE).exists():
        return None
    claim = FORMAT.read(folder / FILE)
    identity = claim.get("identity", {})
    is_old_text_run = claim["format_version"] == 1 and identity.get("job") in ("certify", "attack")
    return _upgraded(identity) if is_old_text_run else identity


def legacy(folder: Path) -> Legacy:
    """What the run in a folder keeps from the release that began it. A new run keeps nothing."""
    return Legacy(**(stored_identity(folder) or {}).get("legacy", {}))


def pinned(folder: Path) -> dict[str, str]:
    """The hashes of what the run in a folder has made, such as its model."""
    return FORMAT.read(folder / FILE).get("pinned", {})
