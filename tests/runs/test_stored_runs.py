"""Runs that an earlier tmcli stored still open, whole, and answer as they did."""

import json
import shutil
from pathlib import Path

import pytest

import tmcli
from tests.helpers.records import near
from tmcli.methods.registry import METHODS
from tmcli.runs.migration import FORMAT_VERSION
from tmcli.runs.record import read_run
from tmcli.settings.tasks import TASKS

STORE = Path(__file__).parents[1] / "stored"
PREDICTING = sorted(f"{path.parent.name}/{path.stem}" for path in STORE.glob("v*/*.json"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for archive in STORE.glob("v*/*.zip"):
        shutil.unpack_archive(archive, folder / archive.parent.name / archive.stem)
    return folder


def with_keys_of(old, new):
    """Return `new` without the keys that a later release has added, at any depth."""
    if isinstance(old, dict):
        return {key: with_keys_of(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [with_keys_of(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.mark.parametrize("name", PREDICTING)
def test_it_predicts_as_it_did(stored, name):
    expected = json.loads((STORE / f"{name}.json").read_text(encoding="utf-8"))
    records = tmcli.load(stored / name).predict(expected["inputs"])
    # Processors differ in how they add up int8 products.
    margin = 0.02 if read_run(stored / name).settings.get("int8") else 1e-4
    assert with_keys_of(expected["records"], records) == near(expected["records"], margin)


def test_every_task_and_kind_of_model_is_stored(stored):
    runs = [read_run(path.parent) for path in stored.glob(f"v{FORMAT_VERSION}/**/run.json")]
    assert {run.task for run in runs} >= TASKS.keys()
    assert {run.method for run in runs} >= METHODS.keys()


@pytest.mark.parametrize("name", sorted(path.stem for path in STORE.glob("v1/*.json")))
def test_the_migration_describes_a_model_as_training_does_today(stored, name):
    old, new = (read_run(stored / version / name) for version in ("v1", "v2"))

    def parts(run):
        encoder = run.model.encoder.model_dump(include={"kind", "input", "folder", "precision"})
        return (
            run.command,
            run.model.runtime,
            encoder,
            run.model.head,
            run.model.decision_rule.decode,
        )

    assert parts(old) == parts(new)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_report_gives_the_command_that_made_an_export(cli, stored, tmp_path, version):
    folder = stored / version / "onnx"
    cli("report", folder, stored / version / "svm-news", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"tmcli export finetune-news --int8 -o {folder}" in page


def test_a_report_gives_each_runs_stored_score(cli, stored, tmp_path):
    report = cli("report", stored / "v1", "-o", tmp_path / "report.html", "--json").json
    rows = [row for comparison in report["comparisons"] for row in comparison["results"]]
    assert len(rows) > 20
    for row in rows:
        run = read_run(Path(row["folder"]))
        assert row["test"] == pytest.approx(run.metrics["test"][run.headline_metric])


def test_a_stored_comparison_goes_on(cli, stored, tmp_path):
    folder = shutil.copytree(stored / "v1/compare", tmp_path / "compare")
    options = ["--methods", "majority,nb,svm", "--train-sizes", "8,16", "--eval-size", 8]
    assert "4 are done" in cli("compare", "sample:news", *options, "-o", folder).err


def test_stored_vectors_and_vocabularies_serve_new_runs(cli, stored, tmp_path):
    nearest = cli("vectors", "similar", stored / "v1/vectors", "the", "--json").json["nearest"]
    assert len(nearest) == 10
    options = ["--vocab", stored / "v1/vocab", "--steps", 0, "--init", "random", "--json"]
    assert (
        cli("pretrain", "sample:corpus", *options, "-o", tmp_path).json["settings"]["vocab_size"]
        == 300
    )
