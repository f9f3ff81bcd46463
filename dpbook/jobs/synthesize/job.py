"""The `synthesize` job."""

from itertools import groupby

from dpbook.jobs.synthesize.dry_run import rehearse
from dpbook.jobs.synthesize.fit import SynthesizeJob
from dpbook.jobs.synthesize.report import Findings
from dpbook.jobs.synthesize.settings import Settings
from dpbook.printable import printable
from dpbook.report import Report
from lib.synth.tables.generator import Estimate


def _answers(estimates: list[Estimate]) -> str:
    lines = []
    for analysis, group in groupby(estimates, key=lambda row: row["analysis"]):
        rows = list(group)
        scale = next((f" ({row['scale']})" for row in rows if "scale" in row), "")
        lines.append(analysis + scale)
        for row in rows:
            answer = row["note"] or "{estimate:.4g} ({low:.4g} to {high:.4g})".format_map(row)
            lines.append(f"  {row['term']}: {answer}")
    lines.append(
        "These estimates and 95% intervals are in release/estimates.csv. Quote them: the same "
        "regression on synthetic.csv only comes near them, and its intervals are too narrow."
    )
    return printable("\n".join(lines))


def run(settings: Settings) -> Report | None:
    """A dry run has no report."""
    if settings.dry_run:
        print(rehearse(settings))
        return None
    job = SynthesizeJob(settings)
    if job.table is not None:
        print(f"The column names are taken as public: {list(job.table)}", flush=True)
    generator, rows = job.run()
    if job.resumed:
        print("Resumed: the noisy answers of the earlier run were reused.")
    if generator.facts["estimates"]:
        print(_answers(generator.facts["estimates"]))
    findings = Findings(job, generator, rows)
    report = findings.write()
    report.announce()
    print(f"The report, which is not for release, is {job.folder.path / 'report.html'}")
    print(findings.last_line())
    return report
