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
        "A weight is exactly what the word adds to this label's lead over the other labels."
    ),
    "occlusion": (
        "Occlusion: a weight is how far the label's lead over the others falls without the word."
    ),
}
_TOP_ATTENDED_TOKENS = 5
_CONTEXT_CHARACTERS = 300


def meaning(result: Record) -> str:
    """Return a note that tells the reader what the weights in a result of `tmcli explain` mean."""
    return f"The model is {result['model']}. {_meaning_of_weights(result)}"


def _meaning_of_weights(result: Record) -> str:
    if "classes" not in result:
        return f"{_MEANINGS[result['method']]} The copies of a word share its weight."
    if result["method"] == "weights":
        return "These are the model's own weights for each label, less the other labels' mean."
    return f"{_MEANINGS['occlusion']} These are means over {result['n']:,} {result['split']} texts."


def heading(explanation: Record) -> str:
    """Return the heading for one explained prediction, such as `sport (93.0%)` or `Oslo: LOC`."""
    if "score" in explanation:
        title = f"{explanation['label']} ({explanation['score']:.1%})"
        answer = explanation["predicted"]
        if answer["label"] == explanation["label"]:
            return title
        return f"{title}, but the model's answer is {answer['label']} ({answer['score']:.1%})"
    return f"{explanation['text']}: {explanation['label']}"


def shaded(text: str, explanation: Record) -> Shaded:
    """Split `text` into (substring, strength) pairs, for highlighting the words of an explanation.

    The copies of a word share its weight equally. A copy's strength is its share divided by the
    largest absolute share, so it is from -1 to 1. The text between the weighted words has strength
    0.
    """
    spans = [
        (*span, word["weight"] / len(word["spans"]))
        for word in explanation["words"]
        for span in word["spans"]
    ]
    largest = max((abs(share) for _, _, share in spans), default=0) or 1.0
    first, last = 0, len(text)
    if "start" in explanation:
        # A long text is not repeated whole for each of its entities.
        first = max(first, explanation["start"] - _CONTEXT_CHARACTERS)
        last = min(last, explanation["end"] + _CONTEXT_CHARACTERS)
    spans = [span for span in spans if first <= span[0] and span[1] <= last]
    parts = [("…" if first else "", 0.0)]
    position = first
    for start, end, share in sorted(spans):
        # Spans can overlap, because normalisation can turn one character into parts of two words.
        parts.append((text[position:start], 0.0))
        parts.append((text[max(start, position) : end], share / largest))
        position = max(position, end)
    parts.append((text[position:last] + ("…" if last < len(text) else ""), 0.0))
    return [(part.replace("\r\n", "\n"), strength) for part, strength in parts if part]


def word_table(title: str, words: list[Record], max_words: int) -> TextTable:
    """Return a table of up to `max_words` words for a label, and then as many against it."""
    ranked = sorted(words, key=lambda word: -word["weight"])
    in_favour = [word for word in ranked if word["weight"] > 0][:max_words]
    against = [word for word in ranked if word["weight"] < 0][-max_words:]
    rows = [[word["word"], f"{word['weight']:+.3f}"] for word in (*in_favour, *against)]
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
