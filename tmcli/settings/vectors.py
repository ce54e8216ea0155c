"""This module declares the settings of the `tmcli vectors` commands."""

from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Literal

from tmcli.settings.data_options import (
    CorpusOptions,
    LabelOptions,
    SplitOptions,
    TextOptions,
    encoding_option,
)
from tmcli.settings.fields import MODEL, OUTPUT, SCORING, TRAINING, Settings, argument, option
from tmcli.settings.model_options import VECTORS_HELP
from tmcli.settings.run_options import RunOptions


@dataclass(frozen=True, kw_only=True)
class TrainVectorsSettings(CorpusOptions, TextOptions, LabelOptions, SplitOptions, RunOptions):
    """These are the settings of `tmcli vectors train`."""

    method: Literal["skipgram", "cbow"] = option(
        "skipgram",
        "Choose the word2vec model: skipgram predicts the context words from a word, and cbow "
        "predicts a word from its context.",
        MODEL,
    )
    dimension: int = option(
        100, "Give each word vector this many dimensions.", MODEL, ge=2, le=10_000
    )
    window: int = option(
        5, "Use at most this many context words on each side of a word.", MODEL, ge=1, le=10_000
    )
    min_count: int = option(
        5, "Learn a vector only for words that occur at least this many times.", MODEL, ge=1
    )
    cased: bool = option(
        False, "Keep upper and lower case apart. By default, the text is lower-cased.", MODEL
    )
    negatives: int = option(
        5,
        "In negative sampling, draw this many noise words for each true word.",
        TRAINING,
        ge=1,
        le=1000,
    )
    noise_exponent: float = option(
        0.75,
        "In negative sampling, draw noise words in proportion to their counts raised to this "
        "power.",
        TRAINING,
        ge=-2,
        le=2,
    )
    subsample: float = option(
        1e-4,
        "Subsample frequent words: randomly skip some occurrences of each word whose relative "
        "frequency is above this threshold; 0 skips none.",
        TRAINING,
        ge=0,
        lt=1,
    )
    epochs: int | None = option(
        None,
        "Train for this many passes over the corpus. The default is enough passes to read 30 "
        "million words, but at least 5 and at most 50.",
        TRAINING,
        ge=1,
    )
    lr: float = option(
        0.05, "Start with this learning rate, which then decays linearly.", TRAINING, gt=0, le=1
    )
    seed: int = option(0, "Use this random seed for training.", TRAINING, ge=0, lt=2**32)
    threads: int | None = option(
        None,
        "Train on this many threads. The vectors are exactly reproducible only with 1 thread. By "
        "default, all cores are used.",
        TRAINING,
        ge=1,
        le=1024,
    )


@dataclass(frozen=True, kw_only=True)
class VectorFileOptions(Settings, title="Reading word vectors"):
    """These options say which file of word vectors is read, and in which encoding."""

    model: str = argument(VECTORS_HELP, "MODEL")
    encoding: str = encoding_option()


@dataclass(frozen=True, kw_only=True)
class SimilarSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors similar`."""

    word: str = argument("Give the word whose nearest neighbours you want to list.", "WORD")
    top_k: int = option(10, "List this many nearest neighbours.", OUTPUT, ge=1)


@dataclass(frozen=True, kw_only=True)
class AnalogySettings(VectorFileOptions):
    """These are the settings of `tmcli vectors analogy`."""

    first: str = argument(
        "Give the word A of the analogy 'A is to B as C is to what?', such as man.", "A"
    )
    second: str = argument(
        "Give the word B of the analogy 'A is to B as C is to what?', such as king.", "B"
    )
    third: str = argument(
        "Give the word C of the analogy 'A is to B as C is to what?', such as woman.", "C"
    )
    top_k: int = option(10, "List this many of the best answers to the analogy.", OUTPUT, ge=1)


@dataclass(frozen=True, kw_only=True)
class EvaluateVectorsSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors evaluate`."""

    files: tuple[str, ...] = argument(
        "Give the test files. Each line holds either an analogy of four words, or two words and "
        "their similarity score.",
        "FILE...",
    )
    commonest: int = option(
        30_000,
        "Use only this many of the most frequent words for the analogy tests.",
        SCORING,
        ge=4,
    )


@dataclass(frozen=True, kw_only=True)
class PlotSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors plot`."""

    words: tuple[str, ...] = argument("Give the words to plot.", "WORD...")
    top_k: int = option(
        0, "Also plot this many nearest neighbours of each word.", OUTPUT, ge=0, le=50
    )
    output: Path = option(
        Path("vectors.png"), "Write the plot to this .png, .svg or .pdf file.", OUTPUT, short="-o"
    )


@dataclass(frozen=True, kw_only=True)
class ConvertSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors convert`."""

    output: Path = option(
        MISSING,
        "Write the vectors to this file, in word2vec's binary format for .bin, or in its text "
        "format for .txt and .vec.",
        OUTPUT,
        short="-o",
    )
