"""A Sphinx extension that links each page's first use of each glossary term to its entry."""

import re
from collections.abc import Iterator

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode
from sphinx.util.typing import ExtensionMetadata

TEXTS = ("notebooks/robustness", "book/attack", "book/certify")
FILTERS = (
    "book/attack",
    "book/certify",
    "notebooks/robustness/filter",
    "notebooks/robustness/vote",
)
BOTH_HALVES = ("book/index", "book/ledger", "book/limits", "notebooks/closing", "notebooks/jobs")
TABLES = ("book/analysis", "book/audit", "book/schema", "book/synthesize")
#: Everyday words, which are linked only by hand, with the role `term`.
BY_HAND = {"class", "table", "verdict", "delta", "epsilon", "spam", "recall", "μ", "filter"}
#: Terms that mean something else outside the pages whose names start like this.
ONLY_IN = {
    "ball": TEXTS,
    "defence": (*TEXTS, *BOTH_HALVES),
    "swap": (*TEXTS, *BOTH_HALVES),
    "edit": TEXTS,
    "guard": TEXTS,
    "lead": TEXTS,
    "folding": FILTERS,
    "padding": FILTERS,
    "radius": TEXTS,
    "smoothing": (*TEXTS, *BOTH_HALVES),
    "sound": TEXTS,
    "member": (
        "book/audit",
        "notebooks/jobs/audit",
        "notebooks/synthesis/membership",
        "notebooks/synthesis/finding",
    ),
    "release": ("notebooks", "book/index", "book/limits", *TABLES),
    "marginal": ("notebooks/synthesis/marginals", "book/synthesize"),
    "neighbours": ("notebooks/foundations", "notebooks/closing"),
}
ARTICLE = r"\b(?i:an?|the|its|each|any|one|few|\d+)\s+"
#: What must come before a term that is also a verb, or that a word before it can change.
BEFORE = dict.fromkeys(["edit", "generator", "guard", "lead", "release"], ARTICLE)
BEFORE["profile"] = "^ "  # the end of a name in code, as in "the `quick` profile"
NOT_PROSE = (nodes.reference, nodes.literal, nodes.math, nodes.raw, nodes.thead, nodes.citation)


def pattern(term: str) -> re.Pattern[str]:
    """Finds the term or its plural, as group 1. It is in no compound, and in no work's title."""
    # A capital starts a sentence, unless a word comes just before it.
    first = rf"(?:{term[0]}|(?<!\w\s){term[0].upper()})" if term[0].isascii() else term[0]
    before = BEFORE.get(term, r"(?<![\w-])")
    return re.compile(rf"{before}({first}{re.escape(term[1:])}(?:e?s)?)(?![\w-])")


def prose(node: nodes.Node, in_paragraph: bool = False) -> Iterator[nodes.Text | nodes.reference]:
    """The text of paragraphs, and the links that are there already, in the order of reading."""
    if isinstance(node, nodes.reference) or (isinstance(node, nodes.Text) and in_paragraph):
        yield node
    elif not isinstance(node, NOT_PROSE):
        for child in list(node.children):
            yield from prose(child, in_paragraph or isinstance(node, nodes.paragraph))


def uses(text: str, patterns: dict[str, re.Pattern[str]]) -> Iterator[tuple[int, int, str]]:
    """The start, end and term of each use. In "synonym class" there is no use of "class"."""
    found = [(*use.span(1), term) for term, rule in patterns.items() for use in rule.finditer(text)]
    reached = 0
    for start, end, term in sorted(found, key=lambda use: (use[0], -use[1])):
        if start >= reached:
            reached = end
            yield start, end, term


def link_terms(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    entries = {
        term: (page, anchor)
        for term, _, kind, page, anchor, _ in app.env.get_domain("std").get_objects()
        if kind == "term" and page != docname and term not in BY_HAND
    }
    patterns = {
        term: pattern(term) for term in entries if docname.startswith(ONLY_IN.get(term, ""))
    }
    linked = set()
    for node in prose(doctree):
        if isinstance(node, nodes.reference):
            linked.add(node.get("refuri", "").partition("#")[2])
            continue
        text, done = node.astext(), 0
        parts: list[nodes.Node] = []
        for start, end, term in uses(text, patterns):
            page, anchor = entries[term]
            if anchor not in linked:
                linked.add(anchor)
                words = nodes.inline(text=text[start:end], classes=["xref", "std", "std-term"])
                link = make_refnode(app.builder, docname, page, anchor, words)
                parts += [nodes.Text(text[done:start]), link]
                done = end
        if parts:
            node.parent.replace(node, [*parts, nodes.Text(text[done:])])


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("doctree-resolved", link_terms)
    return {"parallel_read_safe": True}
