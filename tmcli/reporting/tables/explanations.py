"""Explanations as tables, and as shaded text."""

from typing import Any

import numpy as np

from tmcli.reporting.tables.table import Shaded, TextTable

Record = dict[str, Any]

NOT_A_CAUSE = "Attention shows where the model looked. It does not show what caused the answer."
_MEANINGS = {
    "weights": "Exact: a word's part in the label's score, over the mean of the other labels'.",
    "occlusion": "Occlusion: how far the label's lead over the others falls without the word.",
}
_ATTENDED = 5


def meaning(found: Record) -> str:
    if "classes" not in found:
        return _MEANINGS[found["method"]]
    if found["method"] == "weights":
        return "The model's own weights, over the mean of the other labels'."
    return f"{_MEANINGS['occlusion']} These are means over {found['n']:,} dev texts."


def heading(explanation: Record) -> str:
    if "score" in explanation:
        return f"{explanation['label']} ({explanation['score']:.1%})"
    return f"{explanation['text']}: {explanation['label']}"


def shaded(text: str, explanation: Record) -> Shaded:
    strongest = max((abs(word["weight"]) for word in explanation["words"]), default=0) or 1.0
    spans = [(*span, w["weight"] / strongest) for w in explanation["words"] for span in w["spans"]]
    parts, done = [], 0
    for start, end, strength in sorted(spans):
        # One letter can fold into parts of two words.
        parts += [(text[done:start], 0.0), (text[max(start, done) : end], strength)]
        done = max(done, end)
    return [part for part in (*parts, (text[done:], 0.0)) if part[0]]


def word_table(title: str, words: list[Record], most: int) -> TextTable:
    """The strongest either way."""
    strongest = sorted(words, key=lambda word: -abs(word["weight"]))[:most]
    rows = [
        [word["word"], f"{word['weight']:+.3f}"]
        for word in sorted(strongest, key=lambda word: -word["weight"])
        if word["weight"]
    ]
    return TextTable(title, ["Word", "Weight"], rows, notes=["No word counts."] * (not rows))


def class_tables(found: Record) -> list[TextTable]:
    return [word_table(name, words, len(words)) for name, words in found["classes"].items()]


def attention_title(attention: Record) -> str:
    place = attention["from"]
    return f"Attention from {'all pieces' if place is None else attention['pieces'][place]}"


def attention_table(attention: Record, layer: int | None) -> TextTable:
    weights = np.array(attention["weights"])
    rows = []
    for number, shares in enumerate(weights[layer - 1] if layer else weights.mean(axis=1), start=1):
        best = np.argsort(-shares, kind="stable")[:_ATTENDED]
        pieces = ", ".join(f"{attention['pieces'][at]} {shares[at]:.0%}" for at in best)
        rows.append([str(number), pieces])
    title = attention_title(attention) + (f", in layer {layer}" if layer else ", the heads' mean")
    return TextTable(title, ["Head" if layer else "Layer", "Most attended"], rows, 2, [NOT_A_CAUSE])
