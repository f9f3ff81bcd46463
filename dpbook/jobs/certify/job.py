"""The `certify` job."""

from dpbook.jobs.certify.report import write_report
from dpbook.jobs.certify.rows import CertifyJob
from dpbook.jobs.certify.settings import Settings
from dpbook.jobs.text.findings import require_floors
from dpbook.report import Report


def run(settings: Settings) -> Report:
    job = CertifyJob(settings)
    job.announce("certify")
    report = write_report(job, job.certify(job.base_model(), so_far=write_report))
    report.announce(said=job.warnings)
    print(f"The report is {job.folder.path / 'report.html'}")
    require_floors(report.summary)
    return report
