"""The settings of `tmcli vectors`."""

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
        "skipgram", "Predict a word's neighbours from it, or it from them.", MODEL
    )
    dimension: int = option(100, "Numbers in a vector.", MODEL, ge=2, le=10_000)
    window: int = option(5, "Neighbours on each side, at most.", MODEL, ge=1, le=10_000)
    min_count: int = option(5, "Rarer words get no vector.", MODEL, ge=1)
    cased: bool = option(False, "Keep capitals.", MODEL)
    negatives: int = option(5, "k, the noise words for each true one.", TRAINING, ge=1, le=1000)
    noise_exponent: float = option(
        0.75, "Alpha: noise words are drawn by their count to this power.", TRAINING, ge=-2, le=2
    )
    subsample: float = option(
        1e-4, "Words above this share of the text are often skipped.", TRAINING, ge=0, lt=1
    )
    epochs: int | None = option(
        None, "Passes over the corpus. Default: 5, and up to 50 for a small one.", TRAINING, ge=1
    )
    lr: float = option(0.05, "The first learning rate.", TRAINING, gt=0, le=1)
    seed: int = option(0, "Seed of training.", TRAINING, ge=0, lt=2**32)
    threads: int | None = option(
        None, "Default: all cores. Only 1 repeats exactly.", TRAINING, ge=1, le=1024
    )


@dataclass(frozen=True, kw_only=True)
class VectorFileOptions(Settings):
    """These options name the word vectors to read."""

    model: str = argument(VECTORS_HELP, "MODEL")
    encoding: str = encoding_option()


@dataclass(frozen=True, kw_only=True)
class SimilarSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors similar`."""

    word: str = argument("The word whose neighbours to list.", "WORD")
    top_k: int = option(10, "How many words to list.", OUTPUT, ge=1)


@dataclass(frozen=True, kw_only=True)
class AnalogySettings(VectorFileOptions):
    """These are the settings of `tmcli vectors analogy`."""

    first: str = argument("Such as man.", "A")
    second: str = argument("Such as king.", "B")
    third: str = argument("Such as woman.", "C")
    top_k: int = option(10, "How many words to list.", OUTPUT, ge=1)


@dataclass(frozen=True, kw_only=True)
class EvaluateVectorsSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors evaluate`."""

    files: tuple[str, ...] = argument("Four words to a line, or two and a score.", "FILE...")
    commonest: int = option(30_000, "Analogies use only this many words.", SCORING, ge=4)


@dataclass(frozen=True, kw_only=True)
class PlotSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors plot`."""

    words: tuple[str, ...] = argument("The words to draw.", "WORD...")
    top_k: int = option(0, "Also draw this many nearest words of each.", OUTPUT, ge=0, le=50)
    output: Path = option(Path("vectors.png"), "A .png, .svg or .pdf file.", OUTPUT, short="-o")


@dataclass(frozen=True, kw_only=True)
class ConvertSettings(VectorFileOptions):
    """These are the settings of `tmcli vectors convert`."""

    output: Path = option(
        MISSING, "word2vec's format: .bin for binary, .txt or .vec for text.", OUTPUT, short="-o"
    )
