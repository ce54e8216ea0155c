"""This module runs an exported model with `onnxruntime`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError
from tmcli.inference.onnx.runtime import import_runtime
from tmcli.methods.base import StoredModel
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.model import TransformerModel
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.progress import track
from tmcli.runs.description import ModelDescription
from tmcli.runs.processes import cores
from tmcli.runs.record import read_run
from tmcli.tasks.base import Record, Task, per_input
from tmcli.tasks.decision_rule import DecisionRule

MODEL_FILE = "model.onnx"
ENCODER_FILE = "encoder.onnx"
HEAD_FILE = "head.onnx"
DENSE_GRAPH_FILE = "dense.onnx"
TOKENIZER_FILE = "tokenizer.json"
_SEQUENCES_AT_ONCE = 256
_LOG_FATAL_ERRORS_ONLY = 4
_POOLINGS: dict[str, Any] = {"mean": np.mean, "max": np.max, "cls": lambda rows, axis: rows[0]}


def graph_inputs(sequence: Encoded, with_segments: bool = True) -> dict[str, np.ndarray]:
    """Return the ONNX inputs of one sequence by name, each an array of shape (1, tokens).

    They are `input_ids`, `attention_mask` and, if `with_segments` is true, `token_type_ids`.
    """
    ids = sequence.ids[None].astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    if with_segments:
        inputs["token_type_ids"] = sequence.segment_ids()[None].astype(np.int64)
    return inputs


class Graph:
    """A `Graph` runs one ONNX file on a single CPU thread, and returns the file's first output."""

    def __init__(self, path: Path) -> None:
        onnxruntime = import_runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_FATAL_ERRORS_ONLY
        # The runtime would otherwise plan and keep a memory layout for each sequence length.
        options.enable_mem_pattern = False
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # The errors of `onnxruntime` have no common base class.
            raise ValueError(f"{path.name}: {error}") from error
        self._input_names = [node.name for node in self._session.get_inputs()]

    def __call__(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self._session.run(None, {name: inputs[name] for name in self._input_names})[0]


@dataclass(frozen=True)
class ExportLayout:
    """An `ExportLayout` holds the settings that are needed to run a model's exported ONNX files.

    It is stored under the key `export` in the exported model's `run.json`.
    """

    filler: int
    """This token id stands in for a word for which the tokenizer gives no tokens."""
    frozen: bool
    """This is true if the export is a frozen encoder and a head, in two separate graphs."""
    pooling: str | None
    """This says how a frozen encoder's token states are pooled for the head: mean, max or cls."""


class ExportedModel(TransformerModel):
    """An `ExportedModel` predicts with the ONNX graphs that `tmcli export` wrote.

    Sequences run in parallel on one thread per core, and are never batched. This avoids padding. It
    also keeps an int8 model's prediction independent of other texts, because the scale for
    quantising activations is computed over a whole batch.
    """

    def __init__(
        self,
        folder: Path,
        task: Task,
        decision_rule: DecisionRule,
        options: EncodingOptions,
        layout: ExportLayout,
        description: ModelDescription,
    ) -> None:
        self._description = description
        self.task = task
        self.decision_rule = decision_rule
        self.layout = layout
        self._options = options
        self.adapter = LOGIT_ADAPTERS[task.input_shape]
        try:
            backend = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        except Exception as error:  # `tokenizers` raises a plain `Exception`.
            raise ValueError(f"{TOKENIZER_FILE}: {error}") from error
        self._fast_tokenizer = FastTokenizer(backend, layout.filler)
        self.body = Graph(folder / (ENCODER_FILE if layout.frozen else MODEL_FILE))
        self.head = Graph(folder / HEAD_FILE) if layout.frozen else None
        self.dense = Graph(folder / DENSE_GRAPH_FILE) if description.encoder.dense else None
        self._threads = ThreadPoolExecutor(cores())

    @property
    def fast_tokenizer(self) -> FastTokenizer:
        return self._fast_tokenizer

    @property
    def options(self) -> EncodingOptions:
        return self._options

    @property
    def logit_scale(self) -> float:
        return self._description.logit_scale

    def describe(self) -> ModelDescription:
        return self._description

    def scale_logits(self, factor: float) -> None:
        raise TypeError("The weights of an ONNX graph cannot be changed.")

    def save(self, folder: Path) -> None:
        raise TypeError("An ONNX graph is written by `tmcli export` alone.")

    @classmethod
    def load(cls, stored: StoredModel) -> "ExportedModel":
        import_runtime()
        folder, settings, description = Path(stored.folder), stored.settings, stored.description
        if settings.device not in ("auto", "cpu") or settings.precision != "auto":
            raise InputError(
                "An export always runs on the CPU, at the precision that it was exported with. "
                "Drop --device and --precision."
            )
        exported_length = description.encoder.max_length or 0
        if (settings.max_length or 0) > exported_length:
            raise InputError(
                f"--max-length is {settings.max_length}, but this export takes {exported_length}. "
                "Lower it, or give it to `tmcli export`."
            )
        max_length = settings.max_length or exported_length
        options = EncodingOptions.of(settings, max_length).as_described(description.encoder)
        layout = ExportLayout(**(read_run(folder).export or {})["layout"])
        return cls(folder, stored.task, stored.decision_rule, options, layout, description)

    def predict_with_truncation(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self.predict(inputs), self.adapter.truncation_flags(
            inputs, self.fast_tokenizer, self.options
        )

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decision_rule)

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        encoding = self.adapter.encode(inputs, self.fast_tokenizer, self.options)
        sequences = encoding.sequences
        no_logits = np.empty((0, len(self.decision_rule.outputs)), np.float32)
        outputs: list[np.ndarray] = []
        with track("Predicting") as show:
            for start in range(0, len(sequences), _SEQUENCES_AT_ONCE):
                chunk = sequences[start : start + _SEQUENCES_AT_ONCE]
                outputs += self._threads.map(self._run_body, chunk)
                show(len(outputs) / len(sequences), "")
        if not outputs:
            return [no_logits] * len(inputs)
        counts = encoding.counts
        if self.head is None:
            rows = np.concatenate(outputs)
        else:
            blocks, counts = self._head_inputs(outputs, counts)
            head_logits = [self._run_head(self.head, block) for block in blocks if len(block)]
            rows = np.concatenate([no_logits, *head_logits])
        return self.adapter.logits_per_input(rows, counts, self.options, self.logit_scale)

    def _head_inputs(
        self, outputs: list[np.ndarray], counts: list[int]
    ) -> tuple[list[np.ndarray], list[int]]:
        """Group a frozen encoder's outputs into feature matrices, one for each call of the head.

        `outputs` has an array for each sequence that the encoder read. For a tagger, `counts[i]` is
        the number of words in input `i`. For a classifier, it is the number of pieces (windows)
        that input `i` was cut into. Return the matrices, and the number of logit vectors that the
        head will produce for each input.
        """
        if not self.adapter.pools:
            return per_input(np.concatenate(outputs), counts), counts
        if self.layout.pooling:
            rows, row_counts = self.adapter.head_features(
                np.concatenate(outputs), counts, self.options
            )
            return list(rows[:, None]), row_counts
        if self.options.window_pooling != "mean":
            return outputs, counts
        # The head reads the tokens of all windows of a text as one sequence.
        window_lengths = per_input(np.array([len(output) for output in outputs]), counts)
        text_lengths = [lengths.sum() for lengths in window_lengths]
        return per_input(np.concatenate(outputs), text_lengths), [1] * len(counts)

    def _run_body(self, sequence: Encoded) -> np.ndarray:
        """Run the transformer on one sequence, and return a matrix of its outputs.

        The rows are hidden states if the model is a frozen encoder with a separate head, and logits
        otherwise. A tagger gets a row for each word, and a classifier usually gets a single row. A
        classifier whose head reads all the token states, such as a BiLSTM, gets a row for each
        token.
        """
        output = self.body(graph_inputs(sequence))
        if not self.adapter.pools:
            return output[0, sequence.positions]
        if self.layout.pooling:
            start = min(self._description.encoder.unpooled_tokens, len(sequence) - 1)
            pooled = _POOLINGS[self.layout.pooling](output[0, start:], axis=0)[None]
            return self.dense({"features": pooled}) if self.dense else pooled
        return output[0] if self.layout.frozen else output

    def _run_head(self, head: Graph, rows: np.ndarray) -> np.ndarray:
        """Return a head's logits for `rows`, a matrix of feature vectors from a frozen encoder."""
        # The head was trained on features that were stored at half precision.
        return head({"features": rows.astype(np.float16).astype(np.float32)})
