"""`tmcli vectors`."""

from pathlib import Path
from typing import Any

from tmcli.data.corpus.load import load_corpus
from tmcli.errors import InputError, listed, require_extra
from tmcli.experiments.run_writer import new_run, produce
from tmcli.pretraining.vectors.evaluation import read_questions, score_questions
from tmcli.pretraining.vectors.files import VECTORS_FILE, read_vectors, write_vectors
from tmcli.pretraining.word_counts import require_several_documents
from tmcli.progress import Stopwatch
from tmcli.reporting.output_files import check_writable, replacing, written
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import Run, SplitRecord
from tmcli.runs.seen_texts import write_seen
from tmcli.settings import vectors as declared
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import VECTORS

_PICTURES, _FORMATS = (".png", ".svg", ".pdf"), (".bin", ".txt", ".vec")


def train(settings: declared.TrainVectorsSettings) -> Run:
    """Learn from every document: no score here needs any held out."""
    require_extra(VECTORS, "gensim")
    check_output(settings)
    corpus = load_corpus(settings.corpus, ReadSettings.of(settings))
    require_several_documents(corpus, settings.public_corpus)
    run = new_run(
        settings,
        command="vectors train",
        task=VECTORS,
        method=settings.method,
        headline_metric="accuracy",
        data=" ".join(settings.corpus),
        source_fingerprint=corpus.fingerprint,
        splits={"train": SplitRecord(size=corpus.size, fingerprint=corpus.fingerprint)},
    )

    def work(draft: Draft | None) -> None:
        from tmcli.pretraining.vectors.training import train_vectors

        if draft is None:
            return
        with Stopwatch() as watch:
            vectors, resolved, run.training = train_vectors(
                corpus.documents(), settings, draft.scratch / "words.txt"
            )
        run.settings |= resolved
        run.timing["train_seconds"] = watch.seconds
        write_vectors(vectors, draft.files / VECTORS_FILE, binary=True)
        write_seen(draft.files, [], plain=corpus.documents())

    return produce(settings, run, work)


def similar(settings: declared.SimilarSettings) -> dict[str, Any]:
    vectors = read_vectors(settings.model, settings.encoding)
    return _listed(vectors.similar(settings.word, settings.top_k))


def analogy(settings: declared.AnalogySettings) -> dict[str, Any]:
    vectors = read_vectors(settings.model, settings.encoding)
    words = [settings.first, settings.second, settings.third]
    return _listed(vectors.analogy(words, settings.top_k))


def evaluate(settings: declared.EvaluateVectorsSettings) -> dict[str, Any]:
    tests = {
        name: read_questions(Path(name).expanduser(), settings.encoding) for name in settings.files
    }
    vectors = read_vectors(settings.model, settings.encoding)
    return {
        "files": [
            {"file": name} | score_questions(vectors, questions, settings.commonest)
            for name, questions in tests.items()
        ]
    }


def plot(settings: declared.PlotSettings) -> dict[str, Any]:
    ending = _checked_ending(settings.output, _PICTURES, settings.model)
    vectors = read_vectors(settings.model, settings.encoding)
    given = [*dict.fromkeys(map(vectors.row_of, settings.words))]
    groups = {row: number * bool(settings.top_k) for number, row in enumerate(given)}
    for row in given:
        for word, _ in vectors.similar(vectors.words[row], settings.top_k):
            groups.setdefault(vectors.rows[word], groups[row])
    if len(groups) < 2:
        raise InputError("One word makes no picture. Give more, or add --top-k 10.")

    from tmcli.reporting.html.word_map import draw_words

    words = [vectors.words[row] for row in groups]
    with replacing(settings.output) as draft:
        draw_words(words, vectors.units[[*groups]], [*groups.values()], draft, ending[1:])
    return written(len(words), "words", settings.output)


def convert(settings: declared.ConvertSettings) -> dict[str, Any]:
    ending = _checked_ending(settings.output, _FORMATS, settings.model)
    vectors = read_vectors(settings.model, settings.encoding)
    with replacing(settings.output) as draft:
        write_vectors(vectors, draft, binary=ending == ".bin")
    return written(len(vectors.words), "vectors", settings.output)


def _listed(nearest: list[tuple[str, float]]) -> dict[str, Any]:
    return {"nearest": [{"word": word, "cosine": cosine} for word, cosine in nearest]}


def _checked_ending(path: Path, endings: tuple[str, ...], model: str) -> str:
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: give -o a name that ends in one of {listed(endings)}.")
    check_writable(path, [model])
    return path.suffix.lower()
