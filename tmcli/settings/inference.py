"""This module declares the settings of the commands that use a trained model."""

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
from tmcli.settings.labelling import ToolFormat
from tmcli.settings.model_options import (
    AS_TRAINED_HELP,
    LONG_HELP,
    MODEL_HELP,
    AnswerOptions,
    DeviceOptions,
    EncoderOptions,
    FeatureOptions,
    Long,
    OverrideOptions,
    prefix_option,
)
from tmcli.settings.production import GateOptions
from tmcli.settings.run_options import output_option, overwrite_option, scheduler_option
from tmcli.settings.tasks import PAIR_TASKS

_FILE_HELP = (
    "Give the input texts as text files, tables, CoNLL files, or folders of text files or of "
    "Parquet parts, or give - to read standard input. Several are read in turn."
)


@dataclass(frozen=True, kw_only=True)
class InputOptions(Settings, title="Input texts"):
    """These options name a trained model and the texts that it is run on."""

    model: str = argument(MODEL_HELP, "MODEL")
    file: tuple[str, ...] = argument(_FILE_HELP, "[FILE...]", ())
    text: tuple[str, ...] = option(
        (),
        "Use this text as the input, instead of a FILE. Repeat the option for several texts.",
        DATA,
        metavar="TEXT",
    )

    def check(self) -> None:
        if self.file and self.text:
            raise InputError("Give the input in one way: a FILE, - for standard input, or --text.")


@dataclass(frozen=True, kw_only=True)
class JobOptions(Settings, title="Large jobs"):
    """These options let a long job go on after a stop, or run on several machines."""

    resume: bool = option(
        False, "Go on from where a stopped job with the same -o left off.", OUTPUT
    )
    scheduler: str | None = scheduler_option()


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(
    TextOptions,
    LabelOptions,
    SplitOptions,
    EncoderOptions,
    DeviceOptions,
    AnswerOptions,
    OverrideOptions,
    GateOptions,
):
    """These are the settings of `tmcli evaluate`."""

    model: str = argument(MODEL_HELP, "MODEL")
    data: str = argument(
        f"{DATA_HELP} For a language model, any corpus of plain text will do.", "DATA"
    )
    split: Literal["train", "dev", "test"] | None = option(
        None,
        "Score this split of the data: train, dev or test. By default, all rows of a single file "
        "are scored. For data that comes in splits, the default is test, or dev if that is the "
        "only split.",
        SPLITS,
    )
    strict: bool = option(False, STRICT_HELP, SCORING)
    label_map: tuple[str, ...] = option(
        (),
        "Rename the model's label OLD to the data's label NEW before scoring. Repeat the option "
        "for several labels.",
        SCORING,
        metavar="OLD=NEW",
    )
    metric: tuple[str, ...] = option(
        (),
        "Also compute this metric of the Hugging Face `evaluate` library, given by Hub name or "
        "local path. Repeat the option for several metrics.",
        SCORING,
        metavar="NAME_OR_PATH",
    )
    metric_arg: tuple[str, ...] = option(
        (),
        "Pass this argument, such as average=macro, to the metrics that --metric names. Repeat "
        "the option for several arguments.",
        SCORING,
        metavar="KEY=VALUE",
    )
    unknown: str | None = option(
        None,
        "Also measure how well the model flags the texts in this file, which belong to no class.",
        SCORING,
        metavar="FILE",
    )
    fold: str | None = fold_option()
    eval_size: int | None = eval_size_option()
    documents: DocumentLayout | None = documents_option()


@dataclass(frozen=True, kw_only=True)
class PredictSettings(
    InputOptions,
    TextOptions,
    EncoderOptions,
    DeviceOptions,
    AnswerOptions,
    OverrideOptions,
    JobOptions,
):
    """These are the settings of `tmcli predict`."""

    pair_column: str | None = pair_column_option()
    pair: tuple[str, ...] = option(
        (),
        "Use this as the second text of a pair, or as a question's passage. Give it once for "
        "each --text.",
        DATA,
        metavar="TEXT",
        tasks=PAIR_TASKS,
    )
    tokens: bool = option(
        False,
        "In tagging, treat the input as already tokenised, and split it into words only at "
        "whitespace.",
        DATA,
    )
    min_score: float | None = option(
        None,
        "Give a text no label if the best label's probability is below this value. For a tagger, "
        "leave out each entity whose probability is below it. By default, nothing is left out.",
        OUTPUT,
        ge=0,
        le=1,
    )
    top_k: int | None = option(
        None,
        "Also list this many of the most probable labels. For a language model, list this many "
        "candidates for a masked token or for the next word.",
        OUTPUT,
        ge=1,
    )
    output: Path | None = option(
        None,
        "Write the predictions to this file. The input's other columns are kept, and an .xlsx file "
        "also has columns in which to review the predictions. Give .parquet for Parquet, or add "
        ".gz to compress text. By default, the predictions go to standard output.",
        OUTPUT,
        short="-o",
    )
    format: Literal["jsonl", "json", "conll", "table", "review", "entities", ToolFormat] | None = (
        option(
            None,
            "Choose the output format: jsonl has one JSON record on each line, json is one array, "
            "and conll has one word and its tag on each line. For a spreadsheet, table adds the "
            "predictions, review also adds columns in which to accept or correct them, and "
            "entities has a row for each entity. The other values write a file to import into an "
            "annotation tool. The default follows the output file's ending, or else is jsonl.",
            OUTPUT,
        )
    )

    def check(self) -> None:
        if not (self.file or self.text):
            raise InputError("Give the input: a FILE, - for standard input, or --text.")
        if self.resume and not self.output:
            raise InputError("--resume needs the stopped job's output file. Name it with -o.")
        if self.pair and len(self.pair) != len(self.text):
            raise InputError("Give --pair once for each --text. For a FILE, see --pair-column.")


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(InputOptions, TextOptions, EncoderOptions, DeviceOptions, OverrideOptions):
    """These are the settings of `tmcli explain`."""

    label: str | None = option(
        None,
        "Explain this label instead of the predicted one. For a tagger, explain only the "
        "entities of this type.",
        MODEL,
        metavar="NAME",
    )
    attention: bool = option(
        False, "Also show a transformer's attention weights over the text.", MODEL
    )
    layer: int | None = option(
        None,
        "With --attention, show each attention head of this layer, counted from 1. By default, "
        "each layer's mean over its heads is shown.",
        MODEL,
        ge=1,
    )
    top_k: int = option(
        10,
        "List up to this many words for each prediction, and as many against it. If you give no "
        "input text, list this many of the words that most favour each class instead.",
        OUTPUT,
        ge=1,
    )
    output: Path | None = option(
        None, "Also write the explanations to this .html file.", OUTPUT, short="-o"
    )

    def check(self) -> None:
        check_dependencies(self, attention=["layer"])
        if self.attention and not (self.file or self.text):
            raise InputError("--attention needs a text to explain. Give one with --text.")
        if self.output and self.output.suffix.lower() != ".html":
            raise InputError(
                f"{self.output}: give -o a name that ends in .html. For the numbers, use --json."
            )


@dataclass(frozen=True, kw_only=True)
class EmbedSettings(TextOptions, EncoderOptions, DeviceOptions, FeatureOptions, JobOptions):
    """These are the settings of `tmcli embed`."""

    model: str = argument(MODEL_HELP, "MODEL")
    file: tuple[str, ...] = argument(_FILE_HELP, "FILE...")
    long: Long | None = option(
        None, f"{LONG_HELP} {AS_TRAINED_HELP} For any other model, the default is windows.", MODEL
    )
    prefix: str | None = prefix_option()
    output: Path = option(
        MISSING,
        "Write the embeddings to this file: .npy holds one array, and .parquet, .jsonl and "
        ".jsonl.gz also keep the input's columns.",
        OUTPUT,
        short="-o",
    )


@dataclass(frozen=True, kw_only=True)
class ExportSettings(TextOptions, EncoderOptions):
    """These are the settings of `tmcli export`."""

    model: str = argument(MODEL_HELP, "MODEL")
    pair_column: str | None = pair_column_option()
    int8: bool = option(
        False,
        "Quantise the weights to 8-bit integers, which makes the model faster and about a "
        "quarter of the size. By default, the weights stay in fp32.",
        MODEL,
    )
    check_on: str | None = option(
        None,
        "Compare the ONNX model's predictions with the PyTorch model's on the texts in this file. "
        "By default, the dev or test texts that were saved with the trained model are used.",
        SCORING,
        metavar="FILE",
        affects_result=False,
    )
    eval_size: int = option(
        1000,
        "Compare the ONNX model's predictions with the PyTorch model's on at most this many texts.",
        SCORING,
        ge=1,
        affects_result=False,
    )
    output: Path = output_option()
    overwrite: bool = overwrite_option()


@dataclass(frozen=True, kw_only=True)
class ServeSettings(EncoderOptions, DeviceOptions, AnswerOptions, OverrideOptions):
    """These are the settings of `tmcli serve`."""

    model: str = argument(MODEL_HELP, "MODEL")
    host: str = option(
        "127.0.0.1",
        "Listen on this network address; 0.0.0.0 listens on all interfaces.",
        SERVER,
        metavar="ADDRESS",
    )
    allow_host: tuple[str, ...] = option(
        (),
        "Also accept requests whose Host header has this name, such as a proxy's. Repeat the "
        "option for several names.",
        SERVER,
        metavar="NAME",
    )
    port: int = option(8000, "Listen on this port; 0 takes any free port.", SERVER, ge=0, le=65535)
    log: Path | None = option(
        None,
        "Append each prediction to this JSON Lines file, with its time and the model's identity. "
        "The file holds your users' texts, so by default nothing is logged.",
        SERVER,
    )
    max_body: int = option(
        1_000_000,
        "Refuse a request whose body has more than this many bytes, with HTTP status 413.",
        SERVER,
        ge=1,
    )
    max_inputs: int = option(
        256,
        "Refuse a request that has more than this many texts, with HTTP status 413.",
        SERVER,
        ge=1,
    )
    max_candidates: int = option(
        100_000,
        "Refuse a request whose reply would list more than this many labels or words through "
        "top_k, with HTTP status 413.",
        SERVER,
        ge=1,
    )
    max_queue: int = option(
        64,
        "Hold at most this many requests at once, running or waiting, and refuse any more with "
        "HTTP status 503.",
        SERVER,
        ge=1,
    )


@dataclass(frozen=True, kw_only=True)
class AcceptSettings(Settings):
    """These are the settings of `tmcli accept`."""

    run: Path = argument(
        "Give the folder of a trained model whose files you have edited on purpose. tmcli refuses "
        "to load a model whose files no longer match their saved checksums, and this command "
        "saves new checksums.",
        "RUN",
    )
