"""This module lists the usual names of text, label and other columns, in snake case."""

import re

TEXT = frozenset(
    {"text", "texts", "sentence", "review", "review_text", "content", "body", "message", "tweet"}
    | {"comment", "comment_text", "document", "description", "utterance", "query", "question"}
)
GOLD = frozenset({"gold", "gold_label", "y_true", "true", "true_label", "truth", "actual"})
LABEL = GOLD | frozenset(
    {"label", "labels", "class", "category", "target", "sentiment", "topic", "intent", "tag"}
    | {"polarity", "emotion", "class_index", "accept", "cats"}
)
TOKENS = frozenset({"tokens", "words"})
TAGS = frozenset({"ner_tags", "tags", "ner", "labels"})
WORD = TOKENS | {"word", "token", "form", "char"}
"""These name the column of words in a table that has a row for each word."""
WORD_TAG = TAGS | {"tag", "label", "pos", "ner_tag", "pos_tag", "entity", "iob", "bio", "upos"}
TITLE = frozenset({"title", "subject", "headline", "heading", "summary", "review_title"})
SPANS = frozenset({"spans", "entities", "ents"})
PREDICTED = frozenset({"predicted", "prediction", "predictions", "pred", "y_pred", "y_hat"}) | {
    f"predicted_{what}" for what in ("label", "labels", "answer", "output")
}
MULTI_LABEL = frozenset(
    {"tags", "categories", "topics", "classes", "emotions", "genres", "intents"}
)
QUESTION = frozenset({"question"})
PASSAGE = frozenset({"context", "passage", "paragraph"})
ANSWER = frozenset({"answer", "answers", "answer_text"})
PAIRS = (
    ("premise", "hypothesis"),
    ("text", "text_pair"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("#1_string", "#2_string"),
    *(
        (f"{stem}{first}", f"{stem}{second}")
        for stem in ("sentence", "sent", "text", "question")
        for first, second in (("1", "2"), ("_1", "_2"), ("_a", "_b"))
    ),
)
SOURCE_AND_TARGET = (
    ("source", "target"),
    ("source", "reference"),
    ("source", "references"),
    ("src", "tgt"),
    ("input", "output"),
    ("source_text", "target_text"),
    ("input_text", "target_text"),
)
SOURCE = frozenset(source for source, _ in SOURCE_AND_TARGET)
TARGET = frozenset(target for _, target in SOURCE_AND_TARGET)
SUMMARY = frozenset({"summary", "highlights"})
# tmcli writes these columns into the files that it hands out for labelling.
DECISION = "accept_or_skip"
SELECTED_BY = "selected_by"
REASON = "selection_reason"
SUGGESTION = "suggestion"
OWN_COLUMNS = "columns"
ABSTAIN = "abstain"
_WRITTEN_BY_TMCLI = frozenset({DECISION, SELECTED_BY, REASON, ABSTAIN, "trained_on"}) | {
    f"predicted_{what}"
    for what in (
        "label",
        "labels",
        "score",
        "scores",
        "entities",
        "tags",
        "value",
        "answer",
        "output",
    )
}
_WORD_ROWS = frozenset({"word", "token", "sentence_#", "sentence_id", "sentence_idx", "sent_id"})
ALL = TEXT.union(
    _WORD_ROWS, LABEL, TOKENS, TAGS, PREDICTED, PASSAGE, ANSWER, SOURCE, TARGET, *PAIRS
)
"""These are the usual column names, such as `text`, by which a header row is recognised."""


def plain(name: str) -> str:
    """Normalise a column name for comparison, so that `Gold Label` becomes `gold_label`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def without_number(name: str) -> str:
    """Return a normalised column name without its number, as in `Labels (5)` or `label_2`."""
    return re.sub(r"[_.]?(\(\d+\)|\d+)$", "", plain(name))


def is_prediction(name: str) -> bool:
    """Return whether a column name suggests predictions, as `predicted_label` does.

    A name for the scores of predictions, such as `pred_score`, does not count.
    """
    words = set(plain(name).split("_"))
    score_words = {"score", "scores", "prob", "proba", "probability", "confidence"}
    return plain(name) in PREDICTED or bool(words & PREDICTED and not words & score_words)


def is_written_by_tmcli(name: str) -> bool:
    """Return whether `predict` or `select` added this column, so that it is not the user's data."""
    return without_number(name) in _WRITTEN_BY_TMCLI


def is_identifier(name: str) -> bool:
    """Return whether a column name suggests ids or row numbers, such as `user_id` or `index`."""
    return bool(re.fullmatch(r"(.*_)?(id|idx|uuid)|index|unnamed.*", plain(name)))
