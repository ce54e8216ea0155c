"""Labels keep their meaning from the file to the score, however people write them."""

# ruff: noqa: RUF001

import json

import pytest
from sklearn.metrics import accuracy_score

from tests.helpers.readers import read, table
from tmcli.data.labels.spellings import match_spellings, merge_spellings

ROWS = [(f"{word} {n}", word) for n in range(12) for word in ("Sport", "World")]


def test_labels_that_differ_in_case_are_one_class_unless_kept_apart(cli, write, tmp_path):
    path = write("a.csv", table([*ROWS, ("goal", "sport"), ("match", "Sport ")]))
    merged = cli("baseline", path, "--json", "-o", tmp_path / "merged")
    assert merged.json["labels"] == ["Sport", "World"]
    assert "'Sport' = 'sport'" in merged.err
    apart = cli("baseline", path, "--keep-label-case", "--json", "-o", tmp_path / "apart")
    assert apart.json["labels"] == ["Sport", "World", "sport"]

    shouted = write("b.csv", table([("Sport", "SPORT"), ("World", "world")]))
    assert cli("evaluate", tmp_path / "merged", shouted, "--json").json["accuracy"] == 1
    guesses = write("guesses.txt", "sport\nSport\n")
    assert cli("score", shouted, guesses, "--json").json["accuracy"] == 0.5


@pytest.mark.parametrize(
    "classes",
    [
        [["iade", "İADE", "IADE"], ["arıza", "ARIZA", "Arıza"]],
        [["sınır", "SINIR"], ["sinir", "SİNİR"]],
        [["Işık", "IŞIK"], ["straße", "STRASSE"]],
        [["καλός", "ΚΑΛΟΣ", "Καλός"], ["νόμος"], ["νομός"]],
        [
            ["billing", "billing.", "ｂｉｌｌｉｎｇ"],
            ["C"],
            ["C#"],
            ["C++"],
            ["$"],
            ["$."],
            ["1"],
            ["1."],
        ],
        [["m2"], ["m²"], ["résumé", "RÉSUMÉ"], ["resume"]],
    ],
)
def test_labels_are_one_class_only_if_they_are_one_word(classes):
    renamed = merge_spellings([[label for spellings in classes for label in spellings]])
    assert [{renamed.get(label, label) for label in own} for own in classes] == [
        {own[0]} for own in classes
    ]
    others = {label: own[0] for own in classes for label in own[1:]}
    assert match_spellings([own[0] for own in classes], others) == others


def test_entity_types_that_differ_in_case_make_one_span(write):
    (sentence,) = read(write("a.conll", "Ann B-PER\nLee I-Per\nand O\nBo B-PER\n"))
    assert sentence.tags == ("B-PER", "I-PER", "O", "B-PER")


def test_a_number_is_one_class_across_splits_and_formats(cli, write, tmp_path):
    write("d/train.csv", table((text, int(label == "Sport")) for text, label in ROWS))
    write(
        "d/test.json",
        json.dumps([{"text": "Sport", "label": 1.0}, {"text": "World", "label": "0"}]),
    )
    run = cli("baseline", tmp_path / "d", "--json", "-o", tmp_path / "run").json
    assert (run["labels"], run["metrics"]["test"]["accuracy"]) == (["0", "1"], 1)


@pytest.mark.parametrize("method", ["svm", "nb", "logreg", "frozen", "finetune"])
def test_odd_classes_train_and_an_unseen_one_is_an_error(cli, write, bert, tmp_path, method):
    write("d/train.csv", table([*ROWS, ("alone", "Single")]))
    write("d/dev.csv", table([("Sport a", "Sport"), ("Sport b", "Sport")]))
    write("d/test.csv", table([("Sport", "Sport"), ("new", "Unseen")]))
    network = ["finetune", "--model", bert, "--steps", 3, *["--freeze"] * (method == "frozen")]
    command = network if method in ("frozen", "finetune") else ["baseline", "--method", method]
    outcome = cli(*command, tmp_path / "d", "--json", "-o", tmp_path / "run")
    assert outcome.json["labels"] == ["Single", "Sport", "World"]
    assert outcome.json["metrics"]["test"]["per_class"]["Unseen"] == {
        "precision": 0,
        "recall": 0,
        "f1": 0,
        "support": 1,
    }
    assert "count as errors: Unseen" in outcome.err


@pytest.fixture
def parts_of_speech(write):
    lines = (
        f"the DT\n{noun}{n} NN\n{verb} VBZ\n. .\n"
        for n in range(15)
        for noun, verb in (("cat", "sits"), ("dog", "runs"))
    )
    return write("pos.txt", "\n".join(lines))


@pytest.mark.parametrize("method", ["crf", "svm", "finetune"])
def test_tags_with_no_prefix_are_scored_word_by_word(cli, bert, parts_of_speech, tmp_path, method):
    network = ["finetune", "--model", bert, "--lr", 2e-3, "--steps", 30]
    command = network if method == "finetune" else ["baseline", "--method", method]
    run = cli(*command, parts_of_speech, "--json", "-o", tmp_path / "run").json
    stored = [json.loads(line) for line in (tmp_path / "run/predictions/test.jsonl").open()]
    gold, tags = ([tag for record in stored for tag in record[key]] for key in ("gold", "tags"))
    test = run["metrics"]["test"]
    assert (run["headline_metric"], test["n"], test["tokens"]) == ("accuracy", 6, 24)
    assert test["accuracy"] == accuracy_score(gold, tags) > 0.9
    assert "f1" not in test
    assert not any(record["entities"] for record in stored)
    again = cli("evaluate", tmp_path / "run", parts_of_speech, "--split", "test", "--json").json
    assert again["accuracy"] == test["accuracy"]


def test_score_counts_words_where_tags_have_no_prefix(cli, write):
    path = write("a.txt", "the DT DT\ncat NN VB\n\nsits VB VB\n. . .\n")
    assert cli("score", path, "--json").json["accuracy"] == 0.75


def test_an_entity_tagger_is_never_scored_on_word_tags(cli, trained, write):
    path = write("a.conll", "Ann NNP\nleft VBD\n")
    assert "--label-map" in cli("evaluate", trained("crf", "ner"), path, status=2).err


def test_score_takes_spans_that_split_words_differently(cli, write):
    gold, guess = (
        write(
            name,
            json.dumps({"text": "An Oslo-based firm", "spans": [[3, end, "LOC"], [14, 18, "ORG"]]}),
        )
        for name, end in (("gold.jsonl", 7), ("guess.jsonl", 13))
    )
    scores = cli("score", gold, guess, "--json").json
    assert (scores["entities"], scores["found"], scores["correct"]) == (2, 2, 1)
