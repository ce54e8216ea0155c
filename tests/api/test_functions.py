"""The Python functions give the same results as their commands."""

import inspect
import json
import re
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pytest

import tmcli
from tests.helpers.processes import python
from tmcli.api.commands import COMMANDS
from tmcli.cli import presenters
from tmcli.settings.fields import setting_names

ROOT = Path(__file__).parents[2]


def test_a_function_gives_what_its_command_prints(cli, tmp_path):
    run = tmcli.baseline("sample:news", tmp_path / "nb", method="nb", train_size=40, seed=2)
    assert run == json.loads((tmp_path / "nb/run.json").read_text())
    assert (run["method"], run["splits"]["train"]["size"]) == ("nb", 40)
    printed = cli("evaluate", tmp_path / "nb", "sample:news", "--split", "dev", "--json").json
    assert tmcli.evaluate(tmp_path / "nb", data="sample:news", split="dev") == printed
    assert tmcli.check("sample:news") == cli("check", "sample:news", "--json").json
    compared = tmcli.compare("sample:news", tmp_path / "c", methods=["nb", "majority"])
    assert compared["comparisons"] == cli("report", tmp_path / "c", "--json").json["comparisons"]
    assert tmcli.vocab(["sample:corpus"], tmp_path / "v", vocab_size=300)["metrics"]["dev"]["n"]
    assert tmcli.baseline("sample:news", tmp_path / "d", dry_run=True)["expected_seconds"] > 0
    assert isinstance(tmcli.load(tmp_path / "nb"), tmcli.Predictor)


def test_every_command_has_a_function_and_a_presenter_that_exist():
    for command in COMMANDS:
        function = getattr(tmcli, command.function_name)
        assert set(inspect.signature(function).parameters) == setting_names(command.settings)
        assert callable(resolve_name(f"tmcli.workflows.{command.workflow}"))
        assert command.presenter is None or callable(getattr(presenters, command.presenter))


def test_the_functions_predict_score_and_report_as_the_commands_do(cli, trained, samples, tmp_path):
    run, file = trained("svm", "news"), samples / "news/test.csv"
    printed = cli("predict", run, "--text", "A goal.", "--json").json
    assert tmcli.predict(run, text="A goal.") == printed
    output = tmp_path / "predicted.jsonl"
    assert tmcli.predict(run, file, output=output) == {"n": 48, "output": str(output)}
    assert tmcli.score(file, output) == cli("score", file, output, "--json").json
    assert tmcli.report(run) == cli("report", run, "--json").json
    assert tmcli.agree([file, shutil.copy(file, tmp_path)])["kappa"] == 1


def test_a_wrong_call_is_refused(tmp_path):
    with pytest.raises(TypeError, match="trainsize"):
        tmcli.baseline("sample:news", tmp_path, trainsize=3)
    with pytest.raises(tmcli.InputError, match="--train-size is 1"):
        tmcli.baseline("sample:news", tmp_path, train_size=1)


def test_the_documented_names_are_the_public_ones_and_cost_nothing_to_import():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs/python.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(tmcli.__all__)
    assert all(getattr(tmcli, name).__name__ == name for name in listed)
    code = (
        "import sys, tmcli; print(*sorted(m for m in sys.modules if 'tmcli' in m or m == 'numpy'))"
    )
    assert python("-c", code).split() == ["tmcli", "tmcli.errors"]


def test_a_table_is_not_taken_for_its_column_names(trained):
    with pytest.raises(tmcli.InputError, match="column of texts"):
        tmcli.load(trained("svm", "news")).predict({"text": ["A goal."]})
