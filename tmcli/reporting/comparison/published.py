"""This module lists published results, to show beside runs that use exactly the same test set."""

from dataclasses import dataclass

from tmcli.reporting.tables.table import TextTable
from tmcli.runs.record import Run


@dataclass(frozen=True)
class _Benchmark:
    """A `_Benchmark` holds the published results on one well-known test set."""

    name: str
    classes: int
    """This is the number of classes or entity types in the published task."""
    metric: str
    rows: list[tuple[str, int, str]]
    """Each row has a published method's name, its number of training examples, and its score.

    An example is `("XLNet (Yang et al. 2019)", 120_000, "95.51")`.
    """


# These are the numbers of examples in the published training sets.
_AG_NEWS = 120_000
_CONLL = 14_041
_CONLL_WITH_DEV = 17_291

_BY_TEXT_FINGERPRINT = {
    "2e5016faa15cae87": _Benchmark(
        "AG News",
        4,
        "Accuracy %",
        [
            ("XLNet (Yang et al. 2019)", _AG_NEWS, "95.51"),
            ("ULMFiT (Howard and Ruder 2018)", _AG_NEWS, "94.99"),
            ("BERT-base (Sun et al. 2019)", _AG_NEWS, "94.75"),
            ("CNN (Johnson and Zhang 2016)", _AG_NEWS, "93.43"),
            ("fastText, bigrams (Joulin et al. 2016)", _AG_NEWS, "92.5"),
            ("TF-IDF n-grams (Zhang et al. 2015)", _AG_NEWS, "92.36"),
            ("SetFit (Tunstall et al. 2022)", 256, "88.0"),
            ("SetFit (Tunstall et al. 2022)", 32, "82.9"),
        ],
    ),
    "7be1d8bd9a429b0b": _Benchmark(
        "CoNLL-2003",
        4,
        "F1 %",
        [
            ("Flair embeddings (Akbik et al. 2018)", _CONLL_WITH_DEV, "93.09"),
            ("BERT-large, document context (Devlin et al. 2019)", _CONLL, "92.8"),
            ("BERT-base, document context (Devlin et al. 2019)", _CONLL, "92.4"),
            ("BiLSTM-CRF with ELMo (Peters et al. 2018)", _CONLL, "92.22"),
            ("BERT-base, single sentences (dslim/bert-base-NER)", _CONLL, "91.3"),
            ("LSTM-CRF (Lample et al. 2016)", _CONLL, "90.94"),
        ],
    ),
}


def published_table(run: Run) -> TextTable | None:
    """Return a table of published results on the run's test set, or None if none are known."""
    benchmark = _BY_TEXT_FINGERPRINT.get(run.splits["test"].text_fingerprint or "")
    metrics = run.metrics["test"] or {}
    class_count = len(metrics.get("per_type") or metrics.get("per_class") or ())
    # The same texts with other labels, such as CoNLL's chunk tags, are a different task.
    if not benchmark or class_count != benchmark.classes:
        return None
    note = (
        "These scores come from leaderboards and model cards, and are on the whole test set. "
        "Mind the numbers of training examples."
    )
    return TextTable(
        f"Published on {benchmark.name}, not measured here",
        ["Method", "Examples", benchmark.metric],
        [[method, f"{size:,}", score] for method, size, score in benchmark.rows],
        notes=[note],
    )
