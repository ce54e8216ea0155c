"""Punctuation that a tagger's training never saw changes no tag, and joins no entity."""

import random

import pytest

import tmcli

HOURS = ["open:B-Hours after:I-Hours 10pm:I-Hours", "open:B-Hours late:I-Hours"]
FOODS = ["thai:B-Food", "fish:B-Food chips:I-Food", "ice:B-Food cream:I-Food"]
STARTS = ["find", "any", "is there", "i want", "show me", "we need", "who has", "look for"]


@pytest.fixture(scope="module", params=["crf", "svm", "bilstm"])
def run(request, cli, tmp_path_factory):
    folder, draw, sentences = tmp_path_factory.mktemp("queries"), random.Random(0), []
    for _ in range(80):
        others = [f"{word}:O" for word in draw.choice(STARTS).split()]
        tagged = [*others, *draw.choice(FOODS).split(), "place:O", *draw.choice(HOURS).split()]
        sentences.append("\n".join(word.replace(":", " ") for word in tagged))
    (folder / "train.conll").write_text("\n\n".join(sentences))
    options = ["--steps", 40, "--lr", 0.02, "--hidden", 16] if request.param == "bilstm" else []
    cli("baseline", folder / "train.conll", "--method", request.param, *options, "-o", folder / "r")
    return folder / "r"


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        ("any thai place open after 10pm", ["thai", "open after 10pm"]),
        ("any thai place open after 10pm?", ["thai", "open after 10pm"]),
        ('¿any "thai" place, open late!!! 🙂', ["thai", "open late"]),
        ("find fish & chips place (open late)...", ["fish & chips", "open late"]),
        ("find fish? chips place open late.", ["fish", "chips", "open late"]),
        ("?!", []),
    ],
)
def test_the_entities_are_those_of_the_bare_text(run, text, entities):
    (record,) = tmcli.load(run).predict([text])
    assert [entity["text"] for entity in record["entities"]] == entities


def test_a_hidden_mark_changes_no_explanation(run):
    def weights(text):
        explanations = tmcli.explain(run, text=text)["texts"][0]["explanations"]
        return {word["word"]: word["weight"] for word in explanations[-1]["words"]}

    bare, marked = weights("any thai place open late"), weights("any thai place, open late?")
    assert {word: marked[word] for word in bare} == pytest.approx(bare, abs=1e-4)


def test_an_unseen_closing_mark_stands_for_the_full_stop(cli, write, tmp_path):
    names = ["Oslo", "Lima", "Cairo", "Quito", "Paris"]
    sentences = [
        "\n".join([*(f"{word} O" for word in start.split()), f"{name} B-LOC", ". O"])
        for start in STARTS
        for name in names
    ]
    # With no full stop, only a word that is no name ends a sentence.
    sentences += [f"{start.split()[0]} O\n{word} O" for start in STARTS for word in ("Up", "Now")]
    data = write("train.conll", "\n\n".join(sentences))
    cli("baseline", data, "--method", "crf", "-o", tmp_path / "r")
    records = tmcli.load(tmp_path / "r").predict(["any Riga.", "any Riga?", "any Riga"])
    assert [len(record["entities"]) for record in records] == [1, 1, 0]
