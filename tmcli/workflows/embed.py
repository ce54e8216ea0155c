"""`tmcli embed`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.inputs import Inputs
from tmcli.errors import InputError
from tmcli.inference.model_inputs import inputs_like
from tmcli.progress import summed_shares, track, warn_of_share, without_bars
from tmcli.reporting.output_files import check_writable, replacing, unused_name
from tmcli.runs.record import Run, is_run, read_run
from tmcli.settings.commands import EmbedSettings
from tmcli.tasks import TASKS

_CHUNK = 2048
_Chunk = tuple[np.ndarray, list[dict[str, Any]]]
"""Vectors, and the cells of their rows."""


def embed(settings: EmbedSettings) -> dict[str, Any]:
    """Write a unit vector for each text, in input order. An empty text gets NaN, or null."""
    path, ending = settings.output, settings.output.suffix.lower()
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
    return {"n": count, "width": first[0].shape[1], "output": str(path)}


def _chunks(inputs: Inputs, settings: EmbedSettings, run: Run | None) -> Iterator[_Chunk]:
    from transformers import AutoModel

    from tmcli.engine.hf.loading import Pretrained
    from tmcli.methods.transformer.features import EncoderFeatures
    from tmcli.methods.transformer.setup import WINDOW_TOKENS, open_encoder

    task = TASKS["classification"]
    trained = run.settings if run and run.task == task.name else {}
    long, max_length, layers, pooling = (
        getattr(settings, name) or trained.get(name)
        for name in ("long", "max_length", "layers", "pooling")
    )
    pretrained = Pretrained.open(settings.model, settings.trust_remote_code)
    loading = replace(
        settings.on_same_device(),
        max_length=max_length,
        long=long,
        window_length=trained.get("window_length", WINDOW_TOKENS),
        # A text gets one vector, and no head is there to choose among its windows.
        window_pooling="mean",
    )
    encoder, _ = open_encoder(pretrained, AutoModel, task, loading)
    features, count = EncoderFeatures.chosen(encoder, layers, pooling), 0
    with summed_shares(), track("Encoding") as show:
        while rows := list(islice(inputs.rows, _CHUNK)):
            texts = [task.prepare(raw) for raw, _ in rows]
            is_empty = np.array([not text.strip() for text in texts])
            warn_of_share(int(is_empty.sum()), len(texts), "are empty, and get no vector.")
            with without_bars():
                vectors, _ = features.read(encoder, texts)
            vectors[is_empty] = np.nan
            count += len(texts)
            show(None, f"{count:,} done")
            yield vectors, [cells for _, cells in rows]


def _write_array(path: Path, chunks: Iterator[_Chunk]) -> int:
    """The header is written again at the end. numpy leaves room in it for the count to grow."""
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
    """The input's own columns as text, and then the vector."""
    import pyarrow as arrow
    from pyarrow import parquet

    def table(vectors: np.ndarray, rows: list[dict[str, Any]]) -> Any:
        own = {
            name: arrow.array(
                [None if (v := row.get(name)) is None else str(v) for row in rows], "string"
            )
            for name in columns
        }
        missing = arrow.array(np.isnan(vectors[:, 0]))
        embedding = arrow.FixedSizeListArray.from_arrays(
            vectors.ravel(), vectors.shape[1], mask=missing
        )
        return arrow.table(own | {unused_name("embedding", columns): embedding})

    tables, count = (table(*chunk) for chunk in chunks), 0
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for part in chain([first], tables):
            writer.write_table(part)
            count += len(part)
    return count
