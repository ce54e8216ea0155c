"""No command deletes or replaces a file that it reads, or one that the user put beside its own."""

import json
import os
import shlex
import shutil
import time
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path

import pytest

import tmcli
from tmcli.api.commands import COMMANDS
from tmcli.runs.contents import expected_files
from tmcli.runs.input_files import INPUT_SETTINGS
from tmcli.runs.record import CARD_FILE, read_run

STORE = Path(__file__).parents[1] / "stored"
WRITERS = [one for one in COMMANDS if "output" in {field.name for field in fields(one.settings)}]
SPLITS = "{train} --dev {dev} --test {test}"
# For each command that writes: its arguments, and the ending of its file if it writes no folder.
CALLS = {
    "check": (SPLITS, ".csv"),
    "compare": (f"{SPLITS} --methods nb", None),
    "baseline": (f"{SPLITS} --method logreg --vectors {{vectors}}", None),
    "finetune": (
        f"{SPLITS} --model {{encoder}} --freeze --steps 1 --train-size 16 --eval-size 8",
        None,
    ),
    "zeroshot": ("{classes} --model {encoder} --unlabeled {texts} --test {test}", None),
    "tune": (f"{SPLITS} --method nb --trials 1", None),
    "distill": (f"{{svm}} {SPLITS} --model {{encoder}} --unlabeled {{texts}} --steps 1", None),
    "vocab": ("{texts}", None),
    "pretrain": ("{texts} --arch ngram", None),
    "vectors train": ("{texts} --min-count 1 --epochs 1 --threads 1", None),
    "export": ("{tuned} --check-on {test} --eval-size 2", None),
    "predict": ("{svm} {test}", ".csv"),
    "select": ("{texts} -n 3 --model {svm} --labeled {test}", ".csv"),
    "calibrate": ("{svm} {test} --target-precision 0.6", None),
    "drift": ("{svm} {second} --reference {test}", ".html"),
    "explain": ("{svm} {test}", ".html"),
    "embed": ("{encoder} {test}", ".npy"),
    "agree": ("{test} {second}", ".csv"),
    "report": ("{svm}", ".md"),
    "vectors plot": ("{vectors} team market", ".svg"),
    "vectors convert": ("{vectors}", ".txt"),
}
OWN_FILES = [
    "notes.txt",
    "predictions/mine.csv",
    "encoder/mine.txt",
    "logs/mine/notes.txt",
    "unfinished/checkpoint-backup.pt",
]


def contents(*folders):
    return {path: path.read_bytes() for one in folders for path in one.rglob("*") if path.is_file()}


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in contents(folder)}


def put(path, content="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def told(outcome):
    return " ".join(outcome.err.split())


@pytest.fixture
def finished(trained, tmp_path):
    return shutil.copytree(trained("svm", "news"), tmp_path / "run")


def stored(name, tmp_path):
    shutil.unpack_archive(STORE / "v1" / f"{name}.zip", tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("command", WRITERS, ids=lambda command: command.name)
def test_inputs_and_a_users_own_files_survive(
    cli, trained, tiny_model, reusing_the_trace, samples, tmp_path, command
):
    template, ending = CALLS[command.name]
    assert (ending is None) == ("overwrite" in {field.name for field in fields(command.settings)})
    output = run = tmp_path / "out"
    if command.name == "compare":
        cli("compare", "sample:news", "--methods", "nb", "-o", output)
        run = output / "nb-all-seed0"
    else:
        shutil.copytree(trained("svm", "news"), run)
    # The inputs lie where they are most at risk: in a folder of the run that is replaced.
    inside = run / "predictions"
    given = {
        name: Path(shutil.copy(samples / "news" / f"{source}.csv", inside / f"{name}.csv"))
        for name, source in {
            "train": "train",
            "dev": "dev",
            "test": "test",
            "second": "test",
        }.items()
    }
    given["texts"] = Path(shutil.copy(samples / "corpus/documents.txt", inside))
    given["classes"] = put(inside / "names.txt", "Business\nSports\nWorld\nSci/Tech\n")
    given["vectors"] = put(inside / "words.vec", "the 1 0 2\nteam 0 1 1\nmarket 1 1 0\n")
    models = {
        "svm": lambda: trained("svm", "news"),
        "tuned": lambda: trained("finetune", "news"),
        "encoder": lambda: tiny_model("bert"),
    }
    for name, make in models.items():
        if f"{{{name}}}" in template:
            given[name] = shutil.copytree(make(), inside / name)
    config = put(inside / "settings.toml", "# no settings\n")
    arguments = [*command.name.split(), *shlex.split(template.format(**given)), "--config", config]
    own = {put(folder / name) for name in OWN_FILES for folder in (output, run)}
    before = {
        path: content
        for path, content in contents(output).items()
        if path in own or (inside in path.parents and path.suffix != ".jsonl")
    }

    if ending is None:
        with reusing_the_trace() if command.name == "export" else nullcontext():
            cli(*arguments, "-o", output, "--overwrite")
        assert read_run(run).digests.keys() <= names_in(run)
    else:
        read = [config, *(path for name, path in given.items() if f"{{{name}}}" in template)]
        for number, path in enumerate(read):
            # A link gives each input the ending that this command writes.
            link = tmp_path / f"link{number}{ending}"
            link.symlink_to(max(path.glob("*.safetensors")) if path.is_dir() else path)
            message = told(cli(*arguments, "-o", link, status=2))
            assert "would be lost" in message or "runs use themselves" in message
        for _ in range(2):
            cli(*arguments, "-o", inside / f"result{ending}")
    assert {path: path.read_bytes() for path in before} == before


def test_every_setting_that_names_a_file_is_protected():
    naming_files = {"DATA", "CORPUS", "MODEL", "TEACHER", "FILE", "PATH", "DIR", "GOLD"}
    found = {
        field.name
        for command in WRITERS
        for field in fields(command.settings)
        if field.metadata.get("metavar", "").strip("[].|-") in naming_files
        or "Path" in str(field.type)
    }
    # `report` checks each run that it finds under `runs`.
    assert found - INPUT_SETTINGS == {"output", "report", "runs"}


def test_the_files_of_every_stored_kind_of_run_are_foreseen(tmp_path):
    for archive in STORE.glob("v*/*.zip"):
        shutil.unpack_archive(archive, tmp_path / archive.parent.name / archive.stem)
    runs = [read_run(path.parent) for path in tmp_path.rglob("run.json")]
    assert len(runs) > 20
    for run in runs:
        assert run.digests.keys() - {CARD_FILE} <= set(expected_files(run.method, is_tuned=True))


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("best.toml", "tune sample:news --method nb --trials 1"),
        ("encoder/config.json", "finetune sample:news --freeze --model {encoder}"),
        ("encoder", "finetune sample:news --freeze --model {encoder}"),
        ("words.json/notes.txt", "baseline sample:news --method cnn"),
        ("unfinished/new/novel.txt", "baseline sample:news"),
    ],
)
def test_a_clash_is_found_before_training(cli, finished, tiny_model, monkeypatch, name, command):
    put(finished / name)
    before = contents(finished)
    monkeypatch.setattr("tmcli.runs.folder.Draft.begin", lambda *_: pytest.fail("it trained"))
    arguments = shlex.split(command.format(encoder=tiny_model("bert")))
    assert "is your own" in told(cli(*arguments, "-o", finished, "--overwrite", status=2))
    assert contents(finished) == before


def test_an_unforeseen_clash_costs_neither_run(cli, finished, monkeypatch):
    monkeypatch.setattr("tmcli.runs.folder.expected_files", lambda *_: [])
    mine, before = put(finished / "tokenizer.json"), contents(finished)
    command = ["vocab", "sample:corpus", "-o", finished]
    assert "--resume" in cli(*command, "--overwrite", status=2).err
    assert contents(finished).items() >= before.items()
    mine.unlink()
    assert "finished already" in cli(*command, "--resume").err
    assert names_in(finished) == {"run.json", "tokenizer.json", "tokenizer_config.json"}


def test_a_run_is_not_replaced_by_what_is_made_from_it(cli, finished, tiny_model):
    before = contents(finished)
    for command in (
        ["distill", finished, "sample:news", "--model", tiny_model("bert")],
        ["baseline", finished / "predictions/test.jsonl", "--label-column", "gold"],
    ):
        assert "would be lost" in told(cli(*command, "-o", finished, "--overwrite", status=2))
    assert contents(finished) == before


def test_a_runs_own_file_stays_if_the_next_run_reads_it(cli, tmp_path):
    cli("tune", "sample:news", "--method", "nb", "--trials", 1, "-o", tmp_path)
    best = (tmp_path / "best.toml").read_bytes()
    cli("baseline", "--config", tmp_path / "best.toml", "-o", tmp_path, "--overwrite")
    assert (tmp_path / "best.toml").read_bytes() == best
    assert not (tmp_path / "trials.jsonl").exists()


@pytest.mark.parametrize("name", ["predictions/test.jsonl", "features.json", "README.md"])
@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_change_to_a_runs_file_is_kept(cli, finished, tmp_path, name, is_format_1):
    folder = stored("svm-news", tmp_path) if is_format_1 else finished
    path = put(folder / name, "my corrections")
    os.utime(path, (time.time() + 60,) * 2)
    cli("baseline", "sample:news", "--method", "nb", "-o", folder, "--overwrite")
    (kept,) = folder.rglob("*-edited-*")
    assert (kept.parent, kept.read_text()) == (path.parent, "my corrections")
    assert len(tmcli.load(folder).labels) == 4


def test_a_format_1_run_gives_way_but_for_the_users_files(cli, tmp_path):
    folder = stored("frozen", tmp_path)
    own = {"predictions/mine.csv", "encoder/mine.txt"}
    for name in own:
        put(folder / name)
    cli("vocab", "sample:corpus", "-o", folder, "--overwrite")
    assert names_in(folder) == own | {"run.json", "tokenizer.json", "tokenizer_config.json"}


def test_nothing_is_deleted_through_a_linked_folder(cli, finished, tmp_path):
    shared = (finished / "predictions").rename(tmp_path / "shared")
    (finished / "predictions").symlink_to(shared)
    before = contents(shared)
    cli("baseline", "sample:news", "-o", finished, "--overwrite", status=2)
    assert contents(shared) == before


def test_a_record_cannot_claim_files_outside_its_folder(cli, finished, tmp_path):
    mine, record = put(tmp_path / "mine.txt"), finished / "run.json"
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"digests": {"../mine.txt": None}})
    )
    assert "damaged" in cli("vocab", "sample:corpus", "-o", finished, "--overwrite", status=2).err
    assert mine.exists()


def test_a_comparison_keeps_a_report_that_was_edited(cli, tmp_path):
    command = ["compare", "sample:news", "--methods", "nb", "-o", tmp_path]
    cli(*command)
    cli(*command)
    assert not [*tmp_path.glob("*-edited-*")]
    page = tmp_path / "report.html"
    edited = page.read_text(encoding="utf-8").replace("</h1>", " for the board</h1>")
    page.write_text(edited, encoding="utf-8")
    cli(*command)
    assert [path.read_text(encoding="utf-8") for path in tmp_path.glob("*-edited-*")] == [edited]


@pytest.mark.parametrize("since", ["nothing", "an edit", "a move", "format 1"])
def test_a_runs_data_is_known_from_another_folder(cli, samples, tmp_path, monkeypatch, since):
    project = shutil.copytree(samples / "news", tmp_path / "project")
    monkeypatch.chdir(project)
    cli("baseline", "train.csv", "--test", "test.csv", "--method", "nb", "-o", "runs/nb")
    monkeypatch.chdir(tmp_path)
    record = project / "runs/nb/run.json"
    assert str(tmp_path) not in record.read_text()
    if since == "an edit":
        put(project / "test.csv", "text,label\nnew,World\n")
    elif since == "a move":
        project = project.rename(tmp_path / "moved")
    elif since == "format 1":
        content = json.loads(record.read_text()) | {"format_version": 1, "read_files": []}
        record.write_text(json.dumps(content))
    before = contents(project)
    for command in (["report", project / "runs"], ["predict", project / "runs/nb", "--text", "a"]):
        for name in ("train.csv", "test.csv"):
            assert "would be lost" in told(cli(*command, "-o", project / name, status=2))
    assert contents(project) == before
    cli("report", project / "runs", "-o", project / "dev.csv")


def test_a_text_in_a_class_folder_is_not_replaced(cli, trained, tmp_path):
    for number in range(20):
        text = put(tmp_path / "texts" / "ab"[number % 2] / f"{number}.txt", f"word {number}")
    cli("baseline", tmp_path / "texts", "--method", "nb", "-o", tmp_path / "run")
    before = contents(tmp_path / "texts")
    cli("predict", trained("svm", "news"), tmp_path / "texts", "-o", text, status=2)
    cli("predict", tmp_path / "run", "--text", "word", "-o", text, status=2)
    assert contents(tmp_path / "texts") == before
    for _ in range(2):
        cli("predict", tmp_path / "run", tmp_path / "texts", "-o", tmp_path / "texts/all.csv")


def test_the_python_api_protects_its_inputs_too(samples, tmp_path):
    dev = Path(shutil.copy(samples / "news/dev.csv", tmp_path))
    os.link(dev, tmp_path / "linked.csv")
    with pytest.raises(tmcli.InputError, match="would be lost"):
        tmcli.check("sample:news", dev=dev, output=tmp_path / "linked.csv")


def test_only_its_owner_reads_the_texts_in_a_run(cli, finished, monkeypatch):
    from tmcli.methods.linear.model import LinearModel

    modes, save = [], LinearModel.save

    def noting_the_mode(model, folder):
        modes.append((finished / "unfinished").stat().st_mode & 0o777)
        save(model, folder)

    monkeypatch.setattr(LinearModel, "save", noting_the_mode)
    (finished / "features.json").chmod(0o640)
    (finished / "predictions/test.jsonl").chmod(0o644)
    cli("baseline", "sample:news", "--method", "nb", "-o", finished, "--overwrite")
    names = ("predictions/dev.jsonl", "predictions/test.jsonl", "features.json")
    modes += [(finished / name).stat().st_mode & 0o777 for name in names]
    assert modes == [0o700, 0o600, 0o600, 0o640]
