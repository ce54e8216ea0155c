"""Splits and subsamples are stratified, repeatable and free of leaks."""

import random
from collections import Counter

import pytest

from tmcli.data.corpus.load import load_corpus
from tmcli.data.examples import LabelledText
from tmcli.data.leakage.clusters import units_of, with_clusters
from tmcli.data.load import load_dataset
from tmcli.data.splits.make_splits import with_budget
from tmcli.data.splits.sampling import stratified_sample, stratified_split
from tmcli.settings.data_options import ReadSettings


def unbalanced(count):
    return [LabelledText(f"text {n}", "aaaaaaabbc"[n % 10]) for n in range(count)]


@pytest.fixture
def thousand(write):
    rows = "".join(f"{example.text},{example.label}\n" for example in unbalanced(1000))
    return str(write("all.csv", "text,label\n" + rows))


@pytest.fixture
def two_thousand(write):
    rows = "".join(f"{example.text},{example.label}\n" for example in unbalanced(2000))
    return str(write("more.csv", "text,label\n" + rows))


def test_missing_splits_are_made_in_proportion(two_thousand):
    dataset = load_dataset(two_thousand, ReadSettings())
    assert {
        name: Counter(e.label for e in split.examples) for name, split in dataset.splits.items()
    } == {
        "train": {"a": 980, "b": 280, "c": 140},
        "dev": {"a": 140, "b": 40, "c": 20},
        "test": {"a": 280, "b": 80, "c": 40},
    }


def test_the_split_is_pinned_and_follows_the_split_seed(thousand):
    """Runs on one file compare only while it stays, so it must not change by accident."""
    test = load_dataset(thousand, ReadSettings()).examples("test")
    assert [example.line for example in test[:6]] == [8, 9, 13, 19, 25, 27]
    assert load_dataset(thousand, ReadSettings(split_seed=1)).examples("test") != test


@pytest.mark.parametrize("seed", range(20))
def test_equal_texts_and_groups_stay_on_one_side(seed):
    rng = random.Random(seed)
    examples = [
        LabelledText(
            rng.choice(["text", "TEXT "]) + f" {rng.randrange(900)}",
            rng.choice("ab"),
            n,
            str(n // 3),
        )
        for n in range(300)
    ]
    kept, held = stratified_split(examples, units_of(with_clusters(examples)[0]), 60, seed)
    assert sorted(e.line for e in kept + held) == list(range(300))
    assert abs(len(held) - 60) <= 10
    assert not {e.group for e in kept} & {e.group for e in held}
    assert not {e.text.split()[1] for e in kept} & {e.text.split()[1] for e in held}


def test_a_class_with_one_example_is_held_out_as_often_as_any_row():
    rare = [LabelledText(f"alone {n}", f"rare {n}") for n in range(20)]
    examples = [*unbalanced(80), *rare]
    units = units_of(examples)
    for seed in range(10):
        assert len(set(rare) & set(stratified_split(examples, units, 20, seed)[1])) == 4
        assert set(rare) < set(
            stratified_split(examples, units, 20, seed, keep_every_class=True)[0]
        )


@pytest.mark.parametrize("seed", range(5))
def test_smaller_subsamples_lie_in_larger_ones_and_cover_the_classes(seed):
    small, middle, large = (
        set(stratified_sample(unbalanced(500), size, seed, cover=True)) for size in (3, 40, 250)
    )
    assert small < middle < large
    assert {example.label for example in small} == {"a", "b", "c"}


def test_the_selection_set_comes_out_of_the_budget(two_thousand):
    dataset = load_dataset(two_thousand, ReadSettings())
    few, many = with_budget(dataset, 999, 0), with_budget(dataset, 1000, 0)
    assert (len(few.splits["train"]), few.selection_split) == (999, "cross-validation")
    assert [len(many.examples(name)) for name in ("train", many.selection_split)] == [800, 200]
    assert many.examples("dev") == dataset.examples("dev")


def test_a_corpus_of_labelled_data_is_its_train_text(thousand):
    train = load_dataset(thousand, ReadSettings()).examples("train")
    assert list(load_corpus([thousand], ReadSettings()).documents()) == [e.text for e in train]


@pytest.mark.parametrize(
    ("files", "documents"),
    [
        ({"c.txt": "One.\nTwo.\n"}, ["One.", "Two."]),
        ({"c.txt": "One.\nTwo.\n\nThree.\n"}, ["One.\nTwo.", "Three."]),
        (
            {"c.raw": " \n = A = \n \n x\n = = B = = \n \n y\n = C = \n z\n"},
            ["= A =\nx\n= = B = =\ny", "= C =\nz"],
        ),
        (
            {"c.jsonl": '{"title": "T", "text": "One.\\nTwo."}\n{"title": "U", "text": "x"}'},
            ["One.\nTwo.", "x"],
        ),
        ({"a.txt": "One.\n\nTwo.\n", "b/c.txt": "Three.\n"}, ["One.\nTwo.", "Three."]),
        ({"c.txt": "One.\rTwo.\r\rThree.\r"}, ["One.\nTwo.", "Three."]),
        ({"a/train.txt": "One.\n", "a/test.txt": "Secret.\n"}, ["One."]),
        ({"train/a.txt": "One.\n", "test/a.txt": "Secret.\n"}, ["One."]),
        (
            {"train-strike.txt": "One.\n", "weather.md": "Two.\n", "README.md": "No."},
            ["One.", "Two."],
        ),
        (
            {"c.csv": "text,lang\n" + "".join(f"{n} x,en\n" for n in range(9))},
            [f"{n} x" for n in range(9)],
        ),
        ({"train.txt": "One.\n", "test.txt": "Secret.\n"}, ["One."]),
    ],
)
def test_documents_are_found(write, tmp_path, files, documents):
    for name, content in files.items():
        write(name, content)
    assert list(load_corpus([str(tmp_path)], ReadSettings()).documents()) == documents
