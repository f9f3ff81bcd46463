"""The four jobs. Each is a package with a `Settings` in `settings.py`, and `run` in `job.py`.

`run` takes the settings, prints its progress and its verdict, writes `out_dir`, and returns the
report. The command and the job's notebook both call it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lib.settings import Settings

if TYPE_CHECKING:
    from dpbook.report import Report

JOBS = ("certify", "attack", "synthesize", "audit")


class BelowFloor(Exception):
    """A job wrote its outputs, and its result is under a floor that the user set."""


def settings_of(job: str) -> type[Settings]:
    return import_module(f"dpbook.jobs.{job}.settings").Settings


def run(job: str, **given: object) -> "Report | None":
    """Only the job that is run is imported, and only once its settings are good."""
    settings = settings_of(job)(**given)
    return import_module(f"dpbook.jobs.{job}.job").run(settings)
