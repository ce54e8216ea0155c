"""These tests take multi-label, pairs, questions and text-to-text through every command."""

import json

import pytest

import tmcli

BASELINES = {"reviews": "svm", "pairs": "svm", "questions": "overlap", "translation": "copy"}
every_task = pytest.mark.parametrize("data", BASELINES)


def held_out(samples, data):
    return next((samples / data).glob("test.*"))


@every_task
@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx"])
def test_what_predict_writes_gets_the_runs_score(cli, trained, samples, data, ending, tmp_path):
    folder, output = trained(BASELINES[data], data), tmp_path / f"out.{ending}"
    expected = json.loads((folder / "run.json").read_text())["metrics"]["test"]
    cli("predict", folder, held_out(samples, data), "-o", output)
    assert cli("score", f"sample:{data}", output, "--json").json == expected
    if ending != "jsonl":
        assert cli("score", output, "--json").json == expected


@every_task
def test_predictions_in_another_order_are_refused(cli, trained, data, write):
    lines = (trained(BASELINES[data], data) / "predictions/test.jsonl").read_text().splitlines()
    told = cli("score", f"sample:{data}", write("a.jsonl", "\n".join(lines[::-1])), status=2).err
    assert "Keep the order" in told


@every_task
def test_compare_ranks_and_reports(cli, task_bert, tiny_seq2seq, data, tmp_path):
    model = tiny_seq2seq("t5") if data == "translation" else task_bert
    config = tmp_path / "variants.toml"
    config.write_text('[variants.short]\nmethod = "finetune"\nsteps = 2\n')
    options = [
        "--methods",
        BASELINES[data],
        "--model",
        model,
        "--config",
        config,
        "--eval-size",
        12,
    ]
    result = cli(
        "compare",
        f"sample:{data}",
        *options,
        "--train-sizes",
        "16,all",
        "-o",
        tmp_path / "c",
        "--json",
    )
    (study,) = result.json["comparisons"]
    assert len(study["results"]) == 4
    for row in study["results"]:
        run = json.loads((tmp_path / row["folder"] / "run.json").read_text())
        stored = run["metrics"]["test"]
        assert [row["test"], row["low"], row["high"]] == pytest.approx(
            [stored[run["headline_metric"]], *stored["interval"]]
        )
    page = (tmp_path / "c/report.html").read_text()
    assert "Where it and the leader disagree" in page


@every_task
def test_check_finds_a_leak(cli, samples, data, task_bert):
    train = next((samples / data).glob("train.*"))
    found = cli("check", train, "--test", train, "--model", task_bert, "--json", status=3).json
    assert {"overlap", "lengths"} <= {finding["kind"] for finding in found["findings"]}


@pytest.mark.parametrize(
    ("command", "able"),
    [
        (["baseline", "sample:questions", "--method", "svm"], "overlap, finetune"),
        (["finetune", "sample:translation", "--freeze"], "copy, finetune"),
        (["baseline", "sample:pairs", "--method", "cnn"], "majority, nb, svm, logreg, frozen"),
        (["compare", "sample:reviews", "--methods", "crf"], "majority, nb, svm, logreg, ffn"),
        (["baseline", "sample:news", "--method", "copy"], "majority, nb, svm"),
    ],
)
def test_a_method_that_cannot_names_those_that_can(cli, command, able, tmp_path):
    assert f"These do: {able}" in " ".join(
        cli(*command, "-o", tmp_path / "run", status=2).err.split()
    )


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("ner", ["--prefix", "x"]),
        ("reviews", ["--class-weight", "balanced"]),
        ("ner", ["--select-by", "macro_f1"]),
        ("questions", ["--beams", 2]),
        ("translation", ["--aux-mlm"]),
    ],
)
def test_an_option_of_another_task_is_refused(cli, data, options, tmp_path):
    told = cli("finetune", f"sample:{data}", *options, "-o", tmp_path / "run", status=2).err
    assert f"{options[0]} is for" in told


@pytest.mark.parametrize(("method", "data"), [("finetune", "pairs"), ("frozen", "reviews")])
def test_an_export_gives_the_same_labels(cli, trained, method, data, tmp_path):
    folder = trained(method, data)
    assert cli("export", folder, "-o", tmp_path / "onnx", "--json").json["export"]["agreement"] == 1
    ours, theirs = (
        tmcli.evaluate(model, f"sample:{data}") for model in (tmp_path / "onnx", folder)
    )
    assert ours == theirs


@every_task
def test_a_refitted_run_keeps_its_way_of_answering(cli, trained, data, tmp_path):
    before = json.loads((trained(BASELINES[data], data) / "run.json").read_text())
    after = cli("baseline", f"sample:{data}", "--refit", "-o", tmp_path / "run", "--json").json
    assert after["thresholds"] == before["thresholds"]
    assert after["refit"]["settings"].items() <= before["settings"].items()


def rows(header, *cells):
    return f"{header}\n" + "".join(
        ",".join(cell.format(n) for cell in cells) + "\n" for n in range(8)
    )


SOURCE, TARGET, OTHER = (
    "source number {} here",
    "the target is number {}",
    "some other words {} there",
)
ASKED = ["what is {}", "it is item {} here", "item {}"]


@pytest.mark.parametrize(
    ("gold", "predicted", "options", "cause"),
    [
        (
            rows("source,target", SOURCE, TARGET),
            rows("source,target,mt", SOURCE, TARGET, OTHER),
            [],
            "--predicted-column",
        ),
        (
            rows("question,context,answer", *ASKED),
            rows("question,context,answer,model", *ASKED, "no"),
            [],
            "--predicted-column",
        ),
        (
            rows("text,a,b", SOURCE, "1", "1"),
            rows("text,a,b,model", SOURCE, "1", "1", "a"),
            [],
            "--predicted-column",
        ),
        (rows("text,labels", SOURCE, "['a' 'b']"), "a|b\n" * 8, [], "--label-separator '|'"),
        (
            rows("text,labels", SOURCE, "a|b"),
            "a;b\n" * 8,
            ["--label-separator", "|"],
            "several of the gold labels",
        ),
        (
            f"{TARGET}\n".replace("{}", "1") + rows("x", TARGET)[2:],
            rows("x y z", OTHER),
            [],
            "--task text-to-text",
        ),
        (
            rows("q,a,label", SOURCE, TARGET, "yes"),
            rows("q,a,predicted", SOURCE, OTHER, "yes"),
            ["--text-column", "q", "--pair-column", "a"],
            "Sort both",
        ),
    ],
)
def test_score_refuses_what_it_could_only_guess(cli, write, gold, predicted, options, cause):
    files = (
        write(f"{n}.{'csv' if ',' in text else 'txt'}", text)
        for n, text in enumerate((gold, predicted))
    )
    assert cause in " ".join(cli("score", *files, *options, status=2).err.split())


@pytest.mark.parametrize(
    ("name", "content", "options", "key", "expected"),
    [
        (
            "a.csv",
            rows("reference,prediction", TARGET, "x"),
            ["--predicted-column", "prediction"],
            "bleu",
            0,
        ),
        ("a.csv", rows("source,reference,prediction", SOURCE, TARGET, TARGET), [], "bleu", 1),
        (
            "a.csv",
            rows("question,context,answer,is_impossible,prediction", *ASKED[:2], "", "True", "it"),
            [],
            "f1",
            0,
        ),
        ("a.csv", rows("text,a,b,predicted_labels", SOURCE, "1", "1", "a; b"), [], "micro_f1", 1),
        (
            "a.csv",
            rows("text,labels,predicted_labels", SOURCE, "a|b", "b|a"),
            ["--label-separator", "|"],
            "micro_f1",
            1,
        ),
        ("a.jsonl", '{"y_true": ["a", "b"], "y_pred": ["b", "a"]}\n' * 2, [], "micro_f1", 1),
    ],
)
def test_score_finds_both_sides_in_one_file(cli, write, name, content, options, key, expected):
    assert cli("score", write(name, content), *options, "--json").json[key] == pytest.approx(
        expected
    )
