"""`tmcli check`: each planted fault is found at its own row, and clean data passes."""

import csv
import json
import random

import pytest

from tests.helpers.readers import read, table
from tmcli.data.text.tokenization import terms


def invented(count, seed, words=12):
    """Texts whose class shows in their words."""
    chance = random.Random(seed)
    return [
        (
            " ".join(f"{chance.choice([label, 'x'])}{chance.randrange(60)}" for _ in range(words)),
            label,
        )
        for label in chance.choices("abc", k=count)
    ]


@pytest.fixture
def checked(cli, write):
    def check(*options, status=0, train=(), test=(), header=("text", "label")):
        write("d/train.csv", table([*train, *invented(200, 0)], header))
        folder = write("d/test.csv", table([*test, *invented(50, 1)], header)).parent
        report = cli("check", folder, "--dev-size", 0, "--json", *options, status=status).json
        return {finding["kind"]: finding for finding in report["findings"]}

    return check


def rows(finding):
    return [(item["file"].rsplit("/", 1)[-1], item["row"]) for item in finding["items"]]


def test_clean_data_has_no_finding(checked):
    assert checked() == {}


def test_a_leak_is_serious_and_names_both_rows(checked):
    (equal, _), (near, _) = leaked = invented(2, 2, words=20)
    train = [("two\nlines", "a"), (equal.upper(), leaked[0][1]), (f"Another title {near}", "a")]
    found = checked(train=train, test=leaked, status=3)
    assert rows(found["overlap"]) == [("train.csv", 4)]
    assert rows(found["near_overlap"]) == [("train.csv", 5)]
    assert found["near_overlap"]["items"][0]["detail"].endswith("test.csv, line 3")
    assert checked("--tolerance", 0.1, train=train, test=leaked)["overlap"]["severity"] == "warning"


def test_a_row_that_is_both_copied_and_reworded_in_test_is_listed_for_both(checked):
    [(text, label)] = invented(1, 2, words=20)
    test = [(text, label), (f"Another title {text}", label)]
    found = checked(train=[(text, label)], test=test, status=3)
    assert rows(found["overlap"]) == rows(found["near_overlap"]) == [("train.csv", 2)]


def test_repeats_conflicts_and_gaps_are_listed(checked):
    train = [("same", "a"), ("Same", "a"), ("torn", "a"), ("torn", "b"), ("", "a"), ("bare", "")]
    found = checked(train=train)
    assert {kind: [row for _, row in rows(finding)] for kind, finding in found.items()} == {
        "duplicates": [3],
        "conflicts": [4, 5],
        "incomplete": [6, 7],
    }


def test_rare_and_unseen_labels_are_listed(checked):
    found = checked(train=[("one", "Sprot")], test=[("two", "New")], status=3)
    assert rows(found["rare_labels"]) == [("train.csv", 2)]
    assert rows(found["unseen_labels"]) == [("test.csv", 2)]
    assert {"imbalance", "unscored_labels"} < found.keys()


def test_a_group_on_both_sides_is_serious(cli, write):
    write(
        "d/train.csv",
        table(
            [(*row, at % 20) for at, row in enumerate(invented(200, 0))], ("text", "label", "who")
        ),
    )
    test = write(
        "d/test.csv",
        table(
            [(*row, 19 + at) for at, row in enumerate(invented(20, 1))], ("text", "label", "who")
        ),
    )
    (finding,) = cli("check", test.parent, "--group-column", "who", "--json", status=3).json[
        "findings"
    ]
    assert (finding["kind"], rows(finding)) == ("shared_groups", [("test.csv", 2)])


@pytest.mark.parametrize(
    ("sound", "broken", "due"),
    [
        ("B-X I-X O", "O I-X O", "B-X"),
        ("I-X I-X B-X", "O B-X O", "I-X"),
        ("B-X E-X S-X", "B-X I-X O", "E-X"),
    ],
)
def test_a_tag_that_breaks_its_files_scheme_is_found(cli, write, sound, broken, due):
    sentences = [
        "".join(f"w{at}{place} {tag}\n" for place, tag in enumerate(tags.split()))
        for at, tags in enumerate([*[sound] * 30, broken])
    ]
    (finding,) = cli("check", write("a.conll", "\n".join(sentences)), "--json", status=3).json[
        "findings"
    ]
    assert rows(finding) == [("a.conll", 121)]
    assert finding["items"][0]["detail"].endswith(f"read as {due}")


def test_flipped_labels_come_first(checked):
    flipped = [(text, "abc"["bca".index(label)]) for text, label in invented(5, 3, words=20)]
    found = checked("--labels", train=flipped)["suspect_labels"]
    assert sorted(rows(found)[:5]) == [("train.csv", row) for row in range(2, 7)]


def test_a_model_adds_lengths_and_unknown_tokens(checked, bert):
    found = checked("--model", bert, train=[("the " * 300, "a"), ("the ☃ ☃", "a")])
    assert [(item["row"], item["detail"]) for item in found["lengths"]["items"]] == [
        (2, "302 tokens")
    ]
    assert (found["unknown_pieces"]["count"], rows(found["unknown_pieces"])) == (
        2,
        [("train.csv", 3)],
    )


def test_findings_are_written_as_text_and_never_over_the_data(cli, checked, tmp_path):
    checked("-o", tmp_path / "found.csv", train=[("=1+1", "a")] * 2)
    with (tmp_path / "found.csv").open(encoding="utf-8-sig") as file:
        last = list(csv.DictReader(file))[-1]
    assert (last["finding"], last["row"], last["text"]) == ("duplicates", "3", "'=1+1")
    assert (
        "would be lost" in cli("check", tmp_path / "d", "-o", tmp_path / "d/test.csv", status=2).err
    )


@pytest.mark.realdata
def test_ag_news_rows_that_repeat_a_test_description_are_found(cli, real_data):
    with (real_data / "ag_news_original/test.csv").open(newline="") as file:
        descriptions = {"".join(terms(row[2])) for row in csv.reader(file)}
    repeating = {
        example.line
        for example in read(real_data / "ag_news")
        for words in [terms(example.text)]
        if any("".join(words[start:]) in descriptions for start in range(1, 30))
    }
    findings = cli("check", real_data / "ag_news", "--json", status=3).json["findings"]
    found = {
        item["row"]
        for f in findings
        if "overlap" in f["kind"]
        for item in f["items"]
        if "test.csv" in item["detail"]
    }
    print(f"{len(found & repeating)} of {len(repeating)} found, among {len(found)}")
    assert len(found & repeating) >= 170 / 188 * len(repeating) > 150


@pytest.mark.realdata
def test_most_of_the_top_suspects_are_flipped_labels(cli, real_data, write):
    chance = random.Random(0)
    examples = chance.sample(read(real_data / "ag_news"), 10_000)
    labels = {example.label for example in examples}
    records = [
        {
            "text": e.text,
            "label": chance.choice(sorted(labels - {e.label})) if at < 500 else e.label,
        }
        for at, e in enumerate(examples)
    ]
    path = write("a.json", json.dumps(records))
    last = cli("check", path, "--labels", "--tolerance", 1, "--json").json["findings"][-1]
    hits = sum(item["row"] <= 500 for item in last["items"][:500])
    print(f"{hits} of the top 500 were flipped")
    assert hits >= 300
