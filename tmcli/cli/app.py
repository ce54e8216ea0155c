"""The commands and their help. Nothing heavy is imported until one of them runs."""

from dataclasses import dataclass
from inspect import Signature
from typing import Annotated, Any

import typer

from tmcli.cli.options import parameters
from tmcli.settings import commands, shipping, vectors
from tmcli.settings.groups import Settings
from tmcli.settings.pretraining import PretrainSettings, VocabSettings
from tmcli.settings.training import (
    BaselineSettings,
    DistillSettings,
    FinetuneSettings,
    TuneSettings,
)


@dataclass(frozen=True)
class Command:
    name: str
    settings: type[Settings]
    summary: str
    example: str


COMMANDS = (
    Command(
        "check",
        commands.CheckSettings,
        "Look for leaks, duplicates, rare labels and slips. Exits 3 if scores would be wrong.",
        "tmcli check sample:news --labels -o findings.csv",
    ),
    Command(
        "compare",
        commands.CompareSettings,
        "Train several methods on the same splits, and report which to use.",
        "tmcli compare sample:news -o runs/news --train-sizes 16,64,all",
    ),
    Command(
        "baseline",
        BaselineSettings,
        "Train a classical method, such as an SVM or a CRF, or a small network.",
        "tmcli baseline sample:news -o runs/svm",
    ),
    Command(
        "finetune",
        FinetuneSettings,
        "Fine-tune a pretrained encoder or LSTM, or train a head on it frozen.",
        "tmcli finetune sample:news -o runs/minilm",
    ),
    Command(
        "tune",
        TuneSettings,
        "Search for a method's best settings on dev, and train with them.",
        "tmcli tune sample:news --method svm --trials 10 -o runs/tuned",
    ),
    Command(
        "distill",
        DistillSettings,
        "Train a smaller, faster model on a trained one's probabilities.",
        "tmcli distill runs/minilm sample:news --unlabeled sample:corpus -o runs/student",
    ),
    Command(
        "vocab",
        VocabSettings,
        "Build a WordPiece vocabulary from plain text.",
        "tmcli vocab sample:corpus -o runs/vocab --vocab-size 2000",
    ),
    Command(
        "pretrain",
        PretrainSettings,
        "Pretrain a BERT or a left-to-right language model on plain text, or adapt one to it.",
        "tmcli pretrain sample:corpus -o runs/bert --steps 120",
    ),
    Command(
        "evaluate",
        commands.EvaluateSettings,
        "Score a model on labelled data, or a pretrained one on any text.",
        "tmcli evaluate runs/svm sample:news",
    ),
    Command(
        "predict",
        commands.PredictSettings,
        "Give a model's labels, tags, answers or outputs for new texts.",
        'tmcli predict runs/svm --text "The striker scored twice."',
    ),
    Command(
        "explain",
        shipping.ExplainSettings,
        "Show which words drove a prediction, or with no text, each class's most telling ones.",
        'tmcli explain runs/svm --text "The striker scored twice." -o why.html',
    ),
    Command(
        "export",
        shipping.ExportSettings,
        "Write a transformer as ONNX, and check it against the original.",
        "tmcli export runs/minilm --int8 -o runs/onnx",
    ),
    Command(
        "serve",
        shipping.ServeSettings,
        "Answer POST /predict over HTTP. TMCLI_TOKEN, if set, is the bearer token.",
        "tmcli serve runs/onnx --port 8000",
    ),
    Command(
        "accept",
        shipping.AcceptSettings,
        "Record a run's model files as they are now, after you have changed one on purpose.",
        "tmcli accept runs/minilm",
    ),
    Command(
        "embed",
        commands.EmbedSettings,
        "Write an encoder's vector for each text.",
        "tmcli embed runs/minilm texts.csv -o vectors.npy",
    ),
    Command(
        "score",
        commands.ScoreSettings,
        "Score the predictions of any tool.",
        "tmcli score sample:news runs/svm/predictions/test.jsonl",
    ),
    Command(
        "agree",
        commands.AgreeSettings,
        "Measure how far annotators agree, and list where they differ.",
        "tmcli agree first.csv second.csv -o differences.csv",
    ),
    Command(
        "report",
        commands.ReportSettings,
        "Set runs side by side, in the terminal, as a page or as a table.",
        "tmcli report runs -o report.html",
    ),
    Command(
        "vectors train",
        vectors.TrainVectorsSettings,
        "Learn word2vec vectors from plain text.",
        "tmcli vectors train sample:corpus sample:news --min-count 2 -o runs/vectors",
    ),
    Command(
        "vectors similar",
        vectors.SimilarSettings,
        "List the words nearest to one, by cosine.",
        "tmcli vectors similar runs/vectors team",
    ),
    Command(
        "vectors analogy",
        vectors.AnalogySettings,
        "A is to B as C is to what?",
        "tmcli vectors analogy glove.6B.100d.txt man king woman",
    ),
    Command(
        "vectors evaluate",
        vectors.EvaluateVectorsSettings,
        "Score vectors on files of analogies and of word pairs.",
        "tmcli vectors evaluate runs/vectors questions-words.txt wordsim353.tsv",
    ),
    Command(
        "vectors plot",
        vectors.PlotSettings,
        "Draw words as points in a plane.",
        "tmcli vectors plot runs/vectors team market --neighbours 8 -o words.png",
    ),
    Command(
        "vectors convert",
        vectors.ConvertSettings,
        "Write vectors in word2vec's text or binary format.",
        "tmcli vectors convert runs/vectors -o vectors.txt",
    ),
)

_PANELS = {
    "Look at the data": ("check", "agree"),
    "Train": ("compare", "baseline", "finetune", "tune", "distill"),
    "Learn from plain text": ("vocab", "pretrain", "vectors"),
    "Judge": ("evaluate", "score", "report", "explain"),
    "Use": ("predict", "embed", "export", "serve", "accept"),
}
_PANEL_OF = {name: panel for panel, names in _PANELS.items() for name in names}

app = typer.Typer(
    help="Transfer learning on text: from Naive Bayes to BERT, on the same splits and one scorer.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_GROUPS = {
    "": app,
    "vectors": typer.Typer(help="Train and explore word vectors.", no_args_is_help=True),
}
app.add_typer(_GROUPS["vectors"], name="vectors", rich_help_panel=_PANEL_OF["vectors"])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"tmcli {version('tmcli')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def _register(command: Command) -> None:
    def invoke(**given: Any) -> None:
        from tmcli.cli import actions, running

        running.run(getattr(actions, command.name.replace(" ", "_")), command.settings, given)

    declared = parameters(command.settings)
    invoke.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in declared}
    group, _, name = command.name.rpartition(" ")
    example, panel = f"Example: {command.example}", _PANEL_OF.get(command.name)
    _GROUPS[group].command(name, help=command.summary, epilog=example, rich_help_panel=panel)(
        invoke
    )


for _command in COMMANDS:
    _register(_command)


def main() -> None:
    app(prog_name="tmcli")
