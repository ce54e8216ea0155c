"""Entities are found and scored as entities in every tagging scheme."""

import json
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from sklearn.metrics import f1_score

import tmcli
from tests.helpers.readers import read, tagged
from tests.helpers.records import near
from tmcli.methods.tag_scheme_detection import detect_tag_scheme
from tmcli.tasks import task_for
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.tagging.tag_decoding import iob2_logits

SENTENCE = "Ingrid Solberg flew to Norway ."


def conll(*sentences):
    return "".join(
        "".join(f"w{number}x{at} {tag}\n" for at, tag in enumerate(tags.split())) + "\n"
        for number, tags in enumerate(sentences)
    )


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("PER PER O LOC PER", "B-PER I-PER O B-LOC B-PER"),
        ("B_PER I_PER O B_PER B_PER", "B-PER I-PER O B-PER B-PER"),
        ("PER-B PER-I O LOC-B PER-B", "B-PER I-PER O B-LOC B-PER"),
        ("B I O B B", "B-ENTITY I-ENTITY O B-ENTITY B-ENTITY"),
        ("N V O O N", "N V O O N"),
        ("a b c d e f g h i j O", "a b c d e f g h i j O"),
    ],
)
def test_bare_tags_are_entities_unless_they_are_parts_of_speech(write, written, expected):
    sentences = tagged(read(write("a.conll", conll(written, written))))
    assert [tags for _, tags in sentences] == [tuple(expected.split())] * 2


def test_a_tagger_that_finds_no_bare_entity_scores_nothing(cli, write, tmp_path):
    chance = random.Random(0)
    rows = [" ".join(chance.choices(["O", "PER"], [19, 1], k=20)) for _ in range(60)]
    options = ["--method", "majority", "-o", tmp_path / "run", "--json"]
    run = cli("baseline", write("a.conll", conll(*rows)), *options).json
    assert (run["headline_metric"], run["metrics"]["test"]["f1"]) == ("f1", 0)


@pytest.mark.parametrize("gold", ["PER PER O O LOC", "B-PER I-PER O O B-LOC"])
def test_score_and_agree_count_bare_entities(cli, write, gold):
    files = (
        write("gold.conll", conll(gold, gold)),
        write("theirs.conll", conll("PER O O O LOC", "PER PER O O LOC")),
    )
    assert cli("score", *files, "--json").json["f1"] == 0.75
    assert cli("agree", *files, "--json").json["f1"] == 0.75


def from_elsewhere(run, folder, rows):
    """Copy a tagger without its run.json. `rows` gives each new tag the row of an old one."""
    shutil.copytree(run, folder)
    (folder / "run.json").unlink()
    config = json.loads((folder / "config.json").read_text())
    weights = load_file(folder / "model.safetensors")
    chosen = [config["label2id"][old] for old in rows.values()]
    for name in ("classifier.weight", "classifier.bias"):
        weights[name] = weights[name][chosen]
    config |= {"id2label": dict(enumerate(rows)), "label2id": {t: n for n, t in enumerate(rows)}}
    (folder / "config.json").write_text(json.dumps(config))
    return weights


@pytest.fixture(scope="module")
def iob1(trained, tmp_path_factory):
    """A tagger that says I- where the original says B-, and all but never says B-."""
    folder = tmp_path_factory.mktemp("iob1") / "model"
    rows = {"O": "O", "I-LOC": "B-LOC", "B-LOC": "B-LOC"}
    weights = from_elsewhere(trained("finetune", "ner"), folder, rows)
    weights["classifier.bias"][2] -= 30
    save_file(weights, folder / "model.safetensors")
    return folder


def test_an_iob1_hub_tagger_gives_its_entities(iob1):
    predictor = tmcli.load(iob1)
    (record,) = predictor.predict(SENTENCE)
    assert record["entities"]
    assert record["entities"] == tmcli.load(iob1, decode="argmax").predict(SENTENCE)[0]["entities"]
    assert predictor.predict([SENTENCE, *["Nothing to see ."] * 20])[0] == record
    scores = [tmcli.evaluate(iob1, "sample:ner", decode=way)["f1"] for way in (None, "argmax")]
    assert scores[0] == scores[1] > 0


@pytest.mark.parametrize(
    ("opening", "entities", "is_open"), [("B-A", 4, False), ("I-A", 4, True), ("B-A", 1, True)]
)
def test_a_tagger_that_plainly_writes_iob2_is_always_decoded_so(opening, entities, is_open):
    labels = ["B-A", "I-A", "O"]
    logits = np.eye(3)[[labels.index(tag) for tag in [opening, "O"] * entities]]
    decision_rule, task = DecisionRule(labels, may_be_iob1=True), task_for("tagging", labels)
    model = SimpleNamespace(task=task, decision_rule=decision_rule, logits=lambda inputs: [logits])
    detect_tag_scheme(model)
    (tags,) = task.decode([np.array([[0.0, 5, 1]])], model.decision_rule)
    assert tags == (["I-A"] if is_open else ["O"])


def test_an_iob1_teacher_teaches_iob2():
    labels = ["B-A", "I-A", "O"]
    logits = np.eye(3)[[1, 1, 2, 1, 0]]
    taught = iob2_logits(logits, DecisionRule(labels, may_be_iob1=True))
    assert [labels[at] for at in taught.argmax(axis=1)] == ["B-A", "I-A", "O", "B-A", "B-A"]
    assert (iob2_logits(logits, DecisionRule(labels)) == logits).all()


def test_a_hub_tagger_with_bare_tags_gives_entities(cli, trained, iob1, tmp_path):
    folder = tmp_path / "bare"
    weights = from_elsewhere(trained("finetune", "ner"), folder, {"O": "O", "LOC": "B-LOC"})
    save_file(weights, folder / "model.safetensors")
    (record,), (prefixed,) = (tmcli.load(one).predict(SENTENCE) for one in (folder, iob1))
    assert set(record["tags"]) == {"O", "LOC"}
    assert record["entities"] == near(prefixed["entities"], 1e-6)
    assert tmcli.evaluate(folder, "sample:ner")["f1"] == tmcli.evaluate(iob1, "sample:ner")["f1"]


def test_parts_of_speech_are_scored_from_a_spreadsheet(cli, write, tmp_path):
    data = write("data/train.conll", conll(*["N V N", "V N ADJ"] * 10)).parent
    write("data/test.conll", conll("N V N", "V V ADJ", "N N N").replace("w", "and/or"))
    stored = cli("baseline", data, "-o", tmp_path / "run", "--json").json["metrics"]["test"]
    cli("predict", tmp_path / "run", data / "test.conll", "-o", tmp_path / "out.csv")
    assert cli("score", data, tmp_path / "out.csv", "--json").json == stored


def test_macro_f1_of_word_tags_is_made_from_each_sentences_counts():
    chance = random.Random(0)
    gold, guess = ([chance.choices("012", [8, 1, 1], k=9) for _ in range(30)] for _ in range(2))
    task = task_for("tagging", "012", "macro_f1")
    expected = f1_score(np.ravel(gold), np.ravel(guess), average="macro")
    assert task.measure(task.counts(gold, guess).sum(axis=0)) == pytest.approx(expected)
