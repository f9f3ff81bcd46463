"""The `certify` job: for each text, how many words can change without changing its class."""

from collections.abc import Iterator

from dpbook.jobs.certify.reach import reach_warnings, table_reach
from dpbook.jobs.certify.report import write_report
from dpbook.jobs.certify.rows import CertifiedRow, Certifier
from dpbook.jobs.certify.settings import Settings
from dpbook.jobs.certify.summary import CertifySummary, summarise
from dpbook.jobs.certify.undefended import Undefended
from dpbook.jobs.text.findings import conclude
from dpbook.jobs.text.pipeline import as_begun, claim, computed_batches, make_plan
from dpbook.report import Report
from lib.runs.files import write_json
from lib.text.models.method import Sampled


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

    model = plan.model.load(method, folder)
    defended = plan.defence.defend(model, folder)
    undefended = Undefended(plan, model)
    certifier = Certifier(plan.rows, plan.model.classes, method, model, defended, settings.seed)

    def certified(numbers: list[int]) -> Iterator[CertifiedRow]:
        at_once = 1 if isinstance(method, Sampled) else settings.batch_size
        for rows in computed_batches(certifier, numbers, settings, at_once=at_once):
            # Asked now, so that a report of these rows needs nothing of a model that has gone down.
            undefended.predictions([row["row"] for row in rows])
            yield from rows

    def report(rows: list[CertifiedRow]) -> Report[CertifySummary]:
        n_failed = sum(bool(certifier.failure(row)) for row in rows)
        summary = summarise(plan, rows, reach, undefended, n_failed=n_failed)
        return write_report(plan, folder, summary, rows)

    numbers = plan.rows.index.tolist()
    rows = folder.fill(
        numbers, certified, label="Certifying", failure=certifier.failure, so_far=report
    )
    return conclude(report(rows), plan)
