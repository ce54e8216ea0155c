"""tmcli embeds a text as sentence-transformers does, whatever that library's folder declares."""

import json
import shutil

import numpy as np
import pytest

import tmcli

TEXTS = ["The striker scored twice.", "Shares fell.", "A NEW Telescope " + "saw a star " * 40]
LAYOUTS = {
    "mean": {},
    "cls": {"pooling": "cls"},
    "max-lowercase": {"pooling": "max", "lowercase": True},
    "prompt-unpooled": {"prompt": "the news: ", "include_prompt": False},
    "dense": {"prompt": "the news: ", "dense": True},
}


def save_sentence_model(
    source, folder, pooling="mean", lowercase=False, prompt=None, include_prompt=True, dense=False
):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    parts = [
        modules.Transformer(str(source), max_seq_length=24, do_lower_case=lowercase),
        modules.Pooling(32, pooling, include_prompt=include_prompt),
    ]
    if dense:
        last = modules.Dense(20, 12, bias=False, activation_function=None)
        parts += [modules.Dense(32, 20), modules.Normalize(), last]
    prompts = {"prompts": {"task": prompt}, "default_prompt_name": "task"} if prompt else {}
    SentenceTransformer(modules=parts, **prompts).save(str(folder), create_model_card=False)
    if lowercase:
        # Older releases of the library kept this switch in a file, and left the tokenizer alone.
        shutil.copy(source / "tokenizer.json", folder)
        config = folder / "sentence_bert_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"do_lower_case": True}))


@pytest.fixture(scope="module")
def sentence_model(shared, tiny_model):
    def get(name):
        source = tiny_model("bert", layers=1)
        return shared(f"st-{name}", lambda to: save_sentence_model(source, to, **LAYOUTS[name]))

    return get


def library_embeddings(folder, texts=TEXTS):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu").encode(texts, normalize_embeddings=True)


def embeddings(model, write, texts=TEXTS, **options):
    path = write("texts.txt", "\n".join(texts))
    tmcli.embed(model, path, path.with_suffix(".npy"), **options)
    return np.load(path.with_suffix(".npy"))


@pytest.mark.parametrize("name", LAYOUTS)
def test_embeddings_are_the_librarys_own(sentence_model, write, name):
    folder = sentence_model(name)
    np.testing.assert_allclose(
        embeddings(folder, write, long="truncate"), library_embeddings(folder), atol=1e-5
    )


@pytest.mark.parametrize("method", ["--freeze", "--few-shot"])
def test_a_run_keeps_every_step_without_the_original_folder(
    cli, sentence_model, write, tmp_path, method
):
    original = shutil.copytree(sentence_model("dense"), tmp_path / "original")
    expected = library_embeddings(original)
    steps = ["--steps", 0] if method == "--few-shot" else []
    options = [method, *steps, "--model", original, "--long", "truncate", "--json"]
    run = cli("finetune", "sample:news", *options, "-o", tmp_path / "run").json
    shutil.rmtree(original)
    encoder = run["model"]["encoder"]
    assert (encoder["prefix"], encoder["max_length"]) == ("the news: ", 24)
    assert encoder["dense"] == ["linear", "tanh", "normalise", "linear", "identity"]
    np.testing.assert_allclose(embeddings(tmp_path / "run", write), expected, atol=1e-5)
    scores = cli("evaluate", tmp_path / "run", "sample:news", "--json").json
    assert scores["accuracy"] == run["metrics"]["test"]["accuracy"]


def test_an_unscored_zeroshot_model_with_dense_layers_is_exported_whole(
    cli, sentence_model, write, tmp_path
):
    classes = write("classes.txt", "business\nsport\nscience\n")
    cli("zeroshot", classes, "--model", sentence_model("dense"), "-o", tmp_path / "run")
    cli("export", tmp_path / "run", "-o", tmp_path / "onnx")
    original, exported = (tmcli.load(tmp_path / name).predict(TEXTS) for name in ("run", "onnx"))
    assert [record["label"] for record in exported] == [record["label"] for record in original]
    assert [record["score"] for record in exported] == pytest.approx(
        [record["score"] for record in original], abs=2e-3
    )


def test_e5_gets_its_prefix_in_every_window_unless_the_user_gives_another(
    tiny_model, write, tmp_path
):
    plain = tiny_model("bert", layers=1)
    e5 = shutil.copytree(plain, tmp_path / "e5-tiny")
    expected = embeddings(plain, write, ["query: the team won"])
    np.testing.assert_allclose(embeddings(e5, write, ["the team won"]), expected, atol=1e-5)
    without = embeddings(e5, write, ["the team won"], prefix="")
    np.testing.assert_allclose(without, embeddings(plain, write, ["the team won"]), atol=1e-5)
    # Eight tokens leave room for three of text, beside the prefix and the special tokens.
    windows = embeddings(plain, write, ["the team won " * 2], prefix="the the the ", max_length=8)
    np.testing.assert_allclose(
        windows, embeddings(plain, write, ["the the the the team won"]), atol=1e-5
    )


def test_fine_tuning_trains_and_predicts_with_the_prompt(cli, sentence_model, tmp_path):
    options = ["--model", sentence_model("dense"), "--steps", 2, "--train-size", 16]
    cli("finetune", "sample:news", *options, "-o", tmp_path)
    with_prompt = tmcli.load(tmp_path).predict("Shares fell.")[0]["score"]
    typed_out = tmcli.load(tmp_path, prefix="").predict("the news: Shares fell.")[0]["score"]
    assert with_prompt == pytest.approx(typed_out)
    assert '("the news: Ingrid' in (tmp_path / "README.md").read_text()


def test_a_step_that_cannot_be_run_is_named(cli, tiny_model, write, tmp_path):
    save_sentence_model(tiny_model("bert", layers=1), tmp_path / "model", pooling="weightedmean")
    command = ["embed", tmp_path / "model", write("a.txt", "A text."), "-o", tmp_path / "a.npy"]
    assert "weightedmean pooling" in cli(*command, status=2).err
    cli(*command, "--pooling", "mean")
