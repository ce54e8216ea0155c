"""The settings of `explain`, `export`, `serve` and `accept`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tmcli.errors import InputError
from tmcli.settings.fields import argument, check_dependencies, option, without_flag
from tmcli.settings.groups import (
    MODEL,
    MODEL_HELP,
    OUTPUT,
    SCORING,
    SERVER,
    EncoderSettings,
    InputSettings,
    LoadSettings,
    RunSettings,
    Settings,
    TextSettings,
)


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(InputSettings):
    label: str | None = option(
        None, "Explain this label, or only entities of this type.", MODEL, metavar="NAME"
    )
    attention: bool = option(False, "Also show where a transformer attends.", MODEL)
    layer: int | None = option(
        None, "List this layer's heads, from 1, in place of each layer's mean.", MODEL, ge=1
    )
    top_k: int = option(10, "How many words to list.", OUTPUT, ge=1)
    output: Path | None = option(None, "Also write an .html page.", OUTPUT, short="-o")
    # These are for tasks that it does not take.
    pair: tuple[str, ...] = without_flag(tuple)
    pair_column: str | None = without_flag(lambda: None)
    prefix: str | None = without_flag(lambda: None)
    beams: int | None = without_flag(lambda: None)
    max_output: int | None = without_flag(lambda: None)
    unanswerable: bool | None = without_flag(lambda: None)

    def check(self) -> None:
        super().check()
        check_dependencies(self, attention=["layer"])
        if self.attention and not (self.file or self.text):
            raise InputError("--attention is about a text. Give one with --text.")
        if self.output and self.output.suffix.lower() != ".html":
            raise InputError(f"{self.output}: name it .html. For the figures, use --json.")


@dataclass(frozen=True, kw_only=True)
class ExportSettings(RunSettings, EncoderSettings, TextSettings):
    model: str = argument(MODEL_HELP, "MODEL")
    resume: bool = without_flag(lambda: False)
    int8: bool = option(False, "Round the weights: a quarter of the size, and faster.", MODEL)
    check_on: str | None = option(
        None,
        "Texts on which to check the export. Default: the run's dev split.",
        SCORING,
        metavar="FILE",
        affects_result=False,
    )
    check_size: int = option(1000, "Most of those to use.", SCORING, ge=1, affects_result=False)

    def check(self) -> None:
        super().check()
        if self.resume:
            raise InputError("An export keeps no checkpoint. Drop resume, or use --overwrite.")

    @classmethod
    def keys_for(cls, values: dict[str, Any]) -> set[str]:
        return super().keys_for(values) - {"resume"}


@dataclass(frozen=True, kw_only=True)
class ServeSettings(LoadSettings):
    model: str = argument(MODEL_HELP, "MODEL")
    host: str = option(
        "127.0.0.1", "Address to listen on; 0.0.0.0 for all.", SERVER, metavar="ADDRESS"
    )
    allow_host: tuple[str, ...] = option(
        (),
        "Also answer requests for this host name, such as a proxy's. Repeatable.",
        SERVER,
        metavar="NAME",
    )
    port: int = option(8000, "0 takes any free one.", SERVER, ge=0, le=65535)
    max_body: int = option(1_000_000, "Most bytes in a request. More gets 413.", SERVER, ge=1)
    max_inputs: int = option(256, "Most texts in a request. More gets 413.", SERVER, ge=1)
    max_queue: int = option(64, "Most requests in hand at once. More get 503.", SERVER, ge=1)


@dataclass(frozen=True, kw_only=True)
class AcceptSettings(Settings):
    run: Path = argument("A run folder whose model you have changed on purpose.", "RUN")
