"""An encoder with its tokenizer and a task's adapter: from inputs to a row for each decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tmcli.engine.encoders import Encoder, infer
from tmcli.engine.pretrained import save_pretrained
from tmcli.engine.sequences import Encoded
from tmcli.methods.transformer.adapters import Adapter
from tmcli.settings.groups import Long


@dataclass(frozen=True)
class Reader:
    encoder: Encoder
    tokenizer: Any
    adapter: Adapter
    max_length: int
    long: Long

    def encode(self, inputs: Sequence[Any]) -> list[list[Encoded]]:
        return self.adapter.encode(inputs, self.tokenizer, self.max_length, self.long)

    def read(
        self,
        encoded: list[list[Encoded]],
        function: Callable[[Encoder, Sequence[Encoded]], Tensor],
        title: str,
        dtype: type = np.float32,
    ) -> tuple[np.ndarray, list[int]]:
        """What `function` gives for all decisions in input order, and how many each input has."""
        sequences = [sequence for windows in encoded for sequence in windows]
        ends = np.cumsum([len(sequence.picks) for sequence in sequences])

        def run(batch: list[Encoded]) -> Sequence[Tensor]:
            return function(self.encoder, batch).cpu().split([len(item.picks) for item in batch])

        rows: np.ndarray = np.empty((0, 1), dtype)
        for index, output in infer(self.encoder.model, sequences, run, title):
            if not len(rows):
                rows = np.empty((ends[-1], output.shape[1]), dtype)
            rows[ends[index] - len(output) : ends[index]] = output
        picks = [sum(len(window.picks) for window in windows) for windows in encoded]
        return self.adapter.decisions(rows, picks)

    def save(self, folder: Path) -> None:
        # The stock tokenizer then cuts a long text where training did.
        self.tokenizer.model_max_length = self.max_length
        self.tokenizer.backend_tokenizer.no_truncation()
        save_pretrained(self.encoder.model, self.tokenizer, folder)
