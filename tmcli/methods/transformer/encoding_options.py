"""This module defines the options by which a transformer encodes inputs and generates outputs.

Exported models use it too, so it does not import torch.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

from tmcli.runs.description import EncoderDescription
from tmcli.settings.fields import Settings
from tmcli.settings.model_options import DEFAULT_LONG, Context, Long, PairEncoding, WindowPooling


@dataclass(frozen=True)
class EncodingOptions:
    """`EncodingOptions` sets how a transformer handles long inputs, context and generation."""

    max_length: int
    long: Long = DEFAULT_LONG
    context: Context = "sentence"
    window_length: int | None = None
    """A text longer than `max_length` is read in windows of this many tokens.

    None stands for windows of `max_length` tokens.
    """
    window_pooling: WindowPooling = "log-sum-exp"
    pair_encoding: PairEncoding | None = None
    """This says whether the two texts of a pair are encoded jointly or separately.

    It is set for a frozen encoder or a bi-encoder. Every other model encodes a pair jointly.
    """
    prefix: str | None = None
    """This prompt is put before each text to classify or embed, or each seq2seq source."""
    lowercases: bool = False
    beams: int | None = None
    """Beam search keeps this many hypotheses when a seq2seq model generates text."""
    max_output: int | None = None
    split_over: int | None = None
    """A seq2seq source with more tokens than this is split into sentences. 0 never splits."""
    unanswerable: bool | None = None
    """This is true if a question answering model may predict that there is no answer."""

    @classmethod
    def of(cls, settings: Settings, max_length: int) -> "EncodingOptions":
        """Build the options from a command's settings, with defaults for those that are unset."""
        given = {field.name: vars(settings).get(field.name) for field in fields(cls)}
        values: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        values["max_length"] = max_length
        return cls(**values)

    def as_described(self, encoder: EncoderDescription) -> "EncodingOptions":
        """Return a copy with a saved model's `window_pooling`, `pair_encoding` and `lowercases`.

        `encoder` is the description saved with that model. No command-line option can change these
        settings after training.
        """
        return replace(
            self,
            window_pooling=encoder.window_pooling or self.window_pooling,
            pair_encoding=encoder.pair_encoding,
            lowercases=encoder.lowercases,
        )

    def window_room(self, special_tokens: int) -> int:
        """Return how many tokens of a long text fit in one window beside the special tokens."""
        return min(self.window_length or self.max_length, self.max_length) - special_tokens
