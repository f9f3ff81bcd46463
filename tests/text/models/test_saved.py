"""Users' own models in the jobs, and serving what a job certified."""

import json
import os
import pickle
from pathlib import Path, PureWindowsPath
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from tokenizers.models import WordLevel

from lib.errors import InputError
from lib.text import PWWS, HuggingFaceClassifier, SynonymTable, load_classifier, load_defended
from lib.text.classifiers import scores
from lib.text.models import huggingface, pretrained
from lib.text.models.pretrained import EntityTagger, SentenceEncoder
from tests.jobs.text import runs

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "fine", "bad", "poor", "film"]
SKLEARN = """
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

data = ["good fine", "bad poor"], ["10", "9"]
logistic = make_pipeline(CountVectorizer(), LogisticRegression()).fit(*data)
svm = make_pipeline(CountVectorizer(), LinearSVC()).fit(*data)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.json").write_text(json.dumps({"good": ["fine"], "bad": ["poor"]}))
    write("pos", "neg")


def write(*labels):
    words = zip(["good", "bad", "film"], labels, strict=False)
    rows = [(f"{word} {word} " + " " * i + word, label) for word, label in words for i in range(10)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("data.csv", index=False)


def tiny(head="ForSequenceClassification", labels=("POSITIVE", "NEGATIVE"), name="tiny", **options):
    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 64}
    config = transformers.BertConfig(
        vocab_size=len(WORDS), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    config.initializer_range = 0.2
    config.id2label = dict(enumerate(labels))
    config.update(options)
    getattr(transformers, f"Bert{head}")(config).save_pretrained(name)
    vocabulary = {word: i for i, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=40).save_pretrained(name)
    return name


USUAL = {"data": "data.csv", "synonyms": "table.json", "out_dir": "out", "max_swaps": 2}
USUAL |= {"method": "exponential", "n_samples": 100}


def start(**given):
    return runs.plan("certify", **USUAL | given)


def run(**given):
    return runs.run("certify", **USUAL | given)[0]


@pytest.mark.parametrize("name", ["logistic", "svm"])
def test_a_scikit_learn_pipeline_names_its_own_columns(name):
    # scikit-learn sorts "10" before "9", and the job's own order is the other way.
    write("10", "9")
    Path("model.py").write_text(SKLEARN)
    rows = run(model=f"model.py:{name}")
    assert (rows["prediction"] == rows["label"]).all() and (rows["status"] == "certified").all()

    exec(SKLEARN, made := {})
    assert load_defended("out", made[name]).predict("GOOD") == 0
    attack = PWWS(SynonymTable({"good": ["bad"]}), pos_filter=False)
    assert attack.attack(made[name], "good", 0).result_type == "Successful"


@pytest.mark.parametrize(
    ("labels", "columns", "warned"),
    [
        (("pos", "neg"), ["pos", "neg"], False),
        (("Positive", "negative"), ["Positive", "negative"], False),
        (("1", "0"), ["0", "1"], True),
    ],
)
def test_a_hugging_face_models_labels_are_matched_by_name(labels, columns, warned):
    write(*labels)
    job = start(model=tiny())
    assert job.model.classes == columns
    assert any("were taken to mean" in warning for warning in job.warnings) == warned


def test_a_hugging_face_model_scores_as_its_pipeline_and_flags_long_texts():
    texts = ["good film", "bad " * 99, "", "fine [MASK] zzz"]
    model, pipeline = (
        HuggingFaceClassifier(tiny()),
        transformers.pipeline("text-classification", "tiny"),
    )
    found = pipeline(texts, top_k=None, truncation=True)
    wanted = [
        [e["score"] for label in model.classes for e in row if e["label"] == label] for row in found
    ]
    assert model(texts) == pytest.approx(np.array(wanted), abs=1e-6)
    pd.DataFrame({"text": texts[:2], "label": ["pos", "neg"]}).to_csv("data.csv")
    assert run(model="tiny")["note"].tolist() == [
        "",
        "truncated: the model reads the first 40 of 101 tokens",
    ]


@pytest.mark.parametrize(
    ("labels", "problem_type"),
    [(["a", "b", "c"], "multi_label_classification"), (["a", "b", "c"], None), (["a"], None)],
)
def test_every_kind_of_head_scores_as_its_pipeline(labels, problem_type):
    texts = ["good film", "bad " * 9, "poor"]
    pipeline = transformers.pipeline(
        "text-classification", tiny(labels=labels, problem_type=problem_type)
    )
    found = [{e["label"]: e["score"] for e in row} for row in pipeline(texts, top_k=None)]
    wanted = np.array([[row[label] for label in labels] for row in found])
    if len(labels) == 1:
        wanted = np.hstack([1 - wanted, wanted])
    for model in (HuggingFaceClassifier("tiny"), pipeline):
        assert scores(model, texts) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("spec", ["tiny", "model.py:pipe", "model.py:top", "model.py:every"])
@pytest.mark.parametrize("own", [["hate"], ["hate", "fine"]])
def test_a_pipeline_gives_the_rows_that_its_folder_does(spec, own):
    write("hate", "normal")
    texts = pd.read_csv("data.csv")["text"].tolist()
    # Put the two kinds of text on either side of the boundary.
    model = HuggingFaceClassifier(tiny(labels=own))
    model.network.classifier.bias.data -= model._logits(texts).mean(dim=0).detach()
    model.save("tiny")
    Path("model.py").write_text(
        "import transformers\npipe = transformers.pipeline('text-classification', 'tiny')\n"
        "def top(texts): return pipe(texts)\ndef every(texts): return pipe(texts, top_k=None)"
    )
    found = transformers.pipeline("text-classification", "tiny")(texts, top_k=None)
    wanted = [e["score"] for row in found for e in row if e["label"] == "hate"]
    given = start(model=spec).model
    rows = scores(given.model, texts)
    assert rows[:, given.classes.index("hate")] == pytest.approx(wanted, abs=1e-5)
    assert set(rows.argmax(axis=1)) == {0, 1}


@pytest.mark.parametrize(
    ("labels", "said", "warned"),
    [
        (["pos", "neg"], ["pos", "neg"], False),
        (["pos", "neg"], ["POSITIVE", "NEGATIVE"], False),
        (["pos", "neg"], [1, 0], False),
        (["pos", "neg"], ["LABEL_1", "LABEL_0"], True),
        (["1", "0"], ["POSITIVE", "NEGATIVE"], True),
        (["1", "0"], [True, False], False),
        (["1", "2", "3"], [1, 2, 3], False),
        (["1", "2", "3"], [0, 1, 2], True),
        (["ham", "spam"], ["wanted", "spam"], True),
    ],
)
def test_a_model_that_returns_only_labels(labels, said, warned):
    write(*labels)
    Path("model.py").write_text(
        f"SAID = dict(zip(['good', 'bad', 'film'], {said}))\n"
        "SAID |= {'fine': SAID['good'], 'poor': SAID['bad']}\n"
        "def f(texts): return [SAID[text.split()[0]] for text in texts]"
    )
    job = start(model="model.py:f", method="exponential")
    rows = run(model="model.py:f")
    assert (rows["prediction"] == rows["label"]).all() and (rows["status"] == "certified").all()
    assert any("were taken to mean" in warning for warning in job.warnings) == warned
    good = job.model.classes.index(labels[0])
    on_a_worker = pickle.loads(pickle.dumps(job.model.model))
    assert scores(on_a_worker, ["good"])[0].tolist() == np.eye(len(labels))[good].tolist()
    exec(Path("model.py").read_text(), made := {})
    for model in ("model.py:f", made["f"]):
        assert load_defended("out", model).predict("good") == good


def test_labels_that_match_none_of_the_datas_are_refused():
    Path("model.py").write_text("def f(texts): return ['maybe'] * len(texts)")
    with pytest.raises(InputError, match=r"returns the labels \['maybe'\], but the data's"):
        start(model="model.py:f")


@pytest.mark.parametrize("kept", [[], ["tokenizer_config.json"]])
def test_a_folder_with_no_tokenizer_is_refused(kept):
    for file in Path(tiny()).iterdir():
        if file.name not in ["config.json", "model.safetensors", *kept]:
            file.unlink()
    Path("model.py").write_text(
        "import transformers\npipe = transformers.pipeline('text-classification', 'tiny')"
    )
    for given in (
        {"model": "tiny"},
        {"model": "tiny", "fine_tune": True},
        {"model": "model.py:pipe"},
    ):
        with pytest.raises(InputError, match="no tokenizer files"):
            start(**given)
    with pytest.raises(InputError, match="no tokenizer files"):
        SentenceEncoder("tiny")


@pytest.mark.parametrize("family", ["roberta", "t5", "gpt2", "bloom", "esm", "xlm"])
def test_no_family_loads_without_its_tokenizer(family, monkeypatch):
    transformers.AutoConfig.for_model(family).save_pretrained("m")
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", Mock(return_value=(None, {})))
    with pytest.raises(InputError, match="Save its tokenizer"):
        SentenceEncoder("m")


def test_a_hub_name_keeps_its_slash_on_windows(monkeypatch):
    class OnWindows(PureWindowsPath):
        def expanduser(self):
            return self

    load = Mock(side_effect=OSError)
    monkeypatch.setattr(pretrained, "Path", OnWindows)
    monkeypatch.setattr(transformers.AutoModelForSequenceClassification, "from_pretrained", load)
    with pytest.raises(InputError):
        HuggingFaceClassifier("some/model")
    assert load.call_args.args == ("some/model",)


@pytest.mark.parametrize(
    ("head", "labels"), [("ForSequenceClassification", ["pos", "neg"]), ("Model", ["a", "b", "c"])]
)
def test_fine_tuning_on_the_noise(head, labels):
    write(*labels)
    given = {"model": tiny(head), "fine_tune": True, "learning_rate": 0.005, "noisy_epochs": 80}
    rows = run(**given)
    assert (rows["prediction"] == rows["label"]).all() and (rows["status"] == "certified").all()
    # The substitutes are in no training text, so only the noise can have taught them.
    saved = load_classifier("out")
    assert [saved.classes[c] for c in saved(["fine " * 3, "poor " * 3]).argmax(axis=1)] == labels[
        :2
    ]
    assert run(**given).equals(rows)


@pytest.mark.parametrize(
    "head", [{"labels": ["pos"]}, {"problem_type": "multi_label_classification"}]
)
def test_a_sigmoid_head_is_fine_tuned_to_a_softmax(head):
    model = HuggingFaceClassifier(tiny(**head))
    texts = ["good", "bad"]
    model.fine_tune(texts, ["pos", "neg"], classes=["neg", "pos"], epochs=80, learning_rate=0.01)
    assert model(texts) == pytest.approx(np.array([[0, 1], [1, 0]]), abs=0.2)
    assert model(texts).sum(axis=1) == pytest.approx(1)


def test_fine_tuning_opens_its_model_once(monkeypatch):
    load = Mock(wraps=huggingface.load_pretrained)
    monkeypatch.setattr(huggingface, "load_pretrained", load)
    run(model=tiny(), fine_tune=True, noisy_epochs=1)
    assert [call.args[0] for call in load.call_args_list] == ["tiny", "out/model"]


def test_other_weights_in_the_same_folder_do_not_resume():
    run(model=tiny(), limit=1)
    model = HuggingFaceClassifier("tiny")
    model.network.classifier.bias.data += 1e-4
    model.save("tiny")
    with pytest.raises(InputError, match="differs in model"):
        run(model="tiny", limit=1)


def test_refusals():
    Path("model.pkl").write_bytes(b"never read")
    Path(tiny(name="pickled"), "model.safetensors").rename("pickled/pytorch_model.bin")
    Path(tiny(name="cut"), "model.safetensors").write_bytes(b"cut short")
    for given, cause in [
        ({"model": "cut"}, "Cannot load the Hugging Face model"),
        ({"model": tiny(name="stars", labels="a", problem_type="regression")}, "is a regression"),
        ({"model": "model.pkl"}, "is a pickle"),
        ({"model": "pickled"}, "Cannot load the Hugging Face model"),
        ({"model": tiny("Model")}, "no trained head"),
        ({"model": "tiny/missing"}, "There is no model"),
        ({"model": "bow", "fine_tune": True}, "fine_tune is for a Hugging Face model"),
    ]:
        with pytest.raises(InputError, match=cause):
            start(**given)


@pytest.mark.parametrize("route", ["config", "index"])
def test_no_file_of_a_model_can_point_to_a_pickle(route):
    weights = Path(tiny(), "model.safetensors")
    state = safetensors.torch.load(weights.read_bytes())
    torch.save(state, "tiny/adapter_model.bin")
    weights.unlink()
    if route == "config":
        config = json.loads(Path("tiny/config.json").read_text())
        config["transformers_weights"] = "adapter_model.bin"
        Path("tiny/config.json").write_text(json.dumps(config))
    else:
        index = {"metadata": {}, "weight_map": dict.fromkeys(state, "adapter_model.bin")}
        Path("tiny/model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InputError, match="safetensors"):
        HuggingFaceClassifier("tiny")


def test_the_hub_is_never_asked_to_convert_a_model(monkeypatch):
    def load(*_, **__):
        raise OSError(f"asked with {os.environ.get('DISABLE_SAFETENSORS_CONVERSION')}")

    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(transformers.AutoModelForSequenceClassification, "from_pretrained", load)
    with pytest.raises(InputError, match="asked with 1"):
        HuggingFaceClassifier("some/model")


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("XLNet", {"d_model": 16, "d_inner": 16}),
        ("GPT2", {"n_embd": 16, "pad_token_id": 0}),
        ("GPT2", {"n_embd": 16}),
    ],
)
def test_models_with_no_limit_on_length_or_no_pad_token(family, sizes):
    config = getattr(transformers, f"{family}Config")(vocab_size=10, n_layer=1, n_head=2, **sizes)
    getattr(transformers, f"{family}ForSequenceClassification")(config).save_pretrained("m")
    words = tokenizers.Tokenizer(WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special = {"unk_token": "[UNK]"} | ({"pad_token": "[PAD]"} if family == "XLNet" else {})
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained("m")
    model, texts = HuggingFaceClassifier("m"), ["good film", "bad film", "fine", ""]
    alone = np.vstack([model([text]) for text in texts])
    assert model(texts) == pytest.approx(alone, abs=1e-5)
    # Fine-tuning pads texts of different lengths, which must not change their scores.
    assert model._logits(texts).softmax(dim=1).detach().numpy() == pytest.approx(alone, abs=1e-4)
    assert model(["good " * 2000]).shape == (1, 2)


def test_a_given_model_is_opened_as_the_job_opens_it_and_checked():
    write("10", "9")
    Path("model.py").write_text(SKLEARN)
    run(model="model.py:logistic")
    assert load_defended("out", "model.py:logistic").predict("GOOD") == 0
    for other, cause in [("model.py:svm", "does not score"), ("nope", "no model"), (3, "must be")]:
        with pytest.raises(InputError, match=cause):
            load_defended("out", other)
    Path("out/spot_check.json").unlink()
    with pytest.warns(UserWarning, match="nothing checks"):
        load_defended("out", "model.py:svm")


def test_the_tagger_and_the_encoder():
    spans = EntityTagger(tiny("ForTokenClassification", ["B-PER", "B-LOC"]))("good film " * 40)
    assert (spans[0][0], spans[-1][1]) == (0, 399) and {kind for *_, kind in spans} <= {
        "PER",
        "LOC",
    }
    encoder = SentenceEncoder(tiny("Model", name="encoder"))
    assert encoder(["good", "bad poor film"])[0] == pytest.approx(encoder(["good"])[0], abs=1e-5)


def test_distilbert_by_name():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except OSError:
        pytest.skip("the Hugging Face hub cannot be reached")
    rows = run(model=name, limit=4, seed=1)
    assert (rows["prediction"] == rows["label"]).all() and rows["label"].nunique() == 2


@pytest.mark.parametrize("method", ["exponential", "mask", "safer", "ibp"])
def test_a_run_is_served_in_two_lines(method):
    rows = run(model="bow", method=method, max_swaps=1, noisy_epochs=30)
    served = load_defended("out")
    assert served.model.classes[served.predict("good " * 30)] == "pos"
    assert served.certify("bad " * 30, max_swaps=1).radius == 1
    assert len(rows) == 4


@pytest.mark.parametrize("given", [{}, {"classes": "9,10"}])
def test_a_bound_method_keeps_its_owners_order_of_columns(given):
    write("10", "9")
    Path("model.py").write_text(SKLEARN + "method = logistic.predict_proba")
    assert start(model="model.py:method", **given).model.classes == ["10", "9"]


def test_scores_of_pairs_of_classes_are_refused():
    svc = "from sklearn.svm import SVC\npairs = SVC(decision_function_shape='ovo')"
    Path("model.py").write_text(svc)
    with pytest.raises(InputError, match="pairs of classes"):
        start(model="model.py:pairs")


def test_a_file_that_makes_another_model_each_time_cannot_go_to_a_worker():
    counter = "import os\nos.environ['RUNS'] = n = os.environ['RUNS'] + 'x'\n"
    Path("model.py").write_text(counter + "def f(texts): return [[len(n), 0.5]] * len(texts)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNS", "")
        sent = pickle.dumps(start(model="model.py:f").model.model)
        with pytest.raises(InputError, match="another model on a worker"):
            pickle.loads(sent)


def test_only_the_model_that_was_certified_is_served():
    run(model="bow", method="ibp", out_dir="a")
    run(model="a", method="ibp", out_dir="b")
    other = load_classifier("a")
    other.network.bias.data += 1
    for folder, cause in [("a", "not the one that the run"), ("b", "trained no model")]:
        other.save(f"{folder}/model")
        with pytest.raises(InputError, match=cause):
            load_defended(folder)
    assert run(model="a/model", out_dir="a/model").equals(run(model="a/model", out_dir="a/model"))


def test_only_a_sound_run_is_served():
    run(model="bow", method="worddp")
    for folder, cause in [("out", "certifies nothing"), (".", "not the out_dir")]:
        with pytest.raises(InputError, match=cause):
            load_defended(folder)
