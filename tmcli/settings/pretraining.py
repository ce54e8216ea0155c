"""The settings of the commands that learn from plain text."""

from dataclasses import dataclass
from typing import Literal

from tmcli.errors import InputError
from tmcli.settings.fields import argument, option
from tmcli.settings.groups import (
    MODEL,
    DocumentSettings,
    LoopSettings,
    RunSettings,
)


@dataclass(frozen=True, kw_only=True)
class CorpusSettings(DocumentSettings):
    corpus: tuple[str, ...] = argument(
        "Text files, folders, sample:corpus, or labelled data (its train text).",
        "CORPUS...",
        affects_result=False,
    )
    vocab_size: int = option(8192, "Most pieces in a new vocabulary.", MODEL, ge=64)
    cased: bool = option(False, "Keep capitals in a new vocabulary.", MODEL)


@dataclass(frozen=True, kw_only=True)
class VocabSettings(RunSettings, CorpusSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(LoopSettings, CorpusSettings):
    vocab: str | None = option(
        None, "Folder from `tmcli vocab`. Default: build one.", MODEL, metavar="DIR"
    )
    preset: Literal["tiny", "mini", "small", "base"] = option("tiny", "Size of the BERT.", MODEL)
    model: str | None = option(
        None, "Go on pretraining this masked language model.", MODEL, metavar="MODEL"
    )
    init: Literal["corpus", "random"] = option(
        "corpus", "Start from the corpus's word statistics, or at random.", MODEL
    )
    mask_rate: float = option(0.25, "Share of pieces to predict.", MODEL, gt=0, lt=1)
    no_nsp: bool = option(False, "Leave out next-sentence prediction.", MODEL)

    def check(self) -> None:
        super().check()
        if self.model and self.vocab:
            raise InputError("--model brings its own vocabulary. Leave out --vocab.")
        if (self.model or self.vocab) and (
            self.cased or self.vocab_size != VocabSettings.vocab_size
        ):
            raise InputError(
                "--cased and --vocab-size shape a new vocabulary, but --vocab or --model brings "
                "one. Leave out one or the other."
            )
        if self.model and (self.preset, self.init) != (type(self).preset, type(self).init):
            raise InputError(
                "--preset and --init shape a new network. Leave them out with --model."
            )
