"""The quick search that `EditAttack.prepared` puts before the others."""

import numpy as np
import pytest

from lib.errors import InputError
from lib.text import EditAttack
from lib.text.attacks.victim import NO_SCORES, OUT_OF_QUERIES, SEARCH_ENDED
from lib.text.models.votes import VoteModel
from lib.text.vote import FULL
from tests.text.attacks.test_edits import distance, linear

WORDS = [f"w{i}" for i in range(300)]


@pytest.mark.parametrize("seed", range(10))
def test_it_breaks_a_sum_of_weights_with_the_fewest_edits_and_few_queries(seed):
    rng = np.random.default_rng(seed)
    weights = dict(zip(WORDS, rng.normal(size=len(WORDS)) / 4, strict=True))
    words = rng.choice(WORDS, 100)
    # The best edit puts the worst word in place of the most helpful one that is left.
    falls = np.cumsum(np.sort([weights[word] for word in words])[::-1] - min(weights.values()))
    fewest = 1 + seed % 4
    model = linear(falls[fewest - 1] - 0.01 - sum(map(weights.get, words)), **weights)
    plain = EditAttack(words=WORDS)
    quick, slow = (
        attack.attack(model, " ".join(words), 1, max_swaps=5, rng=0)
        for attack in (plain.prepared(model, []), plain)
    )
    assert (quick.result_type, quick.word_edits) == ("Successful", fewest)
    assert quick.num_queries < slow.num_queries / 2


def test_with_three_classes_it_goes_for_the_nearest():
    def model(texts):
        return [[text.count("w1") - 9, -1, 0.5 * text.count("w2") - 1.3] for text in texts]

    attack = EditAttack(words=["w0", "w1", "w2", "w3"]).prepared(model, [])
    found = attack.attack(model, "a b", 1, max_swaps=1)
    assert found.perturbed_output == 2 and found.num_queries < 10


def test_single_words_that_mislead_hide_nothing_from_the_other_searches():
    plain = EditAttack(words=WORDS)
    misled = plain.prepared(linear(w7=-5), [])
    model = linear(1, w7=1, w8=-2)
    assert misled.attack(model, "a b c", 1, max_swaps=1, rng=0).result_type == "Successful"

    def labels(texts):
        return np.eye(2)[np.argmax(linear(-0.5, good=1)(texts), axis=1)]

    blind = plain.prepared(labels, [])
    assert blind.attack(labels, "good a good", 1, max_swaps=2, rng=0).result_type == "Successful"
    assert blind.attack(labels, "good a good", 1, max_swaps=1, rng=0).stop_reason == NO_SCORES


@pytest.mark.parametrize(
    ("budget", "reason"), [(0, OUT_OF_QUERIES), (7, OUT_OF_QUERIES), (1500, SEARCH_ENDED)]
)
def test_it_keeps_both_budgets(budget, reason):
    asked = []

    def model(texts):
        asked.extend(texts)
        return linear(99, a=1, w1=-1)(texts)

    attack = EditAttack(words=WORDS, thorough=False).prepared(model, [], query_budget=budget)
    assert len(asked) <= budget
    asked.clear()
    found = attack.attack(model, "a, A b", 1, max_swaps=4, query_budget=budget)
    assert found.stop_reason == reason and found.num_queries <= budget
    assert max(distance("a, A b", text) for text in asked) <= 4


def test_it_brings_in_the_texts_own_words_unless_words_forbids_it():
    model = linear(1, xq7=-2)
    for words, result in [(None, "Successful"), (["a"], "Failed"), ([], "Failed")]:
        attack = EditAttack(words=words, thorough=False).prepared(model, ["xq7 b"], query_budget=60)
        assert attack.attack(model, "a", 1, max_swaps=1).result_type == result
    with pytest.raises(InputError):
        EditAttack().prepared(model, "one string")


def test_it_breaks_word_votes_just_outside_their_radius_and_never_inside():
    points = np.column_stack([[FULL] * 4 + [-FULL] * 3, np.zeros(7, int)])
    model = VoteModel(list("abcdefg"), points, ["0", "1"], [0, 0])
    attack = EditAttack(words=[*"abcdefg", "e-f"]).prepared(model, [])
    radius = model.certify("a b c", max_swaps=9).radius
    found = [attack.attack(model, "a b c", 0, max_swaps=radius + more) for more in (0, 1)]
    assert [each.result_type for each in found] == ["Failed", "Successful"]
