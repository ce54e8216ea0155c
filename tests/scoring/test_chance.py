"""With random labels, however the rows repeat or cluster, the reported interval covers chance."""

import json
import random

import pytest

from tests.helpers.random_text import sentence, word
from tmcli.data.dataset import labels_of
from tmcli.data.load import load_dataset
from tmcli.data.text.tokenization import terms
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import TASKS
from tmcli.tasks import task_for
from tmcli.tasks.base import with_interval

CLUSTERS, ROWS_IN_CLUSTER = 80, 4
ANSWERS = ("red", "blue")
WAYS = ("equal", "punctuation", "edited", "customers", "given test")


def variant(way, text, chance):
    """Return a text that a model which has seen `text` would know again."""
    words = text.split()
    if way == "punctuation":
        return chance.choice([str.upper, str.title, str])(text) + chance.choice(".!?")
    if way == "edited":
        words[chance.randrange(len(words))] = word(chance)
    if way == "customers":
        words = [*words[:4], *sentence(chance, 4).split()]
    return " ".join(words)


def record(task, text, other, side, chance):
    """Return a row whose right answer is one of two, by `side`."""
    if task == "pairs":
        first, second = chance.sample([text, other], 2)
        return {"text": first, "text_pair": second, "label": ANSWERS[side]}
    if task == "multi-label":
        return {"text": text, "labels": [[ANSWERS[side], "wide"], [ANSWERS[side], "tall"]][side]}
    if task == "tagging":
        tokens = text.split()
        return {"tokens": tokens, "ner_tags": [f"B-{ANSWERS[side]}"] * len(tokens)}
    if task == "questions":
        return {"question": text, "context": f"{other} red blue", "answer": ANSWERS[side]}
    if task == "text-to-text":
        return {"source": text, "target": " ".join([ANSWERS[side]] * 5)}
    if task == "regression":
        return {"text": text, "value": side}
    return {"text": text, "label": ANSWERS[side]}


def coin_data(folder, task, way, seed):
    chance = random.Random(f"{task} {way} {seed}")
    rows = []
    for cluster in range(CLUSTERS):
        length = 22 if way == "edited" else 6
        text, other, side = sentence(chance, length), sentence(chance, 4), chance.randrange(2)
        for _ in range(ROWS_IN_CLUSTER):
            row = record(task, variant(way, text, chance), other, side, chance)
            rows.append(row | {"customer_id": f"c{cluster}"} if way == "customers" else row)
    chance.shuffle(rows)
    splits = {"train": rows[40:], "test": rows[:40]} if way == "given test" else {"train": rows}
    folder.mkdir()
    for name, own in splits.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
    return folder


def ways_for(task):
    """Sentences to tag that differ in a word are different tests, and so not duplicates."""
    return [way for way in WAYS if (task, way) != ("tagging", "edited")]


def intervals(cli, tmp_path, command, task, seeds):
    """Yield the test interval for each way of clustering and each seed."""
    verb, *options = command
    for way in ways_for(task):
        for seed in seeds:
            data = coin_data(tmp_path / f"{way} {seed}", task, way, seed)
            run = cli(verb, data, *options, "--task", task, "-o", data / "run", "--json").json
            yield run["metrics"]["test"]["interval"]


def assert_cover_chance(found, best_chance=0.5):
    """A 95% interval misses now and then. With a leak, all of one way lie far above chance."""
    missed = [(low, high) for low, high in found if low > best_chance or high < 0.5]
    assert len(missed) <= max(1, len(found) // 7), missed
    assert all(low < best_chance + 0.15 for low, _ in missed)


@pytest.mark.parametrize(
    ("task", "method"),
    [
        ("classification", "svm"),
        ("classification", "nb"),
        ("multi-label", "svm"),
        ("pairs", "logreg"),
        ("tagging", "crf"),
    ],
)
def test_linear_methods_score_at_chance(cli, tmp_path, task, method):
    command = ["baseline", "--method", method]
    # Giving every text all four labels has a micro F1 of 2/3, and needs no knowledge either.
    best_chance = 2 / 3 if task == "multi-label" else 0.5
    assert_cover_chance(list(intervals(cli, tmp_path, command, task, range(2))), best_chance)


@pytest.mark.parametrize("method", ["ffn", "frozen", "finetune"])
def test_networks_score_at_chance(cli, small_bert, tmp_path, method):
    command = {
        "ffn": ["baseline", "--method", "ffn", "--epochs", 4, "--lr", 0.05],
        "frozen": ["finetune", "--model", small_bert, "--freeze", "--lr", 0.3],
        "finetune": ["finetune", "--model", small_bert, "--epochs", 2, "--lr", 2e-3],
    }[method]
    assert_cover_chance(list(intervals(cli, tmp_path, command, "classification", range(1))))


def interval_of_memory(data, task_name, keep_overlap):
    """Score the worst learner for a leak: it answers as the most similar training text does."""
    dataset = load_dataset(str(data), ReadSettings(task=task_name, keep_overlap=keep_overlap))
    train, test = dataset.examples("train"), dataset.examples("test")
    task = task_for(task_name, labels_of(train))
    known = [set(terms(example.text)) for example in train]
    answers = []
    for example in test:
        words = set(terms(example.text))
        nearest = train[max(range(len(train)), key=lambda at: len(words & known[at]))]
        answer = task.as_answer(task.gold(nearest))
        answers.append([answer[0]] * len(example.targets) if task_name == "tagging" else answer)
    metrics = task.score([task.gold(example) for example in test], answers)
    # Chance is the middle of every metric's range: 0.5 for a share, and 0 for a correlation.
    low, high = task.metric.range
    ends = with_interval(task, test, answers, metrics)["interval"]
    return [(end - low) / (high - low) for end in ends]


@pytest.mark.parametrize("task", TASKS)
def test_learning_by_heart_gains_nothing_in_any_task(tmp_path, task):
    cases = [(way, seed) for way in ways_for(task) for seed in range(4)]
    folders = [coin_data(tmp_path / f"{way} {seed}", task, way, seed) for way, seed in cases]
    assert_cover_chance([interval_of_memory(data, task, False) for data in folders])
    # The same data does leak where it may, so this test can fail.
    assert interval_of_memory(folders[-1], task, True)[0] > 0.65
