"""Contrastive pretraining computes InfoNCE, resumes exactly, and gives an ordinary encoder."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers

import tmcli
from tests.helpers.readers import table
from tests.helpers.topics import topic_rows, topic_table
from tmcli.engine.hf.encoders import runner_for
from tmcli.pretraining.contrastive.crops import Cropper, contrastive_loss
from tmcli.pretraining.masked_lm.passages import WORD, Passage
from tmcli.pretraining.probe import Probe
from tmcli.settings.data_options import ReadSettings

TEXTS = ["The striker scored a goal.", "Shares fell."]


@pytest.fixture
def tokenizer(tiny_model):
    return transformers.AutoTokenizer.from_pretrained(tiny_model("bert"))


def passages(sizes, documents):
    return [
        Passage(np.arange(10 + 50 * at, 10 + 50 * at + size), np.full(size, WORD), document)
        for at, (size, document) in enumerate(zip(sizes, documents, strict=True))
    ]


def test_crops_are_adjacent_short_and_never_empty(tokenizer):
    given = passages([1, 2, 3, 9, 30, 125], range(6))
    for seed in range(20):
        pairs = Cropper(tokenizer).pairs(given, np.random.default_rng(seed))
        for passage, first, second in zip(given, pairs.first, pairs.second, strict=True):
            assert all(3 <= len(crop) <= 26 for crop in (first, second))
            joined = np.concatenate([first.ids[1:-1], second.ids[1:-1]])
            assert set(joined) <= set(passage.ids)
            assert len(passage.ids) == 1 or (np.diff(joined) == 1).all()


def test_only_the_crops_of_a_short_passage_overlap(tokenizer):
    pairs = Cropper(tokenizer, overlap_short=True).pairs(
        passages([1, 2, 12, 24, 25], range(5)), np.random.default_rng(0)
    )
    shared = [
        len(set(first.ids[1:-1]) & set(second.ids[1:-1]))
        for first, second in zip(pairs.first, pairs.second, strict=True)
    ]
    assert shared == [1, 2, 8, 16, 0]


def test_the_loss_is_infonce_without_negatives_from_the_same_document(tiny_model, tokenizer):
    model = transformers.AutoModel.from_pretrained(tiny_model("bert")).eval()
    documents = [0, 1, 1, 2]
    pairs = Cropper(tokenizer).pairs(passages([9, 30, 4, 12], documents), np.random.default_rng(0))
    first, second = (
        [model(torch.tensor(crop.ids[None])).last_hidden_state[0].mean(0) for crop in crops]
        for crops in (pairs.first, pairs.second)
    )
    losses = []
    for anchors, others in ((first, second), (second, first)):
        for row, anchor in enumerate(anchors):
            weights = [(torch.cosine_similarity(anchor, other, 0) / 0.2).exp() for other in others]
            rivals = [w for w, one in zip(weights, documents, strict=True) if one != documents[row]]
            losses.append(-(weights[row] / (weights[row] + sum(rivals))).log())
    ours = contrastive_loss(runner_for(model, tokenizer), pairs, 0.2)
    torch.testing.assert_close(ours, torch.stack(losses).mean())


@pytest.mark.parametrize("is_adapted", [False, True])
def test_the_result_embeds_alike_in_sentence_transformers(tiny_model, write, tmp_path, is_adapted):
    from sentence_transformers import SentenceTransformer

    start = {"model": tiny_model("bert")} if is_adapted else {}
    run = tmcli.pretrain(
        "sample:news", tmp_path / "run", contrastive=True, steps=3, batch_size=4, **start
    )
    assert run["headline_metric"] == ("crop_accuracy" if is_adapted else "mlm_loss")
    tmcli.embed(tmp_path / "run", write("a.txt", "\n".join(TEXTS)), tmp_path / "a.npy")
    theirs = SentenceTransformer(str(tmp_path / "run"), device="cpu")
    expected = theirs.encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), expected, atol=2e-3)


def test_an_adapted_e5_keeps_its_prefix_and_predicts_nothing(cli, tiny_model, tmp_path):
    start = shutil.copytree(tiny_model("bert"), tmp_path / "e5-tiny")
    cli(
        "pretrain",
        "sample:news",
        "--contrastive",
        "--model",
        start,
        "--steps",
        1,
        "-o",
        tmp_path / "a",
    )
    frozen = tmcli.finetune("sample:news", tmp_path / "b", model=tmp_path / "a", freeze=True)
    assert frozen["model"]["encoder"]["prefix"] == "query: "
    assert "predicts nothing" in cli("predict", tmp_path / "a", "--text", "a", status=2).err


def test_a_batch_without_negatives_is_refused(tiny_model, tmp_path):
    options = {"model": tiny_model("bert"), "contrastive": True, "batch_size": 1}
    with pytest.raises(tmcli.InputError, match="--batch-size"):
        tmcli.pretrain("sample:news", tmp_path / "run", **options)


def test_the_probe_finds_that_adapting_a_random_encoder_helps(cli, write, tmp_path):
    rows = topic_rows(1800, 0, clarity=0.5)
    # Each document repeats its topic, and is so long that its two crops share nothing else.
    by_topic = sorted(rows, key=lambda row: row[1])
    documents = [(" ".join(text for text, _ in by_topic[at : at + 6]),) for at in range(0, 1800, 6)]
    corpus = write("corpus.csv", table(documents, ("text",)))
    tmcli.pretrain(corpus, tmp_path / "start", steps=0, init="random")
    transformers.AutoModel.from_pretrained(tmp_path / "start").save_pretrained(tmp_path / "plain")
    transformers.AutoTokenizer.from_pretrained(tmp_path / "start").save_pretrained(
        tmp_path / "plain"
    )
    options = ["--model", tmp_path / "plain", "--contrastive", "--lr", 2e-3, "--steps", 40]
    labelled = write("labelled.csv", topic_table(300, 1, clarity=0.5))
    told = cli("pretrain", corpus, *options, "--probe", labelled, "-o", tmp_path / "run").out
    probe = json.loads((tmp_path / "run/run.json").read_text())["training"]["probe"]
    assert probe["labels"] == 24
    assert probe["after"] > probe["before"] + 0.05
    assert "Pretraining helped" in " ".join(told.split())


def test_the_probe_never_scores_a_row_that_it_trained_on(write):
    probe = Probe.of(str(write("a.csv", topic_table(300, 0))), ReadSettings())
    # Features that tell every row apart, and nothing else, can only be learnt by heart.
    by_heart = probe.measure(lambda texts: np.eye(len(texts)))
    perfect = probe.measure(lambda texts: (probe.labels[:, None] == np.unique(probe.labels)) * 1.0)
    result = probe.compare(by_heart, perfect)
    assert (result["before"], result["after"]) == (pytest.approx(1 / 3, abs=0.07), 1)
    assert probe.compare(perfect, perfect)["interval"] == [0, 0]


@pytest.mark.parametrize(
    "options",
    [
        ["--contrastive"],
        ["--contrastive", "--model", "ENCODER"],
        ["--arch", "elmo"],
        ["--arch", "flair"],
    ],
    ids=" ".join,
)
def test_a_resumed_run_has_the_weights_of_an_unbroken_one(cli, tiny_model, tmp_path, options):
    from tmcli.engine.optimiser import Optimiser

    options = [tiny_model("bert") if word == "ENCODER" else word for word in options]
    command = ["pretrain", "sample:news", *options, "--steps", 4, "--batch-size", 4, "--resume"]
    command += ["--checkpoint-every", "0.0001s", "-o"]
    cli(*command, tmp_path / "unbroken")
    step = Optimiser.step

    def interrupted(self, done):
        if done > 0.5:
            raise KeyboardInterrupt
        return step(self, done)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Optimiser, "step", interrupted)
        cli(*command, tmp_path / "resumed", status=130)
    assert "Resuming from step 2" in cli(*command, tmp_path / "resumed").err
    (name,) = {path.name for path in (tmp_path / "resumed").glob("*.safetensors")} - {
        "seen.safetensors"
    }
    assert (tmp_path / "resumed" / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
