"""Texts past the model's length are read whole, and one window can decide."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from scipy.special import logsumexp, softmax

import tmcli
from tests.helpers.readers import table
from tmcli.engine.activation_checkpointing import checkpointed_forward
from tmcli.engine.pooling import log_mean_exp
from tmcli.inference.explanations.attention import attention_of
from tmcli.inference.explanations.long_texts import occluded_in_windows
from tmcli.inference.explanations.words import Target, TextUnits
from tmcli.inference.load import ModelInfo
from tmcli.methods.transformer.finetuning.finetune import FinetunedModel
from tmcli.methods.transformer.long_texts.window_pooling import pool_logits
from tmcli.methods.transformer.long_texts.windows import covering_window_pairs
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.settings.model_options import LoadSettings

FILLER = "the team said it was a good day and "
WORDS = ("goal", "shares")
ROWS = [(f"{FILLER * 4} {n} {word} {word}", word) for n in range(20) for word in WORDS]
FROZEN = ["--freeze", "--lr", 0.3]


def opened(folder, **settings):
    return ModelInfo.find(str(folder), False).model(LoadSettings(**settings))


@pytest.fixture(scope="module")
def train(cli, bert, tmp_path_factory):
    def finetune(content, *options, verb=("finetune",)):
        folder = tmp_path_factory.mktemp("long")
        (folder / "data.csv").write_text(content)
        usual = ["--model", bert, "--max-length", 16, "--steps", 40, "--lr", 2e-3, "--json"]
        usual += ["--dev-size", 0.1]
        run = cli(*verb, folder / "data.csv", *usual, *options, "-o", folder / "run").json
        return folder / "run", run["metrics"]["test"][run["headline_metric"]]

    return finetune


@pytest.fixture(scope="module")
def finetuned(train):
    return train(table(ROWS))[0]


def assert_reads_the_end(folder, rows=ROWS):
    records = tmcli.load(folder).predict([text for text, _ in rows])
    assert [record["label"] for record in records] == [label for _, label in rows]
    assert not any("input_truncated" in record for record in records)


def test_fine_tuning_reads_the_end_by_default(finetuned):
    assert_reads_the_end(finetuned)


@pytest.mark.parametrize("head", ["linear", "mlp", "bilstm"])
def test_each_frozen_head_reads_the_end_by_default(train, head):
    options = ["--lr", 0.3] if head == "linear" else ["--lr", 5e-3, "--batch-size", 4]
    assert_reads_the_end(train(table(ROWS), "--freeze", "--head", head, *options)[0])


def test_a_student_reads_the_end_by_default(train, finetuned):
    assert_reads_the_end(train(table(ROWS), "--label-weight", 0, verb=("distill", finetuned))[0])


def test_self_training_guesses_from_the_deciding_window(train, write):
    plain = [
        f"{FILLER * (2 + n % 5)} day {n + 50} {word} {word}" for n in range(10) for word in WORDS
    ]
    folder, _ = train(table(ROWS), *FROZEN, "--unlabeled", write("plain.txt", "\n".join(plain)))
    facts = json.loads((folder / "run.json").read_text())["training"]["self_training"]
    assert facts["pseudo_labels"] == {"goal": 10, "shares": 10}
    assert facts["selection_score_with"] == 1


@pytest.mark.parametrize("options", [[], [*FROZEN, "--pair-encoding", "joint"], FROZEN])
def test_the_end_of_a_pair_is_read_by_default(train, options):
    rows = [(text, f"a day {at % 3}", label) for at, (text, label) in enumerate(ROWS)]
    assert train(table(rows, ("sentence1", "sentence2", "label")), *options)[1] == 1


def test_labels_in_different_windows_are_all_given(train):
    sets = [["goal"], ["shares"], ["goal", "shares"]]
    rows = [
        (f"{own[0]} {own[0]} {FILLER * 4} {n} {own[-1]} {own[-1]}", json.dumps(own))
        for n in range(15)
        for own in sets
    ]
    folder, _ = train(table(rows, ("text", "labels")), *FROZEN)
    records = tmcli.load(folder).predict([text for text, _ in rows])
    assert [sorted(record["labels"]) for record in records] == sets * 15


@pytest.mark.parametrize(("long", "labels"), [("truncate", 1), ("head-tail", 2)])
def test_a_text_is_truncated_only_on_request_and_its_record_says_so(
    cli, train, write, long, labels
):
    folder, _ = train(table(ROWS), *FROZEN, "--long", long)
    texts = write("a.txt", f"{ROWS[0][0]}\n{ROWS[1][0]}\nshort\n")
    outcome = cli("predict", folder, texts)
    assert len({record["label"] for record in outcome.records[:2]}) == labels
    assert [record.get("input_truncated") for record in outcome.records] == [True, True, None]
    assert outcome.err.count("2 of 3 texts (66.7%) are longer") == 1


@pytest.mark.parametrize("pooling", ["log-sum-exp", "mean"])
def test_windows_pool_the_logits_of_the_transformers_class(finetuned, pooling):
    tokenizer = transformers.AutoTokenizer.from_pretrained(finetuned)
    text = f"{FILLER * 2} goal"
    tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    assert 14 < len(tokens) <= 28
    ids = [
        [tokenizer.cls_token_id, *part, tokenizer.sep_token_id]
        for part in (tokens[:14], tokens[-14:])
    ]
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(finetuned)
    logits = stock(torch.tensor(ids)).logits.detach().numpy()
    softness = 0.25 / json.loads((finetuned / "run.json").read_text())["temperature"]
    expected = softness * logsumexp(logits / softness, axis=0, b=0.5)
    info = ModelInfo.find(str(finetuned), False)
    info.description.encoder.window_pooling = pooling
    ((ours,),) = info.model(LoadSettings()).logits([text])
    assert ours == pytest.approx(logits.mean(axis=0) if pooling == "mean" else expected, abs=1e-4)


@pytest.mark.parametrize("options", [[], FROZEN])
def test_a_loaded_model_gives_the_probabilities_that_were_calibrated(train, options):
    """Dev's stored scores come from scaling the pooled logits, and not from the scaled model."""
    folder, _ = train(table(ROWS), *options, "--steps", 6)
    assert abs(np.log(json.loads((folder / "run.json").read_text())["temperature"])) > 0.3
    stored = [*map(json.loads, (folder / "predictions/dev.jsonl").read_text().splitlines())]
    again = tmcli.load(folder).predict([record["text"] for record in stored])
    assert [r["score"] for r in again] == pytest.approx([r["score"] for r in stored], abs=1e-3)


def test_pooling_is_the_same_in_training_and_ignores_length():
    logits = np.random.default_rng(0).normal(0, 30, (8, 3)).astype(np.float32)
    pooled = pool_logits(logits, [1, 5, 2], "log-sum-exp")
    np.testing.assert_allclose(log_mean_exp(torch.tensor(logits), [1, 5, 2], 0.25), pooled, 1e-5)
    repeated = pool_logits(np.tile(logits[1:6], (40, 1)), [200], "log-sum-exp")
    np.testing.assert_allclose(repeated[0], pooled[1], rtol=1e-5)
    one_decides = np.array([[2.0, -2.0]] * 50 + [[-5.0, 5.0]])
    assert softmax(pool_logits(one_decides, [51], "log-sum-exp"))[0, 1] > 0.8


def test_windows_cover_both_texts_of_any_pair():
    random = np.random.default_rng(0)
    for sizes in np.exp(random.uniform(0, 8, (300, 2))).astype(int):
        first, second = map(np.arange, sizes)
        room = int(random.integers(5, 200))
        pairs = covering_window_pairs(first, second, room, 30)
        assert max(len(a) + len(b) for a, b in pairs) <= room
        assert len(pairs) <= 16 + max(sizes) // min(room // 2, 30)
        for whole, parts in zip((first, second), zip(*pairs, strict=True), strict=True):
            assert set(np.concatenate(parts)) == set(whole)


def test_recomputing_a_very_long_text_keeps_the_gradient_and_not_the_activations(finetuned):
    encoder = opened(finetuned).encoder
    model, windows = (
        encoder.runner.model.train(),
        LOGIT_ADAPTERS["text"].encoding(encoder, [FILLER * 20]).sequences,
    )

    def gradients(forward):
        kept = []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: kept.append(x.numel()) or x, lambda x: x
        ):
            logits = forward()
        return torch.autograd.grad(logits.square().sum(), [*model.parameters()]), sum(kept)

    run = encoder.runner.sequence_logits
    plain, needed = gradients(lambda: torch.cat([run([window]) for window in windows]))
    ours, kept = gradients(lambda: checkpointed_forward(run, windows, 16, model.device))
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    assert kept < needed / 100


def test_small_passes_train_the_same_weights(train):
    weights = [
        load_file(
            train(table(ROWS), "--steps", 2, "--dropout", 0, *options)[0] / "model.safetensors"
        )
        for options in ([], ["--pass-tokens", 32])
    ]
    torch.testing.assert_close(*(own["classifier.weight"] for own in weights), atol=1e-3, rtol=1e-2)


def test_explanations_find_the_deciding_word_and_window(finetuned):
    model, text = opened(finetuned), f"{FILLER * 6} 3 shares shares"
    units = TextUnits(model.task, text)
    target = Target({0: model.decision_rule.labels.index("shares")})
    (weights,) = occluded_in_windows(model, units, [target])
    assert units.words[weights.argmax()] == "shares"
    assert "shares" in attention_of(model, text, 0)["pieces"]


def test_a_long_text_is_embedded_as_the_mean_of_its_windows(cli, bert, write, tmp_path):
    texts = write("a.txt", "\n".join(["the " * 14 + "a " * 14, "the " * 14, "a " * 14]))
    cli("embed", bert, texts, "--max-length", 16, "-o", tmp_path / "out.npy")
    whole, *halves = np.load(tmp_path / "out.npy")
    shares = np.linalg.lstsq(np.transpose(halves), whole)[0]
    np.testing.assert_allclose(shares @ halves, whole, atol=1e-4)
    assert shares[1] == pytest.approx(shares[0], rel=0.3)


def test_a_long_question_is_read_whole_unless_truncation_is_asked_for(trained):
    model = opened(trained("finetune", "questions"), max_length=16)
    question, read = "the " * 30 + "a", []

    class Spy(type(model.encoder)):
        def read(self, sequences, *arguments):
            read.extend(token for sequence in sequences for token in sequence.ids)
            return super().read(sequences, *arguments)

    last = model.encoder.tokenizer.convert_tokens_to_ids("a")
    for long, cut in (("truncate", {"input_truncated": True}), ("windows", {})):
        encoder = Spy(
            **vars(model.encoder) | {"options": replace(model.encoder.options, long=long)}
        )
        _, cuts = FinetunedModel(model.task, model.decision_rule, encoder).predict_with_truncation(
            [(question, "the " * 9)]
        )
        assert (cuts, last in read) == ([cut], not cut)
