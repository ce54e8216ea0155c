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
from tmcli.methods.transformer.adapters import ADAPTERS
from tmcli.methods.transformer.adapters.base import EncodingOptions
from tmcli.methods.transformer.long_texts.window_pooling import (
    mean_of_windows,
    stored_logit_scale,
    unit_length,
)
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.progress import track
from tmcli.runs.processes import cores
from tmcli.runs.record import read_run
from tmcli.settings.groups import LoadSettings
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


class ExportedModel:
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
        logit_scale: float,
    ) -> None:
        """`logit_scale` is the factor by which calibration multiplied the original's logits."""
        self.logit_scale = logit_scale
        self.task, self.decision_rule, self.options, self.layout = (
            task,
            decision_rule,
            options,
            layout,
        )
        self.adapter: Any = ADAPTERS[task.name]
        try:
            backend = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        except Exception as error:  # `tokenizers` raises the bare class.
            raise ValueError(f"{TOKENIZER_FILE}: {error}") from error
        self.fast_tokenizer = FastTokenizer(backend, layout.filler)
        self.body = Graph(folder / (ENCODER_FILE if layout.frozen else MODEL_FILE))
        self.head = Graph(folder / HEAD_FILE) if layout.frozen else None
        self._threads = ThreadPoolExecutor(cores())

    @classmethod
    def load(
        cls, folder: str, task: Task, decision_rule: DecisionRule, settings: LoadSettings
    ) -> "ExportedModel":
        import_runtime()
        if settings.device not in ("auto", "cpu") or settings.precision != "auto":
            raise InputError("An export runs on the CPU as it is. Drop --device and --precision.")
        run = read_run(Path(folder))
        most = run.settings["max_length"]
        if (settings.max_length or 0) > most:
            raise InputError(
                f"--max-length is {settings.max_length}, but this export takes {most}. Lower it, "
                "or give it to `tmcli export`."
            )
        options = EncodingOptions.of(settings, settings.max_length or most)
        layout = ExportLayout(**(run.export or {})["layout"])
        return cls(Path(folder), task, decision_rule, options, layout, stored_logit_scale(folder))

    def predict_with_cuts(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self.predict(inputs), self.adapter.cuts(inputs, self.fast_tokenizer, self.options)

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self.task.decode(self.logits(inputs), self.decision_rule)

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        encoding = self.adapter.encode(inputs, self.fast_tokenizer, self.options)
        sequences, nothing = (
            encoding.sequences,
            np.empty((0, len(self.decision_rule.labels)), np.float32),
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
        counts = encoding.positions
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
        if self.options.window_pooling != "mean":
            return found, positions
        one_each = [1] * len(positions)
        if self.layout.pooling:
            return per_input(mean_of_windows(np.concatenate(found), positions), one_each), one_each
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
        if self.layout.pooling:
            rows = unit_length(rows)
        # The head was trained on features that were kept at half precision.
        return head({"features": rows.astype(np.float16).astype(np.float32)})
