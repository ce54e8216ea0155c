"""This module loads and saves `transformers` models, and turns failures into short messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from tmcli.engine.fast.architectures import family_of
from tmcli.engine.hf.hub import source_of
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.runs.integrity import check_if_run
from tmcli.runs.record import is_run, is_unfinished, read_run
from tmcli.settings.tasks import VOCABULARY

ENCODER_FOLDER = "encoder"
_DEFAULT_MAX_LENGTH = 512


@dataclass(frozen=True)
class Pretrained:
    """A `Pretrained` holds a model's configuration and tokenizer, but not yet its weights."""

    name: str
    """This is the model's path or Hub name, as the user gave it."""
    source: str
    """This is the folder or Hub name from which `transformers` loads the model."""
    config: Any
    tokenizer: Any
    trusted: bool
    """This says whether custom code that comes with the model may run (`--trust-remote-code`)."""

    @classmethod
    def open(
        cls, name: str, trusted: bool = False, is_seq2seq: bool | None = False
    ) -> "Pretrained":
        """Load the configuration and tokenizer of the model in a local folder or on the Hub.

        If `is_seq2seq` is True, the model must be an encoder-decoder, and if it is False, the model
        must not be one. None accepts either kind.
        """
        source = _locate(name)
        with explain_load_errors(name):
            config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=trusted)
        if config.is_encoder_decoder and is_seq2seq is False:
            raise InputError(
                f"{name} is an encoder-decoder, which is for text-to-text. Give an encoder, such "
                "as a BERT."
            )
        if is_seq2seq and not config.is_encoder_decoder:
            raise InputError(f"{name} cannot generate text. Give an encoder-decoder, such as a T5.")
        if getattr(config, "auto_map", None) and not trusted:
            log.warning(f"{name} comes with code, which is not run without --trust-remote-code.")
        # Only an encoder needs each token's character offsets, which a fast tokenizer gives.
        tokenizer = load_tokenizer(source, trusted, must_be_fast=not config.is_encoder_decoder)
        return cls(name, source, config, tokenizer, trusted)

    def weights(self, model_class: Any, device: torch.device) -> tuple[Any, set[str]]:
        """Load the weights into `model_class`, on the device and in evaluation mode.

        Return the model, and the names of the parameters that were newly initialised because the
        checkpoint lacks them or has them in another shape.
        """
        with explain_load_errors(self.source):
            model, report = model_class.from_pretrained(
                self.source,
                config=self.config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                trust_remote_code=self.trusted,
            )
        new_keys = set(report["missing_keys"]) | {entry[0] for entry in report["mismatched_keys"]}
        prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
        missing = sorted(key for key in new_keys if key.startswith(prefix) and "pooler" not in key)
        if missing:
            raise InputError(
                f"{self.source} lacks weights of its encoder ({listed(missing, 3)}). It is damaged "
                "or incomplete. Download it again, or give another model."
            )
        return model.to(device).eval(), new_keys

    def keep_layers(self, count: int) -> None:
        """Shorten the configuration, so that only the lowest `count` layers will be loaded."""
        depth = self.config.num_hidden_layers
        if count > depth:
            raise InputError(f"--keep-layers is {count}, but this model has {depth}. Lower it.")
        self.config.num_hidden_layers = count
        if getattr(self.config, "layer_types", None):
            self.config.layer_types = self.config.layer_types[:count]

    def max_length(self, wanted: int | None) -> int:
        """Return the maximum sequence length to use, in tokens.

        That is `wanted`, if it is given, or else the smaller of 512 and the model's own limit. A
        `wanted` length above the model's number of positions raises an error.
        """
        positions = getattr(self.config, "max_position_embeddings", -1)
        family = family_of(self.config)
        if self.config.model_type == "mpnet":
            # MPNet's positions start at 2, whatever its padding token is.
            positions -= 2
        elif family and family.positions_follow_padding:
            positions -= self.config.pad_token_id + 1
        if wanted and 0 < positions < wanted:
            raise InputError(
                f"--max-length is {wanted}, but this model takes {positions}. Lower it."
            )
        limit = self.tokenizer.model_max_length
        return wanted or min(limit, _DEFAULT_MAX_LENGTH, positions if positions > 0 else limit)


def load_tokenizer(name: str, trusted: bool = False, must_be_fast: bool = True) -> Any:
    """Load a model's tokenizer, and check that it has a vocabulary and a padding token."""
    with explain_load_errors(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            _locate(name), trust_remote_code=trusted
        )
    # With its files missing, a tokenizer loads all the same, holding only the special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(
            f"{name} has no vocabulary. Copy its tokenizer.json there, or give another."
        )
    if must_be_fast and not getattr(tokenizer, "is_fast", False):
        raise InputError(f"{name} has no fast tokenizer. Give a model with a tokenizer.json.")
    if tokenizer.pad_token_id is None:
        raise InputError(
            f"{name} has no padding token, so it is not an encoder. Give a BERT-like model."
        )
    return tokenizer


def save_pretrained(model: Any, tokenizer: Any, folder: Path) -> None:
    """Save a model and its tokenizer as an ordinary `transformers` folder."""
    _silence_transformers()
    try:
        model.save_pretrained(folder)
    except SafetensorError as error:
        raise OSError(f"{folder}: {error}") from error
    tokenizer.save_pretrained(folder)


def set_dropout(model: Any, rate: float) -> None:
    """Set every dropout rate in the model's modules, leaving its saved configuration unchanged.

    Many architectures keep a dropout rate as a plain number on a module, such as BART's
    `activation_dropout` or the `dropout` of T5's attention. Those are set too.
    """
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = rate
        for name, value in list(vars(module).items()):
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if is_number and ("dropout" in name or name == "drop_prob"):
                setattr(module, name, rate)
            # LayerDrop skips whole layers at a separate rate, which changes only to turn it off.
            elif is_number and name == "layerdrop" and not rate:
                setattr(module, name, 0.0)


def _silence_transformers() -> None:
    """Turn off the warnings and progress bars of `transformers`.

    They would bury tmcli's messages, which report what matters, such as a newly initialised head.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def _locate(name: str) -> str:
    """Return the folder or Hub name from which `transformers` should load the model `name`.

    For a model that tmcli trained, the files are first checked for damage, and the result is the
    folder or subfolder that holds the encoder.
    """
    source = source_of(name)
    folder = Path(source)
    check_if_run(folder)
    if is_run(folder) or is_unfinished(folder):
        run = read_run(folder)
        if run.task == VOCABULARY:
            return source
        if not (run.model and run.model.encoder.is_transformer):
            raise InputError(
                f"{name} is a run of {run.method}, with no transformer. Give another model."
            )
        if run.model.runtime == "onnx":
            raise InputError(f"{name} is an export. Give the run that it was made from.")
        return str(folder / (run.model.encoder.folder or ""))
    # Early releases of sentence-transformers saved the transformer in a subfolder.
    nested = folder / "0_Transformer"
    return str(nested) if nested.is_dir() else source


@contextmanager
def explain_load_errors(name: str) -> Iterator[None]:
    """Turn an error from loading the model `name` into an `InputError` that says what to do."""
    _silence_transformers()
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{name} needs Python code of its own, which could do anything on this machine. "
                "If you have read it or trust its authors, add --trust-remote-code."
            ) from error
        cause = " ".join(str(error).split("\n")[0].split())[:240]
        if Path(name).exists():
            remedy = "Give a complete `transformers` folder or run."
        else:
            cause = f"There is no such folder, and the Hub did not give it: {cause}"
            remedy = (
                "Check the path or the Hub name, and the connection. Offline, give a local folder."
            )
        raise InputError(f"The model {name} could not be loaded. {cause}\n{remedy}") from error
