import pytest
import torch

from lib.errors import InputError
from lib.text.classifiers import scores
from lib.text.models.imported import Imported, check_repeatable


@pytest.mark.parametrize("layer", [torch.nn.Dropout(0.5), torch.nn.BatchNorm1d(2)])
def test_a_model_left_in_training_mode_is_refused(layer):
    def model(texts):
        features = torch.tensor([[len(text), 1.0] for text in texts * 2])
        return layer(features)[: len(texts)]

    texts = ["a", "bb", "cccc", "d"]
    torch.manual_seed(0)
    with pytest.raises(InputError, match="training mode"):
        check_repeatable(model, texts)
    layer.eval()
    assert check_repeatable(model, texts).shape == (4, 2)


def test_a_vote_that_follows_the_batch_is_refused():
    def model(texts):
        return [[0.49, 0.51] if len(texts) > 1 else [0.51, 0.49]] * len(texts)

    with pytest.raises(InputError, match="differently"):
        check_repeatable(model, ["a", "b"])


def test_a_model_file_can_import_its_neighbours_and_define_dataclasses(tmp_path):
    (tmp_path / "beside_the_model.py").write_text("SCORE = [0.25, 0.75]")
    (tmp_path / "model.py").write_text(
        "from __future__ import annotations\n"
        "from dataclasses import dataclass\n"
        "from beside_the_model import SCORE\n"
        "@dataclass\n"
        "class Model:\n"
        "    score: list\n"
        "    def __call__(self, texts):\n"
        "        return [self.score] * len(texts)\n"
        "predict = Model(SCORE)\n"
        "if __name__ == '__main__':\n"
        "    raise SystemExit\n"
    )
    assert scores(Imported(f"{tmp_path}/model.py:predict"), ["a"]).tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize(
    ("source", "cause"),
    [("x = 1", "no callable named 'f'"), ("import nope", "ModuleNotFoundError")],
)
def test_a_bad_model_file(tmp_path, source, cause):
    (tmp_path / "model.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        Imported(f"{tmp_path}/model.py:f")
