"""This module invents labelled texts of a known difficulty, in any number."""

from random import Random

from tests.helpers.readers import table

COMMON = [f"common{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"]


def topic_rows(count, seed, classes=("alpha", "beta", "gamma"), clarity=0.3):
    """Return (text, label) rows, in which a share `clarity` of the words tells the class."""
    random = Random(seed)
    rows = []
    for _ in range(count):
        label = random.choice(classes)
        own = [f"{label}{letter}" for letter in "abcdefghijkl"]
        words = [random.choice(own if random.random() < clarity else COMMON) for _ in range(6)]
        rows.append((" ".join(words), label))
    return rows


def topic_table(*arguments, **options):
    """Return `topic_rows` as the content of a CSV file."""
    return table(topic_rows(*arguments, **options))
