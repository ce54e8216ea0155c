"""A transformer with its tokenizer. It knows no task: an adapter calls it, never the reverse."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tmcli.engine.devices import in_bf16
from tmcli.engine.hf.encoders import Runner
from tmcli.engine.hf.hub import revision_of
from tmcli.engine.hf.loading import save_pretrained
from tmcli.engine.inference import infer
from tmcli.engine.sequences import Encoded
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.tokenization import FastTokenizer
from tmcli.runs.description import TRANSFORMER


@dataclass(frozen=True)
class TextEncoder:
    source: str
    """This is the folder or the Hub name that its weights came from."""
    runner: Runner
    tokenizer: Any
    options: EncodingOptions
    logit_scale: float = 1.0
    """The factor by which calibration has multiplied the logits of the model's own head."""
    symbols: tuple[str, ...] = ()
    """The characters that were added to the tokenizer for this training."""
    pass_tokens: int | None = None
    """The most tokens whose activations training may keep at once, where the user set that."""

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

    def described(self) -> dict[str, Any]:
        """Return what a model's description says of this encoder, for `describe_model`."""
        return asdict(self.options) | {
            "kind": TRANSFORMER,
            "weights": self.source,
            "revision": revision_of(self.source),
            "precision": "bf16" if in_bf16() else "fp32",
        }

    def save(self, folder: Path) -> None:
        # The stock tokenizer then cuts a long text where training did.
        self.tokenizer.model_max_length = self.options.max_length
        if self.tokenizer.is_fast:
            self.tokenizer.backend_tokenizer.no_truncation()
        save_pretrained(self.runner.model, self.tokenizer, folder)
