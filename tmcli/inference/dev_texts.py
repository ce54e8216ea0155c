"""Texts on which to try a model: the dev texts that its run keeps."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tmcli.data.document_context import in_documents
from tmcli.errors import InputError
from tmcli.inference.load import ModelInfo
from tmcli.runs.record import PREDICTIONS_FOLDER, damage_named, read_json_lines


@dataclass(frozen=True)
class Sample:
    inputs: list[Any]
    gold: list[Any] | None = None


def dev_sample(info: ModelInfo, most: int, remedy: str) -> Sample:
    """Spread over the split, which may be sorted by label. Documents are kept together."""
    folder, run = Path(info.name), info.run
    records = run and read_json_lines(folder, f"{PREDICTIONS_FOLDER}/dev.jsonl")
    if not run or not records:
        raise InputError(f"{info.name} keeps no dev texts. {remedy}")
    in_context = info.description.encoder.context == "document"
    step = 1 if in_context else -(-len(records) // most)
    records = [*islice(records, 0, most * step, step)]
    with damage_named(folder):
        task = info.scorer
        inputs = [*map(task.recorded_input, records)]
        if in_context:
            inputs = [*in_documents(zip((r["group"] for r in records), inputs, strict=True))]
        # A refitted model was trained on them.
        return Sample(inputs, None if run.refit else [*map(task.recorded_gold, records)])
