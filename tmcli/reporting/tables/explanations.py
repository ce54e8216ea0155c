"""This module turns the result of `tmcli explain` into tables and shaded text."""

from typing import Any

import numpy as np

from tmcli.reporting.tables.table import Shaded, TextTable

Record = dict[str, Any]

ATTENTION_CAVEAT = (
    "Attention shows where the model looked. It does not show what caused the answer."
)
_MEANINGS = {
    "weights": (
        "Exact: a weight is the word's part in the label's score, less the other labels' mean."
    ),
    "occlusion": (
        "Occlusion: a weight is how far the label's lead over the others falls without the word."
    ),
}
_TOP_ATTENDED_TOKENS = 5


def meaning(result: Record) -> str:
    """Return a note that tells the reader what the weights in a result of `tmcli explain` mean."""
    if "classes" not in result:
        return _MEANINGS[result["method"]]
    if result["method"] == "weights":
        return "These are the model's own weights for each label, less the other labels' mean."
    return f"{_MEANINGS['occlusion']} These are means over {result['n']:,} {result['split']} texts."


def heading(explanation: Record) -> str:
    """Return the heading for one explained prediction, such as `sport (93.0%)` or `Oslo: LOC`."""
    if "score" in explanation:
        return f"{explanation['label']} ({explanation['score']:.1%})"
    return f"{explanation['text']}: {explanation['label']}"


def shaded(text: str, explanation: Record) -> Shaded:
    """Split `text` into (substring, strength) pairs, for highlighting the words of an explanation.

    A word's strength is its weight divided by the largest absolute weight, so it is from -1 to 1.
    The text between the weighted words has strength 0.
    """
    words = explanation["words"]
    largest = max((abs(word["weight"]) for word in words), default=0) or 1.0
    spans = [(*span, word["weight"] / largest) for word in words for span in word["spans"]]
    parts = []
    position = 0
    for start, end, strength in sorted(spans):
        # Spans can overlap, because normalisation can turn one character into parts of two words.
        parts.append((text[position:start], 0.0))
        parts.append((text[max(start, position) : end], strength))
        position = max(position, end)
    parts.append((text[position:], 0.0))
    return [(part, strength) for part, strength in parts if part]


def word_table(title: str, words: list[Record], max_words: int) -> TextTable:
    """Return a table of the words with the largest absolute weights, the most positive first."""
    strongest = sorted(words, key=lambda word: -abs(word["weight"]))[:max_words]
    rows = [
        [word["word"], f"{word['weight']:+.3f}"]
        for word in sorted(strongest, key=lambda word: -word["weight"])
        if word["weight"]
    ]
    notes = [] if rows else ["No word has any weight."]
    return TextTable(title, ["Word", "Weight"], rows, notes=notes)


def class_tables(result: Record) -> list[TextTable]:
    """Return a table of the most indicative words for each class in a result of `tmcli explain`."""
    return [word_table(name, words, len(words)) for name, words in result["classes"].items()]


def attention_title(attention: Record) -> str:
    """Return a title that names the token whose attention is shown."""
    position = attention["from"]
    source = "all tokens" if position is None else attention["pieces"][position]
    return f"Attention from {source}"


def attention_table(attention: Record, layer: int | None) -> TextTable:
    """Return a table of the tokens that get the most attention, with a row for each head.

    `layer` counts from 1. If it is None, there is a row for each layer, averaged over its heads.
    """
    weights = np.array(attention["weights"])
    tokens = attention["pieces"]
    if layer:
        distributions = weights[layer - 1]
        title = f"{attention_title(attention)}, in layer {layer}"
    else:
        distributions = weights.mean(axis=1)
        title = f"{attention_title(attention)}, the heads' mean"
    rows = []
    for number, shares in enumerate(distributions, start=1):
        top = np.argsort(-shares, kind="stable")[:_TOP_ATTENDED_TOKENS]
        attended = ", ".join(f"{tokens[position]} {shares[position]:.0%}" for position in top)
        rows.append([str(number), attended])
    columns = ["Head" if layer else "Layer", "Most attended"]
    return TextTable(title, columns, rows, text_columns=2, notes=[ATTENTION_CAVEAT])
