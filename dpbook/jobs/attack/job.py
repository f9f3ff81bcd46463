"""The `attack` job: for each text, a search for a few changes of words that change its class."""

from dpbook.jobs.attack.report import write_report
from dpbook.jobs.attack.rows import AttackedRow, Attacker
from dpbook.jobs.attack.searches import make_search, with_search_defaults
from dpbook.jobs.attack.settings import ATTACKS, Settings
from dpbook.jobs.attack.summary import AttackSummary, summarise
from dpbook.jobs.text.findings import conclude
from dpbook.jobs.text.pipeline import as_begun, claim, make_plan
from dpbook.report import Report


def run(settings: Settings) -> Report[AttackSummary]:
    settings = with_search_defaults(as_begun(settings))
    plan = make_plan(settings, saved_guard=settings.guard)
    search = make_search(settings, plan)
    plan.warnings.extend(search.warnings)

    folder = claim(plan, "attack", inputs=search.identity)
    attacker = Attacker(plan, folder, search.attack, settings.query_budget)
    unit = ATTACKS[settings.attack].unit

    def report(rows: list[AttackedRow]) -> Report[AttackSummary]:
        n_failed = attacker.n_failed(rows)
        summary = summarise(plan, rows, unit, search.words_covered, n_failed=n_failed)
        return write_report(settings, plan, summary, rows)

    return conclude(report(attacker.fill(folder, so_far=report)), plan)
