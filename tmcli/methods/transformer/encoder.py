"""An encoder with its tokenizer and a task's adapter: from inputs to a row for each decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tmcli.engine.hf.encoders import Runner
from tmcli.engine.hf.loading import save_pretrained
from tmcli.engine.inference import infer
from tmcli.engine.sequences import Encoded
from tmcli.methods.transformer.adapters.base import Encoding, EncodingOptions
from tmcli.methods.transformer.tokenization import FastTokenizer


@dataclass(frozen=True)
class TextEncoder:
    runner: Runner
    tokenizer: Any
    adapter: Any
    """An `Adapter`. `encode` and `logits` need one for labels."""
    options: EncodingOptions
    logit_scale: float = 1.0
    """The factor by which calibration has multiplied the logits of the model's own head."""
    symbols: tuple[str, ...] = ()
    """The characters that were added to the tokenizer for this training."""
    pass_tokens: int | None = None
    """The most tokens whose activations training may keep at once, where the user set that."""

    def encode(self, inputs: Sequence[Any]) -> Encoding:
        return self.adapter.encode(inputs, FastTokenizer.of(self.tokenizer), self.options)

    def logits(self, encoding: Encoding) -> list[np.ndarray]:
        """For each input, (decisions, labels)."""
        rows = self.read(encoding.sequences, self.adapter.logits, "Predicting")
        return self.adapter.decisions(rows, encoding.positions, self.options, self.logit_scale)

    def read(
        self,
        sequences: list[Encoded],
        function: Callable[[Runner, Sequence[Encoded]], Tensor],
        title: str,
        dtype: type = np.float32,
    ) -> np.ndarray:
        """What `function` gives for each pick, in order."""
        ends = np.cumsum([len(sequence.positions) for sequence in sequences])

        def run(batch: list[Encoded]) -> Sequence[Tensor]:
            return function(self.runner, batch).cpu().split([len(item.positions) for item in batch])

        rows: np.ndarray = np.empty((0, 1), dtype)
        for index, output in infer(self.runner.model, sequences, run, title):
            if not len(rows):
                rows = np.empty((ends[-1], output.shape[1]), dtype)
            rows[ends[index] - len(output) : ends[index]] = output
        return rows

    def save(self, folder: Path) -> None:
        # The stock tokenizer then cuts a long text where training did.
        self.tokenizer.model_max_length = self.options.max_length
        if self.tokenizer.is_fast:
            self.tokenizer.backend_tokenizer.no_truncation()
        self.adapter.before_saving(self)
        save_pretrained(self.runner.model, self.tokenizer, folder)
