"""The text jobs as the tests run them."""

import json
from pathlib import Path

import pandas as pd

from dpbook import jobs
from dpbook.jobs.text.pipeline import as_begun, make_plan


def plan(job, **given):
    """What the job would do. It trains nothing and writes nothing."""
    settings = as_begun(jobs.settings_of(job)(**given))
    return make_plan(settings, saved_guard=given.get("guard"))


def run(job, **given):
    """The job's rows as it saved them, and its summary."""
    summary = jobs.run(job, **given).summary
    lines = Path(given["out_dir"], "rows.jsonl").read_text(encoding="utf-8").splitlines()
    return pd.DataFrame(map(json.loads, lines)), summary
