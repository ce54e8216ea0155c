"""`calibrate` makes a model that abstains, and every way of running a model respects that."""

import csv
import json
import shutil
import stat

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import tmcli
from tests.helpers.readers import table
from tests.helpers.server import ask, serving
from tests.helpers.topics import topic_rows, topic_table
from tmcli.errors import InputError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrate")
    (folder / "data.csv").write_text(topic_table(4000, 0))
    tmcli.baseline(folder / "data.csv", folder / "svm", dev_size=1000)
    tmcli.calibrate(folder / "svm", output=folder / "safe", target_precision=0.97)
    return folder


def test_the_promise_holds_on_new_texts_and_evaluate_agrees_with_predict(folder, write):
    rows = topic_rows(3000, 1)
    texts = [text for text, _ in rows]
    plain = tmcli.load(folder / "svm").predict(texts)
    records = tmcli.load(folder / "safe").predict(texts)
    assert [one["label"] for one in records] == [one["label"] for one in plain]
    assert "abstain" not in plain[0]
    right = [one["label"] == label for one, (_, label) in zip(records, rows, strict=True)]
    kept = [ok for ok, one in zip(right, records, strict=True) if one["abstain"] is None]
    assert np.mean(right) < 0.95
    assert np.mean(kept) >= 0.97
    assert len(kept) > 0.75 * len(rows)
    assert np.mean([one["abstain"] == "unknown" for one in records]) == pytest.approx(
        0.05, abs=0.02
    )
    assert np.mean([one["score"] for one in records]) == pytest.approx(np.mean(right), abs=0.02)
    metrics = tmcli.evaluate(folder / "safe", write("new.csv", table(rows)))
    assert metrics["coverage"] == pytest.approx(len(kept) / len(rows), abs=0.002)
    assert metrics["answered_accuracy"] == pytest.approx(np.mean(kept), abs=0.002)


def test_the_command_checks_the_promise_on_test_and_reports_each_class(cli, folder, tmp_path):
    result = cli("calibrate", folder / "svm", "-o", tmp_path / "safe")
    assert "With 95% confidence, at least 95% of the accepted answers are right" in result.out
    assert all(name in result.out for name in ("alpha", "beta", "gamma"))
    assert f"tmcli serve {tmp_path}/safe --log served.jsonl" in result.out
    run = json.loads((tmp_path / "safe/run.json").read_text())
    again = tmcli.evaluate(tmp_path / "safe", folder / "data.csv", split="test")
    assert run["metrics"]["test"]["coverage"] == again["coverage"]
    assert stat.S_IMODE((tmp_path / "safe/predictions/calibration.jsonl").stat().st_mode) == 0o600


def test_training_rows_are_left_out_and_counted(folder, tmp_path):
    run = tmcli.calibrate(folder / "svm", folder / "data.csv", output=tmp_path / "safe")
    assert run["calibration"]["trained_on"] == run["splits"]["train"]["size"]
    assert run["calibration"]["abstention"]["n"] == 1800
    assert "abstention" not in run["metrics"]["test"]


def test_calibration_rows_do_not_count_towards_the_answered_accuracy(folder):
    metrics = tmcli.evaluate(folder / "safe", folder / "data.csv")
    assert (metrics["n"], metrics["abstention"]["n"]) == (1800, 800)


def test_too_few_labels_get_a_number_and_an_offer_that_works(cli, folder, write, tmp_path):
    few = write("few.csv", topic_table(40, 2, clarity=0.9))
    arguments = ["calibrate", folder / "svm", few, "-o", tmp_path / "safe", "--unknown-rate", 0]
    error = " ".join(cli(*arguments, status=2).err.split())
    assert "at least 59 answers, and there are 40" in error
    assert "give --target-precision 0.92." in error
    assert not (tmp_path / "safe").exists()
    cli(*arguments, "--target-precision", 0.92)


def test_a_run_without_held_out_rows_needs_data(folder, tmp_path):
    tmcli.baseline(folder / "data.csv", tmp_path / "refit", refit=True)
    with pytest.raises(InputError, match="Give some as DATA"):
        tmcli.calibrate(tmp_path / "refit", output=tmp_path / "safe")


def test_chosen_rows_cannot_calibrate(folder, write, tmp_path):
    rows = [(*row, "uncertainty") for row in topic_rows(200, 3)]
    chosen = write("chosen.csv", table(rows, ("text", "label", "selected_by")))
    with pytest.raises(InputError, match="a promise needs typical texts"):
        tmcli.calibrate(folder / "svm", chosen, output=tmp_path / "safe")


def test_per_class_never_accepts_a_class_that_a_good_total_hides(folder, write, tmp_path):
    rows = topic_rows(3000, 4, ("alpha", "beta")) + topic_rows(100, 5, ("gamma",))
    rows = [
        (text, "alpha" if label == "gamma" and i % 2 else label)
        for i, (text, label) in enumerate(rows)
    ]
    data = write("data.csv", table(rows))
    texts = ["gammaa gammab gammac", "alphaa alphab alphac"]
    for per_class, expected in ((False, None), (True, "low_confidence")):
        tmcli.calibrate(
            folder / "svm", data, output=tmp_path / "safe", per_class=per_class, overwrite=True
        )
        assert [one["abstain"] for one in tmcli.load(tmp_path / "safe").predict(texts)] == [
            expected,
            None,
        ]


def test_a_text_without_a_known_word_is_unknown_at_any_rate(folder, tmp_path):
    tmcli.calibrate(folder / "svm", output=tmp_path / "safe", target_precision=0, unknown_rate=0)
    records = tmcli.load(tmp_path / "safe").predict(["zzz qqq!", "", "commonaa"])
    assert [one["abstain"] for one in records] == ["unknown", "unknown", None]


def test_unknown_metrics_match_an_independent_computation(folder, write):
    ordinary, other = topic_rows(300, 6), topic_rows(200, 7, ("delta",))
    data, unknown = write("data.csv", table(ordinary)), write("other.csv", table(other))
    metrics = tmcli.evaluate(folder / "safe", data, unknown=unknown)
    model = tmcli.load(folder / "safe")
    texts = [text for text, _ in ordinary + other]
    top_logits = [logits.max() for logits in model._model.logits(texts)]
    assert metrics["unknown_auroc"] == pytest.approx(
        roc_auc_score([1] * 300 + [0] * 200, top_logits), abs=0.002
    )
    flagged = [one["abstain"] == "unknown" for one in model.predict(texts[300:])]
    assert metrics["unknown_recall"] == pytest.approx(np.mean(flagged))
    assert "unknown_recall" not in tmcli.evaluate(folder / "svm", data, unknown=unknown)


def test_top_labels_agree_with_the_calibrated_score(folder):
    for record in tmcli.load(folder / "safe").predict(["commonaa", "alphaa betab"], top_k=3):
        scores = [entry["score"] for entry in record["top"]]
        assert scores == sorted(scores, reverse=True)
        assert scores[0] == record["score"]
        assert sum(scores) <= 1 + 1e-9


def test_a_spreadsheet_has_the_abstention(folder, write, tmp_path):
    tmcli.predict(
        folder / "safe", write("new.txt", "alphaa alphab\nzzz\n"), output=tmp_path / "out.csv"
    )
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["abstain"] for row in csv.DictReader(file)] == ["", "unknown"]


@pytest.mark.parametrize(
    ("method", "data"),
    [
        *((method, "news") for method in ("nb", "cnn", "ulmfit", "frozen", "finetune", "zeroshot")),
        *((method, "ner") for method in ("crf", "bilstm", "finetune")),
        ("svm", "reviews"),
        ("svm", "pairs"),
    ],
)
def test_every_kind_of_model_keeps_its_answers_and_can_abstain(trained, method, data, tmp_path):
    original = trained(method, data)
    target = 0.5 if method in ("nb", "crf", "svm") else 0
    run = tmcli.calibrate(
        original, output=tmp_path / "safe", target_precision=target, confidence=0.6
    )
    before, after = (
        tmcli.evaluate(model, f"sample:{data}") for model in (original, tmp_path / "safe")
    )
    assert after[run["headline_metric"]] == before[run["headline_metric"]]
    assert 0 < after["coverage"] <= 1
    assert after["answered_accuracy"] >= target


def test_entities_are_judged_one_by_one(trained, tmp_path):
    safe = tmp_path / "safe"
    tmcli.calibrate(trained("crf", "ner"), output=safe, target_precision=0)
    metrics = tmcli.evaluate(safe, "sample:ner")
    assert metrics["answered_accuracy"] == pytest.approx(metrics["precision"])
    run = json.loads((safe / "run.json").read_text())
    (record,) = tmcli.load(safe).predict("Ingrid Solberg flew to Norway.")
    scores = [entity["score"] for entity in record["entities"]]
    run["model"]["decision_rule"]["abstention"]["threshold"] = max(scores)
    (safe / "run.json").write_text(json.dumps(run))
    (record,) = tmcli.load(safe).predict("Ingrid Solberg flew to Norway.")
    assert record["abstain"] == "low_confidence"
    assert [one["abstain"] is None for one in record["entities"]] == [
        score == max(scores) for score in scores
    ]


def test_other_tasks_are_refused(trained, tmp_path):
    with pytest.raises(InputError, match="classes, label sets or entities"):
        tmcli.calibrate(trained("overlap", "questions"), output=tmp_path / "safe")


@pytest.mark.parametrize("option", [{"precision": "bf16"}, {"max_length": 8}, {"long": "truncate"}])
def test_options_that_would_change_the_scores_are_refused(trained, tmp_path, option):
    run = tmcli.calibrate(trained("finetune", "news"), output=tmp_path / "safe", target_precision=0)
    assert run["model"]["encoder"]["precision"] == "fp32"
    with pytest.raises(InputError, match="promise holds only"):
        tmcli.predict(tmp_path / "safe", text=["A goal."], **option)


def test_a_transformers_folder_is_calibrated_on_data(trained, tmp_path):
    bare = tmp_path / "bare"
    shutil.copytree(trained("finetune", "news"), bare, ignore=shutil.ignore_patterns("run.json"))
    tmcli.calibrate(bare, "sample:news", output=tmp_path / "safe", target_precision=0)
    before, after = (tmcli.evaluate(model, "sample:news") for model in (bare, tmp_path / "safe"))
    assert after["accuracy"] == before["accuracy"]
    assert "coverage" in after


def test_an_int8_export_is_calibrated_again(cli, trained, reusing_the_trace, tmp_path):
    safe, export = tmp_path / "safe", tmp_path / "int8"
    before = tmcli.calibrate(trained("finetune", "news"), output=safe, target_precision=0.5)
    with reusing_the_trace():
        after = cli("export", safe, "--int8", "-o", export, "--json").json
    old, new = (run["model"]["decision_rule"]["abstention"] for run in (before, after))
    assert new["target_precision"] == 0.5
    assert new["unknown_below"] != old["unknown_below"]
    assert new["unknown_below"] == pytest.approx(old["unknown_below"], abs=0.2)
    on_dev = tmcli.evaluate(export, "sample:news", split="dev")
    assert on_dev["coverage"] == after["calibration"]["coverage"]
    (safe / "predictions/calibration.jsonl").unlink()
    assert "calibrated again" in cli("export", safe, "-o", tmp_path / "x", status=2).err


def test_a_report_does_not_rank_a_model_against_its_calibrated_copy(folder):
    assert len(tmcli.report([folder / "svm", folder / "safe"])["runs"]) == 1
    tmcli.report([folder / "safe"], output=folder / "report.html")
    assert "tmcli calibrate" in (folder / "report.html").read_text(encoding="utf-8")


def test_the_server_logs_ids_and_abstentions_for_drift_and_select(folder, tmp_path):
    log = tmp_path / "log.jsonl"
    inputs = [{"id": number, "text": text} for number, (text, _) in enumerate(topic_rows(100, 8))]
    for body in (inputs, "zzz"):
        with serving(folder / "safe", "--log", log) as url:
            status, records = ask(f"{url}/predict", {"inputs": body})
        assert status == 200
        assert [one.get("id") for one in records] in (list(range(100)), [None])
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [line.get("id") for line in lines] == [*range(100), None]
    assert lines[-1]["prediction"]["abstain"] == "unknown"
    assert len({line["model_id"] for line in lines}) == 1
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
    result = tmcli.drift(folder / "safe", log, time_column="time")
    assert (result["drifted"], result["months"][-1]["month"]) == (False, lines[-1]["time"][:7])
    chosen = tmcli.select(log, tmp_path / "batch.xlsx", number=5, model=folder / "safe")["chosen"]
    assert {one["text"] for one in chosen} <= {line["text"] for line in lines}


def test_the_log_never_appends_to_another_file(cli, folder, write):
    data = write("data.jsonl", '{"text": "a", "label": "b"}\n')
    error = cli("serve", folder / "safe", "--port", 0, "--log", data, status=2).err
    assert "is not a log" in error
