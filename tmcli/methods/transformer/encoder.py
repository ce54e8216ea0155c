"""This module defines `TextEncoder`, which runs a transformer independently of any task.

Task-specific code lives in `task_adapters`. It calls the encoder, which never calls it.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tmcli.engine.batch_inference import infer
from tmcli.engine.fast.packed import PackedEncoder
from tmcli.engine.hf.encoders import Runner
from tmcli.engine.hf.hub import revision_of
from tmcli.engine.hf.loading import save_pretrained
from tmcli.engine.precision import precision_of
from tmcli.engine.sequences import Encoded
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.runs.description import TRANSFORMER


@dataclass(frozen=True)
class TextEncoder:
    """A `TextEncoder` holds a loaded transformer with its tokenizer and encoding options."""

    source: str
    """This is the folder or the Hub name from which the weights were loaded."""
    runner: Runner
    tokenizer: Any
    options: EncodingOptions
    logit_scale: float = 1.0
    """Calibration has multiplied the logits of the model's `transformers` head by this factor."""
    symbols: tuple[str, ...] = ()
    """These characters were added to the tokenizer's vocabulary before training."""
    pass_tokens: int | None = None
    """This is the user's limit, if any, on the tokens in one forward pass of training."""

    @property
    def fast_tokenizer(self) -> FastTokenizer:
        return FastTokenizer.of(self.tokenizer)

    def read(
        self,
        sequences: list[Encoded],
        function: Callable[[Runner, Sequence[Encoded]], Tensor],
        title: str,
        dtype: type = np.float32,
    ) -> np.ndarray:
        """Call `function` on batches of `sequences`, and return its outputs as one array.

        `function` receives a `Runner`, which runs the model's forward pass, and a batch. Each
        sequence's `positions` field lists the tokens whose outputs are wanted, and `function` must
        return one vector for each such token. These vectors become the array's rows, in the order
        of `sequences`. `title` labels the progress bar.
        """
        ends = np.cumsum([len(sequence.positions) for sequence in sequences])

        def run(batch: list[Encoded]) -> Sequence[Tensor]:
            return function(self.runner, batch).cpu().split([len(item.positions) for item in batch])

        rows: np.ndarray = np.empty((0, 1), dtype)
        # The code of an arbitrary `transformers` model may keep state between calls.
        is_thread_safe = isinstance(self.runner, PackedEncoder)
        for index, output in infer(self.runner.model, sequences, run, title, is_thread_safe):
            if not len(rows):
                rows = np.empty((ends[-1], output.shape[1]), dtype)
            rows[ends[index] - len(output) : ends[index]] = output
        return rows

    def described(self) -> dict[str, Any]:
        """Return the keyword arguments for `describe_model` that describe this encoder.

        They include the model's name or folder, its precision, and options such as `max_length`.
        """
        return asdict(self.options) | {
            "kind": TRANSFORMER,
            "weights": self.source,
            "added_symbols": len(self.symbols),
            "revision": revision_of(self.source),
            "precision": precision_of(self.runner.model),
        }

    def save(self, folder: Path) -> None:
        """Save the model and its tokenizer as an ordinary `transformers` folder."""
        # In `transformers`, the saved tokenizer then truncates at the length used in training.
        self.tokenizer.model_max_length = self.options.max_length
        if self.tokenizer.is_fast:
            self.tokenizer.backend_tokenizer.no_truncation()
        save_pretrained(self.runner.model, self.tokenizer, folder)
