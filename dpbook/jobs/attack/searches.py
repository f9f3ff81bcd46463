"""The search that an `attack` run makes, built from its settings."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import regex

from dpbook.jobs.attack.settings import ATTACKS, Settings
from dpbook.jobs.text.corpus import sample_rows, usable_rows
from dpbook.jobs.text.defences import SavedGuard
from dpbook.jobs.text.findings import few_swaps, links_left_out
from dpbook.jobs.text.pipeline import RunPlan
from lib.errors import InputError
from lib.runs.cache import digest
from lib.runs.claim import legacy
from lib.text.attacks.edits import PREPARING_QUERIES, EditAttack
from lib.text.attacks.genetic import Genetic
from lib.text.attacks.language import Entities, unit_vectors
from lib.text.attacks.pwws import PWWS
from lib.text.attacks.searches import Attack
from lib.text.attacks.textfooler import TextFooler
from lib.text.attacks.victim import Randomised
from lib.text.classifiers import Model
from lib.text.models.imported import Imported
from lib.text.models.method import Sampled
from lib.text.models.saved import names_code
from lib.text.words import Substitutes, Text, is_word

#: Enough for `edits` to end its search on scores in a text of 1,250 words.
EDIT_QUERIES = 5000
#: A query of a defence that draws noise costs several calls of the model, so they are rationed.
SAMPLED_QUERIES = 2000
#: The words that may be appended to a text of the class `flag`.
USUAL_PADDING = 200
#: Texts that PWWS learns its names from. With more it finds rarer names, and starts later.
ENTITY_ROWS = 500
#: The most texts from which `edits` takes words. They need not be among those attacked.
TEXTS_READ = 2000
#: The most of the texts' own words that `edits` may bring in, if they are not English.
OWN_WORDS = 20_000
#: In these scripts, a run of letters is a whole phrase. So it brings in single characters.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")


class ChosenAttack(NamedTuple):
    attack: Attack
    #: Hashes of all that it reads beside its settings, which a resumed run must find unchanged.
    identity: dict[str, object]
    #: The share of the texts' words that it can swap. None if it is not held to the table.
    words_covered: float | None
    warnings: list[str]


def with_search_defaults(settings: Settings) -> Settings:
    """Fill in the defaults that depend on the attack and the defence."""
    budget = EDIT_QUERIES if settings.attack == "edits" else None
    defaults = {
        "query_budget": SAMPLED_QUERIES if issubclass(settings.method_class(), Sampled) else budget,
        "pos_filter": settings.synonyms == "wordnet" and settings.attack in ("pwws", "textfooler"),
        "max_padding": USUAL_PADDING if settings.flag and not settings.covered_only else None,
    }
    unset = defaults.keys() - settings.model_fields_set
    return settings.model_copy(update={name: defaults[name] for name in unset})


def make_search(settings: Settings, plan: RunPlan) -> ChosenAttack:
    table = plan.method.table
    substitutes: Substitutes = table
    if settings.covered_only:
        _require_same_table(plan)
        substitutes = plan.method.covered
    symbols = not settings.covered_only and not legacy(settings.folder).plain_substitutes
    attack, identity = _attack(settings, plan, substitutes, symbols=symbols)

    links = {word: others for word in sorted(set(plan.words)) if (others := substitutes(word))}
    with_symbols = sorted(link for link in table.left_out if symbols and is_word(link[0]))
    identity |= {"links": digest(links), "symbols": digest(with_symbols) if with_symbols else None}
    words_covered = None
    if ATTACKS[settings.attack].unit == "swaps" and not plan.parameters["entity_model"]:
        words_covered = plan.share_of_words({*links, *dict(with_symbols)})
    warnings = links_left_out(sorted({*table.left_out} - {*with_symbols}), "not tried")
    return ChosenAttack(attack, identity, words_covered, warnings + few_swaps(words_covered))


def _attack(
    settings: Settings, plan: RunPlan, table: Substitutes, *, symbols: bool
) -> tuple[Attack, dict[str, object]]:
    """The attack, and what identifies the tagger or the encoder that it uses."""
    shared = {"pos_filter": bool(settings.pos_filter), "symbols": symbols}
    if settings.attack == "pwws":
        tagger, name = _open(settings.entity_model, "EntityTagger")
        entities = _entities(tagger, plan) if tagger else None
        return PWWS(table, retry=settings.retry, entities=entities, **shared), {
            "entity_model": name
        }
    if settings.attack == "textfooler":
        encoder, name = _open(settings.encoder, "SentenceEncoder")
        attack = TextFooler(
            table, encoder=encoder, min_similarity=settings.min_similarity, **shared
        )
        return attack, {"encoder": name}
    if settings.attack == "genetic":
        sizes = settings.model_dump(include={"population", "generations"})
        return Genetic(table, **sizes, **shared), {}
    read = _texts_read(plan)
    edits = EditAttack(table, words=_foreign_words(plan, read), **shared)
    return edits, {"texts_read": digest(read) if read else None}


def _texts_read(plan: RunPlan) -> list[str]:
    """Texts of every class, whose words `edits` may bring in."""
    return [] if legacy(plan.settings.folder).no_first_pass else plan.padding.texts(TEXTS_READ)


def prepare(attack: Attack, plan: RunPlan, model: Model | Randomised, budget: int | None) -> Attack:
    """Let `edits` learn the model's strongest words, for no more than all the rows' `budget`.

    That is done once, before any row. So no row depends on the workers, or on the rows before it.
    """
    if not (isinstance(attack, EditAttack) and (texts := _texts_read(plan))):
        return attack
    budget = (
        PREPARING_QUERIES if budget is None else min(budget * len(plan.rows), PREPARING_QUERIES)
    )
    try:
        return attack.prepared(
            model, texts, query_budget=budget, batch_size=plan.settings.batch_size
        )
    except InputError as error:
        plan.warnings.append(
            f"The model failed on texts of one word, so the search is slower and weaker. {error}"
        )
        return attack


def _require_same_table(plan: RunPlan) -> None:
    guard = plan.defence
    if not isinstance(guard, SavedGuard) or not plan.method.listed_in():
        return
    if guard.table.fingerprint() != plan.method.table.fingerprint():
        raise InputError("covered_only needs the synonyms that the guard's own run used.")


def _open(spec: str | None, wrapper: str) -> tuple[Callable | None, str | None]:
    """The function that `spec` names, and what identifies it. A hub model goes in `wrapper`."""
    if spec is None:
        return None, None
    if names_code(spec):
        imported = Imported(spec)
        return imported, imported.fingerprint()
    from lib.text.models import pretrained

    return getattr(pretrained, wrapper)(spec), spec


def _entities(tagger: Callable, plan: RunPlan) -> Entities:
    classes = plan.model.classes
    rows = usable_rows(plan.trained.train if plan.trained else plan.rows)
    rows = sample_rows(
        rows[rows["label"].isin(classes)], limit=ENTITY_ROWS, seed=plan.settings.seed
    )
    return Entities(tagger, rows["text"], map(classes.index, rows["label"]))


def _foreign_words(plan: RunPlan, read: list[str]) -> list[str] | None:
    """The texts' own words, commonest first, unless most of them are English."""
    if plan.share_of_words(unit_vectors()) > 0.5:
        return None
    seen = plan.words + [word for text in read for word in Text(text).folded]
    words = (piece for word in seen for piece in _UNSPACED.findall(word) or [word])
    return [word for word, _ in Counter(words).most_common(OWN_WORDS)]
