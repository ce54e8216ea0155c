"""Long texts, code that comes with a model, and a Hub that does not answer."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch
import transformers

import tmcli

from readers import table

FILLER = "the team said it was a good day and "


@pytest.mark.parametrize("freeze", [[], ["--freeze", "--lr", 0.3]])
@pytest.mark.parametrize(
    ("long", "sees_the_end"), [("truncate", False), ("head-tail", True), ("windows", True)]
)
def test_long_decides_whether_the_end_of_a_text_is_read(
    cli, bert, write, tmp_path, long, sees_the_end, freeze
):
    rows = [
        (f"{FILLER * 2} {n} {word} {word}", word) for n in range(20) for word in ("goal", "shares")
    ]
    options = [
        "--model",
        bert,
        "--max-length",
        16,
        "--steps",
        60,
        "--lr",
        2e-3,
        *freeze,
        "--long",
        long,
    ]
    outcome = cli(
        "finetune", write("a.csv", table(rows)), *options, "--json", "-o", tmp_path / "run"
    )
    assert "28 of 28 texts (100.0%) are longer than 16" in outcome.err
    assert outcome.json["metrics"]["test"]["accuracy"] == (1 if sees_the_end else 0.5)
    labels = {
        record["label"] for record in tmcli.load(tmp_path / "run").predict([t for t, _ in rows])
    }
    assert len(labels) == 1 + sees_the_end


def test_windows_give_the_mean_of_the_stock_logits(cli, trained):
    folder, text = trained("finetune", "news"), FILLER * 3 + "the striker scored"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    pieces = tokenizer(text, add_special_tokens=False)["input_ids"]
    room = len(pieces) - 5
    ids = [
        [tokenizer.cls_token_id, *part, tokenizer.sep_token_id]
        for part in (pieces[:room], pieces[5:])
    ]
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    expected = stock(torch.tensor(ids)).logits.mean(dim=0).softmax(dim=0).max().item()
    (record,) = cli(
        "predict", folder, "--text", text, "--long", "windows", "--max-length", room + 2
    ).records
    assert record["score"] == pytest.approx(expected, abs=1e-5)


def test_predict_tells_the_share_of_long_texts_once(cli, trained, write, monkeypatch):
    monkeypatch.setattr("tmcli.workflows.predict._CHUNK", 2)
    path = write("a.txt", f"{FILLER * 30}\nshort\n" * 3)
    told = cli("predict", trained("finetune", "news"), path).err
    assert (told.count("longer than"), told.count("3 of 6 texts")) == (1, 1)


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
