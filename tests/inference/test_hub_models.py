"""These tests cover a model's remote code, the Hub's cache, and a Hub that does not answer."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import tmcli
from tests.helpers.processes import Forked

CODE = """
from pathlib import Path
from transformers import BertConfig, BertForSequenceClassification

Path({trace!r}).touch()

class OwnConfig(BertConfig):
    model_type = "own"

class OwnModel(BertForSequenceClassification):
    config_class = OwnConfig
"""


@pytest.mark.parametrize("model_type", ["own", "bert"])
def test_a_folders_own_code_runs_only_when_trusted(cli, trained, tmp_path, model_type):
    folder, trace = (
        shutil.copytree(trained("finetune", "news"), tmp_path / model_type),
        tmp_path / "ran",
    )
    (folder / "own.py").write_text(CODE.format(trace=str(trace)))
    config, run = (json.loads((folder / name).read_text()) for name in ("config.json", "run.json"))
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForSequenceClassification": "own.OwnModel"}
    (folder / "config.json").write_text(
        json.dumps(config | {"model_type": model_type, "auto_map": classes})
    )
    run["settings"]["trust_remote_code"] = run["requested"]["trust_remote_code"] = True
    (folder / "run.json").write_text(json.dumps(run))

    cli("accept", folder)
    told = cli("predict", folder, "--text", "goal", status=2 if model_type == "own" else 0).err
    assert "--trust-remote-code" in told
    assert not trace.exists()
    if model_type == "own":
        # This needs another process, because transformers remembers the classes that it trusted.
        with Forked("tmcli", "predict", folder, "--text", "goal", "--trust-remote-code") as child:
            record = json.loads(child.output())
        assert record["score"] == pytest.approx(
            tmcli.load(trained("finetune", "news")).predict("goal")[0]["score"], abs=1e-5
        )
        assert trace.exists()


CHECK_EACH_MODEL = """
import gc, json, sys
gc.disable()
from typer.testing import CliRunner
from tmcli.cli.app import app

results = [CliRunner().invoke(app, ["check", "sample:news", "--model", m]) for m in sys.argv[1:]]
print(json.dumps([[result.exit_code, result.stderr] for result in results]))
gc.freeze()
"""


def test_an_unreachable_hub_is_reported_unless_the_model_is_cached(bert, tmp_path):
    cached = tmp_path / "hub/models--our--bert"
    shutil.copytree(
        bert, cached / "snapshots" / ("0" * 40), ignore=shutil.ignore_patterns("run.json")
    )
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        env = os.environ | {"HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path), "HF_ENDPOINT": address}
        # The Hub's client reads these variables on import, so the commands need a new interpreter.
        command = [sys.executable, "-c", CHECK_EACH_MODEL, "our/other", "our/bert"]
        printed = subprocess.check_output(command, env=env, text=True)
    (missing_status, missing_error), (cached_status, cached_error) = json.loads(printed)
    assert (missing_status, "cannot be reached" in missing_error) == (2, True)
    assert (cached_status, "cached copy" in cached_error) == (0, True)


@pytest.mark.parametrize("method", ["svm", "frozen"])
def test_a_run_loads_by_its_hub_name(trained, method):
    from huggingface_hub.constants import HF_HUB_CACHE

    cached, folder = Path(HF_HUB_CACHE) / f"models--our--{method}", trained(method, "news")
    shutil.copytree(folder, cached / "snapshots" / ("0" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("0" * 40)
    assert tmcli.load(f"our/{method}").predict("A goal") == tmcli.load(folder).predict("A goal")


@pytest.mark.parametrize("verb", ["finetune", "pretrain"])
def test_a_revision_is_loaded_and_every_run_records_its_commit(tiny_model, tmp_path, verb):
    from huggingface_hub.constants import HF_HUB_CACHE

    cached = Path(HF_HUB_CACHE) / f"models--our--{verb}"
    (cached / "refs").mkdir(parents=True)
    for branch, commit, layers in (("main", "a" * 40, 2), ("v1", "b" * 40, 1)):
        shutil.copytree(tiny_model("bert", layers), cached / "snapshots" / commit)
        (cached / "refs" / branch).write_text(commit)
    train = getattr(tmcli, verb)
    for pin, commit, layers in (("", "a", 2), ("@v1", "b", 1), ("@" + "b" * 40, "b", 1)):
        run = train("sample:news", tmp_path, model=f"our/{verb}{pin}", steps=1, overwrite=True)
        assert run["model"]["encoder"]["revision"] == commit * 40
        assert json.loads((tmp_path / "config.json").read_text())["num_hidden_layers"] == layers
    with pytest.raises(tmcli.InputError, match="revision v2"):
        train("sample:news", tmp_path, model=f"our/{verb}@v2", overwrite=True)
