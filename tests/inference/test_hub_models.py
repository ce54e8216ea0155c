"""Code that comes with a model, and a Hub that does not answer."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

import tmcli


def test_a_word_that_gives_no_piece_still_gets_its_tag(trained):
    model = tmcli.load(trained("finetune", "ner"))
    words = ["Ingrid", "Solberg", "flew", "to", "Norway", "."]
    empty, unknown = model.predict([["\u200b", *words], ["☃", *words]])
    assert empty["tags"] == unknown["tags"]
    assert len(empty["tags"]) == 7
    assert empty["entities"]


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
    # In a process of its own, since the library remembers trusted classes.
    command = [
        sys.executable,
        "-m",
        "tmcli",
        "predict",
        folder,
        "--text",
        "goal",
        "--trust-remote-code",
    ]
    if model_type == "own":
        record = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        assert record["score"] == pytest.approx(
            tmcli.load(trained("finetune", "news")).predict("goal")[0]["score"], abs=1e-5
        )
        assert trace.exists()


def test_an_unreachable_hub_is_told_unless_the_model_is_cached(bert, tmp_path):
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
        missing, present = (
            subprocess.run(
                [sys.executable, "-m", "tmcli", "check", "sample:news", "--model", name],
                env=env,
                capture_output=True,
                text=True,
                check=False,
            )
            for name in ("our/other", "our/bert")
        )
    assert (missing.returncode, "cannot be reached" in missing.stderr) == (2, True)
    assert (present.returncode, "cached copy" in present.stderr) == (0, True)
