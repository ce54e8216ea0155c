"""These tests cover how a tagger handles words, windows and decoding."""

import itertools

import numpy as np
import pytest

import tmcli
from tmcli.data.labels.tag_schemes import to_iob2
from tmcli.methods.transformer.long_texts.windows import windows
from tmcli.tasks import task_for
from tmcli.tasks.decision_rule import DecisionRule

TAGGING = task_for("tagging")
LABELS = ["B-A", "B-B", "I-A", "I-B", "O"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "Mr. O'Neill didn't see the U.S.-led team's 2-1 win.",
            "Mr. O'Neill did n't see the U.S.-led team 's 2-1 win .",
        ),
        (
            '"Acme Inc. (AT&T) paid $1,200.50, or 3%..."',
            '" Acme Inc. ( AT&T ) paid $ 1,200.50 , or 3 % ... "',
        ),
        ("He hit .596 in May.2 more", "He hit .596 in May . 2 more"),
        ("Ask @ann or a.b@example.org -- #now", "Ask @ann or a.b@example.org -- #now"),
        ("Zoe\u0308’s 👩‍🔬 in 東京!", "Zoë ’s 👩‍🔬 in 東 京 !"),
    ],
)
def test_raw_text_is_split_as_conll_is(text, words):
    assert TAGGING.prepare(text) == tuple(words.split())


def test_an_entity_is_the_text_between_its_offsets():
    text = "👩‍🔬  Zoe\u0308   Lee left 東京."
    record = TAGGING.record(text, ["O", "B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O"])
    assert [text[e["start"] : e["end"]] for e in record["entities"]] == ["Zoe\u0308   Lee", "東京"]
    assert [e["text"] for e in record["entities"]] == ["Zoe\u0308   Lee", "東京"]


@pytest.mark.parametrize("seed", range(20))
def test_decoding_finds_the_best_valid_sequence(seed):
    random = np.random.default_rng(seed)
    scores = random.normal(size=(4, 5))
    transitions = random.normal(size=(5, 5)) if seed % 2 else np.zeros((5, 5))

    def total(tags):
        path = [LABELS.index(tag) for tag in tags]
        return scores[range(4), path].sum() + transitions[path[:-1], path[1:]].sum()

    valid = [tags for tags in itertools.product(LABELS, repeat=4) if to_iob2(tags) == tags]
    assert TAGGING.decode([scores], DecisionRule(LABELS, True, transitions)) == [
        list(max(valid, key=total))
    ]
    assert TAGGING.decode([scores], DecisionRule(LABELS, False)) == [
        [LABELS[i] for i in scores.argmax(1)]
    ]


def test_a_bioes_model_closes_its_entities():
    labels = ["B-A", "E-A", "I-A", "O", "S-A"]
    scores = np.array([[5.0, 0, 0, 0, 0], [0, 2, 3, 0, 0]])
    assert TAGGING.decode([scores], DecisionRule(labels)) == [["B-A", "E-A"]]


@pytest.mark.parametrize("seed", range(20))
def test_windows_tag_each_word_once_with_context_on_both_sides(seed):
    random = np.random.default_rng(seed)
    room = int(random.integers(5, 40))
    lengths = random.choice([1, 1, 2, 3, 50], size=random.integers(1, 200))
    words = [part.tolist() for part in np.split(np.arange(lengths.sum()), np.cumsum(lengths)[:-1])]
    found = windows(words, room)
    assert [piece for pieces, positions in found for piece in pieces[positions]] == [
        word[0] for word in words
    ]
    for pieces, positions in found:
        assert len(pieces) <= room
        assert pieces[0] == 0 or positions.min() >= room // 4 - 1
        assert pieces[-1] == lengths.sum() - 1 or positions.max() <= room - room // 4


@pytest.mark.parametrize(
    ("best", "expected"),
    [
        ("I-A I-A O I-B", "I-A I-A O I-B"),
        ("I-A B-A O O", "I-A B-A O O"),
        ("I-A O I-B O B-A", "I-A O I-B O B-A"),
        ("B-A I-A O I-B", "B-A I-A O O"),
    ],
)
def test_another_tools_tags_are_read_as_iob1_where_most_entities_open_so(best, expected):
    def logits(tags):
        return 9 * np.eye(5)[[LABELS.index(tag) for tag in tags.split()]] + [0, 0, 0, 0, 1]

    decision_rule = DecisionRule(LABELS, may_be_iob1=True)
    for others in ([], [logits("B-A O B-B")] * 9, [logits("I-A O I-B")] * 9):
        assert TAGGING.decode([logits(best), *others], decision_rule)[0] == expected.split()


def test_another_tools_word_tags_are_not_searched_for_entities():
    task = task_for("tagging", ["DT", "NN"])
    rule = task.stored_rule(["DT", "NN"], {"decode": None})
    assert task.decode([np.eye(2)], rule) == [["DT", "NN"]]


def test_a_word_that_gives_no_token_still_gets_its_tag(trained):
    model = tmcli.load(trained("finetune", "ner"))
    words = ["Ingrid", "Solberg", "flew", "to", "Norway", "."]
    empty, unknown = model.predict([["\u200b", *words], ["☃", *words]])
    assert empty["tags"] == unknown["tags"]
    assert len(empty["tags"]) == 7
    assert empty["entities"]
