"""These tests cover the vocabulary, the masked examples and the pretrained BERT."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertForPreTraining

from tmcli.data.corpus.load import load_corpus
from tmcli.pretraining.masked_lm.masking import (
    FOLLOWS,
    UNRELATED,
    MaskedBatches,
    Masker,
    MaskingRecipe,
    SegmentPair,
    make_pairs,
)
from tmcli.pretraining.masked_lm.model import MaskedModel
from tmcli.pretraining.masked_lm.passages import INSIDE_WORD, Passages
from tmcli.pretraining.wordpiece import train_wordpiece
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.model_options import LoadSettings


@pytest.fixture(scope="module")
def tokenizer(vocabulary):
    return AutoTokenizer.from_pretrained(vocabulary)


def passages_of(data, tokenizer, max_length):
    passages = Passages(load_corpus([data], ReadSettings()), None, tokenizer, max_length)
    return passages, passages.take(range(len(passages)))


def test_the_same_corpus_gives_the_same_file(cli, tmp_path):
    command = ["vocab", "sample:corpus", "--vocab-size", "700", "-o"]
    cli(*command, tmp_path / "a")
    cli(*command, tmp_path / "b")
    subprocess.run([sys.executable, "-m", "tmcli", *command, tmp_path / "c"], check=True)
    assert len({(tmp_path / name / "tokenizer.json").read_bytes() for name in "abc"}) == 1
    # A few tokens turn out to come from one document, and are left out.
    assert 695 <= len(AutoTokenizer.from_pretrained(tmp_path / "c")) <= 700


@pytest.mark.parametrize(("cased", "pieces"), [(False, ["café", "über"]), (True, ["Café", "Über"])])
def test_accents_are_kept(tmp_path, cased, pieces):
    train_wordpiece(lambda: ["Café Über alles", "Über Café"], 100, cased).save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).tokenize("Café Über") == pieces


def test_the_vocabulary_is_measured_on_text_it_never_saw(cli, write, tmp_path):
    path = write("c.txt", "".join(f"the cat {letter}\n" for letter in "абвгдежзик"))
    held_out = cli("vocab", path, "-o", tmp_path / "v", "--json").json["metrics"]["dev"]
    assert held_out == {
        "n": 2,
        "words": 6,
        "pieces_per_word": 1,
        "unknown_rate": pytest.approx(1 / 3),
    }


def test_passages_hold_every_token_once(tokenizer):
    documents = list(load_corpus(["sample:corpus"], ReadSettings()).documents())
    _, passages = passages_of("sample:corpus", tokenizer, 32)
    assert max(len(passage.ids) for passage in passages) <= 29
    assert all(passage.starts[0] != INSIDE_WORD for passage in passages)
    for number, text in enumerate(documents):
        pieces = [piece for p in passages if p.document == number for piece in p.ids]
        assert pieces == tokenizer(text, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize("rate", [0.15, 0.4])
def test_masking_rates(tokenizer, rate):
    random, masker = np.random.default_rng(0), Masker(tokenizer, rate)
    fates, pieces = [], 0
    for _ in range(3000):
        first, second = (random.integers(5, 900, random.integers(5, 30)) for _ in range(2))
        original = np.concatenate([[2], first, [3], second, [3]])
        masked_example = masker.masked_example(SegmentPair(first, second, FOLLOWS), random)
        ids, chosen = masked_example.sequence.ids, masked_example.sequence.positions[1:]
        assert (masked_example.targets == original[chosen]).all()
        assert (masked_example.targets > 4).all()
        assert (np.delete(ids, chosen) == np.delete(original, chosen)).all()
        assert masked_example.sequence.segments.sum() == len(second) + 1
        fates += np.where(
            ids[chosen] == 4, 0, np.where(ids[chosen] == masked_example.targets, 1, 2)
        ).tolist()
        pieces += len(original) - 3
    assert len(fates) / pieces == pytest.approx(rate, abs=0.003)
    assert np.bincount(fates) / len(fates) == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


def test_the_shortest_text_has_a_masked_word(tokenizer):
    masker, random = Masker(tokenizer, 0.01), np.random.default_rng(0)
    assert all(
        len(masker.masked_example(SegmentPair(np.array([9])), random).targets) == 1
        for _ in range(50)
    )


@pytest.mark.parametrize("data", ["sample:corpus", "sample:news"])
def test_half_the_pairs_follow_and_half_come_from_another_document(tokenizer, data):
    _, passages = passages_of(data, tokenizer, 48)
    pairs = make_pairs(passages, 45, np.random.default_rng(0))
    assert abs(sum(pair.relation == UNRELATED for pair in pairs) - len(pairs) / 2) <= 1
    for passage, pair in zip(passages, pairs, strict=True):
        assert 0 < len(pair.first) < len(pair.first) + len(pair.second) <= 45
        if pair.relation == FOLLOWS:
            assert np.array_equal(np.concatenate([pair.first, pair.second]), passage.ids)
        else:
            sources = {p.document for p in passages if pair.second.tobytes() in p.ids.tobytes()}
            assert sources - {passage.document}
            assert abs(len(pair.first) + len(pair.second) - len(passage.ids)) <= 4


def test_each_epoch_has_every_passage_under_fresh_masks(tokenizer, monkeypatch):
    monkeypatch.setattr("tmcli.pretraining.masked_lm.masking._POOL", 30)
    store, passages = passages_of("sample:news", tokenizer, 128)
    batches = MaskedBatches(
        store, MaskingRecipe(Masker(tokenizer, 0.25), 125, paired=False), 7, seed=0
    )
    masks = []
    for epoch in range(2):
        masks.append({})
        for step in range(epoch * batches.per_epoch, (epoch + 1) * batches.per_epoch):
            for masked_example in batches.at(step):
                ids = masked_example.sequence.ids.copy()
                ids[masked_example.sequence.positions[1:]] = masked_example.targets
                masks[-1][tuple(ids[1:-1])] = masked_example.sequence.positions.tolist()
        assert set(masks[-1]) == {tuple(passage.ids) for passage in passages}
    assert all(masks[0][key] != masks[1][key] for key in masks[0])


def test_the_loss_and_the_scores_are_those_of_transformers(bert, tokenizer):
    ours, _ = MaskedModel.load(str(bert), LoadSettings(device="cpu"), paired=True)
    store, passages = passages_of("sample:corpus", tokenizer, 128)
    batch = ours.recipe(0.15).masked_examples(passages, np.random.default_rng(0))
    rows = [{"input_ids": e.sequence.ids, "token_type_ids": e.sequence.segments} for e in batch]
    inputs = tokenizer.pad(rows, return_tensors="pt")
    labels = torch.full_like(inputs["input_ids"], -100)
    for row, masked_example in zip(labels, batch, strict=True):
        row[masked_example.sequence.positions[1:]] = torch.from_numpy(masked_example.targets)
    relations = torch.tensor([masked_example.relation for masked_example in batch])
    with torch.no_grad():
        stock = BertForPreTraining.from_pretrained(bert)(
            **inputs, labels=labels, next_sentence_label=relations
        )
        torch.testing.assert_close(
            ours.loss(batch[:9], batch) + ours.loss(batch[9:], batch), stock.loss
        )
    words, targets = stock.prediction_logits[labels >= 0], labels[labels >= 0]
    scores = ours.score(store)
    assert scores["mlm_loss"] == pytest.approx(
        float(torch.nn.functional.cross_entropy(words, targets)), abs=1e-4
    )
    assert scores["mlm_accuracy"] == pytest.approx(
        float((words.argmax(1) == targets).float().mean())
    )
    assert scores["nsp_accuracy"] == pytest.approx(
        float((stock.seq_relationship_logits.argmax(1) == relations).float().mean())
    )


def test_predict_fills_masks_and_judges_pairs_as_transformers_does(cli, bert, tokenizer):
    (record,) = cli(
        "predict", bert, "--text", "The [MASK] won. [SEP] Fans [MASK].", "--top-k", 3
    ).records
    inputs = tokenizer("The [MASK] won.", "Fans [MASK].", return_tensors="pt")
    with torch.no_grad():
        stock = BertForPreTraining.from_pretrained(bert)(**inputs)
    best = (
        stock.prediction_logits[inputs["input_ids"] == tokenizer.mask_token_id].softmax(-1).topk(3)
    )
    assert record["next_sentence"] == pytest.approx(
        float(stock.seq_relationship_logits.softmax(-1)[0, 0]), abs=1e-5
    )
    for fillers, scores, ids in zip(record["masks"], best.values, best.indices, strict=True):
        assert [filler["token"] for filler in fillers] == tokenizer.convert_ids_to_tokens(
            ids.tolist()
        )
        assert [filler["score"] for filler in fillers] == pytest.approx(scores.tolist(), abs=1e-5)


def test_a_seeded_run_repeats(cli, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli(
            "pretrain",
            "sample:corpus",
            "--steps",
            3,
            "--vocab-size",
            500,
            "--seed",
            seed,
            "-o",
            tmp_path / name,
        )
    first, same, other = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert first == same != other


def test_pretraining_lowers_the_loss_on_any_corpus(cli, bert, vocabulary, tmp_path):
    cli(
        "pretrain",
        "sample:corpus",
        "--vocab",
        vocabulary,
        "--steps",
        0,
        "--init",
        "random",
        "-o",
        tmp_path / "r",
    )
    before, after = (
        cli("evaluate", model, "sample:news", "--json").json for model in (tmp_path / "r", bert)
    )
    assert before["n"] == 48
    assert before["mlm_loss"] == pytest.approx(np.log(3000), abs=0.1)
    assert after["mlm_loss"] < before["mlm_loss"] - 0.5


def test_without_next_sentences_none_is_scored_or_predicted(cli, vocabulary, tmp_path):
    run = cli(
        "pretrain",
        "sample:corpus",
        "--vocab",
        vocabulary,
        "--no-nsp",
        "--steps",
        2,
        "-o",
        tmp_path,
        "--json",
    ).json
    assert run["metrics"]["dev"]["nsp_accuracy"] is None
    assert (
        "was not trained for next-sentence prediction"
        in cli("predict", tmp_path, "--text", "a [SEP] b", status=2).err
    )


def test_pretraining_goes_on_from_a_run(cli, bert, tmp_path):
    corpus = ["sample:corpus", "sample:news"]
    run = cli("pretrain", *corpus, "--model", bert, "--steps", 0, "-o", tmp_path, "--json").json
    assert run["metrics"] == json.loads((bert / "run.json").read_text())["metrics"]


@pytest.mark.parametrize(("steps", "warned"), [(2, False), (150, True)])
def test_a_corpus_learnt_by_heart_is_pointed_out(cli, write, vocabulary, tmp_path, steps, warned):
    lines = [
        "The team won the final.",
        "Shares fell on Monday.",
        "A rocket will launch.",
        "Talks end.",
    ]
    options = ["--vocab", vocabulary, "--init", "random", "--steps", steps, "-o", tmp_path / "run"]
    assert ("by heart" in cli("pretrain", write("c.txt", "\n".join(lines)), *options).err) == warned
