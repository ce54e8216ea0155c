"""This module samples the dev texts that are saved with a trained model, to try the model on."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tmcli.data.document_context import in_documents
from tmcli.errors import InputError
from tmcli.inference.load import ModelInfo
from tmcli.runs.record import PREDICTIONS_FOLDER, read_json_lines, report_damaged_run


@dataclass(frozen=True)
class Sample:
    """A `Sample` holds some dev inputs of a model, and their gold answers.

    `gold` is None if the model was also trained on the dev split, as with --refit or
    cross-validation.
    """

    inputs: list[Any]
    gold: list[Any] | None = None
    split: str = "dev"


def dev_sample(info: ModelInfo, max_texts: int, remedy: str) -> Sample:
    """Return up to `max_texts` of the dev texts that are saved in a trained model's folder.

    The texts are spread evenly over the dev split, which may be sorted by label. A model that reads
    document context gets the first texts instead, so that documents stay together. A model without
    dev texts gives its test texts. If it has none either, raise an `InputError` that ends with the
    advice in `remedy`.
    """
    folder = Path(info.name)
    run = info.run
    split = "test" if run and "dev" not in run.splits and "test" in run.splits else "dev"
    records = read_json_lines(folder, f"{PREDICTIONS_FOLDER}/{split}.jsonl") if run else None
    if not run or not records:
        raise InputError(f"{info.name} keeps no dev texts. {remedy}")
    reads_documents = info.description.encoder.context == "document"
    step = 1 if reads_documents else math.ceil(len(records) / max_texts)
    records = records[::step][:max_texts]
    with report_damaged_run(folder):
        task = info.scorer
        inputs = [task.recorded_input(record) for record in records]
        if reads_documents:
            groups = [record["group"] for record in records]
            inputs = list(in_documents(zip(groups, inputs, strict=True)))
        if run.refit or split not in run.splits:
            # The model was trained on these texts, so they cannot score it.
            return Sample(inputs)
        return Sample(inputs, [task.recorded_gold(record) for record in records], split)
