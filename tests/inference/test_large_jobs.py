"""A large job keeps its rows in order, and goes on after a stop."""

import gzip
import json

import numpy as np
import pyarrow as arrow
import pytest
from pyarrow import parquet

import tmcli
from tests.helpers.readers import table
from tmcli.inference.jobs.work import EmbedWork, PredictWork

TEXTS = [f"{topic} {number}" for number in range(15) for topic in ("A goal", "Shares fell", "")]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("tmcli.inference.jobs.blocks._BLOCK_ROWS", 10)


@pytest.fixture
def parts(tmp_path):
    rows = arrow.table({"id": arrow.array(range(45), "int32"), "text": TEXTS, "tags": [[1]] * 45})
    (tmp_path / "parts").mkdir()
    for number in range(15):
        parquet.write_table(rows.slice(3 * number, 3), tmp_path / f"parts/part-{number}.parquet")
    (tmp_path / "parts/_SUCCESS").touch()
    return tmp_path / "parts"


def test_parquet_parts_keep_their_order_columns_and_types(cli, trained, parts, tmp_path):
    model = trained("svm", "news")
    cli("predict", model, parts, "-o", tmp_path / "out.parquet")
    written = parquet.read_table(tmp_path / "out.parquet")
    assert written.select([0, 1, 2]).schema.equals(parquet.read_schema(parts / "part-0.parquet"))
    assert written["id"].to_pylist() == list(range(45))
    expected = tmcli.load(model).predict(TEXTS)
    assert written["predicted_label"].to_pylist() == [record["label"] for record in expected]
    assert written["predicted_score"].type == arrow.float64()
    assert (
        "would be lost"
        in cli("predict", model, parts, "-o", parts / "part-3.parquet", status=2).err
    )


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_several_files_and_gzip_give_the_same_rows(cli, trained, write, tmp_path, ending):
    rows = list(enumerate(TEXTS))
    whole, first, second = (
        write(f"{name}.csv", table(part, ("id", "text")))
        for name, part in {"whole": rows, "z": rows[:17], "a": rows[17:]}.items()
    )
    cli("predict", trained("svm", "news"), whole, "-o", tmp_path / f"one.{ending}")
    cli("predict", trained("svm", "news"), first, second, "-o", tmp_path / f"two.{ending}.gz")
    unpacked = gzip.decompress((tmp_path / f"two.{ending}.gz").read_bytes())
    assert unpacked == (tmp_path / f"one.{ending}").read_bytes()


def counting(monkeypatch, kind, stop_at=None):
    """Return a list that gets the size of each block that is computed."""
    sizes, original = [], kind.__call__

    def call(self, inputs):
        if len(sizes) == stop_at:
            raise KeyboardInterrupt
        sizes.extend([len(inputs)] if len(inputs) > 1 else [])
        return original(self, inputs)

    monkeypatch.setattr(kind, "__call__", call)
    return sizes


@pytest.mark.parametrize(
    ("verb", "ending"), [("predict", "parquet"), ("predict", "csv.gz"), ("embed", "npy")]
)
def test_a_resumed_job_does_only_the_rest(cli, trained, small_bert, parts, tmp_path, verb, ending):
    kind, model = PredictWork, trained("svm", "news")
    if verb == "embed":
        kind, model = EmbedWork, small_bert
    unbroken, resumed = (tmp_path / f"{name}.{ending}" for name in ("unbroken", "resumed"))
    cli(verb, model, parts, "-o", unbroken)
    with pytest.MonkeyPatch.context() as patch:
        counting(patch, kind, stop_at=3)
        assert "--resume" in cli(verb, model, parts, "-o", resumed, status=130).err
    assert not resumed.exists()
    with pytest.MonkeyPatch.context() as patch:
        sizes = counting(patch, kind)
        cli(verb, model, parts, "-o", resumed, "--resume")
    assert sizes == [10, 5]
    assert resumed.read_bytes() == unbroken.read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"parts", unbroken.name, resumed.name}


@pytest.mark.parametrize("change", ["model", "option", "text"])
def test_resume_never_reuses_work_that_no_longer_holds(cli, trained, write, tmp_path, change):
    model, path = trained("svm", "news"), write("in.csv", table(enumerate(TEXTS), ("id", "text")))
    with pytest.MonkeyPatch.context() as patch:
        counting(patch, PredictWork, stop_at=3)
        cli("predict", model, path, "-o", tmp_path / "out.jsonl", status=130)
    if change == "text":
        path.write_text(path.read_text().replace("A goal 1\n", "The vote\n"))
    command = ["predict", trained("nb", "news") if change == "model" else model, path]
    command += ["--top-k", 2] if change == "option" else []
    cli(*command, "-o", tmp_path / "out.jsonl", "--resume")
    assert (tmp_path / "out.jsonl").read_text(encoding="utf-8") == cli(*command).out


def test_each_kind_of_file_has_the_same_embeddings(cli, small_bert, parts, tmp_path):
    for name in ("e.npy", "e.parquet", "e.jsonl.gz"):
        cli("embed", small_bert, parts, "-o", tmp_path / name)
    expected = [None if np.isnan(row[0]) else row.tolist() for row in np.load(tmp_path / "e.npy")]
    assert [row is None for row in expected] == [not text for text in TEXTS]
    assert parquet.read_table(tmp_path / "e.parquet")["embedding"].to_pylist() == expected
    with gzip.open(tmp_path / "e.jsonl.gz") as lines:
        assert [json.loads(line)["embedding"] for line in lines] == expected


def test_under_a_launcher_only_the_first_process_predicts(trained, parts, tmp_path, monkeypatch):
    model = trained("svm", "news")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in ("1", "0"):
        monkeypatch.setenv("RANK", rank)
        tmcli.predict(model, parts, output=tmp_path / "out.csv")
        assert (tmp_path / "out.csv").exists() == (rank == "0")


def test_whole_numbers_and_floats_in_two_parts_stay_numbers(cli, trained, tmp_path):
    for name, ids in {"a": [1, 2], "b": [3.0, None]}.items():
        parquet.write_table(
            arrow.table({"id": ids, "text": TEXTS[:2]}), tmp_path / f"{name}.parquet"
        )
    command = ["predict", trained("svm", "news"), tmp_path / "a.parquet", tmp_path / "b.parquet"]
    cli(*command, "-o", tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet")["id"].to_pylist() == [1, 2, 3, None]
    assert "ends in" in cli(*command, "-o", tmp_path / "out.csv.zst", status=2).err
