"""This module declares the settings of `vocab` and `pretrain`, which learn from plain text."""

from dataclasses import dataclass
from typing import Literal

from tmcli.errors import InputError
from tmcli.settings.data_options import CorpusOptions, LabelOptions, SplitOptions, TextOptions
from tmcli.settings.fields import MODEL, Settings, non_default, option
from tmcli.settings.model_options import DeviceOptions, EncoderOptions
from tmcli.settings.run_options import LearningOptions, LoopOptions, RunOptions

# These are the default sizes of a WordPiece vocabulary and of a vocabulary of whole words.
DEFAULT_VOCAB_TOKENS = 8192
DEFAULT_VOCAB_WORDS = 20_000

BIDIRECTIONAL_ARCHITECTURES = ("elmo", "flair")
"""These values of --arch give encoders of contextual vectors, which predict nothing."""


@dataclass(frozen=True, kw_only=True)
class VocabularyOptions(Settings, title="New vocabulary"):
    """These options set the size and the casing of a vocabulary that is built from a corpus."""

    vocab_size: int | None = option(
        None,
        f"Limit a new vocabulary to this many entries. A subword vocabulary defaults to "
        f"{DEFAULT_VOCAB_TOKENS:,} tokens, or more if the corpus has rare characters or a large "
        "alphabet, since each character needs an entry. A causal language model's vocabulary "
        f"defaults to {DEFAULT_VOCAB_WORDS:,} words.",
        MODEL,
        ge=64,
    )
    cased: bool = option(
        False,
        "Keep upper and lower case apart in a new vocabulary. By default, the text is lower-cased.",
        MODEL,
    )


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

    arch: Literal["bert", "awd-lstm", "feedforward", "ngram", "elmo", "flair"] | None = option(
        None,
        "Choose the architecture. bert is a masked language model. Three others predict the next "
        "word: awd-lstm is an LSTM, feedforward is a network with one hidden layer, and ngram "
        "counts n-grams with Kneser-Ney smoothing. elmo reads words and flair reads characters, "
        "each with an LSTM in both directions, to give contextual vectors for `baseline "
        "--vectors`. The default is the architecture of --model, or else bert.",
        MODEL,
    )
    vocab: str | None = option(
        None,
        "Reuse the vocabulary in this output folder of `tmcli vocab` or `tmcli pretrain`. A BERT "
        "needs a subword vocabulary, and the other architectures need the word vocabulary of an "
        "earlier causal language model. By default, a new vocabulary is built from the corpus.",
        MODEL,
        metavar="DIR",
    )
    preset: Literal["tiny", "mini", "small", "base"] = option(
        "tiny",
        "Choose the size of a new network. For a BERT, tiny has 2 layers of width 128, mini has 4 "
        "of width 256, small has 4 of width 512, and base has 12 of width 768.",
        MODEL,
    )
    model: str | None = option(
        None,
        "Continue to pretrain this language model, for example to adapt it to your domain. By "
        "default, a new model is trained.",
        MODEL,
        metavar="MODEL",
    )
    init: Literal["corpus", "random"] = option(
        "corpus",
        "Choose how a new BERT's weights are initialised: corpus derives them from the corpus's "
        "word co-occurrence counts, and random is the usual random initialisation.",
        MODEL,
    )
    mask_rate: float = option(
        0.25,
        "In masked language modelling, choose this share of the tokens for the model to predict.",
        MODEL,
        gt=0,
        lt=1,
    )
    no_nsp: bool = option(
        False, "Pretrain a BERT without the next-sentence prediction (NSP) objective.", MODEL
    )
    contrastive: bool = option(
        False,
        "Add a contrastive loss (InfoNCE), which gives two adjacent spans (crops) of a document "
        "similar embeddings. It improves the embeddings of whole texts. A --model with no head for "
        "masked words, such as a sentence encoder, is trained with this loss alone.",
        MODEL,
    )
    probe: str | None = option(
        None,
        "Report whether pretraining helped, by a linear probe on this labelled data. Logistic "
        "regression on the frozen encoder learns from 8 examples of each class, and its accuracy "
        "before and after pretraining is compared.",
        MODEL,
        metavar="DATA",
        affects_result=False,
    )
    order: int = option(
        4,
        "Set the n-gram order of the ngram and feedforward models, which predict each word from "
        "the N - 1 words before it.",
        MODEL,
        ge=2,
        le=12,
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
