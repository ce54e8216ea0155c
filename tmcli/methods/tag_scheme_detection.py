"""This module detects whether a third-party tagger uses IOB2, which its files do not record."""

from dataclasses import replace

from tmcli.methods.base import LogitModel
from tmcli.progress import summed_shares, without_bars
from tmcli.tasks.tagging.tag_decoding import entities_revealing_scheme

_PROBE = "Maria Schmidt of Siemens met John Smith of Google in Berlin, and then flew to Japan."
# A model for another domain finds few entities in the probe, and those few prove nothing.
_MIN_ENTITIES = 3


def detect_tag_scheme(model: LogitModel) -> None:
    """Check on a fixed test sentence whether a tagger uses IOB2, and if so make it decode IOB2.

    In IOB2 every entity starts with a B- tag, while in IOB1 most start with an I- tag. If the model
    starts any entity with I-, or finds too few entities to tell, it is left unchanged. The scheme
    is then guessed anew for each text, from the tags predicted for that text.
    """
    labels = model.decision_rule.labels
    if not any(label.startswith("B-") for label in labels):
        return
    with without_bars(), summed_shares(warn=False):
        (logits,) = model.logits([model.task.prepare(_PROBE)])
    tags = [labels[index] for index in logits.argmax(axis=1)]
    prefixes = [tags[entity.start][0] for entity in entities_revealing_scheme(tags)]
    if len(prefixes) >= _MIN_ENTITIES and "I" not in prefixes:
        model.decision_rule = replace(model.decision_rule, may_be_iob1=False)
