"""Hub data sets are read from local copies of the layouts that the Hub has."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow as arrow
import pytest
from pyarrow import parquet

from tests.helpers.readers import pairs, read, read_data
from tmcli.errors import InputError


def write_hub_set(folder, columns, features):
    import datasets

    for split in ("train", "test"):
        rows = datasets.Dataset.from_dict(columns, datasets.Features(features))
        rows.to_parquet(Path(folder) / "data" / f"{split}-00000-of-00001.parquet")


def test_hub_sets_and_their_parquet_files_give_label_names(tmp_path, monkeypatch):
    from datasets import ClassLabel, List, Value

    monkeypatch.chdir(tmp_path)
    news = {"text": Value("string"), "label": ClassLabel(names=["World", "Sports"])}
    write_hub_set("fancyzhx/ag_news", {"text": ["NA", "goal"], "label": [0, 1]}, news)
    for data in ("ag_news", "hf:fancyzhx/ag_news", "fancyzhx/ag_news/data"):
        assert pairs(read(data, "test")) == [("NA", "World"), ("goal", "Sports")]

    words = {"tokens": [["Ann", "left"]], "pos_tags": [[7, 9]], "ner_tags": [[1, 0]]}
    features = {"tokens": List(Value("string")), "pos_tags": List(Value("int64"))}
    named = List(ClassLabel(names=["O", "B-PER"]))
    write_hub_set("eriktks/conll2003", words, features | {"ner_tags": named})
    write_hub_set("lhoestq/conll2003", words, features | {"ner_tags": List(Value("int64"))})
    for data in ("conll2003", "hf:lhoestq/conll2003"):
        assert [(s.tokens, s.tags) for s in read(data)] == [(("Ann", "left"), ("B-PER", "O"))]


def test_the_hubs_conll_gets_its_articles_back(tmp_path, monkeypatch):
    from datasets import List, Value

    monkeypatch.chdir(tmp_path)
    first = ["Rain stops play .", "LEEDS 1996-01-02", "It rained .", "Scores :"]
    second = ["Mill to close .", "Ann Ash", "OSLO 1996-01-03", "It closes ."]
    tokens = [sentence.split() for sentence in first + second]
    columns = {"tokens": tokens, "ner_tags": [[0] * len(words) for words in tokens]}
    features = {"tokens": List(Value("string")), "ner_tags": List(Value("int64"))}
    write_hub_set("lhoestq/conll2003", columns, features)
    examples = read("hf:lhoestq/conll2003", "test")
    documents = [[*map(" ".join, example.input.document)] for example in examples]
    assert documents == [first] * 4 + [second] * 4


def test_an_unreachable_hub_set_is_explained():
    with pytest.raises(InputError, match="could not be loaded from the Hub"):
        read("hf:nobody/nothing")


def write_part(path, labels=(0, 1)):
    """Write two rows whose texts name the file."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    texts = [f"{word} row of {path}" for word in ("first", "second")]
    parquet.write_table(arrow.table({"text": texts, "label": list(labels)}), path)


def write_card(folder, configs):
    lines = ["---", "configs:"]
    for config, splits in configs.items():
        lines += [f"- config_name: {config}", "  data_files:"]
        for split in splits:
            lines += [f"  - split: {split}", f"    path: {config}/{split}-*"]
            hidden = split.startswith("test")
            write_part(f"{folder}/{config}/{split}-0.parquet", (-1, -1) if hidden else (0, 1))
    Path(folder, "README.md").write_text("\n".join([*lines, "---", ""]))


def test_glues_configs_and_split_names(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "tmcli")
    mnli = [
        "train",
        "validation_matched",
        "validation_mismatched",
        "test_matched",
        "test_mismatched",
    ]
    write_card("our/glue", {"mnli": mnli, "sst2": ["train", "validation", "test"]})
    data = read_data("hf:our/glue:mnli")
    assert set(data.splits) == {"train", "dev"}
    assert "validation_matched" in data.examples("dev")[0].text
    assert "are all -1" in caplog.text
    assert "--test 'hf:our/glue:mnli[validation_mismatched]'" in caplog.text
    other = read("hf:our/glue:mnli", "test", test="hf:our/glue:mnli[validation_mismatched]")
    assert "validation_mismatched" in other[0].text
    for data in ("hf:our/glue", "hf:our/glue:cola"):
        with pytest.raises(InputError, match=r"(?s)sst2.*hf:our/glue:CONFIG"):
            read(data)
    with pytest.raises(InputError, match="there is no split dev"):
        read("hf:our/glue:sst2[dev]")


def test_the_parquet_branchs_configs_are_not_merged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for config in ("de", "en"):
        write_part(f"our/two/{config}/train/0000.parquet")
    with pytest.raises(InputError, match="has the configs de, en"):
        read("hf:our/two@refs/convert/parquet")
    assert ["/en/" in one.text for one in read("hf:our/two:en@refs/convert/parquet")] == [True] * 2


def test_a_loading_script_points_to_the_parquet_branch(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    write("our/old/old.py", "import datasets\n")
    with pytest.raises(InputError, match="hf:our/old@refs/convert/parquet"):
        read("hf:our/old")


def test_a_hub_that_never_answers_is_given_up(tmp_path):
    program = (
        "import tmcli.data.formats.hub as hub; hub._TIMEOUT_SECONDS = 0.5\n"
        "from tmcli.cli.app import main; main()"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = os.environ | {"HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path), "HF_ENDPOINT": address}
        command = [sys.executable, "-c", program, "check", "ag_news"]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert "The Hub cannot be reached" in result.stderr
