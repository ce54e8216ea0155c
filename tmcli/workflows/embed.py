"""This module implements `tmcli embed`, which writes an embedding for each text."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.inputs import Inputs
from tmcli.errors import InputError
from tmcli.inference.model_inputs import inputs_like
from tmcli.progress import summed_shares, track, warn_of_share, without_bars
from tmcli.reporting.output_files import check_writable, log_written, replacing, unused_name
from tmcli.runs.record import Run, is_run, read_run
from tmcli.settings.inference import EmbedSettings
from tmcli.tasks import task_for

# The texts are encoded in chunks of this many, so that memory use does not grow with the file.
_CHUNK = 2048
_Chunk = tuple[np.ndarray, list[dict[str, Any]]]
"""A chunk holds the embeddings of a batch of texts, and each text's row of the input file.

The embeddings are an array of shape (texts, dimensions).
"""


def embed(settings: EmbedSettings) -> dict[str, Any]:
    """Write a unit-length embedding for each text, in input order.

    An empty text gets a row of NaN in a .npy file, or null in a .parquet file.
    """
    path = settings.output
    ending = path.suffix.lower()
    if ending not in (".npy", ".parquet"):
        raise InputError(f"{path}: give -o a name that ends in .npy or .parquet.")
    check_writable(path, [settings.file])
    folder = Path(settings.model).expanduser()
    run = read_run(folder) if is_run(folder) else None
    inputs = inputs_like(settings.file, settings, run)
    chunks = _chunks(inputs, settings, run)
    if (first := next(chunks, None)) is None:
        raise InputError(f"{settings.file} has no texts. Give a file with one in each row or line.")
    with replacing(path) as draft:
        if ending == ".npy":
            count = _write_array(draft, chain([first], chunks))
        else:
            count = _write_parquet(draft, chain([first], chunks), inputs.columns())
    width = first[0].shape[1]
    return log_written(count, f"vectors of {width:,} numbers", path) | {"width": width}


def _chunks(inputs: Inputs, settings: EmbedSettings, run: Run | None) -> Iterator[_Chunk]:
    """Load the encoder, and yield batches of embeddings, each with its rows of the input file.

    `run` holds the contents of the model's `run.json`, if it has one. If that describes a text
    classifier, --layers, --pooling, --max-length and --long default to the values with which the
    classifier was trained.
    """
    from tmcli.methods.transformer.embeddings.text_embedder import open_text_embedder

    task = task_for("classification")
    trained = run.model.encoder if run and run.model and run.task == task.name else None
    cache = open_text_embedder(settings.model, settings, trained)
    count = 0
    with summed_shares(), track("Encoding") as show:
        while rows := list(islice(inputs.rows, _CHUNK)):
            texts = [task.prepare(row.raw) for row in rows]
            is_empty = np.array([not text.strip() for text in texts])
            warn_of_share(int(is_empty.sum()), len(texts), "are empty, and get no vector.")
            with without_bars():
                vectors = cache.text_embeddings(texts)
            vectors[is_empty] = np.nan
            count += len(texts)
            show(None, f"{count:,} done")
            yield vectors, [row.cells for row in rows]


def _write_array(path: Path, chunks: Iterator[_Chunk]) -> int:
    """Stream the embeddings into a .npy file, and return their number.

    The file's header holds the number of rows, so it is written again at the end. numpy pads the
    header, so a longer number does not overwrite the embeddings.
    """
    count = 0
    with path.open("wb") as file:
        for vectors, _ in chunks:
            header = np.lib.format.header_data_from_array_1_0(vectors)
            if not count:
                np.lib.format.write_array_header_1_0(file, header)
            file.write(vectors.tobytes())
            count += len(vectors)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, vectors.shape[1])})
    return count


def _write_parquet(path: Path, chunks: Iterator[_Chunk], columns: list[str]) -> int:
    """Stream the embeddings into a Parquet file, and return their number.

    The input's own columns come first, as strings, and then the `embedding` column.
    """
    import pyarrow as arrow
    from pyarrow import parquet

    def table(vectors: np.ndarray, rows: list[dict[str, Any]]) -> Any:
        arrays = {}
        for name in columns:
            cells = [row.get(name) for row in rows]
            strings = [None if cell is None else str(cell) for cell in cells]
            arrays[name] = arrow.array(strings, "string")
        missing = arrow.array(np.isnan(vectors[:, 0]))
        embedding = arrow.FixedSizeListArray.from_arrays(
            vectors.ravel(), vectors.shape[1], mask=missing
        )
        return arrow.table(arrays | {unused_name("embedding", columns): embedding})

    tables = (table(*chunk) for chunk in chunks)
    count = 0
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for part in chain([first], tables):
            writer.write_table(part)
            count += len(part)
    return count
