"""A run folder is replaced whole or not at all, and nothing else is ever removed."""

import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

BASELINE = ["baseline", "sample:news"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def finished(trained, tmp_path):
    return shutil.copytree(trained("svm", "news"), tmp_path / "run")


def test_the_record_holds_what_reports_need(trained, small_bert):
    run = json.loads((trained("finetune", "news") / "run.json").read_text())
    assert (run["format_version"], run["task"], run["method"]) == (2, "classification", "finetune")
    assert run["labels"] == ["Business", "Sci/Tech", "Sports", "World"]
    assert {name: split["size"] for name, split in run["splits"].items()} == {
        "train": 160,
        "dev": 32,
        "test": 48,
    }
    assert (run["started_from"], run["settings"]["steps"], run["settings"]["batch_size"]) == (
        str(small_bert),
        200,
        8,
    )
    assert run["timing"]["train_seconds"] > 0
    assert {"tmcli", "torch", "transformers"} <= set(run["versions"])


def test_a_finished_run_is_replaced_only_when_asked(cli, finished):
    (finished / "notes.txt").write_text("mine")
    before = contents(finished)
    assert "--overwrite" in cli(*BASELINE, "-o", finished, status=2).err
    assert "finished already" in cli(*BASELINE, "-o", finished, "--resume").err
    assert (
        "the train data"
        in cli(*BASELINE, "-o", finished, "--resume", "--train-size", 50, status=2).err
    )
    assert contents(finished) == before
    cli("vocab", "sample:corpus", "-o", finished, "--overwrite")
    assert {path.name for path in finished.iterdir()} == {
        "notes.txt",
        "run.json",
        "tokenizer.json",
        "tokenizer_config.json",
    }


def test_a_failed_run_leaves_the_old_one(cli, finished, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = contents(finished)
    monkeypatch.setattr("tmcli.methods.linear.model.LinearModel.save", full_disk)
    assert (
        "No space left"
        in cli(*BASELINE, "--method", "nb", "-o", finished, "--overwrite", status=1).err
    )
    assert contents(finished) == before


@pytest.mark.parametrize("moves", range(6))
def test_a_crash_while_the_files_move_in_is_completed_later(cli, finished, monkeypatch, moves):
    replace, left = Path.replace, [moves]

    def crashing(source, target):
        if finished in (source.parent, Path(target).parent):
            left[0] -= 1
            if left[0] < 0:
                raise OSError("power cut")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", crashing)
        cli(*BASELINE, "--method", "nb", "-o", finished, "--overwrite", status=1)
    outcome = cli(*BASELINE, "--method", "nb", "-o", finished, "--resume", "--json")
    assert "finished already" in outcome.err
    assert (
        cli("evaluate", finished, "sample:news", "--json").json["accuracy"]
        == outcome.json["metrics"]["test"]["accuracy"]
    )


@pytest.mark.parametrize("name", ["thesis.tex", "unfinished/novel.txt", "run.json"])
def test_a_folder_that_is_no_run_is_never_touched(cli, write, tmp_path, name):
    write(name, "mine")
    before = contents(tmp_path)
    cli(*BASELINE, "-o", tmp_path, "--overwrite", status=2)
    assert contents(tmp_path) == before


def test_a_kill_before_the_lock_leaves_a_usable_output(cli, write, tmp_path):
    (tmp_path / "run/unfinished").mkdir(parents=True)
    cli(*BASELINE, "-o", tmp_path / "run")
    (tmp_path / "out.jsonl.unfinished").mkdir()
    cli("predict", tmp_path / "run", write("in.txt", "A late goal\n"), "-o", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text())["text"] == "A late goal"
    assert not list(tmp_path.rglob("*unfinished"))


def test_the_output_stays_untouched_until_every_node_has_checked_it(
    cli, bert, tmp_path, monkeypatch
):
    output_existed = []

    def gather(settings, value):
        output_existed.append(settings.output.exists())
        return [value]

    monkeypatch.setattr("tmcli.experiments.run_writer._gather", gather)
    cli("finetune", "sample:news", "--model", bert, "--steps", 1, "-o", tmp_path / "run")
    assert output_existed == [False, True]


def test_two_runs_cannot_write_to_one_folder(cli, tmp_path):
    (tmp_path / "unfinished").mkdir()
    with FileLock(tmp_path / "unfinished/lock"):
        assert "Another run" in cli(*BASELINE, "-o", tmp_path, "--overwrite", status=2).err


def test_a_newer_format_is_named_as_such(cli, finished):
    record = finished / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    assert "format version 99" in cli("report", finished, status=2).err


def test_a_mistyped_model_costs_no_checkpoint(cli, write, tmp_path):
    write("unfinished/lock", "")
    checkpoint = write("unfinished/checkpoint.pt", "hours of work")
    cli("finetune", "sample:news", "--model", "no/such", "-o", tmp_path, "--overwrite", status=2)
    assert checkpoint.read_text() == "hours of work"
