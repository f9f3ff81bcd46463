"""The `certify` job: for each text, how many words can change without changing its class."""

from dpbook.jobs.certify.reach import reach_warnings, table_reach
from dpbook.jobs.certify.report import write_report
from dpbook.jobs.certify.rows import CertifiedRow, Certifier
from dpbook.jobs.certify.settings import Settings
from dpbook.jobs.certify.summary import CertifySummary, summarise
from dpbook.jobs.certify.undefended import Undefended
from dpbook.jobs.text.findings import conclude
from dpbook.jobs.text.pipeline import as_begun, claim, make_plan
from dpbook.report import Report
from lib.runs.files import write_json


def run(settings: Settings) -> Report[CertifySummary]:
    plan = make_plan(as_begun(settings))
    method = plan.method
    reach = table_reach(plan)
    plan.warnings.extend(reach_warnings(plan, reach))

    outputs = filter(None, ["covered_synonyms.json", method.saved_file()])
    folder = claim(plan, "certify", outputs=list(outputs))
    if method.listed_in():
        write_json(folder.path / "covered_synonyms.json", plan.covered, indent=None)
    method.save(folder.path)

    certifier = Certifier(plan, folder)
    undefended = Undefended(plan, certifier.model)

    def report(rows: list[CertifiedRow]) -> Report[CertifySummary]:
        summary = summarise(plan, rows, reach, undefended, n_failed=certifier.n_failed(rows))
        return write_report(plan, summary, rows)

    # The undefended model is asked as rows arrive, so a partial report survives the model's outage.
    rows = certifier.fill(folder, so_far=report, arrived=undefended.predictions)
    return conclude(report(rows), plan)
