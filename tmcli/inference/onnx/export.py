"""Writing an encoder, and any head of ours, as ONNX."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import onnx
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from tmcli.engine.bilstm import BiLstm
from tmcli.engine.hf.padded import joined_states, takes_segments
from tmcli.errors import InputError, listed
from tmcli.inference.onnx.model import (
    ENCODER_FILE,
    HEAD_FILE,
    MODEL_FILE,
    TOKENIZER_FILE,
    ExportLayout,
    graph_inputs,
)
from tmcli.inference.onnx.runtime import import_runtime
from tmcli.methods.transformer.adapters import LOGIT_ADAPTERS
from tmcli.methods.transformer.frozen import FrozenModel
from tmcli.methods.transformer.frozen_heads import Head
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.runs.description import HF_HEAD

_TRACED_LENGTH = 7
_TRACED_INPUT = ("a a a", "a a a a")
"""It serves as a text, as words and as a pair."""
_MOST_BYTES = 2**31
"""Of one ONNX file."""


class _Body(nn.Module):
    """The stock model: its logits, or with `layers`, the states of those side by side."""

    def __init__(self, model: Any, layers: Sequence[int], names: list[str]) -> None:
        super().__init__()
        self.model, self.layers, self.names = model, layers, names

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = dict(zip(self.names, tensors, strict=True))
        if not self.layers:
            return self.model(**inputs).logits
        return joined_states(self.model, self.layers, inputs)


class _OneInput(nn.Module):
    """`Head` for the rows of one input, whose number is then no constant of the graph."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Tensor) -> Tensor:
        head, rows = self.head, self.head.row_by_row(features)
        if head.lstm:
            rows = _as_one_node(head.lstm, rows)
            if head.pooling:
                ways = {"mean": rows.mean(0), "max": rows.amax(0), "cls": rows[0]}
                rows = ways[head.pooling][None]
        return head.output(rows)


def _as_one_node(lstm: BiLstm, rows: Tensor) -> Tensor:
    """ONNX's own LSTM. Tracing torch's would fix the number of rows."""

    def stacked(kind: str) -> Tensor:
        # torch's gates are input, forget, cell, output; ONNX's are input, output, forget, cell.
        sides = (getattr(side, f"{kind}_l0").chunk(4) for side in (lstm.ahead, lstm.back))
        return torch.stack([torch.cat([i, o, f, c]) for i, f, c, o in sides])

    width, bias = lstm.ahead.hidden_size, torch.cat([stacked("bias_ih"), stacked("bias_hh")], dim=1)
    states = torch.onnx.ops.symbolic(
        "LSTM",
        (rows[:, None], stacked("weight_ih"), stacked("weight_hh"), bias),
        {"direction": "bidirectional", "hidden_size": width},
        dtype=rows.dtype,
        shape=(rows.shape[0], 2, 1, width),
    )
    return states.flatten(1)


def write_graphs(model: TorchTransformer, folder: Path) -> ExportLayout:
    encoder, adapter = model.encoder, LOGIT_ADAPTERS[model.task.input_shape]
    frozen = None if model.describe().head.kind == HF_HEAD else cast(FrozenModel, model)
    network, fast_tokenizer = encoder.runner.model, encoder.fast_tokenizer
    if 4 * network.num_parameters() >= _MOST_BYTES:
        raise InputError("This model is past the 2 GB of an ONNX file. `tmcli distill` it first.")
    fast_tokenizer.backend.save(str(folder / TOKENIZER_FILE), pretty=False)
    sequence = adapter.encoding(encoder, [model.task.prepare(_TRACED_INPUT)]).sequences[0]
    sample = graph_inputs(sequence, takes_segments(network, encoder.tokenizer))
    network.set_attn_implementation("eager")
    body = _Body(network, frozen.store.kind.layers if frozen else (), [*sample])
    inputs = {name: torch.from_numpy(ids).repeat(2, 1) for name, ids in sample.items()}
    path, output = (ENCODER_FILE, "states") if frozen else (MODEL_FILE, "logits")
    _write(body, inputs, (({0: "batch", 1: "pieces"},) * len(inputs),), output, folder / path)
    if frozen:
        features = {"features": torch.zeros(_TRACED_LENGTH, len(frozen.head.centre))}
        _write(_OneInput(frozen.head), features, ({0: "rows"},), "logits", folder / HEAD_FILE)
    return ExportLayout(
        fast_tokenizer.filler, frozen is not None, frozen.store.kind.pooling if frozen else None
    )


def quantise(folder: Path, layout: ExportLayout) -> None:
    """The encoder's matrices and embeddings, with a scale for each output of a matrix."""
    path = folder / (ENCODER_FILE if layout.frozen else MODEL_FILE)
    import_runtime()
    from onnxruntime.quantization import QuantType, quantize_dynamic

    graph = onnx.load(path)
    # The quantiser infers the shapes again, and takes the exporter's for contradictions.
    del graph.graph.value_info[:]
    with _quietly():
        quantize_dynamic(
            graph,
            path,
            ["MatMul", "Gather"],
            per_channel=True,
            # With all eight bits, sums overflow on x86 processors that lack VNNI.
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )


def _write(
    network: nn.Module, inputs: dict[str, Tensor], shapes: tuple, output: str, path: Path
) -> None:
    try:
        with _quietly():
            program: Any = torch.onnx.export(
                network.eval(),
                (*inputs.values(),),
                input_names=[*inputs],
                output_names=[output],
                dynamic_shapes=shapes,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = listed([" ".join(str(error.__cause__ or error).split())])
        raise InputError(
            f"torch cannot write this architecture as ONNX ({cause}). Serve the run as it is, or "
            "`tmcli distill` it into a BERT."
        ) from error
    # Each node carries a stack trace, with this machine's paths.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


@contextmanager
def _quietly() -> Iterator[None]:
    """The tools advise on their own insides. The check against the original is what counts."""
    root, silent = logging.getLogger(), logging.NullHandler()
    before = root.manager.disable
    # With no handler there, the quantiser's first message would configure the caller's logging.
    root.addHandler(silent)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        root.removeHandler(silent)
