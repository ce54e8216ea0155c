"""These tests cover what all commands share: messages, bad input, config files and dry runs."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.helpers.small_models import narrow_bert, short_default_training
from tmcli.cli.reference import reference

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_vocabulary_to_comparison(cli, tmp_path):
    recipe = (ROOT / "Makefile").read_text().replace("\\\n", "").replace("$(DEMO)", str(tmp_path))
    lines = re.findall(
        r"^\t\$\(TMCLI\) (.*)", re.sub(r"--steps \d+", "--steps 10", recipe), re.MULTILINE
    )
    assert [line.split()[0] for line in lines] == ["vocab", "pretrain", "compare", "compare"]
    for line in lines:
        with narrow_bert(), short_default_training():
            printed = cli(*shlex.split(line)).out
    run = json.loads((tmp_path / "tickets/compare.json").read_text())
    # The tests are offline, so this is what the demo does without the pretrained encoder.
    assert {one["variant"] for one in run["missing"]} == {"zeroshot", "frozen", "fewshot"}
    assert f"frozen:{tmp_path}/bert" in printed
    assert "may be better: zeroshot, frozen, fewshot" in printed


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
    assert command == "baseline" or result["settings"]["max_length"] > 0
    assert not any(tmp_path.iterdir())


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
