"""Self-training and distillation learn from unlabelled texts."""

import csv
import json
import signal

import numpy as np
import pytest
import torch
import transformers

import tmcli
from tmcli.data.corpus.unlabeled import read_unlabeled
from tmcli.data.leakage.duplicates import input_duplicate_key
from tmcli.methods.transformer.semi_supervised.pseudo_labels import UNSURE, pseudo_labels
from tmcli.settings.data_options import ReadSettings


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *rows])
    return path


def test_pseudo_labels_beat_the_labels_alone_and_keep_their_shares():
    from sklearn.linear_model import LogisticRegression

    random, known = np.random.default_rng(0), [0] * 7 + [1] * 2 + [2]
    classes = np.append(known, random.choice(3, 1500, p=[0.7, 0.2, 0.1]))
    features = 3.5 * np.eye(3, 40)[classes] + random.normal(size=(len(classes), 40))
    guesses = pseudo_labels(features, known, rounds=4)
    sure = guesses != UNSURE
    alone = LogisticRegression().fit(features[:10], known).score(features[10:], classes[10:])
    assert (guesses == classes[10:]).mean() > alone + 0.05
    assert np.bincount(guesses[sure]) / sure.sum() == pytest.approx([0.7, 0.2, 0.1], abs=0.03)


@pytest.mark.parametrize("way", [["--freeze", "--steps", 20], ["--steps", 4]])
def test_neither_the_files_labels_nor_test_texts_change_the_model(
    cli, small_bert, samples, tmp_path, way
):
    train, test = (rows_of(samples / f"news/{name}.csv") for name in ("train", "test"))
    files = {"true": train, "false": [[text, "Wrong"] for text, _ in train + test]}
    models = []
    for name, rows in files.items():
        options = ["--unlabeled", write_rows(tmp_path / f"{name}.csv", rows), "--train-size", 16]
        command = ["finetune", "sample:news", "--model", small_bert, *way, *options, "--json"]
        run = cli(*command, "-o", tmp_path / name).json
        assert run["splits"]["unlabeled"]["size"] == 160 - 16
        assert sum(run["training"]["self_training"]["pseudo_labels"].values()) > 100
        models.append([file.read_bytes() for file in sorted((tmp_path / name).glob("*tensors"))])
    assert models[0] == models[1]


def test_a_held_out_line_inside_a_document_is_left_out(write):
    path = write("a.txt", "One line.\nThe  TEST line.\n\nOther text.\nMore.\n\nThe test line.\n")
    settings = ReadSettings(task="classification", documents="block")
    texts = read_unlabeled([str(path)], settings, {input_duplicate_key("The test line.")}, 10)
    assert texts == ["One line.", "Other text.\nMore."]


def test_an_interrupted_self_training_ends_on_the_same_bytes(
    cli, small_bert, tmp_path, monkeypatch
):
    from tmcli.engine.optimiser import Optimiser

    options = [
        "--model",
        small_bert,
        "--train-size",
        16,
        "--unlabeled",
        "sample:news",
        "--steps",
        6,
    ]
    command, step, calls = ["finetune", "sample:news", *options, "--lora"], Optimiser.step, []
    cli(*command, "-o", tmp_path / "whole")

    def interrupting(self, done):
        calls.append(done)
        if len(calls) == 9:
            signal.raise_signal(signal.SIGINT)
        return step(self, done)

    monkeypatch.setattr(Optimiser, "step", interrupting)
    cli(*command, "-o", tmp_path / "broken", status=130)
    cli(*command, "-o", tmp_path / "broken", "--resume")
    assert len(calls) == 12
    saved = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "broken")]
    assert saved[0] == saved[1]


def test_the_default_student_is_the_teachers_lowest_layers(cli, trained, tmp_path):
    teacher = trained("finetune", "news")
    cli("distill", teacher, "sample:news", "--steps", 0, "-o", tmp_path)
    old, new = (transformers.AutoModel.from_pretrained(folder) for folder in (teacher, tmp_path))
    assert len(new.encoder.layer) == 1
    torch.testing.assert_close(new.encoder.layer[0].state_dict(), old.encoder.layer[0].state_dict())


def test_the_loss_is_hintons(cli, trained, samples, tmp_path):
    teacher, student = trained("nb", "news"), trained("finetune", "news")
    options = ["--steps", 1, "--batch-size", 160, "--dropout", 0, "--temperature", 3]
    cli("distill", teacher, "sample:news", "--model", student, *options, "-o", tmp_path)
    texts, gold = zip(*rows_of(samples / "news/train.csv"), strict=True)

    def logits(folder):
        tops = [record["top"] for record in tmcli.load(folder).predict(texts, top_k=4)]
        ordered = [sorted(top, key=lambda one: one["label"]) for top in tops]
        return torch.tensor([[one["score"] for one in top] for top in ordered], dtype=float).log()

    theirs, ours = logits(teacher), logits(student)
    right = torch.tensor([sorted(set(gold)).index(label) for label in gold])
    hard = torch.nn.functional.cross_entropy(ours, right)
    soft = torch.nn.functional.cross_entropy(ours / 3, (theirs / 3).softmax(dim=1))
    loss = json.loads((tmp_path / "history.jsonl").read_text())["loss"]
    assert loss == pytest.approx(float(0.5 * hard + 0.5 * 9 * soft), rel=1e-3)


def test_unlabelled_texts_bring_the_student_nearer_to_the_teacher(cli, trained, bert, tmp_path):
    scores = []
    for name, extra in {"few": [], "many": ["--unlabeled", "sample:news"]}.items():
        options = ["--model", bert, "--train-size", 4, "--steps", 80, "--lr", 2e-3, *extra]
        command = ["distill", trained("svm", "news"), "sample:news", *options, "--json"]
        scores.append(cli(*command, "-o", tmp_path / name).json["metrics"]["test"]["accuracy"])
    assert scores[1] > scores[0] + 0.2


def test_a_tagger_is_taught_on_plain_text(cli, trained, tmp_path):
    options = ["--unlabeled", "sample:corpus", "--unlabeled-size", 50, "--steps", 2, "--json"]
    run = cli("distill", trained("finetune", "ner"), "sample:ner", *options, "-o", tmp_path).json
    assert run["splits"]["unlabeled"]["size"] == 50


def test_a_teacher_of_another_task_is_refused(cli, trained, tmp_path):
    command = ["distill", trained("svm", "ner"), "sample:news", "-o", tmp_path]
    assert "The teacher does tagging" in cli(*command, status=2).err
