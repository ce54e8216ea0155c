"""This module implements the `tmcli vectors` commands, which train and explore word vectors."""

from pathlib import Path
from typing import Any

from tmcli.data.corpus.load import load_corpus
from tmcli.errors import InputError, listed, require_extra
from tmcli.experiments.run_writer import new_run, produce_run
from tmcli.pretraining.vectors.evaluation import read_questions, score_questions
from tmcli.pretraining.vectors.files import VECTORS_FILE, read_vectors, write_vectors
from tmcli.pretraining.word_counts import require_several_documents
from tmcli.progress import Stopwatch
from tmcli.reporting.output_files import check_writable, log_written, replacing
from tmcli.runs.folder import Draft, check_output
from tmcli.runs.record import Run, SplitRecord
from tmcli.runs.seen_texts import write_seen
from tmcli.settings import vectors as declared
from tmcli.settings.data_options import ReadSettings
from tmcli.settings.tasks import VECTORS

_IMAGE_ENDINGS = (".png", ".svg", ".pdf")
_VECTOR_ENDINGS = (".bin", ".txt", ".vec")


def train(settings: declared.TrainVectorsSettings) -> Run:
    """Train word2vec vectors on the whole corpus. Nothing is scored, so nothing is held out."""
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
        write_seen(draft.files, [], unlabelled=corpus.documents())

    return produce_run(settings, run, work)


def similar(settings: declared.SimilarSettings) -> dict[str, Any]:
    """Return a word's nearest neighbours, with their cosine similarities."""
    vectors = read_vectors(settings.model, settings.encoding)
    return _nearest_as_json(vectors.similar(settings.word, settings.top_k))


def analogy(settings: declared.AnalogySettings) -> dict[str, Any]:
    """Return the words that best complete the analogy "A is to B as C is to what?"."""
    vectors = read_vectors(settings.model, settings.encoding)
    words = [settings.first, settings.second, settings.third]
    return _nearest_as_json(vectors.analogy(words, settings.top_k))


def evaluate(settings: declared.EvaluateVectorsSettings) -> dict[str, Any]:
    """Return the scores of word vectors on each file of analogy or word similarity tests."""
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
    """Plot the given words and their nearest neighbours in two dimensions, into an image file."""
    ending = _checked_ending(settings.output, _IMAGE_ENDINGS, settings.model)
    vectors = read_vectors(settings.model, settings.encoding)
    given = list(dict.fromkeys(map(vectors.row_of, settings.words)))
    # Each given word forms a group with its neighbours. Without neighbours, there is one group.
    groups = {row: number if settings.top_k else 0 for number, row in enumerate(given)}
    for row in given:
        for word, _ in vectors.similar(vectors.words[row], settings.top_k):
            groups.setdefault(vectors.rows[word], groups[row])
    if len(groups) < 2:
        raise InputError("A plot needs at least two words. Give more, or add --top-k 10.")

    from tmcli.reporting.html.word_map import draw_words

    words = [vectors.words[row] for row in groups]
    with replacing(settings.output) as draft:
        draw_words(words, vectors.units[list(groups)], list(groups.values()), draft, ending[1:])
    return log_written(len(words), "words", settings.output)


def convert(settings: declared.ConvertSettings) -> dict[str, Any]:
    """Rewrite word vectors in word2vec's binary format (.bin) or text format (.txt or .vec)."""
    ending = _checked_ending(settings.output, _VECTOR_ENDINGS, settings.model)
    vectors = read_vectors(settings.model, settings.encoding)
    with replacing(settings.output) as draft:
        write_vectors(vectors, draft, binary=ending == ".bin")
    return log_written(len(vectors.words), "vectors", settings.output)


def _nearest_as_json(nearest: list[tuple[str, float]]) -> dict[str, Any]:
    return {"nearest": [{"word": word, "cosine": cosine} for word, cosine in nearest]}


def _checked_ending(path: Path, endings: tuple[str, ...], model: str) -> str:
    """Return the output file's extension, after checking it is in `endings`.

    Raise an `InputError` if it is not, or if the path is unwritable or would overwrite `model`.
    """
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: give -o a name that ends in one of {listed(endings)}.")
    check_writable(path, [model])
    return path.suffix.lower()
