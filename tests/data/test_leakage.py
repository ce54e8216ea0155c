"""No row leaks between splits, and a score stands for the whole file."""

import json
import random
import unicodedata

import numpy as np
import pytest

from tests.helpers.random_text import sentence, word
from tests.helpers.readers import table
from tmcli.data.examples import (
    LabelledPair,
    LabelledText,
    MultiLabelledText,
    Pair,
    Seq2SeqExample,
    TaggedSentence,
)
from tmcli.data.leakage.duplicates import find_duplicates
from tmcli.data.load import load_dataset
from tmcli.settings.data_options import ReadSettings


def coin(count, seed, length=12):
    chance = random.Random(seed)
    return [(sentence(chance, length), chance.choice(["yes", "no"])) for _ in range(count)]


def customers(count, seed, rows=6, first=0):
    """Each customer signs their texts, and has one random label."""
    made = []
    for number in range(first, first + count):
        signature, label = word(random.Random(number)), random.Random(-number).choice("ab")
        chance = random.Random(f"{seed} {number}")
        made += [(f"{sentence(chance, 5)} {signature}", label, f"c{number}") for _ in range(rows)]
    return made


def are_copies(first, second, labels="ab"):
    others = [LabelledText(*row) for row in coin(50, 0)]
    near = find_duplicates([*map(LabelledText, (first, second), labels), *others]).near
    return near[0] == near[1]


def findings(run):
    return {finding["kind"]: finding["summary"] for finding in run["findings"]}


LONG = sentence(random.Random(1), 24)
POLITE = "when you have a moment could you please"
CHINESE = "".join(chr(0x4E00 + number) for number in random.Random(0).sample(range(3000), 60))
THAI = "".join(random.Random(0).choices("กขคงจฉชซญดตถทนบปผพฟมยรลวสหอาเแโ", k=150))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Where is my card", "where  is my card?!"),
        ("đôi giày dở ẹc", unicodedata.normalize("NFD", "đôi giày dở ẹc")),
        ("kırmızı ışık", "KIRMIZI IŞIK"),  # noqa: RUF001
        (f"{LONG} ref 17", f"Another title: {LONG}"),
        (CHINESE, f"{CHINESE[:30]}的{CHINESE[31:]}"),
        (THAI, f"{THAI[:70]}ฮฮ{THAI[75:]}"),
    ],
)
def test_these_are_duplicates(first, second):
    assert are_copies(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("turn the light on", "turn the light off"),
        (f"{POLITE} turn the light on", f"{POLITE} turn the light off"),
        (f"{POLITE} send me the newsletter", f"{POLITE} not send me the newsletter"),
        ("I give it 1 star", "I give it 5 stars"),
        ("it is 1.5 degrees", "it is 15 degrees"),
        ("-5 degrees", "5 degrees"),
        ("I code in C", "I code in C#"),
        ("back at work :)", "back at work :("),
        ("back at work 😀", "back at work 😡"),
        ("?", "!"),
        ("order 1234567", "order 7654321"),
    ],
)
def test_short_texts_that_differ_in_a_word_that_matters_are_not(first, second):
    assert not are_copies(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (f"{POLITE} call me back thanks", f"{POLITE} call me back regards"),
        ("printer is broken", "RE: Fwd: printer is broken"),
        ("Order #1234: it never came", "Order #4321: it never came"),
        ("it never came (ref B12-X345)", "it never came (ref C98-Y765)"),
        ("Your code is 481516", "Your code is 234200"),
        ("see what I found http://a.example/1", "RT @ann: see what I found http://a.example/2"),
    ],
)
def test_short_texts_are_duplicates_only_if_their_differences_never_change_the_label(first, second):
    assert are_copies(first, second, labels="aa")
    assert not are_copies(first, second, labels="ab")


@pytest.mark.parametrize("kind", [MultiLabelledText, Seq2SeqExample])
def test_many_near_duplicates_with_a_target_of_their_own_are_no_boilerplate(kind):
    chance, examples = random.Random(0), []
    for text, _ in coin(20, 0, 30):
        target = tuple(sorted(chance.sample("abcdef", 3))) if kind is MultiLabelledText else (text,)
        examples += [kind(f"{text} {word(chance)}", target) for _ in range(25)]
    assert len(set(find_duplicates(examples).near)) == 20


def test_a_pair_is_a_copy_only_if_both_its_texts_are():
    other = sentence(random.Random(3), 24)
    pairs = [(LONG, other), (f"{other} again", LONG), (LONG, "a short question")]
    near = find_duplicates([LabelledPair(Pair(*pair), "a") for pair in pairs]).near
    assert near[0] == near[1] != near[2]


def test_sentences_to_tag_are_duplicates_only_when_equal():
    texts = [f"{LONG} Oslo .", f"{LONG.upper()} oslo", f"{LONG} Lima ."]
    sentences = [TaggedSentence(tuple(t.split()), ("O",) * len(t.split())) for t in texts]
    near = find_duplicates(sentences).near
    assert near[0] == near[1] != near[2]


@pytest.mark.parametrize("seed", range(3))
def test_near_duplicates_are_those_of_comparing_every_pair(seed):
    chance = random.Random(seed)
    originals = [text for text, _ in coin(60, seed, 30)]
    edited = [
        " ".join(old if chance.random() < 0.8 else word(chance) for old in text.split())
        for text in originals
    ]

    def trigrams(text):
        words = text.split()
        return set(zip(words, words[1:], words[2:], strict=False))

    expected = [
        len(trigrams(one) & trigrams(other)) >= (len(trigrams(one)) + len(trigrams(other))) / 4
        for one, other in zip(originals, edited, strict=True)
    ]
    near = find_duplicates([LabelledText(text, "a") for text in originals + edited]).near
    assert (near[:60] == near[60:]).tolist() == expected
    assert len(set(near)) == 120 - sum(expected)
    assert 10 < sum(expected) < 50


@pytest.mark.parametrize("one_for_each_class", [False, True])
def test_boilerplate_is_named_and_ties_no_rows(cli, write, one_for_each_class):
    def preamble(label):
        return sentence(random.Random(label if one_for_each_class else "all"), 600)

    rows = [(f"{preamble(label)} {text}", label) for text, label in coin(100, 0, 60)]
    rows.append((f"{rows[0][0]} again", rows[0][1]))
    found = cli("check", write("a.csv", table(rows)), "--json").json["findings"]
    counts = {finding["kind"]: finding["count"] for finding in found}
    assert counts == {"boilerplate": 101, "near_duplicates": 1}


def test_a_given_test_set_stays_whole_and_its_duplicates_leave_train(cli, write, tmp_path):
    train = coin(300, 0, 24)
    test = [*train[:50], *((f"{text} again", label) for text, label in train[50:100])]
    write("d/train.csv", table(train))
    write("d/test.csv", table(test))
    outcome = cli("baseline", tmp_path / "d", "--dev-size", 0.1, "-o", tmp_path / "r", "--json")
    run = outcome.json
    assert [run["splits"][name]["size"] for name in ("train", "dev", "test")] == [180, 20, 100]
    assert findings(run)["test_in_train"].startswith("100 of 300 train rows duplicate")
    assert findings(run)["test_in_train"] in " ".join(outcome.err.split())
    assert run["metrics"]["test"]["accuracy"] < 0.65

    options = ["--keep-overlap", "--dev-size", 0, "--json"]
    kept = cli("baseline", tmp_path / "d", *options, "-o", tmp_path / "kept").json
    assert (kept["splits"]["train"]["size"], kept["metrics"]["test"]["accuracy"]) == (300, 1)
    assert "flatters" in findings(kept)["test_in_train"]
    again = cli("evaluate", tmp_path / "kept", tmp_path / "d", "--json").json
    assert (again["n"], again["accuracy"], again["overlap_kept"]) == (100, 1, True)
    moved = write("moved.csv", table([*coin(10, 1), *test]))
    assert cli("evaluate", tmp_path / "kept", moved, "--json").json["n"] == 10
    refitted = cli("baseline", tmp_path / "d", "--refit", "-o", tmp_path / "all", "--json").json
    assert refitted["refit"]["examples"] == 400


def test_with_nothing_left_to_train_on_it_stops(cli, write, tmp_path):
    data = write("a.csv", table(coin(50, 0)))
    error = cli("baseline", data, "--test", data, "-o", tmp_path / "r", status=2).err
    assert "too little to train on" in error
    assert "--keep-overlap" in error


@pytest.mark.parametrize(
    "name",
    [
        "customer_id",
        "Author",
        "threadId",
        "User Name",
        "Kundennummer",
        "account_num",
        "from",
        "product_id",
    ],
)
def test_a_recurring_id_groups_the_rows_unasked(write, name):
    path = write("a.csv", table(customers(50, 0), ("text", "label", name)))
    dataset = load_dataset(str(path), ReadSettings(dev_size=0.1))
    sides = [{e.text.split()[-1] for e in split.examples} for split in dataset.splits.values()]
    assert [len(side) for side in sides] == [35, 5, 10]
    assert name in dataset.findings["groups"]
    assert not load_dataset(str(path), ReadSettings(guess_groups=False)).group_columns


def test_a_column_that_training_left_unused_never_stands_in(cli, write, tmp_path):
    rows = [(text, label, text[::-1]) for text, label in coin(40, 0)]
    cli("baseline", write("a.csv", table(rows, ("text", "label", "subject"))), "-o", tmp_path / "r")
    new = write(
        "new.csv", table([(text, at) for at, (text, _) in enumerate(coin(9, 1))], ("subject", "id"))
    )
    assert "--text-column" in cli("predict", tmp_path / "r", new, status=2).err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("category_id", lambda row: row % 20),
        ("customer_type", lambda row: f"kind {row % 12}"),
        ("subtopic", lambda row: f"topic {row % 30}"),
        ("date", lambda row: f"2024-01-{row % 28 + 1:02}"),
        ("session", lambda row: f"2024-01-{row % 28 + 1:02}"),
        ("author_id", lambda row: row % 15),
        ("user", lambda row: row % 4),
        ("agent_id", lambda row: random.Random(row).randrange(12)),
        ("id", lambda row: row),
        ("user", lambda row: "anonymous" if row % 2 else f"user{row}"),
    ],
)
def test_a_second_label_or_a_date_groups_nothing(write, name, value):
    rows = [(text, f"class {row % 15}", value(row)) for row, (text, _) in enumerate(coin(300, 0))]
    dataset = load_dataset(
        str(write("a.csv", table(rows, ("text", "label", name)))), ReadSettings()
    )
    assert dataset.group_columns == ()


def test_ids_that_each_file_counts_afresh_are_no_leak(write):
    for name, count in (("train", 200), ("test", 60)):
        rows = [(*row, at // 4) for at, row in enumerate(coin(count, name))]
        path = write(f"d/{name}.csv", table(rows, ("text", "label", "Dialogue_ID")))
    dataset = load_dataset(str(path.parent), ReadSettings(dev_size=0))
    assert (dataset.group_columns, len(dataset.splits["train"])) == (("Dialogue_ID",), 200)


def test_every_group_column_counts(cli, write, tmp_path):
    rows = [(*row, f"a{at // 4}", f"b{at // 6}") for at, row in enumerate(coin(240, 0))]
    path = write("a.csv", table(rows, ("text", "label", "a", "b")))
    cli("baseline", path, "--group-column", "a", "--group-column", "b", "-o", tmp_path / "r")
    records = (tmp_path / "r/predictions/test.jsonl").read_text().splitlines()
    blocks = np.bincount([(json.loads(record)["line"] - 2) // 12 for record in records])
    assert sorted(blocks[blocks > 0]) == [12] * 4


def test_a_recurring_text_does_not_chain_all_groups_together(write):
    rows = customers(50, 0)
    rows += [("Thanks!", label, customer) for _, label, customer in rows[::6]]
    dataset = load_dataset(
        str(write("a.csv", table(rows, ("text", "label", "user")))), ReadSettings()
    )
    train, test = (dataset.examples(name) for name in ("train", "test"))
    assert len(test) == 70
    assert not {e.text for e in train} & {e.text for e in test}
    assert not {e.ids for e in train} & {e.ids for e in test}


def test_evaluate_scores_only_unseen_rows(cli, write, tmp_path):
    rows = coin(200, 0, 24)
    data, run = write("a.csv", table(rows)), tmp_path / "r"
    stored = cli("baseline", data, "--dev-size", 0.1, "-o", run, "--json").json["metrics"]
    own = cli("evaluate", run, data, "--json").json
    assert (own["n"], own["trained_on"]) == (60, 140)
    assert own["accuracy"] == pytest.approx(
        (40 * stored["test"]["accuracy"] + 20 * stored["dev"]["accuracy"]) / 60
    )
    edited = write("b.csv", table([(f"Fwd: {text}", label) for text, label in rows]))
    assert cli("evaluate", run, edited, "--json").json["n"] == 60
    chance = random.Random(0)
    rewritten = [
        (
            " ".join(word(chance) if at in (7, 16) else old for at, old in enumerate(text.split())),
            label,
        )
        for text, label in rows
    ]
    assert 60 <= cli("evaluate", run, write("c.csv", table(rewritten)), "--json").json["n"] <= 62
    assert cli("evaluate", run, data, "--keep-overlap", "--json").json["n"] == 200
    same_cut = cli("evaluate", run, data, "--split", "test", "--json").json
    assert same_cut == stored["test"] | {"split": "test"}
    other_cut = cli("evaluate", run, data, "--split", "test", "--split-seed", 5, "--json").json
    assert other_cut["n"] + other_cut["trained_on"] == 40
    assert other_cut["n"] < 20

    cli("baseline", data, "--refit", "-o", tmp_path / "all")
    assert "none is left" in cli("evaluate", tmp_path / "all", data, status=2).err


def test_evaluate_finds_its_own_split_after_a_blank_row_is_deleted(cli, write, tmp_path):
    rows = coin(200, 0)
    data = write("a.csv", table([*rows[:50], ("no label", ""), *rows[50:]]))
    stored = cli("baseline", data, "-o", tmp_path / "r", "--json").json["metrics"]["test"]
    write("a.csv", table(rows))
    again = cli("evaluate", tmp_path / "r", data, "--split", "test", "--json").json
    assert again == stored | {"split": "test"}


def test_training_rows_in_the_data_show_their_near_duplicates(cli, write, tmp_path):
    """These texts are too short for MinHash, which is all that the run's digests have."""
    rows = coin(100, 0)
    options = ["--test-size", 0, "--dev-size", 0, "-o", tmp_path / "r"]
    cli("baseline", write("a.csv", table(rows)), *options)
    grown = [*rows, *((f"{text} thanks", label) for text, label in rows), *coin(30, 1)]
    metrics = cli("evaluate", tmp_path / "r", write("b.csv", table(grown)), "--json").json
    assert (metrics["n"], metrics["trained_on"]) == (30, 200)


def test_predict_marks_the_rows_that_were_trained_on(cli, write, tmp_path):
    old, new, run, sheet = coin(30, 0), coin(5, 1), tmp_path / "r", tmp_path / "out.csv"
    cli("baseline", write("a.csv", table(old)), "--test-size", 0, "--dev-size", 0, "-o", run)
    mixed = write("mixed.csv", table([*new, *old[:3]]))
    marks = [record.get("trained_on") for record in cli("predict", run, mixed).records]
    assert marks == [None] * 5 + [True] * 3
    cli("predict", run, mixed, "-o", sheet)
    last_cells = [line.split(",")[-1] for line in sheet.read_text("utf-8-sig").splitlines()]
    assert last_cells == ["trained_on", *["no"] * 5, *["yes"] * 3]
    cli("predict", run, write("new.csv", table(new)), "-o", sheet)
    assert "trained_on" not in sheet.read_text("utf-8-sig")


def test_evaluate_scores_known_groups_apart(cli, write, tmp_path):
    header, run = ("text", "label", "customer_id"), tmp_path / "r"
    options = ["--test-size", 0, "--dev-size", 0]
    cli("baseline", write("a.csv", table(customers(40, 0), header)), *options, "-o", run)
    new = write("b.csv", table(customers(100, 1, rows=1, first=10), header))
    metrics = cli("evaluate", run, new, "--json").json
    assert (metrics["n"], metrics["seen_groups"]["n"]) == (70, 30)
    assert metrics["accuracy"] < 0.7 < 0.95 < metrics["seen_groups"]["accuracy"]
    assert "Groups that the model trained on" in cli("evaluate", run, new).out


def test_rows_that_an_earlier_run_trained_on_are_not_scored(cli, write, bert, tmp_path):
    first, options = coin(40, 0), ["--steps", 1, "--dev-size", 0, "--json"]
    data = write("first.csv", table(first))
    cli("finetune", data, "--model", bert, "--test-size", 0, *options, "-o", tmp_path / "first")
    second = write("second.csv", table(coin(20, 1)))
    command = ["finetune", second, "--model", tmp_path / "first", *options, "--test"]
    run = cli(
        *command, write("test.csv", table(first[:5] + coin(30, 2))), "-o", tmp_path / "r"
    ).json
    assert run["metrics"]["test"]["n"] == 30
    assert "5 of the 35 test rows" in findings(run)["test_seen_by_first"]
    assert "would be wrong" in cli(*command, data, "-o", tmp_path / "s", status=2).err


def test_classes_of_one_row_count_in_the_score(cli, write, tmp_path):
    rows = [
        (f"{text} about{at % 3}", f"common {at % 3}")
        for at, (text, _) in enumerate(coin(150, 0, 3))
    ]
    rows += [(text, f"rare {at}") for at, (text, _) in enumerate(coin(100, 1))]
    run = cli("baseline", write("a.csv", table(rows)), "-o", tmp_path / "r", "--json").json
    assert run["metrics"]["test"]["accuracy"] == pytest.approx(0.6, abs=0.02)
    assert findings(run)["unseen_labels_in_test"].startswith("20 of 50 test rows")


def test_duplicates_do_not_narrow_an_interval_or_a_p_value(cli, write, tmp_path):
    widths = []
    for times in (1, 20):
        data = write(f"{times}.csv", table(coin(60, 0) * times))
        report = cli(
            "compare", data, "--methods", "majority,nb", "-o", tmp_path / str(times), "--json"
        ).json
        leader, other = report["comparisons"][0]["results"]
        assert other["p_value"] > 0.05
        widths.append(leader["high"] - leader["low"])
        stored = report["runs"][0]["metrics"]["test"]
    assert stored["interval_units"] == 12
    assert widths[1] >= 0.9 * widths[0]
    scored = cli("score", tmp_path / "20/majority-all-seed0/predictions/test.jsonl", "--json").json
    assert scored["interval"] == pytest.approx(stored["interval"])


@pytest.mark.parametrize(
    ("sizes", "headline"),
    [
        ((290, 10), "macro_f1"),
        ((150, 135, 15), "macro_f1"),
        ((200, 100), "accuracy"),
        ((150, 148, 2), "accuracy"),
    ],
)
def test_skewed_classes_are_judged_by_macro_f1(cli, write, tmp_path, sizes, headline):
    labels = [f"class {number}" for number, size in enumerate(sizes) for _ in range(size)]
    rows = [(text, label) for (text, _), label in zip(coin(300, 0), labels, strict=True)]
    data = write("a.csv", table(rows))
    run = cli("baseline", data, "-o", tmp_path / "r", "--json").json
    assert run["headline_metric"] == headline
    again = cli("evaluate", tmp_path / "r", data, "--split", "test", "--json").json
    assert again["interval"] == run["metrics"]["test"]["interval"]
    asked = cli("baseline", data, "--select-by", "accuracy", "-o", tmp_path / "a", "--json").json
    assert asked["headline_metric"] == "accuracy"


def test_findings_and_missed_labels_are_in_every_report(cli, write, tmp_path):
    rows = [(text, "fraud" if at % 20 == 0 else "ok") for at, (text, _) in enumerate(coin(300, 0))]
    data = write("a\x1b.csv", table(rows))
    test = write("test.csv", table(rows[:7] + [(text, "ok") for text, _ in coin(40, 1)]))
    cli("compare", data, "--test", test, "--methods", "nb,svm", "-o", tmp_path / "c")
    run = tmp_path / "c/svm-all-seed0"
    pages = [cli("report", run).out, (run / "README.md").read_text()]
    for ending in ("html", "md", "tex", "csv", "json"):
        cli("report", run, "-o", tmp_path / f"report.{ending}")
        pages.append((tmp_path / f"report.{ending}").read_text(encoding="utf-8-sig"))
        assert ending == "csv" or "\x1b" not in pages[-1]
    for page in pages:
        plain = " ".join(page.replace("_", " ").casefold().split())
        assert "7 of 300 train rows duplicate" in plain
        assert "macro f1" in plain
        assert "never predict" in plain


@pytest.mark.parametrize(("shared", "scored"), [(10, 60), (60, 30)])
def test_groups_of_a_given_test_set_leave_train(write, shared, scored):
    header = ("text", "label", "customer_id")
    write("d/train.csv", table(customers(60, 0), header))
    test = write("d/test.csv", table(customers(60, 1, rows=1, first=60 - shared), header))
    dataset = load_dataset(str(test.parent), ReadSettings(dev_size=0))
    train, test = (dataset.examples(name) for name in ("train", "test"))
    assert (len(train), len(test)) == (6 * (60 - min(shared, scored)), scored)
    assert not {e.ids for e in train} & {e.ids for e in test}
