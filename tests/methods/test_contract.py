"""Every method keeps the same contract on every task that it supports."""

import json
import shutil

import numpy as np
import pytest

import tmcli
from tmcli.data.load import load_dataset
from tmcli.methods.linear.features import EXTRACTORS, SparseFeatures, text_features
from tmcli.methods.registry import METHODS
from tmcli.settings.data_options import ReadSettings
from tmcli.tasks import task_for

SAMPLES = {
    "classification": "news",
    "multi-label": "reviews",
    "pairs": "pairs",
    "tagging": "ner",
    "questions": "questions",
    "text-to-text": "translation",
    "regression": "prices",
}
CASES = [(method, SAMPLES[task]) for method, entry in METHODS.items() for task in entry.tasks]
every_method = pytest.mark.parametrize(("method", "data"), CASES)


def run_of(folder):
    return json.loads((folder / "run.json").read_text())


@every_method
def test_a_moved_run_gives_the_predictions_that_it_stored(trained, method, data, tmp_path):
    # The fixture has renamed the run since training, so its first path no longer exists.
    moved = shutil.copytree(trained(method, data), tmp_path / "moved")
    stored = [json.loads(line) for line in (moved / "predictions/test.jsonl").open()]
    model = tmcli.load(moved)
    again = model.predict([task_for(model.task).recorded_input(record) for record in stored])
    assert len(again) == len(stored) > 30
    for before, after in zip(stored, again, strict=True):
        assert after.pop("score", 0) == pytest.approx(before.pop("score", 0), abs=1e-5)
        assert after.pop("scores", {}) == pytest.approx(before.pop("scores", {}), abs=1e-5)
        assert after.pop("value", 0) == pytest.approx(before.pop("value", 0), rel=1e-4)
        assert after.items() <= before.items()


@every_method
def test_training_evaluate_and_score_agree(cli, trained, method, data):
    folder = trained(method, data)
    scored = {split: metrics for split, metrics in run_of(folder)["metrics"].items() if metrics}
    assert list(scored) == (["test"] if method == "zeroshot" else ["dev", "test"])
    for split, expected in scored.items():
        evaluated = cli("evaluate", folder, f"sample:{data}", "--split", split, "--json").json
        # A regression head is stored in the unit of its targets, which rounds its weights.
        errors = {
            key: pytest.approx(expected[key])
            for key in ("pearson", "mae", "rmse")
            if key in expected
        }
        assert evaluated == expected | errors | {"split": split}
        assert cli("score", folder / "predictions" / f"{split}.jsonl", "--json").json == expected


BY_HEART = [("finetune", "pairs"), ("distill", "pairs")]


@pytest.mark.parametrize(("method", "data"), BY_HEART)
def test_a_bert_of_ten_steps_learns_pairs_by_heart(
    cli, trained, task_bert, samples, write, method, data, tmp_path
):
    verb = ["distill", trained("svm", data)] if method == "distill" else ["finetune"]
    lines = (samples / data / "train.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    few = write("few.csv", "".join(lines[:33]))
    # The real dev stays near chance, so rounding would decide which step is kept.
    options = ["--dev", few, "--keep-overlap", "--test-size", 0, "--epochs", 40, "--lr", 1e-3]
    cli(*verb, few, "--model", task_bert, *options, "-o", tmp_path / "run")
    assert run_of(tmp_path / "run")["metrics"]["dev"]["accuracy"] > 0.8


# Each sample has the test score of a trivial answer, and a lower limit for any learning method.
# The limits for entities and answers are low, because their tiny networks start from little text.
TRIVIAL_SCORES = {"news": 0.25, "pairs": 0.5, "reviews": 0.6}
LOWEST_SCORES = {
    "news": 0.6,
    "pairs": 0.7,
    "reviews": 0.7,
    "ner": 0.05,
    "questions": 0.1,
    "translation": 0.7,
    "prices": 0.6,
}


@pytest.mark.parametrize(("method", "data"), [case for case in CASES if case not in BY_HEART])
def test_it_learns(cli, trained, method, data):
    folder = trained(method, data)
    key = run_of(folder)["headline_metric"]
    trivial = TRIVIAL_SCORES.get(data, 0.0)
    seen = cli("evaluate", folder, f"sample:{data}", "--split", "train", "--json").json[key]
    unseen = run_of(folder)["metrics"]["test"][key]
    if method in ("majority", "copy"):
        assert unseen <= trivial + 0.1
    else:
        assert seen > trivial + 0.3 * (1 - trivial)
        # The character CNN has to learn words from their letters, which takes thousands of texts.
        assert unseen > (trivial if method == "charcnn" else LOWEST_SCORES.get(data, trivial))
    if data == "ner" and method in ("nb", "svm", "logreg", "crf"):
        assert unseen > 0.5


@every_method
def test_odd_inputs_each_get_a_record(trained, method, data):
    texts = ["", "  ", "\u200b", "null", "東京 👩‍🔬", "word " * 700]
    model = tmcli.load(trained(method, data))
    task = task_for(model.task)
    if len(task.input_keys) == 2:
        texts = [*zip(texts * 2, texts + texts[::-1], strict=True)]
    records = model.predict(texts)
    assert [tuple(r[key] for key in task.input_keys) for r in records] == [
        (text,) if isinstance(text, str) else text for text in texts
    ]
    assert model.predict([]) == []
    # A blank text has a record, but no answer.
    if data == "ner":
        assert [record["tags"] for record in records[:2]] == [None, None]
        assert [len(record["tags"]) for record in records[2:]] == [1, 1, 3, 700]
    elif task.gives_probabilities:
        ranked = model.predict(texts, top_k=9)
        for record, with_top in zip(records, ranked, strict=True):
            if all(record[key].strip() for key in task.input_keys):
                assert sum(item["score"] for item in with_top["top"]) == pytest.approx(1)
                assert with_top["top"][0]["label"] == record["label"]
            else:
                assert (record["label"], with_top["top"]) == (None, None)


@every_method
def test_nothing_is_stored_as_a_pickle(trained, method, data):
    endings = {path.suffix for path in trained(method, data).rglob("*") if path.is_file()}
    assert endings == {".json", ".jsonl", ".md", ".safetensors"}


@pytest.mark.parametrize(("method", "data"), [case for case in CASES if case[0] != "copy"])
def test_a_damaged_model_is_named_as_such(cli, trained, method, data, tmp_path):
    copy = shutil.copytree(trained(method, data), tmp_path / "copy")
    files = [*copy.glob("*.safetensors"), copy / "overlap.json"]
    weights = next(file for file in files if file.stem != "seen")
    weights.write_bytes(weights.read_bytes()[:20])
    assert str(copy) in cli("predict", copy, "--text", "x", status=2).err


def test_tf_idf_is_scikit_learns():
    from sklearn.feature_extraction.text import TfidfVectorizer

    dataset = load_dataset("sample:news", ReadSettings())
    train, test = (
        [example.text for example in dataset.examples(name)] for name in ("train", "test")
    )
    features, _ = SparseFeatures.learn(EXTRACTORS["text"], train)
    reference = TfidfVectorizer(
        analyzer=lambda text: text_features(text)[0], sublinear_tf=True, vocabulary=features.columns
    ).fit(train)
    np.testing.assert_allclose(
        features.matrix(test)[0].toarray(), reference.transform(test).toarray()
    )


def test_two_classes_get_scikit_learns_probabilities(cli, write, tmp_path):
    from sklearn.linear_model import LogisticRegression

    texts, labels = ["good fun", "bad dull", "good film", "bad film", "so bad"], list("pnpnn")
    path = write(
        "a.csv", "text,label\n" + "".join(f"{a},{b}\n" for a, b in zip(texts, labels, strict=True))
    )
    options = ["--method", "logreg", "--regulariser", 0.5, "--dev-size", 0, "--test-size", 0]
    cli("baseline", path, *options, "-o", tmp_path / "run")
    _, matrix = SparseFeatures.learn(EXTRACTORS["text"], texts)
    expected = (
        LogisticRegression(C=2, tol=1e-8).fit(matrix, labels).predict_proba(matrix).max(axis=1)
    )
    scores = [record["score"] for record in tmcli.load(tmp_path / "run").predict(texts)]
    assert scores == pytest.approx(expected, abs=1e-3)


def test_the_regulariser_is_the_best_on_dev(trained):
    folder = trained("nb", "ner")
    history = [json.loads(line) for line in (folder / "history.jsonl").open()]
    best = max(history, key=lambda entry: entry["selection_score"])
    assert len({entry["selection_score"] for entry in history}) > 1
    assert run_of(folder)["settings"]["regulariser"] == best["regulariser"]
    assert run_of(folder)["metrics"]["dev"]["f1"] == best["selection_score"]
