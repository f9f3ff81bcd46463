"""Opening the synonym table that a user names."""

from pathlib import Path

from lib.data import load_counterfitted
from lib.errors import InputError
from lib.runs.files import read_json
from lib.text.synonyms import SynonymTable, WordNetTable


def load_synonyms(source: str | Path = "wordnet", profile: str = "quick") -> SynonymTable:
    """`wordnet`, `counterfitted`, or a JSON file from each word to the list of its substitutes."""
    if source == "wordnet":
        return WordNetTable()
    if source == "counterfitted":
        return SynonymTable(load_counterfitted(profile))
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"synonyms is wordnet, counterfitted or a JSON file; {path} is no file.")
    links = read_json(path)
    if not isinstance(links, dict):
        raise InputError(f'{path} must map words to lists, as in {{"good": ["fine"]}}.')
    for word, others in links.items():
        if not (isinstance(others, list) and all(isinstance(other, str) for other in others)):
            raise InputError(f"In {path}, the synonyms of {word!r} must be a list of words.")
    return SynonymTable(links)
