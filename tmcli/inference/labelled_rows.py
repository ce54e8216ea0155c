"""This module holds labelled inputs, from a data set or from the predictions stored in a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from tmcli.data.document_context import in_documents
from tmcli.data.examples import Example, Pair
from tmcli.data.leakage.clusters import unit_names, units_of
from tmcli.inference.abstention.rule import Predicted, predicted
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Model
from tmcli.runs.input_files import run_in
from tmcli.runs.record import EXPORTED, PREDICTIONS_FOLDER, read_json_lines, report_damaged_run
from tmcli.tasks.base import Record, Task

_STORED_FIELDS = ("gold", "gold_entities", "line", "group", "unit")


@dataclass(frozen=True)
class LabelledRows:
    """`LabelledRows` holds raw inputs, and for each the fields that a run stores beside it."""

    inputs: list[Any]
    fields: list[Record]
    """Each has the gold answer, the `line`, the `group` and the `unit`."""

    def __len__(self) -> int:
        return len(self.inputs)

    @classmethod
    def of(cls, task: Task, examples: Sequence[Example]) -> Self:
        """Return the inputs and gold answers of examples."""
        fields = [
            task.stored_gold(example) | {"line": example.line, "group": example.group, "unit": unit}
            for example, unit in zip(examples, unit_names(units_of(examples)), strict=True)
        ]
        return cls([example.raw for example in examples], fields)

    @classmethod
    def stored(cls, info: ModelInfo, file: str) -> Self:
        """Return the rows behind a run's file of predictions, or no rows if it lacks the file."""
        folder = Path(info.name)
        records = read_json_lines(folder, file) or []
        with report_damaged_run(folder):
            inputs = [_raw_input(record) for record in records]
            if info.description.encoder.context == "document":
                groups = [record["group"] for record in records]
                inputs = list(in_documents(zip(groups, inputs, strict=True)))
        fields = [{key: one[key] for key in _STORED_FIELDS if key in one} for one in records]
        return cls(inputs, fields)

    @classmethod
    def held_out(cls, info: ModelInfo, split: str) -> Self:
        """Return a run's stored dev or test rows, if they are a fair sample that it has not seen.

        There are none after --refit, for out-of-fold predictions, or if `select` chose the rows.
        """
        run = info.run
        if not run or run.refit or split not in run.splits or run.settings.get("keep_overlap"):
            return cls([], [])
        findings = {finding.kind for finding in run.findings}
        is_cut_from_chosen = (
            split == "dev" and run.splits[split].origin and "chosen_in_train" in findings
        )
        if is_cut_from_chosen or f"chosen_in_{split}" in findings:
            return cls([], [])
        # An export keeps no texts, but the model that it came from may still be there.
        if run.method == EXPORTED and run.started_from:
            original = run_in(Path(run.started_from))
            if original and original.splits == run.splits:
                info = replace(info, name=run.started_from)
        return cls.stored(info, f"{PREDICTIONS_FOLDER}/{split}.jsonl")

    def predicted_by(self, model: Model) -> Predicted:
        """Return the model's predictions, each with the row's gold answer and other fields."""
        records, top_logits = predicted(model, self.inputs)
        joined = [record | fields for record, fields in zip(records, self.fields, strict=True)]
        return Predicted(joined, top_logits)


def _raw_input(record: Record) -> Any:
    """Return the input of a stored prediction as it was given: a text, a pair or words."""
    if "text_pair" in record:
        return Pair(record["text"], record["text_pair"])
    if "tokens" in record and "gold_entities" not in record:
        return tuple(record["tokens"])
    return record["text"]
