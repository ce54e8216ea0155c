"""The groups of options of the methods that learn from labels.

A rule that holds for one method only is checked by that method's settings, in `methods.py`, since
`baseline` and `tune` take the groups of several methods at once.
"""

from dataclasses import dataclass
from typing import Any, Literal

from tmcli.errors import InputError
from tmcli.settings.data_options import DATA_HELP, UNLABELED, eval_size_option, fold_option
from tmcli.settings.fields import (
    FROZEN,
    MODEL,
    SPLITS,
    TRAINING,
    TRANSFER,
    Settings,
    argument,
    check_dependencies,
    option,
)
from tmcli.settings.model_options import (
    CONTEXT,
    DEFAULT_LONG,
    LONG,
    MODEL_HELP,
    VECTORS_HELP,
    WINDOW_LENGTH,
    Context,
    Decode,
    Long,
    PairEncoding,
)
from tmcli.settings.tasks import (
    ENCODER_TASKS,
    LABEL_TASKS,
    ONE_LABEL_TASKS,
    PAIR_TASKS,
    WHOLE_INPUT_TASKS,
)

Baseline = Literal[
    "svm", "nb", "logreg", "crf", "majority", "ffn", "cnn", "bilstm", "overlap", "copy"
]
Schedule = Literal["linear", "slanted"]


def baseline_option() -> Any:
    description = "The learner. Default: svm; overlap for questions, and copy for text to text."
    return option(None, description, MODEL)


def vectors_option() -> Any:
    return option(None, f"For logreg, ffn, cnn and bilstm. {VECTORS_HELP}", MODEL, metavar="PATH")


def freeze_option() -> Any:
    return option(False, "Train only a head on the encoder's features.", FROZEN)


@dataclass(frozen=True, kw_only=True)
class BalanceOptions(Settings):
    """These options say how much rare classes count, in training and in model selection."""

    class_weight: Literal["balanced"] | None = option(
        None,
        "Let each class count alike in training, however rare.",
        TRAINING,
        tasks=ONE_LABEL_TASKS,
    )
    select_by: Literal["accuracy", "micro_f1", "macro_f1"] | None = option(
        None,
        "The score by which every choice is made. Default: accuracy; micro_f1 for several labels.",
        TRAINING,
        tasks=(*ONE_LABEL_TASKS, "multi-label"),
    )


@dataclass(frozen=True, kw_only=True)
class SupervisedOptions(Settings):
    """Every method that learns from labels has these options."""

    data: str = argument(DATA_HELP, "DATA", affects_result=False)
    fold: str | None = fold_option()
    eval_size: int | None = eval_size_option()
    train_size: int | None = option(
        None, "The whole label budget, selection set included.", SPLITS, ge=2
    )
    decode: Decode = option(
        "valid", "Tagging: the best valid sequence, or each word's best tag.", MODEL
    )
    refit: bool = option(
        False, "After scoring, train again on all labels, and save that.", TRAINING
    )

    def check(self) -> None:
        if self.refit and self.train_size:
            raise InputError("--refit trains on all labels, and --train-size on some. Give one.")


@dataclass(frozen=True, kw_only=True)
class LinearOptions(Settings):
    """The linear methods have this option."""

    regulariser: float | None = option(
        None, "1/C, or Naive Bayes' smoothing. Default: chosen on dev.", MODEL, gt=0
    )


@dataclass(frozen=True, kw_only=True)
class OverlapOptions(Settings):
    """The word overlap baseline for question answering has this option."""

    least_share: float | None = option(
        None,
        "overlap: give no answer where no sentence has this share of the question's words. "
        "Default: chosen on dev, if train has unanswerable questions.",
        MODEL,
        ge=0,
        le=1,
    )


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(Settings):
    """These options give the shape of a small network over word embeddings."""

    freeze_vectors: bool = option(False, "Keep those vectors as they are.", MODEL)
    dimension: int | None = option(
        None, "Width of random embeddings. Default: 100.", MODEL, ge=1, le=10_000
    )
    hidden: str | None = option(
        None,
        "Widths of the hidden layers, such as 256,64; in ffn, 0 for none.",
        MODEL,
        metavar="N,N",
    )
    activation: Literal["relu", "gelu", "tanh", "sigmoid"] = option(
        "relu", "Of those layers, in ffn and cnn.", MODEL
    )


@dataclass(frozen=True, kw_only=True)
class LayerOptions(Settings):
    """These options name a pretrained transformer or LSTM, and say how its layers are trained."""

    model: str | None = option(
        None,
        f"{MODEL_HELP} Default: MiniLM, a DistilBERT or T5, by the task.",
        MODEL,
        metavar="MODEL",
    )
    schedule: Schedule | None = option(
        None,
        "Up from zero and down again, or ULMFiT's slanted triangle. Default: linear; "
        "slanted for an LSTM.",
        TRAINING,
    )
    freeze_layers: int | None = option(
        None, "Keep the embeddings and this many lowest layers as they are.", TRANSFER, ge=0
    )
    gradual: bool | None = option(
        None,
        "Unfreeze one layer after another, from the top. Default: only for an LSTM.",
        TRANSFER,
        negatable=True,
        tasks=ENCODER_TASKS,
    )
    layer_decay: float | None = option(
        None,
        "Each layer learns at this times the rate of the one above. Default: 1; 1/2.6 for an LSTM.",
        TRANSFER,
        gt=0,
        le=1,
    )


@dataclass(frozen=True, kw_only=True)
class TransferOptions(Settings):
    """Fine-tuning and distillation of a transformer share these options."""

    long: Long = option(DEFAULT_LONG, LONG, MODEL)
    window_length: int | None = option(
        None, f"{WINDOW_LENGTH} Default: 128.", MODEL, ge=8, tasks=WHOLE_INPUT_TASKS
    )
    add_symbols: bool = option(
        True, "Add the characters of the training texts that the tokenizer lacks.", has_flag=False
    )
    context: Context = option("sentence", CONTEXT, MODEL)
    keep_layers: int | None = option(
        None, "Cut the encoder to this many layers.", MODEL, ge=1, tasks=ENCODER_TASKS
    )
    lora: bool = option(False, "Train low-rank updates, and merge them in at the end.", TRANSFER)
    lora_rank: int = option(8, "The rank of those updates.", TRANSFER, ge=1)
    also: tuple[str | dict[str, Any], ...] = option(
        (),
        "Train a further task on the same encoder. Repeatable.",
        TRANSFER,
        metavar="DATA",
        tasks=LABEL_TASKS,
    )
    aux_mlm: bool = option(
        False,
        "Also predict masked words of the training texts.",
        TRANSFER,
        tasks=("classification", "multi-label", "tagging"),
    )
    aux_weight: float = option(0.1, "The weight of that loss.", TRANSFER, gt=0)
    unlabeled: tuple[str, ...] = option(
        (), UNLABELED, TRANSFER, metavar="CORPUS", tasks=("classification", "tagging")
    )
    unlabeled_size: int = option(10_000, "Most of those texts to use.", TRANSFER, ge=1)

    def check(self) -> None:
        check_dependencies(
            self, lora=["lora_rank"], aux_mlm=["aux_weight"], unlabeled=["unlabeled_size"]
        )


@dataclass(frozen=True, kw_only=True)
class FinetuneOptions(Settings):
    """Only `finetune` has these options, and not `distill`."""

    freeze: bool = freeze_option()
    head: Literal["linear", "mlp", "bilstm"] = option("linear", "That head.", FROZEN)
    pair_encoding: PairEncoding | None = option(
        None,
        "Encode the two texts of a pair separately, as a bi-encoder does, or jointly as one "
        "sequence. Default: separate, but joint for --head bilstm.",
        FROZEN,
        tasks=PAIR_TASKS,
    )
    rounds: int = option(4, "Rounds of self-training.", TRANSFER, ge=1, le=100)
    track_forgetting: bool = option(
        False,
        "Measure what the model loses on the task that it came with.",
        TRANSFER,
        tasks=ENCODER_TASKS,
    )


@dataclass(frozen=True, kw_only=True)
class DistillOptions(Settings):
    """These options shape the distillation loss."""

    temperature: float = option(2.0, "Soften both models' probabilities by this.", TRANSFER, gt=0)
    label_weight: float = option(
        0.5, "How far a label counts against the teacher, where there is one.", TRANSFER, ge=0, le=1
    )
