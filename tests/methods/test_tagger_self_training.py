"""A tagger learns from unlabelled sentences that it has tagged itself."""

import numpy as np

import tmcli
from tmcli.methods.transformer.semi_supervised.tagger_self_training import (
    most_confident,
    with_commonest_types,
)


def test_a_name_gets_the_type_of_most_of_its_mentions():
    sentences = [("New", "York")] * 2 + [("NEW", "YORK", "won"), ("Lee",), ("Lee",)]
    tags = [["B-LOC", "I-LOC"]] * 2 + [["B-ORG", "I-ORG", "O"], ["B-LOC"], ["B-ORG"]]
    labels = ["O", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]
    expected = [*tags[:2], ["B-LOC", "I-LOC", "O"], *tags[3:]]
    assert with_commonest_types(sentences, tags, labels) == expected


def test_sentences_without_entities_do_not_crowd_out_the_others():
    uncertainties, entity_counts = np.array([0.2, 0.1, 0.9, 0.8]), np.array([0, 0, 1, 1])
    assert most_confident(uncertainties, entity_counts, 0.5).tolist() == [False, True, False, True]


def test_a_tagger_trains_on_its_own_tags_and_keeps_its_score(bert, tmp_path):
    options = {"model": bert, "freeze": True, "train_size": 70}
    alone = tmcli.finetune("sample:ner", tmp_path / "alone", **options)
    options["unlabeled"] = "sample:ner"
    assert tmcli.finetune("sample:ner", tmp_path / "dry", dry_run=True, **options)
    run = tmcli.finetune("sample:ner", tmp_path / "run", **options)
    words = run["training"]["self_training"]["pseudo_labels"]
    assert words["O"] > words["B-PER"] > 0
    assert run["labels"] == alone["labels"]
    score = run["metrics"]["test"]["f1"]
    assert tmcli.evaluate(tmp_path / "run", "sample:ner")["f1"] == score
    assert score > alone["metrics"]["test"]["f1"] - 0.1
