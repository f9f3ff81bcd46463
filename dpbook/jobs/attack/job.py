"""The `attack` job: for each text, a search for a few changes of words that change its class."""

from collections.abc import Iterator

from dpbook.jobs.attack.report import write_report
from dpbook.jobs.attack.rows import AttackedRow, Attacker
from dpbook.jobs.attack.searches import make_search, with_search_defaults
from dpbook.jobs.attack.settings import ATTACKS, Settings
from dpbook.jobs.attack.summary import AttackSummary, summarise
from dpbook.jobs.text.findings import conclude
from dpbook.jobs.text.pipeline import as_begun, claim, computed_batches, make_plan
from dpbook.report import Report


def run(settings: Settings) -> Report[AttackSummary]:
    settings = with_search_defaults(as_begun(settings))
    plan = make_plan(settings, saved_guard=settings.guard)
    search = make_search(settings, plan)
    plan.warnings.extend(search.warnings)

    folder = claim(plan, "attack", inputs=search.identity)
    model = plan.model.load(plan.method, folder)
    defended = plan.defence.defend(model, folder)
    attacker = Attacker(
        plan.rows,
        plan.model.classes,
        search.attack,
        model,
        defended,
        plan.method.max_swaps,
        settings,
    )

    def attacked(numbers: list[int]) -> Iterator[AttackedRow]:
        for rows in computed_batches(attacker, numbers, settings):
            yield from rows

    def report(rows: list[AttackedRow]) -> Report[AttackSummary]:
        n_failed = sum(bool(attacker.failure(row)) for row in rows)
        unit = ATTACKS[settings.attack].unit
        summary = summarise(plan, rows, unit, search.words_covered, n_failed=n_failed)
        return write_report(settings, plan, folder, summary, rows)

    numbers = plan.rows.index.tolist()
    rows = folder.fill(
        numbers, attacked, label="Attacking", failure=attacker.failure, so_far=report
    )
    return conclude(report(rows), plan)
