"""This module declares the settings of `tmcli select`."""

from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Literal

from tmcli.errors import InputError
from tmcli.settings.data_options import TextOptions, id_column_option, pair_column_option
from tmcli.settings.fields import DATA, MODEL, OUTPUT, argument, option
from tmcli.settings.model_options import DeviceOptions, EncoderOptions

ToolFormat = Literal["label-studio", "doccano", "prodigy"]
TF_IDF = "tf-idf"


@dataclass(frozen=True, kw_only=True)
class SelectSettings(TextOptions, EncoderOptions, DeviceOptions):
    """These are the settings of `tmcli select`."""

    pool: str = argument(
        "Give the texts to choose from, in any file or folder that `tmcli predict` reads. For a "
        "data set with splits, the texts of its train split are used.",
        "POOL",
    )
    number: int = option(MISSING, "Choose this many texts.", OUTPUT, short="-n", ge=1)
    output: Path = option(
        MISSING,
        "Write the chosen texts to this file. Give a name that ends in .xlsx, .csv, .tsv or "
        ".jsonl, or see --format.",
        OUTPUT,
        short="-o",
    )
    format: ToolFormat | None = option(
        None,
        "Write a file to import into this annotation tool. By default, the file is a table with "
        "an empty label column.",
        OUTPUT,
    )
    model: str | None = option(
        None,
        "Choose texts on which this model is uncertain, and add its suggestions. By default, the "
        "chosen texts are typical of the pool and unlike each other.",
        MODEL,
        metavar="MODEL",
    )
    random: bool = option(
        False,
        "Draw the texts at random, and add no suggestions. Only such a batch is fit for testing "
        "or calibrating a model.",
        DATA,
    )
    labeled: tuple[str, ...] = option(
        (),
        "Choose no text that this file has labelled or that it hands out for labelling. Repeat "
        "the option for several files. The texts that --model was trained or scored on are always "
        "left out.",
        DATA,
        metavar="FILE",
    )
    id_column: str | None = id_column_option()
    pair_column: str | None = pair_column_option()
    classes: str | None = option(
        None,
        "Offer the labels or entity types in this file, which has one on each line. Those of "
        "--model are always offered.",
        DATA,
        metavar="FILE",
    )
    task: Literal["classification", "multi-label", "pairs", "tagging"] | None = option(
        None,
        "Prepare the file for this task. The default is the task of --model, or else "
        "classification.",
        DATA,
    )
    encoder: str | None = option(
        None,
        "Without --model, judge which texts are alike with this pretrained encoder, or give "
        f"{TF_IDF} to judge by their words. The default is the encoder that `tmcli finetune` would "
        "use.",
        MODEL,
        metavar="NAME",
    )
    seed: int = option(
        0, "Use this random seed. The same seed gives the same texts.", DATA, ge=0, lt=2**32
    )

    def check(self) -> None:
        if self.encoder and (self.model or self.random):
            raise InputError("--encoder is not used with --model or --random. Leave it out.")
