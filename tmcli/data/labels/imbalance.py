"""This module detects class imbalance so strong that accuracy would hide the rare classes."""

from collections import Counter
from collections.abc import Sequence

from tmcli.data.examples import Example
from tmcli.data.labels.tag_schemes import is_entity_scheme
from tmcli.settings.tasks import CLASS_TASKS

# With this share in one class, a model that reads no text has a good accuracy.
_DOMINANT_SHARE = 0.75
# The data is also skewed if one class has this many times as many examples as another.
_LARGEST_RATIO = 10
# A few stray rows, such as those of a mistyped label, do not make a data set skewed.
_FEWEST_IN_CLASS = 10


def is_skewed(examples: Sequence[Example]) -> bool:
    """Return whether the classes are so imbalanced that macro F1 is a better guide than accuracy.

    That is so if the largest class has at least three quarters of the examples, or at least ten
    times as many as another class. Classes with under ten examples are ignored in that comparison.

    For word tags such as parts of speech, one tag must be on at least three quarters of the words.
    For entity tags such as `B-PER`, the result is always False.
    """
    if examples and examples[0].task == "tagging":
        # Parts of speech always have rare tags, so only one tag on most words counts as skew.
        tags = Counter(tag for example in examples for tag in example.labels)
        is_dominated = max(tags.values()) >= _DOMINANT_SHARE * tags.total()
        return len(tags) > 1 and is_dominated and not is_entity_scheme(tags)
    if not examples or examples[0].task not in CLASS_TASKS:
        return False
    counts = Counter(example.labels for example in examples).values()
    if len(counts) < 2:
        return False
    smallest = min((count for count in counts if count >= _FEWEST_IN_CLASS), default=max(counts))
    return max(counts) >= min(_DOMINANT_SHARE * len(examples), _LARGEST_RATIO * smallest)
