"""A data set on which defences are compared: the same texts in the same order, block by block."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpbook.chapters.contenders import Contender, make_contender
from dpbook.chapters.text_jobs import digested_reviews
from dpbook.jobs.text.corpus import BUILT_IN
from lib.runs.cache import cached_frame, source_hash
from lib.text.lexicon.partition import build_classes
from lib.text.lexicon.sources import load_synonyms
from lib.text.models.labels import sorted_labels
from lib.text.synonyms import SynonymTable

#: The answer of a classifier that abstains.
ABSTAINS = -1
#: Texts in one entry of the cache, and so the most work that a stopped run loses.
BLOCK = 50


class Sizes(NamedTuple):
    #: The budget of the comparison.
    max_swaps: int
    #: Test texts for a method with no noise, for a sampled certificate, and for a dear attack.
    unsampled: int
    certified: int
    attacked: int


SIZES = {
    "digests": Sizes(2, 50, 30, 20),
    "imdb": Sizes(10, 2000, 500, 100),
    "ag_news": Sizes(5, 2000, 500, 100),
}


@cache
def named_table(name: str) -> SynonymTable:
    """`wordnet`, `counterfitted`, or `classes`: the synonym classes that WordNet's links give."""
    if name == "classes":
        groups = build_classes(named_table("wordnet")).groups
        return SynonymTable({word: group for group in groups for word in group})
    return load_synonyms(name, "paper")


def by_block(
    name: str,
    key: object,
    texts: pd.DataFrame,
    each: Callable[[int, str, int], list[dict[str, object]]],
) -> pd.DataFrame:
    """The lines that `each(row, text, label)` gives for `texts`, cached under `key`."""

    def compute(block: pd.DataFrame) -> pd.DataFrame:
        rows = block[["text", "label"]].itertuples()
        return pd.DataFrame([{"row": row[0]} | line for row in rows for line in each(*row)])

    key = [key, source_hash(each)]
    blocks = (texts.iloc[start : start + BLOCK] for start in range(0, len(texts), BLOCK))
    frames = [
        cached_frame(name, [key, block.reset_index()], partial(compute, block)) for block in blocks
    ]
    return pd.concat(frames).set_index("row") if frames else pd.DataFrame()


class Bench:
    """`imdb`, `ag_news`, or the embedded reviews cut down to `digests`.

    `test` is in a seeded order, with labels as columns of the scores. Every experiment takes its
    first rows, so a smaller sample lies inside a larger one.
    """

    def __init__(self, data: str, *, seed: int) -> None:
        self.data = data
        self.seed = seed
        self.sizes = SIZES[data]
        self.profile = "quick" if data == "digests" else "paper"
        train, test = digested_reviews() if data == "digests" else BUILT_IN[data]("paper")
        self.train = train[:2000] if data == "digests" else train
        order = np.random.default_rng(seed).permutation(len(test))[: self.sizes.unsampled]
        classes = sorted_labels(train["label"])
        self.test = test.iloc[order].assign(label=lambda rows: rows["label"].map(classes.index))

    def contender(self, method: str, table: str, *, edits: bool = False) -> Contender:
        return make_contender(
            method,
            self.train,
            named_table(table),
            max_swaps=self.sizes.max_swaps,
            profile=self.profile,
            seed=self.seed,
            edits=edits,
        )

    def answers(self, contender: Contender, texts: pd.DataFrame) -> pd.DataFrame:
        """For each text: the served class, whether the method's rule passed, and CPU seconds."""

        def each(row: int, text: str, label: int) -> list[dict[str, object]]:
            rng = np.random.default_rng([self.seed, row])
            start = time.process_time()
            if contender.certify:
                answer, passed = contender.certify(text, rng)
            else:
                answer = contender.predict(text, rng)
                passed = False
            line = {"answer": ABSTAINS if answer is None else answer, "passed": passed}
            return [line | {"seconds": time.process_time() - start}]

        key = [contender.key, self.sizes.max_swaps, self.seed]
        return by_block("answers", key, texts, each)

    def attack(self, contender: Contender, table: str, texts: pd.DataFrame) -> pd.DataFrame:
        """For each text, the worst answer that a search gets, on fresh noise, and its text."""

        def each(row: int, text: str, label: int) -> list[dict[str, object]]:
            rng = np.random.default_rng([self.seed, row, 1])
            worst = {"after": label, "edited": text}
            for search in contender.searches:
                edited = search(text, label)
                answer = contender.predict(edited, rng)
                if answer != label:
                    worst = {"after": ABSTAINS if answer is None else answer, "edited": edited}
                if answer not in (label, None):
                    break
            return [worst]

        links = named_table(table).fingerprint()
        key = [contender.key, contender.edits, links, self.sizes.max_swaps, self.seed]
        return by_block("attacked", key, texts, each)

    def score(self, method: str, threat: str) -> dict[str, object]:
        """A line of the leaderboard, in counts. Those named `_there` are of attacked texts.

        `threat` names a synonym table, or is `edits`: any edits, against methods built on WordNet.
        """
        edits = threat == "edits"
        table = "wordnet" if edits else threat
        contender = self.contender(method, table, edits=edits)
        sizes = self.sizes
        n = sizes.certified if contender.sampled else sizes.unsampled
        n_attacked = sizes.unsampled if contender.quick else sizes.attacked
        texts = self.test[:n].join(self.answers(contender, self.test[:n]))
        right = texts["answer"] == texts["label"]
        there = texts[:n_attacked][right[:n_attacked]]
        after = self.attack(contender, table, there).get("after", there["label"])
        flipped = (after != there["label"]) & (after != ABSTAINS)
        line = {"data": self.data, "table": threat, "swaps": sizes.max_swaps, "method": method}
        claims = contender.certify is not None
        line |= {"claims": claims, "covers": contender.covers, "sound": contender.sound}
        line |= {"sampled": contender.sampled, "seconds": texts["seconds"].mean()}
        counts = {
            "n": n,
            "clean": right.sum(),
            "passed": (right & texts["passed"]).sum(),
            "n_there": n_attacked,
            "clean_there": len(there),
            "passed_there": there["passed"].sum(),
            "attacked_there": (after == there["label"]).sum(),
            "abstained_there": (after == ABSTAINS).sum(),
            "broken_there": (there["passed"] & flipped).sum(),
        }
        # The same again on the texts that every method was attacked on.
        common = there.index.isin(self.test.index[: sizes.attacked])
        counts |= {"n_common": sizes.attacked, "clean_common": common.sum()}
        counts |= {"passed_common": there["passed"][common].sum()}
        counts |= {"attacked_common": (after == there["label"])[common].sum()}
        return line | {name: int(count) for name, count in counts.items()}
