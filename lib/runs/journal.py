"""A private file of questions and answers, one to a line, that a killed run can read again."""

import json
import os
from pathlib import Path
from typing import Any

from lib.errors import InputError

#: The first question. Its version rises whenever a run would ask other questions after it.
HEADER = {"format": "dpbook-journal", "format_version": 3}


def read_journal(path: Path) -> list[dict]:
    """The complete lines. An unfinished last one was never returned to anyone, and is cut off."""
    content = path.read_bytes() if path.exists() else b""
    complete = content[: content.rfind(b"\n") + 1]
    try:
        lines = [json.loads(line) for line in complete.splitlines()]
        lines = [{key: line[key] for key in ("question", "answer")} for line in lines]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, so this run cannot resume.") from None
    if complete != content:
        os.truncate(path, len(complete))
    return lines


def set_aside_if_outdated(path: Path) -> bool:
    """Rename a journal of an earlier release, whose questions are no longer asked."""
    first = next((line["question"] for line in read_journal(path)), None)
    outdated = isinstance(first, dict) and first.get("format_version") in (1, 2)
    if outdated:
        path.replace(path.with_name(f"{path.name}.old"))
    return outdated


def append_answer(path: Path, question: dict, answer: Any) -> None:
    """Add a line, and return once it is on disk. Only its owner may read the file."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    with os.fdopen(os.open(path, flags, 0o600), "w", encoding="ascii") as file:
        file.write(json.dumps({"question": question, "answer": answer}) + "\n")
        file.flush()
        os.fsync(file.fileno())
