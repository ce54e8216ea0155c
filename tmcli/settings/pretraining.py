"""The settings of the commands that learn from plain text."""

from dataclasses import dataclass
from typing import Literal

from tmcli.errors import InputError
from tmcli.settings.fields import argument, non_default, option
from tmcli.settings.groups import (
    CORPUS_HELP,
    MODEL,
    DocumentSettings,
    LoopSettings,
    RunSettings,
)

PIECES, WORDS = 8192, 20_000


@dataclass(frozen=True, kw_only=True)
class PrivacySettings(DocumentSettings):
    public_corpus: bool = option(
        False, "The corpus is not private, so the model may keep terms of only one document.", MODEL
    )


@dataclass(frozen=True, kw_only=True)
class CorpusSettings(PrivacySettings):
    corpus: tuple[str, ...] = argument(CORPUS_HELP, "CORPUS...", affects_result=False)
    vocab_size: int | None = option(
        None,
        f"Most entries of a new vocabulary. Default: {PIECES:,} pieces and the rare characters, "
        f"or {WORDS:,} words.",
        MODEL,
        ge=64,
    )
    cased: bool = option(False, "Keep capitals in a new vocabulary.", MODEL)


@dataclass(frozen=True, kw_only=True)
class VocabSettings(RunSettings, CorpusSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(LoopSettings, CorpusSettings):
    arch: Literal["bert", "awd-lstm", "feedforward", "ngram"] | None = option(
        None, "All but bert predict the next word. Default: that of --model, or bert.", MODEL
    )
    vocab: str | None = option(
        None,
        "Folder from `tmcli vocab`, or a run of the same kind. Default: build one.",
        MODEL,
        metavar="DIR",
    )
    preset: Literal["tiny", "mini", "small", "base"] = option("tiny", "Size of the network.", MODEL)
    model: str | None = option(
        None, "Go on pretraining this language model.", MODEL, metavar="MODEL"
    )
    init: Literal["corpus", "random"] = option(
        "corpus", "Start from the corpus's word statistics, or at random.", MODEL
    )
    mask_rate: float = option(0.25, "Share of pieces to predict.", MODEL, gt=0, lt=1)
    no_nsp: bool = option(False, "Leave out next-sentence prediction.", MODEL)
    order: int = option(
        4, "ngram and feedforward: a word depends on this many, less one.", MODEL, ge=2, le=12
    )

    def check(self) -> None:
        super().check()
        if self.model and self.vocab:
            raise InputError("--model brings its own vocabulary. Leave out --vocab.")
        if (self.model or self.vocab) and (self.cased or self.vocab_size):
            raise InputError(
                "--cased and --vocab-size shape a new vocabulary, but --vocab or --model brings "
                "one. Leave out one or the other."
            )
        if self.model and non_default(self, ["preset", "init", "order"]):
            raise InputError(
                "--preset, --init and --order shape a new network. Leave them out with --model."
            )
