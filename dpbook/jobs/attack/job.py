"""The `attack` job."""

from dpbook.jobs.attack.report import write_report
from dpbook.jobs.attack.rows import AttackJob
from dpbook.jobs.attack.settings import Settings
from dpbook.jobs.text.findings import require_floors
from dpbook.report import Report


def run(settings: Settings) -> Report:
    job = AttackJob(settings)
    job.announce("attack")
    report = write_report(job, job.attack(job.base_model(), so_far=write_report))
    report.announce(said=job.warnings)
    print(f"The report is {job.folder.path / 'report.html'}")
    require_floors(report.summary)
    return report
