import errno

import pytest
from safetensors.numpy import load_file

from lib.errors import InputError
from lib.runs.stored import Format, write_weights


def test_a_later_release_reads_an_earlier_file_and_not_the_reverse(tmp_path):
    path = tmp_path / "file.json"
    Format("toy").write(path, {"a": 1})
    assert Format("toy", version=2).read(path) == {"format": "toy", "format_version": 1, "a": 1}
    Format("toy", version=2).write(path, {"a": 1})
    with pytest.raises(InputError, match="format version 2"):
        Format("toy").read(path)
    with pytest.raises(InputError, match="not a game file"):
        Format("game", version=2).read(path)


def test_a_missing_entry_is_damage_and_a_full_disk_is_not(tmp_path):
    path = tmp_path / "file.json"
    Format("toy").write(path, {})
    with pytest.raises(InputError, match="damaged: it lacks 'a'"), Format("toy").opened(path) as c:
        c["a"]
    with pytest.raises(OSError, match="full"), Format("toy").opened(path):
        raise OSError(errno.ENOSPC, "full")
    with pytest.raises(InputError, match="model in"), Format("toy").opened(path, model=True):
        load_file(tmp_path)


def test_new_weights_never_lie_beside_an_old_description(tmp_path):
    (tmp_path / "model.json").write_text("{}")
    write_weights(tmp_path / "weights", b"new", about="model.json")
    assert [path.name for path in tmp_path.iterdir()] == ["weights"]
