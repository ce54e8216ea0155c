"""This module implements `tmcli embed`, which writes an embedding for each text."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.data.formats.text_files import suffix_of
from tmcli.data.inputs import InputRow, Inputs
from tmcli.data.schema import column_names
from tmcli.errors import InputError, listed
from tmcli.inference.jobs.blocks import BlockStore, run_blocks, storing
from tmcli.inference.jobs.work import EmbedWork
from tmcli.inference.model_inputs import inputs_like
from tmcli.inference.text_vectors import plain_text
from tmcli.progress import summed_shares, track
from tmcli.reporting.output_files import (
    as_json_lines,
    check_writable,
    log_written,
    replacing,
    unused_name,
    write_whole,
)
from tmcli.reporting.parquet_files import write_parquet
from tmcli.runs.cluster import Cluster, connected
from tmcli.runs.processes import is_main_process
from tmcli.runs.record import is_run, read_run
from tmcli.settings.inference import EmbedSettings

_ENDINGS = (".npy", ".parquet", ".jsonl", ".jsonl.gz")


class _Embeddings:
    """This class streams each input row with its embedding, and counts the rows."""

    def __init__(
        self, inputs: Inputs, work: EmbedWork, store: BlockStore | None, cluster: Cluster | None
    ) -> None:
        self._blocks = run_blocks(inputs.rows, work, store, cluster)
        self.count = 0

    def __iter__(self) -> Iterator[tuple[InputRow, np.ndarray]]:
        with track("Encoding") as show:
            for rows, payload in self._blocks:
                self.count += len(rows)
                show(None, f"{self.count:,} done")
                yield from zip(rows, np.load(io.BytesIO(payload)), strict=True)


def embed(settings: EmbedSettings) -> dict[str, Any]:
    """Write a unit-length embedding for each text, in input order.

    An empty text gets a row of NaN in a .npy file, and null in any other.
    """
    path = settings.output
    if not is_main_process():
        return {}
    if not path.name.lower().endswith(_ENDINGS):
        raise InputError(f"{path}: give -o a name that ends in {listed(_ENDINGS)}.")
    check_writable(path)
    folder = Path(settings.model).expanduser()
    run = read_run(folder) if is_run(folder) else None
    inputs = Inputs.joined(*(inputs_like(file, settings, run) for file in settings.file))
    is_classifier = run and run.task == "classification"
    work = EmbedWork(settings, run.model.encoder if is_classifier and run and run.model else None)
    with (
        connected(settings.scheduler) as cluster,
        storing(path, work.identity, settings.resume) as store,
        summed_shares(),
    ):
        embeddings = _Embeddings(inputs, work, store, cluster)
        stream = iter(embeddings)
        if (first := next(stream, None)) is None:
            raise InputError(
                f"{listed(settings.file)} has no texts. Give a file with one in each row or line."
            )
        width = len(first[1])
        write = {".npy": _write_array, ".parquet": _write_parquet, ".jsonl": _write_lines}[
            suffix_of(path)
        ]
        write(path, chain([first], stream), inputs, width)
    work.release()
    return log_written(embeddings.count, f"vectors of {width:,} numbers", path) | {"width": width}


_Stream = Iterator[tuple[InputRow, np.ndarray]]


def _write_array(path: Path, stream: _Stream, inputs: Inputs, width: int) -> None:
    """Stream the embeddings into a .npy file.

    The file's header holds the number of rows, so it is written again at the end. numpy pads the
    header, so a longer number does not overwrite the embeddings.
    """
    header = np.lib.format.header_data_from_array_1_0(np.empty((0, width), np.float32))
    count = 0
    with replacing(path) as draft, draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for _, vector in stream:
            file.write(vector.astype(np.float32).tobytes())
            count += 1
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, width)})


def _write_parquet(path: Path, stream: _Stream, inputs: Inputs, width: int) -> None:
    """Write the input's own columns, and then the `embedding` column."""
    import pyarrow as arrow

    columns = inputs.columns()
    name = unused_name("embedding", columns)
    rows = (
        [*map(row.cells.get, columns), None if np.isnan(vector[0]) else vector]
        for row, vector in stream
    )
    # Older Parquet readers fail on a null in a list of fixed size.
    types = {**inputs.arrow_types, name: arrow.list_(arrow.float32())}
    write_parquet(path, [*columns, name], rows, types)


def _write_lines(path: Path, stream: _Stream, inputs: Inputs, width: int) -> None:
    records = (
        {
            "text": plain_text(row.raw),
            "embedding": None if np.isnan(vector[0]) else vector.tolist(),
            column_names.OWN_COLUMNS: inputs.other_cells(row),
        }
        for row, vector in stream
    )
    write_whole(path, as_json_lines(records))
