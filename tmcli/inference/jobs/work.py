"""This module holds the work that `predict` and `embed` do on one block, here or on a worker.

Each kind of work is a small value that can be sent to a worker. The model is loaded on first use,
and the process keeps it for the job's next block.
"""

import io
import json
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tmcli.engine.fast.allocator import keep_freed_memory
from tmcli.inference.load import ModelInfo, Predictor
from tmcli.progress import warn_of_share
from tmcli.runs.description import EncoderDescription
from tmcli.settings.inference import EmbedSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.tasks import task_for

_MODEL_FILES = (".json", ".safetensors", ".bin", ".onnx")
# This holds the model of the latest job, by the job's `cache_key`.
_loaded: dict[str, Any] = {}


@dataclass(frozen=True)
class _ModelWork:
    """This base class loads a job's model once in each process."""

    cache_key: str = field(default_factory=secrets.token_hex, kw_only=True)

    def model(self) -> Any:
        """Return the job's model, loading it in place of any other if this process lacks it."""
        if self.cache_key not in _loaded:
            _loaded.clear()
            # Dask sets this for its workers, which then fault in every large tensor's pages anew.
            if "MALLOC_TRIM_THRESHOLD_" in os.environ:
                keep_freed_memory()
            _loaded[self.cache_key] = self.load()
        return _loaded[self.cache_key]

    def load(self) -> Any:
        raise NotImplementedError

    def release(self) -> None:
        """Free the model's memory in this process."""
        _loaded.pop(self.cache_key, None)


@dataclass(frozen=True)
class PredictWork(_ModelWork):
    """`PredictWork` turns a block of inputs into a JSON array of prediction records."""

    info: ModelInfo
    loading: LoadSettings
    top_k: int | None
    splits_at_spaces: bool

    @property
    def identity(self) -> str:
        """Return a string that changes with anything that changes the predictions."""
        return repr(
            [
                _model_fingerprint(self.info.name),
                self.info.task,
                self.loading,
                self._may_choose_bf16(),
                self.top_k,
                self.splits_at_spaces,
            ]
        )

    def _may_choose_bf16(self) -> bool:
        """Return whether the default precision can be bf16 for this model on this machine's CPU."""
        if self.info.description.runtime != "torch" or self.loading.precision != "auto":
            return False
        if self.info.is_torch_run_in_fp32:
            return False
        from tmcli.engine.precision import cpu_gains_from_bf16

        return cpu_gains_from_bf16()

    def load(self) -> Predictor:
        return Predictor(self.info, self.loading)

    def __call__(self, inputs: list[Any]) -> bytes:
        if self.splits_at_spaces:
            inputs = [raw.split() if isinstance(raw, str) else raw for raw in inputs]
        return json.dumps(self.model().predict(inputs, self.top_k)).encode()


@dataclass(frozen=True)
class EmbedWork(_ModelWork):
    """`EmbedWork` turns a block of texts into the bytes of a .npy file, with NaN for empty ones."""

    settings: EmbedSettings
    trained: EncoderDescription | None
    """For a classifier, this gives the defaults of --layers, --max-length and --long."""

    @property
    def identity(self) -> str:
        """Return a string that changes with anything that changes the embeddings."""
        settings = self.settings
        return repr(
            [
                _model_fingerprint(settings.model),
                LoadSettings.of(settings),
                settings.layers,
                settings.pooling,
            ]
        )

    def load(self) -> Any:
        from tmcli.engine.devices import with_fp32_on_cpu
        from tmcli.methods.transformer.embeddings.text_embedder import open_text_embedder

        # Users store these vectors, and compare them with ones from other machines and libraries.
        settings = with_fp32_on_cpu(self.settings)
        return open_text_embedder(settings.model, settings, self.trained)

    def __call__(self, inputs: list[Any]) -> bytes:
        texts = task_for("classification").prepare_all(inputs)
        is_empty = np.array([not text.strip() for text in texts])
        warn_of_share(int(is_empty.sum()), len(texts), "are empty, and get no vector.")
        vectors = self.model().text_embeddings(texts)
        vectors[is_empty] = np.nan
        file = io.BytesIO()
        np.save(file, vectors)
        return file.getvalue()


def _model_fingerprint(model: str) -> list[Any]:
    """Return the names, sizes and times of a model's files, or its commit if it is on the Hub."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        from tmcli.engine.hf.hub import revision_of

        return [model, revision_of(model)]
    files = sorted(path for path in folder.rglob("*") if path.suffix in _MODEL_FILES)
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
