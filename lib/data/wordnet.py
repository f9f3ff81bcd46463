"""The embedded WordNet 3.0: the lemmas of a word's senses.

nltk's reader finds the same ones, as a test checks. It takes ten times as long to start (2.5 s)
and 140 MB more, which every process that meets a rare word would pay.
"""

import zipfile
from functools import cache
from typing import NamedTuple

from lib.data.sources import EMBEDDED

_FILES = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
#: WordNet's rules for undoing an inflection, each as `ending>replacement`.
_RULES = {
    "n": "s> ses>s ves>f xes>x zes>z ches>ch shes>sh men>man ies>y",
    "v": "s> ies>y es>e es> ed>e ed> ing>e ing>",
    "a": "er> est> er>e est>e",
    "r": "",
}


class _Part(NamedTuple):
    """WordNet's files for one part of speech."""

    #: Each lemma's line of the index, which ends in the offsets of its senses in `data`.
    lines: dict[str, str]
    data: bytes
    irregular: dict[str, list[str]]
    rules: list[list[str]]


def _read(corpus: str, name: str) -> bytes:
    with zipfile.ZipFile(EMBEDDED / f"nltk_data/corpora/{corpus}.zip") as archive:
        return archive.read(f"{corpus}/{name}")


@cache
def _part(part: str) -> _Part:
    name = _FILES[part]
    index = _read("wordnet", f"index.{name}").decode().splitlines()
    irregular = map(str.split, _read("wordnet", f"{name}.exc").decode().splitlines())
    return _Part(
        lines={line.partition(" ")[0]: line for line in index if not line.startswith(" ")},
        data=_read("wordnet", f"data.{name}"),
        irregular={form: lemmas for form, *lemmas in irregular},
        rules=[rule.split(">") for rule in _RULES[part].split()],
    )


def lemmas(word: str, parts: str = "nvar") -> set[str]:
    """The lemmas of all senses of a lower-case word, inflected or not, in these parts of speech.

    >>> sorted(lemmas("geese", "n"))[:3]
    ['bozo', 'cuckoo', 'fathead']
    """
    found: set[str] = set()
    for index, data, irregular, rules in map(_part, parts):
        regular = [word.removesuffix(old) + new for old, new in rules if word.endswith(old)]
        for form in filter(index.__contains__, [word, *irregular.get(word, regular)]):
            # An entry's third field counts its senses. A sense's fourth counts its lemmas, in hex.
            entry = index[form].split()
            for offset in map(int, entry[-int(entry[2]) :]):
                sense = data[offset : data.index(b"|", offset)].decode().split()
                names = sense[4 : 4 + 2 * int(sense[3], 16) : 2]
                # An adjective may end in a mark of its position, such as (p).
                found.update(name.partition("(")[0] for name in names)
    return found


def stop_words() -> list[str]:
    """nltk's list for English."""
    return _read("stopwords", "english").decode().split()
