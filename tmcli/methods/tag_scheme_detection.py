"""Find out whether another tool's tagger writes IOB2, which its files do not say."""

from dataclasses import replace

from tmcli.methods.base import LogitModel
from tmcli.progress import summed_shares, without_bars
from tmcli.tasks.tag_decoding import telling_openings

_PROBE = "Maria Schmidt of Siemens met John Smith of Google in Berlin, and then flew to Japan."
# A model for another field finds few entities in the probe, and those few prove nothing.
_FEWEST_ENTITIES = 3


def settle_scheme(model: LogitModel) -> None:
    """Decode as IOB2 from now on, if the model opens every entity of a fixed text with B-.

    Otherwise the scheme stays open, and each text is decoded as its own tags suggest.
    """
    labels = model.decision_rule.labels
    if not any(label.startswith("B-") for label in labels):
        return
    with without_bars(), summed_shares(told=False):
        (logits,) = model.logits([model.task.prepare(_PROBE)])
    tags = [labels[index] for index in logits.argmax(axis=1)]
    prefixes = [tags[entity.start][0] for entity in telling_openings(tags)]
    if len(prefixes) >= _FEWEST_ENTITIES and "I" not in prefixes:
        model.decision_rule = replace(model.decision_rule, may_be_iob1=False)
