"""`evaluate` can stop a CI job, by a floor or by comparison with another model."""

import pytest

import tmcli
from tests.helpers.topics import topic_table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    (folder / "train.csv").write_text(topic_table(400, 0))
    (folder / "test.csv").write_text(topic_table(1000, 1))
    for name, size in (("full", None), ("tenth", 40)):
        tmcli.baseline(folder / "train.csv", folder / name, test_size=0, train_size=size)
    return folder


def test_the_floor_is_inclusive_and_sets_the_exit_status(cli, folder):
    command = ["evaluate", folder / "full", folder / "test.csv", "--json"]
    metrics = cli(*command).json
    assert "gate" not in metrics
    assert cli(*command, "--fail-under", metrics["accuracy"]).json["gate"]["passed"]
    cli(*command, "--fail-under", metrics["accuracy"] + 0.001, status=3)
    cli(*command, "--fail-metric", "macro_f1", "--fail-under", metrics["macro_f1"] + 1e-6, status=3)
    worst = min(metrics["per_class"], key=lambda name: metrics["per_class"][name]["recall"])
    floor = metrics["per_class"][worst]["recall"] + 1e-6
    gate = cli(*command, "--fail-under-class", floor, "--fail-metric", "recall", status=3).json[
        "gate"
    ]
    assert gate["checks"][0]["classes"] == [worst]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fail-under", 90], "write 0.9"),
        (["--fail-under", 0.1, "--fail-metric", "error_rate"], "higher is better"),
        (["--fail-under", 0.1, "--fail-metric", "coverage"], "cannot use --fail-metric"),
        (["--fail-under-class", 0.1, "--fail-metric", "macro_f1"], "precision, recall, f1"),
        (["--max-drop", 0.1], "--against"),
        (["--fail-metric", "macro_f1"], "needs --fail-under"),
    ],
)
def test_a_gate_that_could_not_work_is_refused(cli, folder, options, message):
    error = cli("evaluate", folder / "full", folder / "test.csv", *options, status=2).err
    assert message in " ".join(error.split())


def test_a_drop_in_points_cannot_switch_the_gate_off(cli, folder):
    command = ["evaluate", folder / "tenth", folder / "test.csv", "--against", folder / "full"]
    assert "write 0.01" in cli(*command, "--max-drop", 1, status=2).err


def test_a_floor_on_accuracy_goes_with_one_on_each_recall(folder):
    floors = {"fail_under": 0.1, "fail_under_class": 0.1, "fail_metric": "recall"}
    gate = tmcli.evaluate(folder / "full", folder / "test.csv", **floors)["gate"]
    assert gate["metric"] == "accuracy"
    assert "recall of every class" in gate["checks"][1]["message"]


def test_a_worse_model_fails_and_the_flips_add_up(cli, folder):
    command = ["evaluate", folder / "tenth", folder / "test.csv", "--against", folder / "full"]
    metrics = cli(*command, "--json", status=3).json
    against = metrics["gate"]["against"]
    assert against["score"] == tmcli.evaluate(folder / "full", folder / "test.csv")["accuracy"]
    net = (against["fixed_count"] - against["broken_count"]) / metrics["n"]
    assert against["difference"] == pytest.approx(net)
    assert against["interval"][0] < net < against["interval"][1] < 0
    assert against["worse_classes"]
    assert all(row["old"] == row["gold"] != row["new"] for row in against["broken"])
    assert against["broken"][0]["text"][:40] in cli(*command, status=3).out
    cli(*command, "--max-drop", -net)


def test_a_model_passes_against_itself_and_a_small_test_set_is_pointed_out(cli, folder, write):
    model = folder / "full"
    assert "too small" not in cli("evaluate", model, folder / "test.csv", "--against", model).out
    assert (
        "too small"
        in cli("evaluate", model, write("few.csv", topic_table(30, 2)), "--against", model).out
    )


def test_rows_that_either_model_trained_on_are_left_out(folder, write):
    both = write("both.csv", topic_table(400, 0) + topic_table(100, 3).partition("\n")[2])
    for new, old in (("tenth", "full"), ("full", "tenth")):
        metrics = tmcli.evaluate(folder / new, both, against=folder / old)
        trained = tmcli.report([folder / "full"])["runs"][0]["splits"]["train"]["size"]
        assert (metrics["trained_on"], metrics["n"]) == (trained, 500 - trained)


@pytest.mark.parametrize(
    ("old", "new", "data"),
    [("crf", "majority", "ner"), ("svm", "majority", "reviews"), ("svm", "majority", "prices")],
)
def test_the_gate_works_for_other_tasks(cli, trained, old, new, data):
    worse, better = trained(new, data), trained(old, data)
    assert (
        "fails the gate"
        in cli("evaluate", worse, f"sample:{data}", "--against", better, status=3).out
    )
    cli("evaluate", better, f"sample:{data}", "--against", worse)


def test_compare_can_fail_on_a_method_that_failed(cli, tmp_path):
    (tmp_path / "model").mkdir()
    command = ["compare", "sample:news", "--model", tmp_path / "model", "--methods"]
    cli(*command, "nb,frozen", "-o", tmp_path / "a")
    cli(*command, "nb,frozen", "-o", tmp_path / "b", "--fail-on-error", status=3)
    cli("compare", "sample:news", "--methods", "nb", "-o", tmp_path / "c", "--fail-on-error")
