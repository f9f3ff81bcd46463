"""The `synthesize` job."""

from dpbook.jobs.synthesize.dry_run import rehearse
from dpbook.jobs.synthesize.fit import SynthesizeJob
from dpbook.jobs.synthesize.report import Findings
from dpbook.jobs.synthesize.settings import Settings
from dpbook.report import Report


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
    findings = Findings(job, generator, rows)
    report = findings.write()
    report.announce()
    print(f"The report, which is not for release, is {job.folder.path / 'report.html'}")
    print(findings.last_line())
    return report
