"""The `audit` job."""

from dpbook.jobs.audit.inputs import AuditJob
from dpbook.jobs.audit.report import write_report
from dpbook.jobs.audit.settings import Settings
from dpbook.jobs.audit.summary import AuditSummary
from dpbook.report import Report


def run(settings: Settings) -> Report[AuditSummary]:
    job = AuditJob(settings)
    sizes = [len(table) for table in job.tables]
    print("Auditing {:,} members, {:,} non-members and {:,} synthetic rows.".format(*sizes))
    for warning in job.warnings:
        print(f"Warning: {warning}")
    report = write_report(job, job.attack())
    report.announce(said=job.warnings)
    print(f"The report, which is not for release, is {job.folder.path / 'report.html'}")
    return report
