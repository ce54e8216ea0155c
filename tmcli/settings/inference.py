"""The settings of the commands that use a trained model."""

from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Literal

from tmcli.errors import InputError
from tmcli.settings.analysis import STRICT_HELP
from tmcli.settings.data_options import (
    DATA_HELP,
    DocumentLayout,
    LabelOptions,
    SplitOptions,
    TextOptions,
    documents_option,
    eval_size_option,
    fold_option,
    pair_column_option,
)
from tmcli.settings.fields import (
    DATA,
    MODEL,
    OUTPUT,
    SCORING,
    SERVER,
    SPLITS,
    Settings,
    argument,
    check_dependencies,
    option,
)
from tmcli.settings.model_options import (
    LONG,
    MODEL_HELP,
    AnswerOptions,
    DeviceOptions,
    EncoderOptions,
    FeatureOptions,
    Long,
    OverrideOptions,
)
from tmcli.settings.run_options import output_option, overwrite_option
from tmcli.settings.tasks import PAIR_TASKS


@dataclass(frozen=True, kw_only=True)
class InputOptions(Settings):
    """These options name a model and the texts to give it."""

    model: str = argument(MODEL_HELP, "MODEL")
    file: str | None = argument("Texts, a table or CoNLL; - for standard input.", "[FILE|-]", None)
    text: tuple[str, ...] = option(
        (), "A text, in place of FILE. Repeatable.", DATA, metavar="TEXT"
    )

    def check(self) -> None:
        if self.file and self.text:
            raise InputError("Give the input in one way: a FILE, - for standard input, or --text.")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(
    TextOptions,
    LabelOptions,
    SplitOptions,
    EncoderOptions,
    DeviceOptions,
    AnswerOptions,
    OverrideOptions,
):
    """These are the settings of `tmcli evaluate`."""

    model: str = argument(MODEL_HELP, "MODEL")
    data: str = argument(f"{DATA_HELP} For a pretrained model, any corpus.", "DATA")
    split: Literal["train", "dev", "test"] | None = option(
        None, "Default: a lone file whole, otherwise test.", SPLITS
    )
    strict: bool = option(False, STRICT_HELP, SCORING)
    label_map: tuple[str, ...] = option(
        (), "Rename a label of the model to the data's. Repeatable.", SCORING, metavar="OLD=NEW"
    )
    metric: tuple[str, ...] = option(
        (), "Add an `evaluate` module. Repeatable.", SCORING, metavar="NAME_OR_PATH"
    )
    metric_arg: tuple[str, ...] = option(
        (), "Argument for those modules, such as average=macro.", SCORING, metavar="KEY=VALUE"
    )
    fold: str | None = fold_option()
    eval_size: int | None = eval_size_option()
    documents: DocumentLayout | None = documents_option()


@dataclass(frozen=True, kw_only=True)
class PredictSettings(
    InputOptions, TextOptions, EncoderOptions, DeviceOptions, AnswerOptions, OverrideOptions
):
    """These are the settings of `tmcli predict`."""

    pair_column: str | None = pair_column_option()
    pair: tuple[str, ...] = option(
        (),
        "For each --text: the second of the pair, or the question's passage.",
        DATA,
        metavar="TEXT",
        tasks=PAIR_TASKS,
    )
    tokens: bool = option(False, "Tagging: the texts are words between spaces already.", DATA)
    min_score: float | None = option(
        None,
        "One label a text or pair: give none where the probability is lower.",
        OUTPUT,
        ge=0,
        le=1,
    )
    top_k: int | None = option(None, "Also list this many best labels or fillers.", OUTPUT, ge=1)
    output: Path | None = option(
        None,
        "A .csv, .tsv or .xlsx file keeps the input's columns. Default: standard output.",
        OUTPUT,
        short="-o",
    )
    format: Literal["jsonl", "json", "conll"] | None = option(
        None, "Default: by the output file's ending, otherwise jsonl.", OUTPUT
    )

    def check(self) -> None:
        if not (self.file or self.text):
            raise InputError("Give the input: a FILE, - for standard input, or --text.")
        if self.pair and len(self.pair) != len(self.text):
            raise InputError("Give --pair once for each --text. For a FILE, see --pair-column.")


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(InputOptions, TextOptions, EncoderOptions, DeviceOptions, OverrideOptions):
    """These are the settings of `tmcli explain`."""

    label: str | None = option(
        None, "Explain this label, or only entities of this type.", MODEL, metavar="NAME"
    )
    attention: bool = option(False, "Also show where a transformer attends.", MODEL)
    layer: int | None = option(
        None, "List this layer's heads, from 1, in place of each layer's mean.", MODEL, ge=1
    )
    top_k: int = option(10, "How many words to list.", OUTPUT, ge=1)
    output: Path | None = option(None, "Also write an .html page.", OUTPUT, short="-o")

    def check(self) -> None:
        check_dependencies(self, attention=["layer"])
        if self.attention and not (self.file or self.text):
            raise InputError("--attention is about a text. Give one with --text.")
        if self.output and self.output.suffix.lower() != ".html":
            raise InputError(f"{self.output}: name it .html. For the figures, use --json.")


@dataclass(frozen=True, kw_only=True)
class EmbedSettings(TextOptions, EncoderOptions, DeviceOptions, FeatureOptions):
    """These are the settings of `tmcli embed`."""

    model: str = argument(MODEL_HELP, "MODEL")
    file: str = argument("Texts, a table or CoNLL; - for standard input.", "FILE")
    long: Long | None = option(None, f"{LONG} Default: as trained.", MODEL)
    output: Path = option(MISSING, "A .npy or .parquet file.", OUTPUT, short="-o")


@dataclass(frozen=True, kw_only=True)
class ExportSettings(TextOptions, EncoderOptions):
    """These are the settings of `tmcli export`."""

    model: str = argument(MODEL_HELP, "MODEL")
    pair_column: str | None = pair_column_option()
    int8: bool = option(False, "Round the weights: a quarter of the size, and faster.", MODEL)
    check_on: str | None = option(
        None,
        "Texts on which to check the export. Default: the run's dev split.",
        SCORING,
        metavar="FILE",
        affects_result=False,
    )
    eval_size: int = option(1000, "Most of those to use.", SCORING, ge=1, affects_result=False)
    output: Path = output_option()
    overwrite: bool = overwrite_option()


@dataclass(frozen=True, kw_only=True)
class ServeSettings(EncoderOptions, DeviceOptions, AnswerOptions, OverrideOptions):
    """These are the settings of `tmcli serve`."""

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
    """These are the settings of `tmcli accept`."""

    run: Path = argument("A run folder whose model you have changed on purpose.", "RUN")
