"""The search over any edits, and what every attack does with substitutes that are not one word."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk import edit_distance

from lib.errors import InputError
from lib.text import (
    PWWS,
    BagOfWordsClassifier,
    BoundedClassifier,
    ExponentialNoise,
    Genetic,
    SmoothedClassifier,
    SynonymClasses,
    SynonymTable,
    Text,
    TextFooler,
)
from lib.text.attacks.edits import EditAttack
from lib.text.attacks.language import word_similarity
from lib.text.attacks.victim import (
    ABSTAINED,
    NO_SCORES,
    NOTHING_TO_TRY,
    OUT_OF_QUERIES,
    SEARCH_ENDED,
    Victim,
)
from lib.text.models.votes import VoteModel
from lib.text.smoothing import FixedDraws
from lib.text.vote import FULL

every_attack = pytest.mark.parametrize(
    "make",
    [
        lambda table, **options: PWWS(table, pos_filter=False, **options),
        lambda table, **options: TextFooler(table, pos_filter=False, **options),
        lambda table, **options: Genetic(table, population=4, generations=2, **options),
        lambda table, **options: EditAttack(table, words=[], **options),
    ],
    ids=["pwws", "textfooler", "genetic", "edits"],
)


def linear(bias=0.0, **weights):
    """Class 1 leads by the sum of the words' weights."""
    return lambda texts: [
        [-9, bias - 9 + sum(weights.get(word, 0) for word in Text(text).folded)] for text in texts
    ]


def bag(**weights):
    """The same as a model that reads ids, with a bias of -0.5."""
    model = BagOfWordsClassifier(list(weights), ["0", "1"], window=50)
    model.network.single.data[1:, 1] = torch.tensor(list(weights.values()))
    model.network.bias.data[1] = -0.5
    return model


def distance(first, second):
    return edit_distance(Text(first).folded, Text(second).folded)


awkward = st.text("aAsie -'’@.\u0301ßİ好7\n", max_size=14)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(awkward, st.lists(awkward, max_size=3), st.integers(1, 4), st.integers(0, 99))
def test_no_text_asked_about_is_further_than_the_budget(text, others, budget, seed):
    asked = []

    def model(texts):
        # Any change tends to help the attacker, so the search spends all that it may.
        asked.extend(texts)
        noise = [np.random.default_rng([seed, *map(ord, t)]).random() for t in texts]
        return [[-1, 50 - distance(text, t) - n] for t, n in zip(texts, noise, strict=True)]

    table = SynonymTable(dict.fromkeys(Text(text).words, others))
    # The search on labels asks about texts beyond the budget, on purpose.
    search = EditAttack(table, words=others, thorough=False)
    if seed % 2:
        search = search.prepared(model, [])
        asked.clear()
    result = search.attack(model, text, 1, max_swaps=budget)
    assert max(distance(text, each) for each in asked) <= budget
    assert distance(text, result.perturbed_text) <= result.word_edits <= budget
    for offset, old, new in reversed(result.edits):
        text = text[:offset] + new + text[offset + len(old) :]
    assert text == result.perturbed_text


@pytest.mark.parametrize("seed", range(20))
def test_it_does_the_most_harm_possible_to_a_sum_of_weights(seed):
    rng = np.random.default_rng(seed)
    weights = dict(zip("abcdefgh", rng.normal(size=8) / 2, strict=True))
    words = rng.choice(list(weights), rng.integers(1, 7))
    model = linear(15, **weights)
    budget = 1 + seed % 5
    # Each edit puts in the worst word, and takes out a helpful one while there are any.
    helpful = sorted((max(weights[word], 0) for word in words), reverse=True)
    most = sum(helpful[:budget]) - budget * min(0, *weights.values())
    found = EditAttack(words=list(weights)).attack(model, " ".join(words), 1, max_swaps=budget)
    before, after = np.array(model([" ".join(words), found.perturbed_text]))[:, 1]
    assert before - after == pytest.approx(most)
    assert (found.stop_reason, found.inconclusive) == (SEARCH_ENDED, False)


@pytest.mark.parametrize(
    "fooling", ["A Greeat film", "A Gr347 film", "A Grеаt film", "A  film", "A Great zzz film"]
)
def test_each_kind_of_edit_is_tried(fooling):
    def model(texts):
        return [[-1, -2 if text == fooling else 1 + ("Great" in text)] for text in texts]

    found = EditAttack(words=["zzz"]).attack(model, "A Great film", 1, max_swaps=1)
    assert (found.result_type, found.perturbed_text) == ("Successful", fooling)


def test_glove_leads_it_to_a_harmful_word_with_few_probes():
    def model(texts):
        harm = [word_similarity("awful", Text(text).folded).sum() for text in texts]
        return [[each - 9, -1] for each in harm]

    found = EditAttack(thorough=False).attack(model, "film", 1, max_swaps=1)
    assert found.perturbed_text.endswith("awful") and found.num_queries < 500


def test_a_model_that_counts_a_word_once_gets_different_words():
    def model(texts):
        return [[-1, 2.5 - len(set(text.split()) & set("vwxyz"))] for text in texts]

    found = EditAttack(words=list("tuvwxyz")).attack(model, "a", 1, max_swaps=4)
    assert found.result_type == "Successful"


@pytest.mark.parametrize("budget", [0, 1, 7, 60])
def test_a_short_query_budget_is_kept_and_makes_a_failure_inconclusive(budget):
    found = EditAttack(words=["x"]).attack(linear(99, a=1), "a " * 30, 1, query_budget=budget)
    assert (found.result_type, found.stop_reason) == ("Failed", OUT_OF_QUERIES)
    assert found.inconclusive and found.num_queries <= budget


@every_attack
def test_a_text_with_nothing_to_try_is_inconclusive(make):
    found = make(SynonymTable({"a": ["b"]})).attack(linear(1), "?!", 1)
    assert found.stop_reason == NOTHING_TO_TRY and found.inconclusive


def test_so_is_one_whose_substitutes_are_all_barred():
    def encoder(phrases):
        return [[1, 9 * ("b" in phrase)] for phrase in phrases]

    attack = TextFooler(SynonymTable({"a": ["b"]}), pos_filter=False, encoder=encoder)
    assert attack.attack(linear(a=1), "a", 1).stop_reason == NOTHING_TO_TRY


@every_attack
@pytest.mark.parametrize("substitute", ["g@@d", "g d"])
def test_a_substitute_with_symbols_is_tried_and_lies_outside_the_certificate(make, substitute):
    table = SynonymTable({"good": ["fine", substitute]})
    bounded = BoundedClassifier(bag(good=1, fine=1, g=-9, d=-9, film=3), table)
    assert bounded.certify("Good film", max_swaps=2).radius == 2
    found = make(table).attack(bounded, "Good film", 1, max_swaps=2, rng=0)
    assert found.result_type == "Successful" and not found.within(table)
    assert (found.perturbed_text, found.word_edits) == (f"{substitute.capitalize()} film", 2)
    if not isinstance(make(table), EditAttack):
        held = make(table, symbols=False).attack(bounded, "Good film", 1, max_swaps=2, rng=0)
        assert held.result_type == "Failed" and held.within(table)


def test_the_part_of_speech_filter_keeps_such_substitutes():
    assert PWWS(SynonymTable({"good": ["g@@d"]})).candidates(Text("good"), 0) == {0: ["g@@d"]}


def test_a_search_sees_the_scores_of_the_strings_when_words_are_added_or_lost():
    model = bag(a=1, b=2, c=4)
    many = [{0: "b c"}, {1: ""}, {0: "c@c", 1: "a"}]
    wanted = model(["b c b", "a ", "c@c a"])
    # At this epsilon the noise never moves a word.
    noise = ExponentialNoise(SynonymClasses([["a", "b"]]), epsilon=100)
    for served in (
        model,
        SmoothedClassifier(model, noise),
        FixedDraws(model, noise, seed=0, batch_size=2),
    ):
        victim = Victim(served, "a b", 1, max_swaps=9, query_budget=None, batch_size=2, rng=0)
        assert victim.ask(many) == pytest.approx(wanted)


def test_a_typo_breaks_a_text_that_exponential_certifies():
    noise = ExponentialNoise(SynonymClasses([["good", "fine"]]), epsilon=0.1)
    smoothed = SmoothedClassifier(bag(good=1, fine=1), noise, n_samples=200)
    assert smoothed.certify("good film", max_swaps=1, rng=0).radius == 1
    found = EditAttack(words=[]).attack(smoothed, "good film", 1, max_swaps=1, rng=0)
    assert found.result_type == "Successful" and not found.within(noise.classes)


def test_it_never_breaks_word_votes_inside_their_radius_and_often_just_outside():
    rng = np.random.default_rng(0)
    words = list("abcdefgh")
    attack = EditAttack(SynonymTable({word: ["h@h", "h h h"] for word in words}), words=words)
    broken = []
    for _ in range(30):
        points = np.column_stack([[*rng.integers(0, 2 * FULL, 7), -FULL], np.zeros(8, int)])
        model = VoteModel(words, points, ["0", "1"], [0, 0])
        text = " ".join(rng.choice(words[:7], 8))
        radius = model.certify(text, max_swaps=9).radius
        assert attack.attack(model, text, 0, max_swaps=radius).result_type == "Failed"
        broken.append(attack.attack(model, text, 0, max_swaps=radius + 1).perturbed_output == 1)
    assert np.mean(broken) > 0.8


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="not one string"):
        EditAttack(words="awful")
    with pytest.raises(InputError, match="the limit is 10,000"):
        Genetic(SynonymTable({}), population=10**10)


@pytest.mark.parametrize("words", [[], ["awful", "plot", "film"]])
@pytest.mark.parametrize(
    "text", ["good", "good, GOOD!", "a good good plot, a good--good good cast"]
)
@pytest.mark.parametrize("max_swaps", [1, 2, 3, 5])
def test_on_labels_alone_it_finds_what_scores_find_and_keeps_to_its_edits(text, max_swaps, words):
    bar = -1.5 if words else 0.5

    def scored(texts):
        found = [Text(text).folded for text in texts]
        return np.array([[bar, w.count("good") - w.count("awful")] for w in found])

    def labelled(texts):
        return np.eye(2)[scored(texts).argmax(axis=1)]

    with_scores, blind = (
        EditAttack(words=words).attack(model, text, 1, max_swaps=max_swaps, rng=0)
        for model in (scored, labelled)
    )
    assert blind.result_type == with_scores.result_type
    assert edit_distance(Text(text).folded, Text(blind.perturbed_text).folded) <= max_swaps
    assert blind.stop_reason in ("fooled", NO_SCORES)
    assert blind.inconclusive == (blind.result_type == "Failed")


def test_scores_that_mislead_hide_no_text_that_labels_alone_break():
    words = [f"w{i}" for i in range(2000)]

    def scored(texts):
        # No probe of the greedy search reaches this word, and no score points to it.
        return np.array([[9 * ("w1999" in text), 1 + len(text) / 100] for text in texts])

    def labelled(texts):
        return np.eye(2)[scored(texts).argmax(axis=1)]

    def attack(model, *, thorough=True, query_budget=5000):
        search = EditAttack(words=words, thorough=thorough)
        return search.attack(model, "a b", 1, max_swaps=1, query_budget=query_budget, rng=0)

    assert attack(scored, thorough=False).result_type == "Failed"
    assert attack(scored).result_type == attack(labelled).result_type == "Successful"


def test_a_budget_that_only_the_second_search_outlasts_leaves_no_doubt():
    search = EditAttack(words=[f"w{i}" for i in range(9000)])
    found = search.attack(linear(99, a=1), "a b", 1, max_swaps=1, query_budget=2000, rng=0)
    assert (found.num_queries, found.stop_reason) == (2000, SEARCH_ENDED)


def test_an_abstention_under_attack_is_inconclusive():
    found = EditAttack(words=[]).attack(linear(99, a=1), "a", 1, max_swaps=1)
    assert not found.inconclusive and replace(found, stop_reason=ABSTAINED).inconclusive
