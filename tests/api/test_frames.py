"""A table in memory gives the same results as the file that holds it."""

import html
import json
import pickle

import datasets
import pandas as pd
import pytest
from pyarrow import parquet

import tmcli
from tests.helpers.topics import topic_rows


@pytest.fixture
def frame():
    return pd.DataFrame(topic_rows(150, 0), columns=["text", "label"])


@pytest.mark.parametrize("convert", [lambda frame: frame, datasets.Dataset.from_pandas])
def test_a_frame_trains_and_scores_as_its_file_does(frame, tmp_path, convert):
    path = tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    from_file = tmcli.baseline(path, tmp_path / "file", method="svm")
    from_frame = tmcli.baseline(convert(frame), tmp_path / "frame", method="svm")
    assert from_frame["metrics"] == from_file["metrics"]
    model = tmp_path / "file"
    assert tmcli.predict(model, convert(frame)) == tmcli.predict(model, path)
    assert tmcli.evaluate(model, convert(frame)) == tmcli.evaluate(model, path)


def test_a_dataset_dict_brings_its_splits_and_class_names(frame, tmp_path):
    rows = datasets.Dataset.from_pandas(frame).class_encode_column("label")
    splits = datasets.DatasetDict(train=rows.select(range(100)), test=rows.select(range(100, 150)))
    run = tmcli.baseline(splits, tmp_path / "run", method="nb")
    assert run["metrics"]["test"]["n"] == 50
    assert tmcli.load(tmp_path / "run").labels == ["alpha", "beta", "gamma"]


def test_every_function_that_reads_data_takes_a_frame(frame, tmp_path):
    model = tmp_path / "run"
    new = pd.DataFrame(topic_rows(300, 1, clarity=0.7), columns=["text", "label"])
    run = tmcli.baseline(frame[:90], model, method="svm", test=frame[90:120], add=[frame[120:]])
    assert (run["splits"]["train"]["size"], run["metrics"]["test"]["n"]) == (120, 30)
    assert tmcli.check(frame)["task"] == "classification"
    assert tmcli.score(frame, frame)["accuracy"] == 1
    assert tmcli.agree([frame, frame.copy()])
    assert len(tmcli.select(new.text, tmp_path / "next.csv", number=4, model=model)["chosen"]) == 4
    assert tmcli.calibrate(model, new, output=tmp_path / "safe", target_precision=0.8)
    assert tmcli.drift(model, new.text, reference=new)["drifted"] is False
    assert len(tmcli.explain(model, new.head(2))["texts"]) == 2
    assert tmcli.pretrain(new, tmp_path / "lm", arch="ngram")["metrics"]["dev"]["perplexity"] > 1


def test_missing_values_and_a_named_index_are_kept(trained):
    frame = pd.DataFrame({"text": ["The striker scored", None], "n": [1, None]}, index=["a", "b"])
    records = tmcli.predict(trained("svm", "news"), frame.rename_axis("id"))["predictions"]
    assert [record["label"] for record in records] == ["Sports", None]
    assert [record["columns"] for record in records] == [
        {"id": "a", "n": 1},
        {"id": "b", "n": None},
    ]


def test_whole_number_labels_with_gaps_stay_whole(frame, tmp_path):
    frame["label"] = frame.label.map({"alpha": 0, "beta": 1})
    tmcli.baseline(frame, tmp_path / "run", method="nb")
    assert tmcli.load(tmp_path / "run").labels == ["0", "1"]


def test_a_changed_frame_is_not_taken_for_a_finished_comparison(frame, tmp_path):
    tmcli.compare(frame, tmp_path, methods="nb")
    with pytest.raises(tmcli.InputError, match="--overwrite"):
        tmcli.compare(frame[:100], tmp_path, methods="nb")


def test_a_comparison_shows_its_report_and_is_still_a_dictionary(frame, tmp_path):
    report = tmcli.compare(frame, tmp_path, methods=["majority", "nb"])
    assert "Naive Bayes" in html.unescape(report._repr_html_())
    assert pickle.loads(pickle.dumps(report)) == json.loads(json.dumps(report))


def test_a_frame_keeps_its_types_in_parquet(trained, frame, tmp_path):
    frame["id"] = pd.array([None, *range(149)], "Int64")
    frame["at"] = pd.date_range("2024-01-01", periods=150, tz="UTC")
    frame["label"] = frame.label.astype("category")
    tmcli.predict(trained("svm", "news"), frame, output=tmp_path / "a.parquet")
    written = parquet.read_table(tmp_path / "a.parquet")
    assert written["id"].to_pylist()[:3] == [None, 0, 1]
    assert written["at"].to_pylist() == frame["at"].tolist()
    assert written["label"].to_pylist() == frame.label.tolist()


def test_ids_beyond_64_bits_are_written_to_parquet_as_text(trained, frame, tmp_path):
    frame["id"] = [2**70 + row for row in range(len(frame))]
    tmcli.predict(trained("svm", "news"), frame, output=tmp_path / "a.parquet")
    assert parquet.read_table(tmp_path / "a.parquet")["id"][0].as_py() == str(2**70)


def test_a_dictionary_of_frames_gives_the_splits_and_a_set_gives_several_labels(frame, tmp_path):
    frame["label"] = [
        {label, "any"} if row % 2 else {label} for row, label in enumerate(frame.label)
    ]
    run = tmcli.baseline({"train": frame[:100], "test": frame[100:]}, tmp_path, method="nb")
    assert (run["task"], run["metrics"]["test"]["n"]) == ("multi-label", 50)
