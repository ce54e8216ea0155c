"""This module chooses the pretrained model to start from, if the user names none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tmcli.progress import log
from tmcli.settings.tasks import Target

MULTILINGUAL_SEQ2SEQ = "google/mt5-small"


@dataclass(frozen=True)
class ShortList:
    """A `ShortList` holds the pretrained models for one kind of task, by their Hub names.

    The first English model is the default. `tmcli compare` also tries the second, which is the
    better one on most data sets, but is slower or less widely used.
    """

    english: tuple[str, ...]
    multilingual: str


_FOR_TEXTS = ShortList(
    ("sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
SHORT_LISTS: dict[Target, ShortList] = {
    "class": _FOR_TEXTS,
    "label-set": _FOR_TEXTS,
    "number": _FOR_TEXTS,
    # A model that was tuned to give one vector for a sentence tags words poorly.
    "tags": ShortList(
        ("distilbert/distilbert-base-cased", "distilbert/distilroberta-base"),
        "distilbert/distilbert-base-multilingual-cased",
    ),
    # A few thousand questions teach an encoder far less than SQuAD's 88,000 taught this one.
    "span": ShortList(
        ("distilbert/distilbert-base-cased-distilled-squad",),
        "distilbert/distilbert-base-multilingual-cased",
    ),
    "text": ShortList(("google-t5/t5-small",), MULTILINGUAL_SEQ2SEQ),
}

_SAMPLE_TEXTS = 300
_SAMPLE_CHARACTERS = 1000
# A text counts as foreign only if its language leads English by this much in log likelihood. Names,
# scores and very short texts often look foreign by less.
_CLEAR_LEAD = 10
# Of the English data sets that were tried, none has half this share of clearly foreign texts.
_LEAST_FOREIGN_SHARE = 0.2
_NO_LANGUAGE = "zxx"


def default_encoders(target: Target, texts: Sequence[str]) -> list[str]:
    """Return the pretrained models that suit a kind of target and these texts, the default first.

    Offline, only the cached ones are returned. If none is cached, the default is returned, so that
    loading it gives the error.
    """
    from tmcli.engine.hf.hub import is_available

    short_list = SHORT_LISTS[target]
    if language := foreign_language(texts):
        log.info(
            f"Language Much of the text is not English (mostly {language}), so the default model "
            f"is multilingual: {short_list.multilingual}"
        )
        return [short_list.multilingual]
    available = [name for name in short_list.english if is_available(name)]
    return available or [short_list.english[0]]


def foreign_language(texts: Sequence[str]) -> str | None:
    """Return the code of the commonest other language if many texts are not English, or None."""
    import py3langid

    sample = texts[:: max(1, len(texts) // _SAMPLE_TEXTS)]
    foreign = Counter[str]()
    for text in sample:
        ranking = py3langid.rank(text[:_SAMPLE_CHARACTERS])
        language, score = ranking[0]
        if language != _NO_LANGUAGE and score - dict(ranking)["en"] > _CLEAR_LEAD:
            foreign[language] += 1
    if foreign.total() <= _LEAST_FOREIGN_SHARE * len(sample):
        return None
    return foreign.most_common(1)[0][0]
