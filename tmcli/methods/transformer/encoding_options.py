"""How a transformer reads its inputs. Exports use this too, so it needs no torch."""

from dataclasses import dataclass, fields, replace
from typing import Any

from tmcli.runs.description import EncoderDescription
from tmcli.settings.fields import Settings
from tmcli.settings.model_options import DEFAULT_LONG, Context, Long, PairEncoding, WindowPooling


@dataclass(frozen=True)
class EncodingOptions:
    """How much of an input, and of what is around it, a model reads, and how it may answer."""

    max_length: int
    long: Long = DEFAULT_LONG
    context: Context = "sentence"
    window_length: int | None = None
    """Of the windows over a text that is longer than `max_length`. With none, they are as long."""
    window_pooling: WindowPooling = "log-sum-exp"
    pair_encoding: PairEncoding | None = None
    """Only a frozen encoder of pairs has a choice. Every other model reads a pair jointly."""
    prefix: str | None = None
    beams: int | None = None
    max_output: int | None = None
    split_over: int | None = None
    unanswerable: bool | None = None

    @classmethod
    def of(cls, settings: Settings, max_length: int) -> "EncodingOptions":
        """Take the values that a command's settings give, and the defaults for the others."""
        given = {one.name: vars(settings).get(one.name) for one in fields(cls)}
        values: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        values["max_length"] = max_length
        return cls(**values)

    def as_described(self, encoder: EncoderDescription) -> "EncodingOptions":
        """Return these options with a stored model's values for those that no flag can change."""
        return replace(
            self,
            window_pooling=encoder.window_pooling or self.window_pooling,
            pair_encoding=encoder.pair_encoding,
        )

    def window_room(self, special_tokens: int) -> int:
        """Return how many tokens of a long text one window holds."""
        return min(self.window_length or self.max_length, self.max_length) - special_tokens
