"""This module exports a transformer and its head as ONNX graphs, and quantises them to int8."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, cast

import onnx
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from tmcli.engine.bilstm import BiLstm
from tmcli.engine.hf.padded import concatenated_hidden_states, takes_segments
from tmcli.errors import InputError, listed
from tmcli.inference.onnx.model import (
    DENSE_GRAPH_FILE,
    ENCODER_FILE,
    HEAD_FILE,
    MODEL_FILE,
    TOKENIZER_FILE,
    ExportLayout,
    graph_inputs,
)
from tmcli.inference.onnx.runtime import import_runtime
from tmcli.methods.transformer.embeddings.heads import Head
from tmcli.methods.transformer.embeddings.model import EncoderWithHead
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.runs.description import HF_HEAD

_TRACED_LENGTH = 7
"""This is the number of feature vectors in the dummy input used to export a head to ONNX."""
_TRACED_INPUT = ("a a a", "a a a a")
"""This is the one dummy example on which an encoder is traced for ONNX, whatever its task.

A pair task reads the two strings as its two texts, and any other task reads them as one text.
"""
_MAX_ONNX_BYTES = 2**31
"""An ONNX file without external data cannot be larger than this."""
_BYTES_PER_PARAMETER = 4


class _TransformerGraph(nn.Module):
    """This class wraps a `transformers` model for export, so that it returns a single tensor.

    The tensor is the model's logits, or the concatenated hidden states of `layers` if any are
    given. `input_names` says which argument of the model each positional input is.
    """

    def __init__(self, model: Any, layers: Sequence[int], input_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.layers = layers
        self.input_names = input_names

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = dict(zip(self.input_names, tensors, strict=True))
        if not self.layers:
            return self.model(**inputs).logits
        return concatenated_hidden_states(self.model, self.layers, inputs)


class _HeadGraph(nn.Module):
    """This class wraps a frozen encoder's head for ONNX export, to run on one input at a time.

    It takes a tensor of shape (vectors, features), which holds the input's token vectors or its one
    pooled vector. Exporting the batched `Head` directly would give a graph that works for only one
    number of vectors.
    """

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, features: Tensor) -> Tensor:
        head = self.head
        rows = head.row_by_row(features)
        if head.lstm:
            rows = _onnx_lstm(head.lstm, rows)
            if head.pooling:
                pooled = {"mean": rows.mean(0), "max": rows.amax(0), "cls": rows[0]}
                rows = pooled[head.pooling][None]
        return head.logits(rows)


def _onnx_lstm(lstm: BiLstm, rows: Tensor) -> Tensor:
    """Apply a BiLSTM to one sequence as a single ONNX `LSTM` operator.

    `rows` has the shape (tokens, features), and the result (tokens, 2 * hidden size). Tracing
    torch's LSTM instead would make the number of tokens a constant of the graph.
    """

    def stacked(parameter: str) -> Tensor:
        # torch's gates are input, forget, cell, output; ONNX's are input, output, forget, cell.
        gates = (
            getattr(direction, f"{parameter}_l0").chunk(4) for direction in (lstm.ahead, lstm.back)
        )
        return torch.stack([torch.cat([i, o, f, c]) for i, f, c, o in gates])

    hidden_size = lstm.ahead.hidden_size
    bias = torch.cat([stacked("bias_ih"), stacked("bias_hh")], dim=1)
    states = torch.onnx.ops.symbolic(
        "LSTM",
        (rows[:, None], stacked("weight_ih"), stacked("weight_hh"), bias),
        {"direction": "bidirectional", "hidden_size": hidden_size},
        dtype=rows.dtype,
        shape=(rows.shape[0], 2, 1, hidden_size),
    )
    return states.flatten(1)


def write_graphs(model: TorchTransformer, folder: Path) -> ExportLayout:
    """Write a model's tokenizer and ONNX graphs into `folder`, and return their `ExportLayout`.

    A fine-tuned model becomes one graph. A frozen encoder, its Dense layers if it has any, and its
    head become one graph each.
    """
    encoder = model.encoder
    network = encoder.runner.model
    fast_tokenizer = encoder.fast_tokenizer
    adapter = LOGIT_ADAPTERS[model.task.input_shape]
    if _BYTES_PER_PARAMETER * network.num_parameters() >= _MAX_ONNX_BYTES:
        raise InputError(
            "This model is larger than the 2 GB that an ONNX file can hold. Make a smaller one "
            "with `tmcli distill` first."
        )
    fast_tokenizer.backend.save(str(folder / TOKENIZER_FILE), pretty=False)
    sequence = adapter.encoding(encoder, [model.task.prepare(_TRACED_INPUT)]).sequences[0]
    sample = graph_inputs(sequence, takes_segments(network, encoder.tokenizer))
    network.set_attn_implementation("eager")
    inputs = {name: torch.from_numpy(ids).repeat(2, 1) for name, ids in sample.items()}
    shapes = (tuple({0: "batch", 1: "pieces"} for _ in inputs),)
    if model.describe().head.kind == HF_HEAD:
        graph = _TransformerGraph(network, (), list(inputs))
        _export(graph, inputs, shapes, "logits", folder / MODEL_FILE)
        return ExportLayout(fast_tokenizer.filler, frozen=False, pooling=None)
    frozen = cast(EncoderWithHead, model)
    graph = _TransformerGraph(network, frozen.cache.extractor.layers, list(inputs))
    _export(graph, inputs, shapes, "states", folder / ENCODER_FILE)
    features = {"features": torch.zeros(_TRACED_LENGTH, len(frozen.head.centre))}
    _export(_HeadGraph(frozen.head), features, ({0: "rows"},), "logits", folder / HEAD_FILE)
    if dense := frozen.cache.extractor.dense:
        width = len(frozen.cache.extractor.layers) * network.config.hidden_size
        pooled = {"features": torch.zeros(_TRACED_LENGTH, width)}
        _export(dense, pooled, ({0: "rows"},), "embeddings", folder / DENSE_GRAPH_FILE)
    return ExportLayout(fast_tokenizer.filler, frozen=True, pooling=frozen.cache.extractor.pooling)


def quantise(folder: Path, layout: ExportLayout) -> None:
    """Quantise an exported encoder's weight matrices and embeddings to int8, in place.

    The quantisation is dynamic, with one scale for each output channel of a matrix.
    """
    path = folder / (ENCODER_FILE if layout.frozen else MODEL_FILE)
    import_runtime()
    from onnxruntime.quantization import QuantType, quantize_dynamic

    graph = onnx.load(path)
    # The quantiser infers the shapes again, and would reject the exporter's as contradictions.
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


def _export(
    network: nn.Module, inputs: dict[str, Tensor], dynamic_shapes: tuple, output: str, path: Path
) -> None:
    """Trace a module on sample inputs, and save it as an ONNX graph with one named output."""
    try:
        # Some versions of the exporter print notes, which would spoil the output of --json.
        with _quietly(), redirect_stdout(io.StringIO()):
            program: Any = torch.onnx.export(
                network.eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=[output],
                dynamic_shapes=dynamic_shapes,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = listed([" ".join(str(error.__cause__ or error).split())])
        raise InputError(
            f"torch cannot write this architecture as ONNX ({cause}). Serve the run as it is, or "
            "`tmcli distill` it into a BERT."
        ) from error
    # Each node carries a stack trace, which would reveal paths on the exporting machine.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the warnings and log messages of the ONNX exporter and quantiser.

    They concern those tools' internals. The export is checked against the original model anyway.
    """
    root = logging.getLogger()
    null_handler = logging.NullHandler()
    previous_level = root.manager.disable
    # With no root handler, the quantiser's first message would configure the caller's logging.
    root.addHandler(null_handler)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
        root.removeHandler(null_handler)
