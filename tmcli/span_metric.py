"""This module offers tmcli's span scorer as an `evaluate.Metric`, for use in other code.

The metric needs no network access.
"""

from typing import Any

import datasets
import evaluate

from tmcli.scoring.spans import Tags, score_spans


class SpanMetric(evaluate.Metric):
    """This metric gives the span precision, recall and F1 of tag sequences, as `conlleval` does."""

    def _info(self) -> evaluate.MetricInfo:
        tags = datasets.List(datasets.Value("string"))
        return evaluate.MetricInfo(
            description="Span precision, recall and F1, as conlleval counts them.",
            citation="",
            inputs_description="predictions, references: a list of tags for each sentence. "
            "strict: count only entities that open with B-.",
            features=datasets.Features({"predictions": tags, "references": tags}),
        )

    def _compute(self, predictions: Tags, references: Tags, strict: bool = False) -> dict[str, Any]:
        return score_spans(references, predictions, strict)
