"""This module declares the groups of options of the methods that learn from labels.

A check that applies to only one method, such as that bilstm takes no --activation, belongs in that
method's settings class in `methods.py`. Here it would also run for other methods, because
`baseline` and `tune` inherit the groups of several methods.
"""

from dataclasses import dataclass
from typing import Any, Literal

from tmcli.errors import InputError
from tmcli.settings.data_options import DATA_HELP, UNLABELED_HELP, eval_size_option, fold_option
from tmcli.settings.fields import (
    FROZEN,
    MODEL,
    SPLITS,
    TRAINING,
    TRANSFER,
    Settings,
    argument,
    option,
)
from tmcli.settings.model_options import (
    CONTEXT_HELP,
    DECODE_HELP,
    DEFAULT_LONG,
    LONG_HELP,
    MODEL_HELP,
    VECTORS_HELP,
    WINDOW_LENGTH_HELP,
    Context,
    Decode,
    Long,
    PairEncoding,
    prefix_option,
)
from tmcli.settings.tasks import (
    CLASS_TASKS,
    ENCODER_TASKS,
    LABEL_TASKS,
    WHOLE_INPUT_TASKS,
)

Baseline = Literal[
    "svm", "nb", "logreg", "crf", "majority", "ffn", "cnn", "bilstm", "dpcnn", "charcnn", "vdcnn",
    "overlap", "copy",
]  # fmt: skip
Schedule = Literal["linear", "slanted"]
CLASSES_HELP = (
    "It is a text file with one class name on each line, or a table with the columns label and "
    "description."
)
GRADIENT_DESCENT_SETTINGS = ("lr", "epochs", "steps", "batch_size", "dropout", "schedule")
"""Giving any of these makes a frozen encoder's linear head train by gradient descent."""


def baseline_option() -> Any:
    return option(
        None,
        "Choose the method to train. The linear methods are svm (a support vector machine), nb "
        "(Naive Bayes), logreg (logistic regression) and crf (a conditional random field, for "
        "tagging). The small networks over word embeddings are ffn (feedforward), cnn "
        "(convolutional), bilstm and dpcnn (a deep pyramid CNN). charcnn and vdcnn are deep CNNs "
        "over characters. majority gives a constant answer, overlap answers a "
        "question by word overlap, and copy returns the source text. The default is svm, or "
        "overlap for question answering, or copy for text-to-text.",
        MODEL,
    )


def vectors_option() -> Any:
    return option(
        None,
        f"Use pretrained word vectors in logreg or a network over words. {VECTORS_HELP} A network "
        "also takes the folder of a pretrained elmo or flair, for contextual vectors. By default, "
        "logreg uses sparse features, and the networks start from random embeddings.",
        MODEL,
        metavar="PATH",
    )


def classes_option() -> Any:
    return option(
        None,
        f"Describe the classes to fewshot and zeroshot with this file. {CLASSES_HELP} By default, "
        "the labels of the data are the names.",
        MODEL,
        metavar="FILE",
        tasks=("classification", "multi-label"),
        affects_result=False,
    )


def unlabeled_size_option() -> Any:
    return option(
        10_000,
        "Use at most this many unlabelled texts from the corpora that --unlabeled names.",
        TRANSFER,
        ge=1,
    )


def freeze_option() -> Any:
    return option(
        False,
        "Keep the encoder frozen, and train only a head on its features. By default, the whole "
        "model is fine-tuned.",
        FROZEN,
    )


@dataclass(frozen=True, kw_only=True)
class BalanceOptions(Settings, title="Class imbalance"):
    """These options weight the classes in the loss, and name the metric that selects a model."""

    class_weight: Literal["balanced"] | None = option(
        None,
        "Set this to balanced to weight the loss so that every class counts equally, however "
        "rare it is. By default, every example counts equally.",
        TRAINING,
        tasks=CLASS_TASKS,
    )
    select_by: Literal["accuracy", "micro_f1", "macro_f1"] | None = option(
        None,
        "Select the best epoch, hyperparameters and method by this validation metric: accuracy, "
        "micro_f1 (F1 pooled over all labels) or macro_f1 (the mean of each label's F1). The "
        "default is micro_f1 for multi-label data, and macro_f1 for imbalanced classes, such as "
        "when one class has 75% of the examples. Otherwise, it is accuracy.",
        TRAINING,
        tasks=(*CLASS_TASKS, "multi-label"),
    )


@dataclass(frozen=True, kw_only=True)
class SupervisedOptions(Settings, title="Supervised training"):
    """These options name the labelled data, and say how much of it is trained on and scored.

    They also choose how tags are decoded, and whether the final model is trained again on all
    splits. Every supervised method takes them.
    """

    data: str = argument(DATA_HELP, "DATA", affects_result=False)
    fold: str | None = fold_option()
    eval_size: int | None = eval_size_option()
    train_size: int | None = option(
        None,
        "Use only this many labelled examples from the train split, counting those that choose the "
        "best epoch and hyperparameters. From about 1,000 examples up, a fifth of them (at most "
        "1,000) are held out for that. By default, all examples are used.",
        SPLITS,
        ge=2,
    )
    decode: Decode = option("valid", DECODE_HELP, MODEL)
    refit: bool = option(
        False,
        "After scoring the model, train a new one on the train, dev and test splits together, and "
        "save that one instead. The reported scores remain those of the first model.",
        TRAINING,
    )

    def check(self) -> None:
        if self.refit and self.train_size:
            raise InputError("--refit trains on all labels, and --train-size on some. Give one.")


@dataclass(frozen=True, kw_only=True)
class LinearOptions(Settings, title="Linear methods"):
    """This group holds the regularisation option of the linear methods."""

    regulariser: float | None = option(
        None,
        "Set the strength of regularisation; higher is stronger. For svm, logreg, crf and the "
        "linear head of --freeze, this is "
        "1/C, the inverse of the usual C parameter. For nb (Naive Bayes), it is the additive "
        "smoothing. By default, the best of a few values is chosen on the validation data.",
        MODEL,
        gt=0,
    )


@dataclass(frozen=True, kw_only=True)
class OverlapOptions(Settings, title="Word overlap baseline"):
    """This group holds the threshold below which the word overlap baseline gives no answer.

    That baseline answers a question from the passage's sentence that best matches its words.
    """

    least_share: float | None = option(
        None,
        "In question answering with --method overlap, give no answer unless some sentence of the "
        "passage contains at least this fraction of the question's words, weighted by IDF. If the "
        "training data has unanswerable questions, the default is the fraction that scores best "
        "on the validation data.",
        MODEL,
        ge=0,
        le=1,
    )


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(Settings, title="Small networks"):
    """These options give the shape of a small network over word embeddings."""

    freeze_vectors: bool = option(
        False, "Keep the pretrained word vectors from --vectors fixed during training.", MODEL
    )
    dimension: int | None = option(
        None,
        "Set the size of a network's embeddings when no --vectors are given. The default is 100 "
        "for words, 32 for charcnn and 16 for vdcnn.",
        MODEL,
        ge=1,
        le=10_000,
    )
    hidden: str | None = option(
        None,
        "Give a network's hidden layers these sizes, such as 256,64. For cnn, a "
        "size is the number of convolution filters for each kernel width. For ffn, 0 means no "
        "hidden layer. The default is 256 for ffn, 64 for cnn and bilstm, and 128 for a bilstm "
        "tagger. For charcnn, a size is the number of filters in one convolution, and for vdcnn "
        "and dpcnn in each convolution of one block.",
        MODEL,
        metavar="N,N",
        comma_separated=True,
    )
    activation: Literal["relu", "gelu", "tanh", "sigmoid"] = option(
        "relu",
        "Use this activation function in a network's hidden layers, unless it is an LSTM.",
        MODEL,
    )


@dataclass(frozen=True, kw_only=True)
class LayerOptions(Settings, title="Pretrained model and its layers"):
    """These options name a pretrained transformer or LSTM, and say how its layers are trained."""

    model: str | None = option(
        None,
        f"Start from this pretrained model. {MODEL_HELP} The default is MiniLM for classification "
        "and regression, a DistilBERT for tagging and question answering, and T5-small for "
        "text-to-text. For texts that are not English, it is a multilingual model.",
        MODEL,
        metavar="MODEL",
    )
    schedule: Schedule | None = option(
        None,
        "Choose the learning rate schedule: linear warms up from zero and decays linearly to "
        "zero, and slanted is ULMFiT's slanted triangle, which starts and ends at 1/32 of the "
        "peak. The default is linear, or slanted for an LSTM.",
        TRAINING,
    )
    freeze_layers: int | None = option(
        None,
        "Freeze the embeddings and this many of the lowest layers; 0 freezes only the "
        "embeddings. By default, nothing is frozen.",
        TRANSFER,
        ge=0,
    )
    gradual: bool | None = option(
        None,
        "Unfreeze the layers gradually during training, one at a time from the top. By default, "
        "this is on only for an LSTM.",
        TRANSFER,
        negatable=True,
        tasks=ENCODER_TASKS,
    )
    layer_decay: float | None = option(
        None,
        "Apply layer-wise learning rate decay: each layer's learning rate is this factor times "
        "that of the layer above. The default is 1 (no decay), or 1/2.6 for an LSTM.",
        TRANSFER,
        gt=0,
        le=1,
    )


@dataclass(frozen=True, kw_only=True)
class TransferOptions(Settings, title="Training a transformer"):
    """These options say how a transformer reads long texts, and how it is adapted to a task.

    They cover dropping layers, LoRA, auxiliary tasks and unlabelled texts. Both fine-tuning and
    distillation take them.
    """

    long: Long = option(DEFAULT_LONG, LONG_HELP, MODEL)
    window_length: int | None = option(
        None, f"{WINDOW_LENGTH_HELP} The default is 128.", MODEL, ge=8, tasks=WHOLE_INPUT_TASKS
    )
    add_symbols: bool = option(
        True,
        "Add a token for each character of the training texts that the tokenizer lacks.",
        has_flag=False,
    )
    adapts_to_labels: bool = option(
        True,
        "Fit the head, the loss, the steps and the learning rate to the number of examples of each "
        "label.",
        has_flag=False,
    )
    context: Context = option("sentence", CONTEXT_HELP, MODEL)
    keep_layers: int | None = option(
        None,
        "Shrink the encoder to this many layers, keeping those nearest the input. By default, all "
        "layers are kept. In `tmcli distill` without --model, the default is a third of the "
        "layers, such as 4 of 12.",
        MODEL,
        ge=1,
        tasks=ENCODER_TASKS,
    )
    lora: bool = option(
        False,
        "Train low-rank adapters (LoRA) instead of all the weights, and merge them into the "
        "model at the end.",
        TRANSFER,
    )
    lora_rank: int = option(8, "Give the adapters that --lora trains this rank.", TRANSFER, ge=1)
    also: tuple[str | dict[str, Any], ...] = option(
        (),
        "Also train the encoder on this labelled data, as an auxiliary task with its own head. "
        "Repeat the option for several tasks.",
        TRANSFER,
        metavar="DATA",
        tasks=LABEL_TASKS,
    )
    aux_mlm: bool = option(
        False,
        "Add an auxiliary masked language modelling (MLM) loss on the training texts.",
        TRANSFER,
        tasks=("classification", "multi-label", "tagging"),
    )
    aux_weight: float = option(
        0.1,
        "Multiply the masked language modelling loss of --aux-mlm by this weight.",
        TRANSFER,
        gt=0,
    )
    unlabeled: tuple[str, ...] = option(
        (), UNLABELED_HELP, TRANSFER, metavar="CORPUS", tasks=("classification", "tagging")
    )
    unlabeled_size: int = unlabeled_size_option()


@dataclass(frozen=True, kw_only=True)
class FinetuneOptions(Settings, title="Frozen encoders, few-shot learning and self-training"):
    """These options choose among the variants of fine-tuning, and do not apply to distillation.

    They freeze the encoder and choose its head, select `fewshot`, say how text pairs are encoded,
    set the number of self-training rounds, and turn on the measurement of catastrophic forgetting.
    """

    freeze: bool = freeze_option()
    few_shot: bool = option(
        False,
        "Train the fewshot method, which is the best choice for up to a few dozen examples of each "
        "class. It fine-tunes the encoder under a cosine classifier, and also learns from the "
        "class names if they mean something.",
        MODEL,
    )
    classes: str | None = classes_option()
    head: Literal["linear", "mlp", "bilstm"] = option(
        "linear",
        "With --freeze, choose the head that is trained on the encoder's features: linear is a "
        "single layer, mlp adds a hidden layer, and bilstm runs a BiLSTM over the token vectors.",
        FROZEN,
    )
    pair_encoding: PairEncoding | None = option(
        None,
        "Choose how a pair of texts is encoded: separate embeds each text alone (a bi-encoder), "
        "and joint reads both as one sequence (a cross-encoder). The default is joint, with two "
        "exceptions that use separate. One is --freeze with a linear or mlp head. The other is "
        "fine-tuning for regression when the pretrained model's cosine similarity of the two "
        "texts already correlates well with the targets.",
        MODEL,
        tasks=WHOLE_INPUT_TASKS,
    )
    rounds: int = option(
        4,
        "Self-train for this many rounds. Each round labels texts from --unlabeled with the "
        "current model, and then trains on those pseudo-labels too.",
        TRANSFER,
        ge=1,
        le=100,
        tasks=("classification",),
    )
    track_forgetting: bool = option(
        False,
        "Measure catastrophic forgetting: before and after fine-tuning, score the encoder on the "
        "task that --model was trained for, such as masked language modelling.",
        TRANSFER,
        tasks=ENCODER_TASKS,
    )


@dataclass(frozen=True, kw_only=True)
class ZeroshotOptions(Settings, title="Zero-shot classification"):
    """These options name the encoder of `zeroshot`, and the unlabelled texts that it reads."""

    model: str | None = option(
        None,
        f"Embed the texts and the class names with this encoder. {MODEL_HELP} The default is "
        "MiniLM, or a multilingual MiniLM for texts that are not English.",
        MODEL,
        metavar="MODEL",
    )
    prefix: str | None = prefix_option()
    long: Long = option(DEFAULT_LONG, LONG_HELP, MODEL)
    unlabeled: tuple[str, ...] = option(
        (),
        "Also learn from the unlabelled texts in this corpus, which usually gains several points. "
        "Repeat the option for several corpora.",
        TRANSFER,
        metavar="CORPUS",
    )
    unlabeled_size: int = unlabeled_size_option()


@dataclass(frozen=True, kw_only=True)
class DistillOptions(Settings, title="Distillation"):
    """These options choose the kind of student, and set the distillation loss."""

    student: Literal["transformer", "static"] = option(
        "transformer",
        "Train this kind of student. A transformer has fewer layers than its teacher. A static "
        "student has only a vector for each token, and classifies far faster, without torch.",
        MODEL,
    )
    temperature: float = option(
        2.0,
        "In distillation, divide the teacher's and the student's logits by this temperature. A "
        "higher value gives softer probabilities.",
        TRANSFER,
        gt=0,
    )
    label_weight: float = option(
        0.5,
        "In distillation, weight a labelled example's loss against its gold label by this value, "
        "and its loss against the teacher's probabilities by 1 minus this value.",
        TRANSFER,
        ge=0,
        le=1,
    )
