"""This module makes training cheap for the tests that need a model but not a good one."""

from contextlib import contextmanager

import pytest

# A tiny encoder knows little of what a name means, so each class is described by its usual words.
NEWS_CLASSES = """label,description
Business,"company shares profit market sales bank analysts percent revenue"
Sci/Tech,"researchers scientists study data software engineers computer space"
Sports,"team match scored goal win champions coach season final victory"
World,"government minister troops election president officials rebels police"
"""


@contextmanager
def narrow_bert(layers=2):
    """Halve the width of the `tiny` BERT preset, keeping its two attention heads."""
    from tmcli.pretraining.masked_lm import initialisation

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(initialisation.PRESETS, "tiny", (layers, 64))
        patch.setattr(initialisation, "_HEAD_SIZE", 32)
        yield


@contextmanager
def short_default_training(limit=12):
    """Cap the default number of training steps, for commands that are given no `--steps`."""
    from tmcli.engine.plan import Length

    length_of = Length.of

    def capped(settings, per_epoch, default_steps):
        if default_steps is not None:
            default_steps = min(default_steps, limit)
        return length_of(settings, per_epoch, default_steps)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Length, "of", staticmethod(capped))
        yield
