import subprocess
import sys

from lib.text import SynonymTable, load_synonyms


def test_wordnet():
    table = load_synonyms()
    assert table("Movie") == (
        "film",
        "flick",
        "pic",
        "picture",
    )
    assert "film" in table("movies")
    assert "movies" not in table("film")
    assert table("The") == table("WAS") == table("br") == table("xqzzy") == ()


def test_the_links_for_classes_do_not_depend_on_what_was_looked_up():
    table = load_synonyms()
    before = table.fingerprint()
    assert "prestidigitators" not in table.links()
    assert "magician" in table("prestidigitators")
    assert table.fingerprint() == before


def test_the_smoother_the_noises_and_the_jobs_import_nothing_slow():
    code = """
import sys
import dpbook.jobs.attack.job, dpbook.jobs.certify.job
from lib.text import Ball, ExponentialNoise, MaskNoise, PWWS, SaferNoise, SmoothedClassifier, WordDP
from lib.text import build_classes, load_synonyms
table = load_synonyms()
noise = ExponentialNoise(build_classes(table), epsilon=0.1)
assert "magician" in table("prestidigitators")
assert SmoothedClassifier(lambda texts: [[0, 1]] * len(texts), noise).predict("A good film") == 1
assert not {"torch", "nltk", "sklearn", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_only_single_words_are_linked():
    table = SynonymTable(
        {"Good": ["FINE", "good", "not bad", "o.k."], "good ": ["nice"], "a b": ["c"]}
    )
    assert table.links() == {"good": ("fine", "nice")}
    assert table.left_out == [("good", "not bad"), ("good", "o.k."), ("a b", "c")]
