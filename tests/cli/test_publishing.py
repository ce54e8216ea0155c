"""The Python API, model cards, the Hub, logs, the shell, and the wheel."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name

import pytest
from huggingface_hub import ModelCard

import tmcli
from tmcli.api.commands import COMMANDS
from tmcli.cli import presenters
from tmcli.settings.fields import setting_names

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, text=True, cwd=cwd, env=os.environ | environment)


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


@pytest.mark.parametrize(
    "kind", ["svm news", "finetune news", "finetune ner", "frozen news", "bert", "lstm"]
)
def test_a_cards_snippets_run_and_its_scores_are_the_runs(
    request, trained, monkeypatch, capsys, kind
):
    folder = trained(*kind.split()) if " " in kind else request.getfixturevalue(kind)
    card, run = ModelCard.load(folder / "README.md"), json.loads((folder / "run.json").read_text())
    assert len(card.data.eval_results) > 1
    for result in card.data.eval_results:
        assert result.metric_value == run["metrics"][result.dataset_split][result.metric_type]
    assert str(folder.parent) not in card.content
    monkeypatch.chdir(folder)
    snippets = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    assert len(snippets) == 1 + kind.startswith("finetune")
    for snippet in snippets:
        exec(snippet, {})
        assert capsys.readouterr().out.startswith("[{")


def test_labels_stay_text_in_a_card(write, tmp_path):
    data = write(
        "a.csv", "text,label\n" + "".join(f"a {n},<b>x</b>\nb {n},![y](z)\n" for n in range(9))
    )
    tmcli.baseline(data, tmp_path / "run")
    assert r"\!\[y\](z), \<b\>x\</b\>" in (tmp_path / "run/README.md").read_text()


def test_a_readme_of_ones_own_is_kept(cli, tmp_path):
    run = tmcli.vocab("sample:corpus", tmp_path, vocab_size=300)
    assert "README.md" not in run["files"]
    (tmp_path / "README.md").write_text("Mine")
    assert "is your own" in cli("baseline", "sample:news", "-o", tmp_path, "--overwrite").err
    assert (tmp_path / "README.md").read_text() == "Mine"


@pytest.mark.parametrize("method", ["svm", "frozen"])
def test_a_run_loads_by_its_hub_name(trained, method):
    from huggingface_hub.constants import HF_HUB_CACHE

    cached, folder = Path(HF_HUB_CACHE) / f"models--our--{method}", trained(method, "news")
    shutil.copytree(folder, cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    assert tmcli.load(f"our/{method}").predict("A goal") == tmcli.load(folder).predict("A goal")


def test_tensorboard_gets_the_whole_history_across_a_resume(cli, tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from tmcli.methods.networks.base import NetworkMethod

    def interrupt(self):
        raise KeyboardInterrupt

    command = ["baseline", "sample:news", "--method", "ffn", "--epochs", 2, "-o", tmp_path]
    command += ["--log-to", "tensorboard", "--checkpoint-every", "0.0001s", "--resume"]
    with monkeypatch.context() as patch:
        patch.setattr(NetworkMethod, "_score", interrupt)
        cli(*command, status=130)
    assert "Going on from step" in cli(*command).err
    history = [json.loads(line) for line in (tmp_path / "history.jsonl").open()]
    logged = EventAccumulator(str(tmp_path / "logs/train")).Reload()
    for key in ("loss", "selection_score"):
        expected = {entry["step"]: entry[key] for entry in history if key in entry}
        assert {e.step: e.value for e in logged.Scalars(key)} == pytest.approx(expected)


def test_the_shell_gets_completions_and_the_version(cli):
    words = {
        "_TMCLI_COMPLETE": "complete_bash",
        "COMP_WORDS": "tmcli export m --in",
        "COMP_CWORD": "3",
    }
    assert python("-m", "tmcli", **words).split() == ["--int8"]
    assert cli("--version").out == f"tmcli {metadata.version('tmcli')}\n"


@pytest.mark.skipif(os.name != "posix", reason="It needs a pseudo-terminal")
def test_colour_is_for_terminals_that_want_it(trained):
    command = ["-m", "tmcli", "explain", str(trained("svm", "news")), "--text", "The team won."]
    on_terminal = ["-c", f"import pty, sys; pty.spawn([sys.executable, *{command!r}])"]
    colour = re.compile(r"\x1b\[[0-9;]*\b[39][0-8](;[0-9;]*)?m")
    assert colour.search(python(*on_terminal, TERM="xterm", NO_COLOR=""))
    assert not colour.search(python(*on_terminal, TERM="xterm", NO_COLOR="1"))
    assert "\x1b" not in python(*command, TERM="xterm")


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = {Path(name).name for name in wheel.namelist()}
    assert names >= {"LICENSE", "py.typed", "page.html", "explanations.html"}
    away = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    assert python("-c", "import tmcli; print(tmcli.__file__)", **away).startswith(str(tmp_path))
    python("-m", "tmcli", "compare", "sample:news", "--methods", "nb,svm", "-o", "out", **away)
    assert "svm" in (tmp_path / "out/report.html").read_text()


def test_an_edited_card_outlives_its_run(tmp_path):
    for _ in range(2):
        tmcli.baseline("sample:news", tmp_path, overwrite=True)
    (tmp_path / "README.md").write_text("Edited")
    tmcli.baseline("sample:news", tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.glob("README-*")] == ["Edited"]


def test_a_relative_path_is_not_taken_for_a_hub_name(trained):
    from tmcli.reporting.model_card import card
    from tmcli.runs.record import read_run

    moved = {"data": "clients/acme.csv", "started_from": "clients/model"}
    run = read_run(trained("svm", "news")).model_copy(update=moved)
    assert "clients" not in card(run, run.model)


def test_a_table_is_not_taken_for_its_column_names(trained):
    with pytest.raises(tmcli.InputError, match="column of texts"):
        tmcli.load(trained("svm", "news")).predict({"text": ["A goal."]})
