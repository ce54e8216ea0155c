"""This module declares every tmcli command in the list `COMMANDS`, called the command table.

Each entry becomes a subcommand of the command line, and a function of the Python API.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, cast

from tmcli.api.functions import ApiFunction, Command, function_of
from tmcli.settings.analysis import AgreeSettings, CheckSettings, ReportSettings, ScoreSettings
from tmcli.settings.fields import Settings
from tmcli.settings.inference import (
    AcceptSettings,
    EmbedSettings,
    EvaluateSettings,
    ExplainSettings,
    ExportSettings,
    PredictSettings,
    ServeSettings,
)
from tmcli.settings.labelling import SelectSettings
from tmcli.settings.methods import DistillSettings, FinetuneSettings, ZeroshotCommandSettings
from tmcli.settings.pretraining import PretrainSettings, VocabSettings
from tmcli.settings.production import CalibrateSettings, DriftSettings
from tmcli.settings.training import BaselineSettings, CompareSettings, TuneSettings
from tmcli.settings.vectors import (
    AnalogySettings,
    ConvertSettings,
    EvaluateVectorsSettings,
    PlotSettings,
    SimilarSettings,
    TrainVectorsSettings,
)

P = ParamSpec("P")

# These are the panels of `tmcli --help`.
LOOK = "Look at the data"
TRAIN = "Train"
PRETRAIN = "Learn from plain text"
EVALUATE = "Evaluate"
USE = "Use a model"

COMMANDS: list[Command] = []


def _command(
    name: str,
    settings: Callable[P, Settings],
    *,
    workflow: str,
    panel: str,
    summary: str,
    example: str,
    presenter: str | None = None,
    has_failed: Callable[[Any, Any], bool] | None = None,
    afterwards: Callable[[Any], None] | None = None,
) -> ApiFunction[P]:
    """Add a command to `COMMANDS`, and return the Python API function that runs it.

    `settings` is the command's settings class. It is typed as a callable so that type checkers see
    its fields as the returned function's keyword arguments. The other parameters become the
    `Command` fields of the same names.
    """
    kind = cast(type[Settings], settings)
    row = Command(name, kind, workflow, presenter, panel, summary, example, has_failed, afterwards)
    COMMANDS.append(row)
    return function_of(row)


check = _command(
    "check",
    CheckSettings,
    workflow="check:check",
    presenter="show_findings",
    panel=LOOK,
    summary="Check labelled data for leaks between splits, duplicates, rare labels and labelling "
    "mistakes. The exit status is 3 if a fault in the data would make evaluation scores "
    "misleading.",
    example="tmcli check sample:news --labels -o findings.csv",
    has_failed=lambda result, settings: result.serious,
)
select = _command(
    "select",
    SelectSettings,
    workflow="select:select",
    presenter="show_selection",
    panel=LOOK,
    summary="Choose the texts that are most worth labelling, and write them for a spreadsheet or "
    "an annotation tool.",
    example="tmcli select sample:news -n 20 -o batch.xlsx",
)
compare = _command(
    "compare",
    CompareSettings,
    workflow="compare:compare",
    presenter="show_report",
    panel=TRAIN,
    summary="Train several methods on the same splits, and report which one to use.",
    example="tmcli compare sample:news -o runs/news --train-sizes 16,64,all",
    has_failed=lambda report, settings: (
        settings.fail_on_error and not settings.dry_run and report.has_failures
    ),
)
baseline = _command(
    "baseline",
    BaselineSettings,
    workflow="train:baseline",
    presenter="show_run",
    panel=TRAIN,
    summary="Train a classical method, such as an SVM or a CRF, or a small neural network.",
    example="tmcli baseline sample:news -o runs/svm",
)
finetune = _command(
    "finetune",
    FinetuneSettings,
    workflow="train:finetune",
    presenter="show_run",
    panel=TRAIN,
    summary="Fine-tune a pretrained transformer or LSTM, or keep it frozen and train only a head "
    "on it.",
    example="tmcli finetune sample:news -o runs/minilm",
)
zeroshot = _command(
    "zeroshot",
    ZeroshotCommandSettings,
    workflow="train:zeroshot",
    presenter="show_run",
    panel=TRAIN,
    summary="Make a text classifier from the names or descriptions of its classes, with no "
    "labelled examples.",
    example="tmcli zeroshot classes.txt --unlabeled sample:news -o runs/zero",
)
tune = _command(
    "tune",
    TuneSettings,
    workflow="tune:tune",
    presenter="show_run",
    panel=TRAIN,
    summary="Search for a method's best hyperparameters on validation data, and train a model "
    "with them.",
    example="tmcli tune sample:news --method svm --trials 10 -o runs/tuned",
)
distill = _command(
    "distill",
    DistillSettings,
    workflow="train:distill",
    presenter="show_run",
    panel=TRAIN,
    summary="Distil a trained model into a smaller, faster student, which learns from the trained "
    "model's predicted probabilities.",
    example="tmcli distill runs/minilm sample:news --unlabeled sample:corpus -o runs/student",
)
vocab = _command(
    "vocab",
    VocabSettings,
    workflow="vocab:vocab",
    presenter="show_run",
    panel=PRETRAIN,
    summary="Build a WordPiece vocabulary from plain text.",
    example="tmcli vocab sample:corpus -o runs/vocab --vocab-size 2000",
)
pretrain = _command(
    "pretrain",
    PretrainSettings,
    workflow="pretrain:pretrain",
    presenter="show_run",
    panel=PRETRAIN,
    summary="Pretrain a BERT or a causal language model on plain text, or adapt an existing one "
    "to your texts.",
    example="tmcli pretrain sample:corpus -o runs/bert --steps 120",
)
evaluate = _command(
    "evaluate",
    EvaluateSettings,
    workflow="evaluate:evaluate",
    presenter="show_metrics",
    panel=EVALUATE,
    summary="Score a trained model on labelled data, or a language model on plain text. The exit "
    "status is 3 if the model fails --fail-under or --against.",
    example="tmcli evaluate runs/svm sample:news",
    has_failed=lambda metrics, settings: settings.has_gate and not metrics["gate"]["passed"],
)
calibrate = _command(
    "calibrate",
    CalibrateSettings,
    workflow="calibrate:calibrate",
    presenter="show_run",
    panel=USE,
    summary="Make a model that abstains on doubtful and unknown texts, so that its other answers "
    "have a promised precision.",
    example="tmcli calibrate runs/svm --target-precision 0.8 -o runs/safe",
)
predict = _command(
    "predict",
    PredictSettings,
    workflow="predict:predict",
    presenter="show_predictions",
    panel=USE,
    summary="Run a trained model on new texts, and write its predictions.",
    example='tmcli predict runs/svm --text "The striker scored twice."',
)
explain = _command(
    "explain",
    ExplainSettings,
    workflow="explain:explain",
    presenter="show_explanations",
    panel=EVALUATE,
    summary="Show which words drove a model's prediction for a text. If no text is given, show "
    "the most indicative words of each class.",
    example='tmcli explain runs/svm --text "The striker scored twice." -o why.html',
)
export = _command(
    "export",
    ExportSettings,
    workflow="export:export",
    presenter="show_run",
    panel=USE,
    summary="Export a transformer to ONNX, and compare the ONNX model's predictions with the "
    "PyTorch model's.",
    example="tmcli export runs/minilm --int8 -o runs/onnx",
)
serve = _command(
    "serve",
    ServeSettings,
    workflow="serve:serve",
    panel=USE,
    summary="Serve a model's predictions over HTTP, at POST /predict. If the environment "
    "variable TMCLI_TOKEN is set, requests must send it as a bearer token.",
    example="tmcli serve runs/onnx --port 8000",
    afterwards=lambda server: server.run(),
)
drift = _command(
    "drift",
    DriftSettings,
    workflow="drift:drift",
    presenter="show_drift",
    panel=USE,
    summary="Check without labels whether new texts differ from a model's data enough to matter. "
    "The exit status is 3 if they do.",
    example="tmcli drift runs/svm texts.csv -o drift.html",
    has_failed=lambda result, settings: result["drifted"],
)
accept = _command(
    "accept",
    AcceptSettings,
    workflow="accept:accept",
    panel=USE,
    summary="Record new checksums for the files of a trained model, so that tmcli loads the model "
    "again after you have edited those files on purpose.",
    example="tmcli accept runs/minilm",
)
embed = _command(
    "embed",
    EmbedSettings,
    workflow="embed:embed",
    panel=USE,
    summary="Compute an embedding of each text with a transformer encoder, and write the "
    "embeddings to a file.",
    example="tmcli embed runs/minilm texts.csv -o vectors.npy",
)
score = _command(
    "score",
    ScoreSettings,
    workflow="score:score",
    presenter="show_metrics",
    panel=EVALUATE,
    summary="Score a file of predictions from any tool against the gold labels.",
    example="tmcli score sample:news runs/svm/predictions/test.jsonl",
)
agree = _command(
    "agree",
    AgreeSettings,
    workflow="agree:agree",
    presenter="show_agreement",
    panel=LOOK,
    summary="Measure inter-annotator agreement, and list the items on which the annotators "
    "disagree.",
    example="tmcli agree first.csv second.csv -o differences.csv",
)
report = _command(
    "report",
    ReportSettings,
    workflow="report:report",
    presenter="show_report",
    panel=EVALUATE,
    summary="Compare the saved results of trained models side by side, in the terminal, on an "
    "HTML page or in a table file.",
    example="tmcli report runs -o report.html",
)
vectors_train = _command(
    "vectors train",
    TrainVectorsSettings,
    workflow="vectors:train",
    presenter="show_run",
    panel=PRETRAIN,
    summary="Train word2vec word vectors on plain text.",
    example="tmcli vectors train sample:corpus sample:news --min-count 2 -o runs/vectors",
)
vectors_similar = _command(
    "vectors similar",
    SimilarSettings,
    workflow="vectors:similar",
    presenter="show_similar_words",
    panel=PRETRAIN,
    summary="List a word's nearest neighbours by the cosine similarity of their vectors.",
    example="tmcli vectors similar runs/vectors team",
)
vectors_analogy = _command(
    "vectors analogy",
    AnalogySettings,
    workflow="vectors:analogy",
    presenter="show_analogy",
    panel=PRETRAIN,
    summary="Solve the word analogy 'A is to B as C is to what?' with word vectors.",
    example="tmcli vectors analogy glove.6B.100d.txt man king woman",
)
vectors_evaluate = _command(
    "vectors evaluate",
    EvaluateVectorsSettings,
    workflow="vectors:evaluate",
    presenter="show_vector_scores",
    panel=PRETRAIN,
    summary="Score word vectors on word analogy and word similarity tests.",
    example="tmcli vectors evaluate runs/vectors questions-words.txt wordsim353.tsv",
)
vectors_plot = _command(
    "vectors plot",
    PlotSettings,
    workflow="vectors:plot",
    panel=PRETRAIN,
    summary="Plot the vectors of some words in two dimensions.",
    example="tmcli vectors plot runs/vectors team market --top-k 8 -o words.png",
)
vectors_convert = _command(
    "vectors convert",
    ConvertSettings,
    workflow="vectors:convert",
    panel=PRETRAIN,
    summary="Convert word vectors to word2vec's text or binary format.",
    example="tmcli vectors convert runs/vectors -o vectors.txt",
)
