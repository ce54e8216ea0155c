"""An exported model, on `onnxruntime`."""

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
from tmcli.methods.transformer.adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.model import TransformerModel
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.progress import track
from tmcli.runs.description import ModelDescription
from tmcli.runs.processes import cores
from tmcli.runs.record import read_run
from tmcli.tasks.base import DecisionRule, Record, Task, per_input

MODEL_FILE, ENCODER_FILE, HEAD_FILE = "model.onnx", "encoder.onnx", "head.onnx"
TOKENIZER_FILE = "tokenizer.json"
_SEQUENCES_AT_ONCE = 256
_POOLINGS: dict[str, Any] = {"mean": np.mean, "max": np.max, "cls": lambda rows, axis: rows[0]}


def graph_inputs(sequence: Encoded, with_segments: bool = True) -> dict[str, np.ndarray]:
    ids, segments = sequence.ids[None].astype(np.int64), sequence.segment_ids()[None]
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return inputs | ({"token_type_ids": segments.astype(np.int64)} if with_segments else {})


class Graph:
    def __init__(self, path: Path) -> None:
        onnxruntime = import_runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # It would plan, and keep, a layout of memory for each length of text.
        options.enable_mem_pattern = False
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no base class of their own.
            raise ValueError(f"{path.name}: {error}") from error
        self._names = [one.name for one in self._session.get_inputs()]

    def __call__(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self._session.run(None, {name: inputs[name] for name in self._names})[0]


@dataclass(frozen=True)
class ExportLayout:
    """What `run.json` keeps under `export`, beside the graphs."""

    filler: int
    frozen: bool
    pooling: str | None
    """How a text's states become the one row that a frozen model's head reads."""


class ExportedModel(TransformerModel):
    """Each sequence runs alone, and as many at once as there are cores.

    So nothing is padded, and int8's ranges, which a batch would share, depend on no other text.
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
        except Exception as error:  # `tokenizers` raises the bare class.
            raise ValueError(f"{TOKENIZER_FILE}: {error}") from error
        self._fast_tokenizer = FastTokenizer(backend, layout.filler)
        self.body = Graph(folder / (ENCODER_FILE if layout.frozen else MODEL_FILE))
        self.head = Graph(folder / HEAD_FILE) if layout.frozen else None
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
            raise InputError("An export runs on the CPU as it is. Drop --device and --precision.")
        most = description.encoder.max_length or 0
        if (settings.max_length or 0) > most:
            raise InputError(
                f"--max-length is {settings.max_length}, but this export takes {most}. Lower it, "
                "or give it to `tmcli export`."
            )
        options = EncodingOptions.of(settings, settings.max_length or most).as_described(
            description.encoder
        )
        layout = ExportLayout(**(read_run(folder).export or {})["layout"])
        return cls(folder, stored.task, stored.decision_rule, options, layout, description)

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self.predict(inputs), self.adapter.cuts(inputs, self.fast_tokenizer, self.options)

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decision_rule)

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        encoding = self.adapter.encode(inputs, self.fast_tokenizer, self.options)
        sequences, nothing = (
            encoding.sequences,
            np.empty((0, len(self.decision_rule.outputs)), np.float32),
        )
        found: list[np.ndarray] = []
        with track("Predicting") as show:
            for start in range(0, len(sequences), _SEQUENCES_AT_ONCE):
                found += self._threads.map(
                    self._read, sequences[start : start + _SEQUENCES_AT_ONCE]
                )
                show(len(found) / len(sequences), "")
        if not found:
            return [nothing] * len(inputs)
        counts = encoding.counts
        if self.head is None:
            rows = np.concatenate(found)
        else:
            blocks, counts = self._head_inputs(found, counts)
            rows = np.concatenate(
                [nothing, *(self._decided(self.head, own) for own in blocks if len(own))]
            )
        return self.adapter.decisions(rows, counts, self.options, self.logit_scale)

    def _head_inputs(
        self, found: list[np.ndarray], positions: list[int]
    ) -> tuple[list[np.ndarray], list[int]]:
        """Return the blocks of rows that the head reads, and how many logits each input gets."""
        if not self.adapter.pools:
            return per_input(np.concatenate(found), positions), positions
        if self.layout.pooling:
            rows, counts = self.adapter.head_features(
                np.concatenate(found), positions, self.options
            )
            return list(rows[:, None]), counts
        if self.options.window_pooling != "mean":
            return found, positions
        one_each = [1] * len(positions)
        sizes = per_input(np.array([*map(len, found)]), positions)
        return per_input(np.concatenate(found), [own.sum() for own in sizes]), one_each

    def _read(self, sequence: Encoded) -> np.ndarray:
        """A row for each pick, or for each piece where a head reads them all."""
        output = self.body(graph_inputs(sequence))
        if not self.adapter.pools:
            return output[0, sequence.positions]
        if self.layout.pooling:
            return _POOLINGS[self.layout.pooling](output[0], axis=0)[None]
        return output[0] if self.layout.frozen else output

    def _decided(self, head: Graph, rows: np.ndarray) -> np.ndarray:
        # The head was trained on features that were kept at half precision.
        return head({"features": rows.astype(np.float16).astype(np.float32)})
