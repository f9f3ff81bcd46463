import json

import pytest

from lib.errors import InputError
from lib.text import load_synonyms


def test_a_json_file_as_windows_saves_it(tmp_path):
    (path := tmp_path / "table.json").write_text('{"naïve": ["simple"]}', encoding="utf-8-sig")
    assert load_synonyms(path)("Naïve") == ("simple",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "not valid JSON"),
        (json.dumps([["a", "b"]]), "must map words"),
        (json.dumps({"good": "fine"}), "'good' must be a list"),
        (json.dumps({"good": [1]}), "'good' must be a list"),
    ],
)
def test_a_bad_file(tmp_path, content, cause):
    (path := tmp_path / "table.json").write_text(content)
    with pytest.raises(InputError, match=cause):
        load_synonyms(path)
