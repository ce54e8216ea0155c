"""A run whose model has changed is refused by every way of loading it, until that is accepted."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import tmcli
from tmcli.runs.record import NON_MODEL_FILES

STORE = Path(__file__).parents[1] / "stored/v1"


def zero_second_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def told(outcome):
    return " ".join(outcome.err.split())


@pytest.mark.parametrize("method", ["svm", "cnn", "frozen", "finetune"])
def test_any_changed_or_missing_file_of_a_model_is_named(trained, tmp_path, method):
    folder = shutil.copytree(trained(method, "news"), tmp_path / "run")
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    names = [name for name in names if name.parts[0] not in {*NON_MODEL_FILES, "run.json"}]
    assert len(names) >= 2
    for name in names:
        whole = (folder / name).read_bytes()
        for damage in (zero_second_half, Path.unlink):
            damage(folder / name)
            with pytest.raises(tmcli.InputError, match=f"damaged.*{name.as_posix()}"):
                tmcli.load(folder)
        (folder / name).write_bytes(whole)


@pytest.mark.parametrize(
    ("source", "name", "command"),
    [
        ("finetune", "model.safetensors", "predict {run} --text a"),
        ("finetune", "model.safetensors", "explain {run} --text a"),
        ("finetune", "model.safetensors", "evaluate {run} sample:news"),
        ("finetune", "model.safetensors", "serve {run} --port 0"),
        ("finetune", "model.safetensors", "export {run} -o {out}"),
        ("finetune", "model.safetensors", "embed {run} {texts} -o {out}.npy"),
        ("frozen", "encoder/model.safetensors", "embed {run}/encoder {texts} -o {out}.npy"),
        ("svm", "linear.safetensors", "distill {run} sample:news --model {encoder} -o {out}"),
        ("bert", "model.safetensors", "finetune sample:news --model {run} -o {out}"),
        ("bert", "model.safetensors", "pretrain sample:corpus --model {run} -o {out}"),
        ("lstm", "weights.safetensors", "finetune sample:news --model {run} -o {out}"),
        ("lstm", "weights.safetensors", "pretrain sample:corpus --model {run} -o {out}"),
        ("vocabulary", "tokenizer.json", "pretrain sample:corpus --vocab {run} -o {out}"),
        ("word_vectors", "vectors.bin", "vectors similar {run} team"),
        (
            "word_vectors",
            "vectors.bin",
            "baseline sample:news --method ffn --vectors {run} -o {out}",
        ),
    ],
)
def test_every_way_of_loading_a_run_checks_it(
    cli, request, trained, tiny_model, write, tmp_path, source, name, command
):
    is_trained = source in ("svm", "frozen", "finetune")
    original = trained(source, "news") if is_trained else request.getfixturevalue(source)
    folder = shutil.copytree(original, tmp_path / "run")
    zero_second_half(folder / name)
    places = {"out": tmp_path / "out", "texts": write("a.txt", "a"), "encoder": tiny_model("bert")}
    message = told(cli(*shlex.split(command.format(run=folder, **places)), status=2))
    assert all(part in message for part in ("damaged", name, f"tmcli accept {folder}"))


def test_line_ends_the_card_and_the_predictions_may_change(trained, tmp_path):
    folder = shutil.copytree(trained("frozen", "news"), tmp_path / "run")
    expected = tmcli.load(folder).predict("A goal.")
    for path in folder.rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "README.md").write_text("Mine.")
    shutil.rmtree(folder / "predictions")
    assert tmcli.load(folder).predict("A goal.") == expected


def test_an_accepted_change_loads_and_outlives_the_run(cli, trained, tmp_path):
    folder = shutil.copytree(trained("finetune", "news"), tmp_path / "run")
    config = folder / "config.json"
    edited = json.dumps(json.loads(config.read_text()) | {"owner": "us"})
    config.write_text(edited)
    cli("predict", folder, "--text", "A goal.", status=2)
    assert cli("accept", folder, "--json").json["changed"] == ["config.json"]
    cli("predict", folder, "--text", "A goal.")
    assert tmcli.accept(folder) == {"changed": [], "removed": [], "recorded": []}
    cli("baseline", "sample:news", "--method", "nb", "-o", folder, "--overwrite")
    assert [path.read_text() for path in folder.glob("config*")] == [edited]


def test_a_format_1_run_must_be_whole_and_can_be_given_digests(tmp_path):
    shutil.unpack_archive(STORE / "frozen.zip", tmp_path)
    expected = tmcli.load(tmp_path).predict("A goal.")
    away = (tmp_path / "encoder/tokenizer_config.json").rename(tmp_path / "away")
    with pytest.raises(tmcli.InputError, match=r"damaged.*encoder/tokenizer_config\.json"):
        tmcli.load(tmp_path)
    away.rename(tmp_path / "encoder/tokenizer_config.json")
    assert "head.safetensors" in tmcli.accept(tmp_path)["recorded"]
    assert tmcli.load(tmp_path).predict("A goal.") == expected
    with (tmp_path / "encoder/config.json").open("a") as file:
        file.write(" ")
    with pytest.raises(tmcli.InputError, match=r"damaged.*encoder/config\.json"):
        tmcli.load(tmp_path)


@pytest.mark.parametrize(
    ("run", "name"),
    [("svm-news", "linear"), ("cnn", "weights"), ("finetune-news", "model")],
)
def test_blank_weights_show_in_a_format_1_run(tmp_path, run, name):
    shutil.unpack_archive(STORE / f"{run}.zip", tmp_path)
    zero_second_half(tmp_path / f"{name}.safetensors")
    with pytest.raises(tmcli.InputError, match=f"damaged.*{name}.safetensors"):
        tmcli.load(tmp_path)
