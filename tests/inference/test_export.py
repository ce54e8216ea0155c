"""ONNX exports give the original's answers, without torch."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tmcli
from tmcli.inference.load import ModelInfo
from tmcli.settings.model_options import LoadSettings

TEXTS = ["", "\u200b", "Oslo", "The team won the final in Oslo.", "The bank cut its rates. " * 40]


def logits(folder, **settings):
    model = ModelInfo.find(str(folder), False).model(LoadSettings(**settings))
    return model.logits([*map(model.task.prepare, TEXTS)])


@pytest.fixture(scope="module")
def int8(shared_run, trained, reusing_the_trace):
    with reusing_the_trace():
        return shared_run("int8", "export", trained("finetune", "news"), "--int8")


@pytest.mark.parametrize(
    ("model_type", "data", "options"),
    [
        ("bert", "news", "--window-length 24"),
        ("distilbert", "ner", ""),
        ("roberta", "news", "--freeze --layers 1,2 --pooling max --head mlp"),
        ("bert", "news", "--freeze --head bilstm"),
        ("deberta-v2", "ner", "--freeze --head bilstm"),
    ],
)
def test_the_logits_are_the_originals(cli, tiny_model, tmp_path, model_type, data, options):
    encoder = tiny_model(model_type, layers=2 if "--layers" in options else 1)
    training = ["--model", encoder, "--steps", 6, "--lr", 0.01, "--max-length", 48]
    cli("finetune", f"sample:{data}", *training, *options.split(), "-o", tmp_path / "run")
    made = cli("export", tmp_path / "run", "-o", tmp_path / "onnx", "--json").json
    theirs, ours = logits(tmp_path / "run"), logits(tmp_path / "onnx")
    assert [*map(len, theirs)] == [*map(len, ours)]
    assert np.concatenate(theirs).std() > 0.01
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(theirs), atol=2e-3)
    original = json.loads((tmp_path / "run/run.json").read_text())
    key, check = made["headline_metric"], made["export"]
    assert check["original"][key] == pytest.approx(original["metrics"]["dev"][key])
    assert check["agreement"] > 0.95
    assert made["metrics"] == {"dev": None, "test": None}
    assert not any(b".py" in path.read_bytes()[:20_000] for path in tmp_path.glob("onnx/*.onnx"))


def test_int8_is_small_and_its_check_is_what_evaluate_finds(cli, trained, int8):
    check = json.loads((int8 / "run.json").read_text())["export"]
    weights = (trained("finetune", "news") / "model.safetensors").stat().st_size
    assert (int8 / "model.onnx").stat().st_size < 0.35 * weights
    scored = cli("evaluate", int8, "sample:news", "--split", "dev", "--json").json
    assert scored["accuracy"] == check["exported"]["accuracy"]
    assert check["agreement"] > 0.9
    seen = cli("evaluate", int8, "sample:news", "--split", "train", "--json").json
    assert seen["trained_on"] == seen["n"]


def test_no_answer_depends_on_the_other_texts(int8):
    model = tmcli.load(int8)
    assert model.predict(TEXTS) == [model.predict([text])[0] for text in TEXTS]


def test_it_runs_without_torch(int8):
    code = (
        "import atexit, sys, tmcli; atexit.register(lambda: print('torch' in sys.modules))\n"
        f"tmcli.evaluate({str(int8)!r}, 'sample:news')\n"
        "import tmcli.inference.server.app\n"
        "from tmcli.cli.app import main; main()"
    )
    command = [sys.executable, "-c", code, "predict", int8, "--text", "A goal."]
    record, imported = subprocess.check_output(command, text=True).splitlines()
    assert json.loads(record) == tmcli.load(int8).predict("A goal.")[0]
    assert imported == "False"


def test_telemetry_is_off_before_the_runtime_starts(int8):
    code = f"""
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def watch(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime."):
        assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"
        print("imported")
sys.addaudithook(watch)
import tmcli
tmcli.load({str(int8)!r}).predict("A goal.")
"""
    assert "imported" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_wrong_graph_is_not_kept(cli, trained, reusing_the_trace, tmp_path):
    with reusing_the_trace(logit_factor=-1):
        failed = cli("export", trained("finetune", "news"), "-o", tmp_path / "onnx", status=1)
    assert "differ from the original's" in failed.err
    assert not (tmp_path / "onnx").exists()


def test_a_transformers_folder_is_checked_on_given_texts(cli, trained, write, tmp_path):
    stock = shutil.copytree(trained("finetune", "news"), tmp_path / "stock")
    (stock / "run.json").unlink()
    assert "--check-on" in cli("export", stock, "-o", tmp_path / "onnx", status=2).err
    texts = write("texts.csv", "text,note\nx,A goal.\ny,The bank cut its rates today.\n")
    shown = cli(
        "export", stock, "--check-on", texts, "--text-column", "note", "-o", tmp_path / "onnx"
    ).out
    assert [r["text"] for r in cli("predict", tmp_path / "onnx", texts).records] == ["x", "y"]
    assert "Checked on 2 texts" in shown
    scores = [cli("evaluate", m, "sample:news", "--json").json for m in (stock, tmp_path / "onnx")]
    assert scores[0] == scores[1]


def test_what_cannot_be_done_is_refused(cli, trained, bert, int8, tmp_path):
    run, new = trained("finetune", "news"), ["-o", tmp_path / "new"]
    for command, cause in [
        (["export", trained("svm", "news"), *new], "takes a transformer"),
        (["export", bert, *new], "takes a transformer"),
        (["export", int8, *new], "takes a transformer"),
        (["export", run, "-o", run, "--overwrite"], "would be lost"),
        (["finetune", "sample:news", "--model", int8, *new], "is an export"),
        (["predict", int8, "--text", "a", "--max-length", 9999], "this export takes"),
    ]:
        assert cause in cli(*command, status=2).err


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json"])
def test_a_damaged_export_is_named_as_such(cli, int8, tmp_path, name):
    copy = shutil.copytree(int8, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:200])
    assert "is damaged" in cli("predict", copy, "--text", "x", status=2).err
