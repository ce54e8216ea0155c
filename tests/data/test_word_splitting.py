"""How a tagger splits raw text is chosen from its training annotations, and suits them."""

import json
import random

import pytest

import tmcli
from tests.helpers.readers import read
from tests.helpers.span_data import f1_at_offsets, span_rows, write_rows, write_splits
from tmcli.data.text.tokenization import word_offsets
from tmcli.data.text.word_splitting import RULES
from tmcli.runs.record import read_run
from tmcli.tasks import task_for


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("conll", "ที่น่าน Oslo-based 5mg 울산에 東 京"),
        ("words", "ที่ น่ า น Oslo-based 5mg 울산에 東 京"),
        ("words -ed Os-", "ที่ น่ า น Os lo-bas ed 5mg 울산에 東 京"),
        ("word-parts", "ที่ น่ า น Oslo - based 5 mg 울산에 東 京"),
        ("syllables", "ที่ น่ า น Oslo - based 5 mg 울 산 에 東 京"),
        ("graphemes", "ที่ น่ า น O s l o - b a s e d 5 m g 울 산 에 東 京"),
    ],
)
def test_each_rule_gives_its_words(rule, words):
    text = "ที่น่าน Oslo-based 5mg 울산에 東京"
    assert task_for("tagging").with_preprocessing(rule).prepare(text) == tuple(words.split())


@pytest.mark.parametrize("seed", range(10))
def test_each_rule_only_splits_the_words_of_the_one_before(seed):
    text = "".join(random.Random(seed).choices("ab É-'./@12ที่한東ສະ ", k=200))
    edges = [set(task_for("tagging").with_preprocessing(rule).located(text)[1]) for rule in RULES]
    assert edges[0] == set(word_offsets(text))
    starts = [{start for start, _ in words} for words in edges]
    assert starts == sorted(starts, key=len)
    assert all(starts[at] <= starts[at + 1] for at in range(len(RULES) - 1))


@pytest.mark.parametrize(
    ("language", "rule"),
    [
        ("thai", "words"),
        ("korean", "syllables"),
        ("hyphens", "word-parts"),
        ("finnish", "words -lle -n -ssa -sta"),
        ("hebrew", "words ב- ל- מ-"),
        ("english", "words"),
    ],
)
def test_a_crf_finds_in_raw_text_what_it_is_scored_on(cli, tmp_path, language, rule):
    test = span_rows(language, 20, 3)
    splits = {"train": span_rows(language, 80, 1), "dev": span_rows(language, 10, 2), "test": test}
    cli("baseline", write_splits(tmp_path / "data", **splits), "-o", tmp_path / "run")
    run = read_run(tmp_path / "run")
    records = tmcli.load(tmp_path / "run").predict([row["text"] for row in test])
    assert run.model.encoder.word_splitting == rule
    assert run.metrics["test"]["f1"] == f1_at_offsets(test, records) == 1


def test_dev_and_test_have_no_say_in_the_rule(cli, tmp_path):
    splits = {"dev": span_rows("hyphens", 40, 2), "test": span_rows("hyphens", 40, 3)}
    data = write_splits(tmp_path / "data", train=span_rows("english", 20, 1), **splits)
    outcome = cli("baseline", data, "-o", tmp_path / "run", "--json")
    places = outcome.json["metrics"]["test"]["per_type"]["LOC"]
    assert (outcome.json["model"]["encoder"]["word_splitting"], places["correct"]) == ("words", 0)
    assert f"{places['entities']} gold entities have an edge inside a word" in outcome.err


@pytest.mark.parametrize(("count", "sloppy"), [(500, 0.02), (500, 0.3), (5, 0.2)])
def test_sloppy_spans_leave_words_whole(tmp_path, count, sloppy):
    rows = span_rows("english", count, 0, sloppy)
    assert rows != span_rows("english", count, 0)
    examples = read(write_rows(tmp_path / "a.jsonl", rows))
    assert task_for("tagging").adapted_to(examples).word_splitting == "words"


def test_entities_anywhere_in_a_string_are_tagged_by_the_letter(tmp_path):
    chance = random.Random(0)
    texts = ["".join(chance.choices("acgt", k=40)) for _ in range(30)]
    rows = [{"text": text, "label": [[10, 20, "GENE"]]} for text in texts]
    examples = read(write_rows(tmp_path / "a.jsonl", rows))
    assert task_for("tagging").adapted_to(examples).word_splitting == "graphemes"


def as_conll(rows, split):
    """Write each stretch of text, inside an entity or between two, as `split` cuts it."""
    lines = []
    for row in rows:
        text, done = row["text"], 0
        for start, end, label in [*row["label"], (len(text), len(text), "")]:
            lines += [f"{word}\tO" for word in split(text[done:start])]
            words = enumerate(split(text[start:end]))
            lines += [f"{word}\t{'I' if at else 'B'}-{label}" for at, word in words]
            done = end
        lines.append("")
    return "\n".join(lines) + "\n"


def characters(text):
    return [character for character in text if character != " "]


@pytest.mark.parametrize(
    ("language", "split", "rule"),
    [
        ("thai", str.split, "words"),
        ("thai", characters, "code-points"),
        ("korean", characters, "graphemes"),
        ("english", characters, "graphemes"),
    ],
)
def test_a_model_of_ready_tokens_handles_raw_text(cli, write, tmp_path, language, split, rule):
    test = span_rows(language, 20, 3)
    write("data/train.conll", as_conll(span_rows(language, 80, 1), split))
    given = read(write("data/test.conll", as_conll(test, split)))
    run = cli("baseline", tmp_path / "data", "-o", tmp_path / "run", "--json").json
    assert run["model"]["encoder"]["word_splitting"] == rule
    assert run["metrics"]["test"]["tokens"] == sum(len(sentence.tokens) for sentence in given)
    assert run["metrics"]["test"]["f1"] == 1
    records = tmcli.load(tmp_path / "run").predict([row["text"] for row in test])
    assert f1_at_offsets(test, records) == 1


def test_two_files_of_spans_are_compared_at_their_offsets(cli, tmp_path):
    gold, theirs = span_rows("thai", 20, 0), span_rows("thai", 20, 0, sloppy=0.4)
    files = [write_rows(tmp_path / f"{n}.jsonl", rows) for n, rows in enumerate((gold, theirs))]
    right, given = ([span for row in rows for span in row["label"]] for rows in (gold, theirs))
    same = sum(a == b for a, b in zip(right, given, strict=True))
    assert 10 < same < 35
    assert cli("score", *files, "--json").json["f1"] == pytest.approx(same / 40)
    assert cli("agree", *files, "--json").json["f1"] == pytest.approx(same / 40)


def test_two_entities_in_one_word_both_count_as_missed(cli, write):
    gold = {"text": "the Oslo-Lima line", "label": [[4, 8, "LOC"], [9, 13, "LOC"]]}
    found = {"tokens": ["the", "Oslo-Lima", "line"], "tags": ["O", "B-LOC", "O"]}
    files = write("gold.jsonl", json.dumps(gold)), write("found.jsonl", json.dumps(found))
    scored = cli("score", *files, "--json").json
    assert (scored["entities"], scored["found"], scored["correct"]) == (2, 1, 0)
