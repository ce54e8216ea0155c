"""The commands, as a user calls them."""

import json
import re
import shlex
from pathlib import Path

import pytest

import tmcli
from tmcli.cli.reference import reference

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_vocabulary_to_comparison(cli, tmp_path):
    recipe = (ROOT / "Makefile").read_text().replace("\\\n", "").replace("$(DEMO)", str(tmp_path))
    lines = re.findall(
        r"^\t\$\(TMCLI\) (.*)", re.sub(r"--steps \d+", "--steps 10", recipe), re.MULTILINE
    )
    assert [line.split()[0] for line in lines] == ["vocab", "pretrain", "compare", "compare"]
    for line in lines:
        printed = cli(*shlex.split(line)).out
    run = json.loads((tmp_path / "news/finetune-all-seed0/run.json").read_text())
    assert run["started_from"] == str(tmp_path / "bert")
    assert "Verdict" in printed
    assert "Not in this report" not in printed


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8") == reference(), "run `make docs`"


def test_a_command_says_what_it_understood(cli, tmp_path):
    outcome = cli("baseline", "sample:news", "--eval-size", 40, "-o", tmp_path)
    for fact in (
        "classification",
        "text = text, label = label",
        "Sci/Tech",
        "train 160, dev 32, test 40 of 48",
    ):
        assert fact in outcome.err
    assert "Test is a fixed subsample, out of 48" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("finetune nowhere.csv", "nowhere.csv does not exist"),
        (
            "finetune sample:news --label-column topic",
            "no column 'topic'. Its columns are text, label",
        ),
        ("finetune one.csv", "one label only"),
        ("finetune sample:corpus", "no train, dev or test split"),
        ("finetune sample:news --model nobody/nothing", "nobody/nothing could not be loaded"),
        ("finetune sample:news --epochs 1 --steps 1", "Give one"),
        ("finetune sample:news --max-time soon", "such as 90s"),
        ("finetune sample:news --lr -1", "--lr is -1.0"),
        ("finetune sample:news --task tagging", "not tagging data"),
        ("baseline sample:news --method crf", "These do: majority, nb, svm"),
        ("baseline one.csv --test-size 50", "--test-size takes 50"),
        ("baseline sample:news --config typo.toml", "Did you mean train_size"),
        ("baseline", "DATA is missing"),
        ("vocab empty.txt", "is empty"),
        ("pretrain empty.txt", "is empty"),
        ("pretrain typo.toml", "4 different documents"),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(cli, write, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    files = {
        write("one.csv", "text,label\n" + "".join(f"text {n},same\n" for n in range(20))),
        write("empty.txt", "\n \n"),
        write("typo.toml", "train_sise = 3"),
    }
    outcome = cli(*arguments.split(), "-o", "new/run", status=2)
    assert cause in outcome.err
    assert not outcome.out
    assert set(tmp_path.iterdir()) == files


def test_flags_win_over_the_config_file(cli, write, tmp_path):
    config = write(
        "c.toml", 'method = "nb"\ntrain-size = 40\nseed = 3\ntext_column = 1\nepochs = 2'
    )
    outcome = cli(
        "baseline", "sample:news", "--config", config, "--seed", 0, "-o", tmp_path / "r", "--json"
    )
    run = outcome.json
    assert (run["method"], run["splits"]["train"]["size"], run["settings"]["seed"]) == ("nb", 40, 0)
    assert "not used here: epochs" in outcome.err


@pytest.mark.parametrize("command", ["baseline", "finetune", "finetune --freeze", "pretrain"])
def test_a_dry_run_writes_nothing(cli, bert, tmp_path, command):
    model = [] if command == "baseline" else ["--model", bert]
    result = cli(
        *command.split(), "sample:news", *model, "-o", tmp_path / "r", "--dry-run", "--json"
    ).json
    assert result["expected_seconds"] > 0
    assert command == "baseline" or result["settings"]["lr"] > 0
    assert not any(tmp_path.iterdir())


def test_evaluate_repeats_the_runs_own_cut_and_skips_its_training_rows(cli, samples, tmp_path):
    data = samples / "news/train.csv"
    run = cli("baseline", data, "--split-seed", 5, "--test-size", 60, "-o", tmp_path, "--json").json
    again = cli("evaluate", tmp_path, data, "--split", "test", "--json")
    assert again.json == run["metrics"]["test"] | {"split": "test"}
    whole = cli("evaluate", tmp_path, data, "--json")
    assert (whole.json["n"], whole.json["trained_on"]) == (76, 84)
    assert "Of 160 rows, 84 are training rows" in whole.err
    assert "training rows" not in again.err


def test_a_class_that_the_model_never_saw_counts_as_an_error(cli, trained, write):
    data = write("a.csv", "text,label\nThe striker scored a goal,Sports\nBake for an hour,Food\n")
    outcome = cli("evaluate", trained("svm", "news"), data, "--json")
    assert outcome.json["accuracy"] == 0.5
    assert "count as errors: Food" in outcome.err


METRIC = """
import datasets
import evaluate

class Hits(evaluate.Metric):
    def _info(self):
        kinds = {name: datasets.Value("int32") for name in ("predictions", "references")}
        return evaluate.MetricInfo("", "", datasets.Features(kinds))

    def _compute(self, predictions, references, worth):
        return {"hits": worth * sum(a == b for a, b in zip(predictions, references))}
"""


def test_evaluate_adds_a_module_from_a_path(cli, trained, write):
    path = write("hits/hits.py", METRIC)
    command = ["evaluate", trained("finetune", "news"), "sample:news", "--metric", path, "--json"]
    result = cli(*command, "--metric-arg", "worth=2").json
    assert result["extra"][str(path)] == {"hits": round(2 * 48 * result["accuracy"])}
    assert "--metric-arg" in cli(*command, status=2).err


def test_evaluate_adds_our_span_metric(cli, trained):
    path = ROOT / "tmcli/span_metric.py"
    result = cli("evaluate", trained("crf", "ner"), "sample:ner", "--metric", path, "--json").json
    assert result["extra"][str(path)]["per_type"] == result["per_type"]


def test_predict_keeps_every_row_in_order_across_chunks(cli, trained, write, monkeypatch):
    monkeypatch.setattr("tmcli.workflows.predict._CHUNK", 2)
    texts = ["The striker scored a goal", "", "NA", "Shares and profit fell", "two\nlines"]
    path = write("in.csv", "id,text\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(texts)))
    folder = trained("svm", "news")
    records = cli("predict", folder, path).records
    assert [record["text"] for record in records] == texts
    assert records == tmcli.load(folder).predict(texts)


def test_predict_writes_conll_that_score_reads(cli, trained, samples, tmp_path):
    folder, gold = trained("crf", "ner"), samples / "ner/test.conll"
    expected = json.loads((folder / "run.json").read_text())["metrics"]["test"]
    for name in ("out.conll", "out.jsonl"):
        cli("predict", folder, gold, "-o", tmp_path / name)
        assert cli("score", gold, tmp_path / name, "--json").json == expected


def test_predict_takes_raw_text_or_ready_tokens(cli, trained):
    command = ["predict", trained("crf", "ner"), "--text", "She flew to  Norway, alone."]
    (raw,), (ready,) = cli(*command).records, cli(*command, "--tokens").records
    assert raw["entities"] == [{"text": "Norway", "label": "LOC", "start": 13, "end": 19}]
    assert ready["tokens"] == ["She", "flew", "to", "Norway,", "alone."]


def test_a_fault_late_in_the_input_leaves_the_output_file(cli, trained, write):
    source, output = write("in.txt", b"fine\n" * 5000 + b"\xff\n"), write("out.jsonl", "earlier")
    assert "line 5001" in cli("predict", trained("svm", "news"), source, "-o", output, status=2).err
    assert output.read_text() == "earlier"


def test_a_report_takes_any_runs_and_names_them_by_what_differs(cli, trained, bert, tmp_path):
    cli("baseline", "sample:news", "--regulariser", 50, "-o", tmp_path / "other")
    folders = [trained("majority", "news"), tmp_path / "other", trained("svm", "news"), bert]
    cli("report", *folders, trained("crf", "ner"), "-o", tmp_path / "r.md")
    cli("report", *folders, trained("crf", "ner"), "-o", tmp_path / "r.html")
    written = (tmp_path / "r.md").read_text()
    *svms, majority, crf = re.findall(r"^\| ((?:svm|majority|crf)[^|]*) \|", written, re.MULTILINE)
    assert (sorted(svms), majority, crf) == (["svm", "svm --regulariser 50.0"], "majority", "crf")
    assert "MLM loss" in written
    assert (
        "baseline sample:news --regulariser 50.0 --method svm -o"
        in (tmp_path / "r.html").read_text()
    )


def test_users_text_stays_text(cli, write, tmp_path):
    labels = ["[red]a|b", "\x1b[2J<script>"]
    data = write(
        "[b]x|y.csv",
        "text,label\n" + "".join(f"word{n % 2} {n},{labels[n % 2]}\n" for n in range(40)),
    )
    cli("baseline", data, "-o", tmp_path / "run")
    outcome = cli("evaluate", tmp_path / "run", data)
    for stream in (outcome.out, outcome.err):
        assert "[red]a|b" in stream
        assert "\\u001b[2J<script>" in stream
        assert "\x1b" not in stream
    cli("report", tmp_path / "run", "-o", tmp_path / "r.md")
    assert r"\[b\]x\|y.csv" in (tmp_path / "r.md").read_text()


def test_evaluate_refuses_a_new_cut_of_the_training_data(cli, trained, samples):
    command = ["evaluate", trained("svm", "news"), samples / "news/train.csv"]
    assert "none is left to score" in cli(*command, "--split", "test", status=2).err


def test_evaluate_skips_the_documents_that_were_pretrained_on(cli, bert):
    own = cli("evaluate", bert, "sample:corpus", "--json").json
    every = cli("evaluate", bert, "sample:corpus", "--keep-overlap", "--json").json
    assert 50 < own["trained_on"] == every["trained_on"] < 60
    assert own["masked"] < every["masked"] / 5
    assert "trained_on" not in cli("evaluate", bert, "sample:news", "--json").json


def test_predict_keeps_the_empty_cells_of_a_single_column(cli, trained, write):
    path = write("in.csv", 'text\nfirst\n""\n\n"la\nst"\n\n')
    records = cli("predict", trained("svm", "news"), path).records
    assert [record["text"] for record in records] == ["first", "", "", "la\nst"]


def test_a_run_reads_as_far_as_it_did_in_training(cli, tiny_model, tmp_path):
    options = ["--model", tiny_model("modernbert"), "--max-length", 800, "--steps", 0]
    cli("finetune", "sample:news", *options, "-o", tmp_path)
    assert "longer than" not in cli("predict", tmp_path, "--text", "the " * 700).err
