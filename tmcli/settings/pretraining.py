"""The settings of `vocab` and `pretrain`, which learn from plain text."""

from dataclasses import dataclass
from typing import Literal

from tmcli.errors import InputError
from tmcli.settings.data_options import CorpusOptions, LabelOptions, SplitOptions, TextOptions
from tmcli.settings.fields import MODEL, Settings, non_default, option
from tmcli.settings.model_options import DeviceOptions, EncoderOptions
from tmcli.settings.run_options import LearningOptions, LoopOptions, RunOptions

PIECES = 8192
WORDS = 20_000


@dataclass(frozen=True, kw_only=True)
class VocabularyOptions(Settings):
    """These options shape a new vocabulary."""

    vocab_size: int | None = option(
        None,
        f"Most entries of a new vocabulary. Default: {PIECES:,} pieces and the rare characters, "
        f"or {WORDS:,} words.",
        MODEL,
        ge=64,
    )
    cased: bool = option(False, "Keep capitals in a new vocabulary.", MODEL)


@dataclass(frozen=True, kw_only=True)
class VocabSettings(
    CorpusOptions, TextOptions, LabelOptions, SplitOptions, VocabularyOptions, RunOptions
):
    """These are the settings of `tmcli vocab`."""


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(
    CorpusOptions,
    TextOptions,
    LabelOptions,
    SplitOptions,
    VocabularyOptions,
    LearningOptions,
    RunOptions,
    EncoderOptions,
    DeviceOptions,
    LoopOptions,
):
    """These are the settings of `tmcli pretrain`."""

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
