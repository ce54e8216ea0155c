"""This module finds out how a pretrained model expects a text's embedding to be computed.

A sentence-transformers folder declares that in files which `transformers` ignores, so that library
reads them. tmcli then runs the same steps on its own faster path.
"""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from huggingface_hub import is_offline_mode
from torch import nn

from tmcli.engine.hf.dense_layers import WEIGHTLESS_LAYERS, Normalise, load_dense
from tmcli.engine.hf.hub import has_file, source_of
from tmcli.engine.hf.loading import Pretrained, explain_load_errors
from tmcli.runs.description import EncoderDescription
from tmcli.runs.record import description_of, is_run, read_run
from tmcli.settings.model_options import Pooling

# E5 models were trained with this prefix, but their files do not declare it. The "instruct" models
# take an instruction for the task instead.
_E5_NAME = re.compile(r"(^|[/_-])e5[-_](?!.*instruct)", re.IGNORECASE)
_E5_PREFIX = "query: "


@dataclass(frozen=True)
class EmbeddingSteps:
    """`EmbeddingSteps` says what is done before and after the transformer to embed a text.

    The defaults suit a model that declares nothing, such as a plain BERT.
    """

    prefix: str | None = None
    lowercases: bool = False
    max_length: int | None = None
    pooling: Pooling = "mean"
    unpooled_tokens: int = 0
    """Pooling skips this many tokens at the start, if the model leaves its prefix out."""
    dense: nn.Sequential | None = None
    unsupported: str | None = None
    """This names a step after the transformer that tmcli cannot run, if the model has one."""

    @classmethod
    def of(cls, pretrained: Pretrained) -> "EmbeddingSteps":
        """Return the steps of a sentence-transformers model, a tmcli run or a plain encoder."""
        folder = Path(source_of(pretrained.name))
        if is_run(folder):
            return cls.stored(description_of(read_run(folder), folder).encoder, folder)
        steps = cls()
        if has_file(source_of(pretrained.name), "modules.json"):
            steps = _declared_steps(pretrained)
        if steps.prefix is None and _is_e5(pretrained.name):
            return replace(steps, prefix=_E5_PREFIX)
        return steps

    @classmethod
    def stored(cls, encoder: EncoderDescription, folder: Path) -> "EmbeddingSteps":
        """Return the steps that the run in `folder` records in its description of the `encoder`."""
        return cls(
            prefix=encoder.prefix,
            lowercases=encoder.lowercases,
            pooling=encoder.pooling or "mean",
            unpooled_tokens=encoder.unpooled_tokens,
            dense=load_dense(folder / (encoder.folder or ""), encoder.dense),
        )


def _is_e5(name: str) -> bool:
    """Return whether a Hub name or a folder's path is that of an E5 model."""
    path = Path(name.partition("@")[0])
    # In the Hub's cache, the files lie in `models--OWNER--NAME/snapshots/COMMIT`.
    if path.parent.name == "snapshots":
        path = path.parent.parent
    return bool(_E5_NAME.search(path.name))


def _declared_steps(pretrained: Pretrained) -> EmbeddingSteps:
    """Load a model with sentence-transformers, and return the steps of its `encode` method."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    # The library's notes, such as that a default prompt is set, would bury tmcli's own messages.
    logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
    with explain_load_errors(pretrained.name):
        model = SentenceTransformer(
            source_of(pretrained.name),
            device="cpu",
            trust_remote_code=pretrained.trusted,
            local_files_only=is_offline_mode(),
        )
    transformer, *later = [module for module in model if not isinstance(module, modules.Dropout)]
    prefix = model.prompts.get(model.default_prompt_name or "") or None
    steps = EmbeddingSteps(prefix, bool(transformer.do_lower_case), model.max_seq_length)
    if not later:
        return steps
    pooling, *later = later
    if not isinstance(pooling, modules.Pooling):
        return replace(steps, unsupported=f"a {type(pooling).__name__} module")
    if pooling.pooling_mode not in ("mean", "max", "cls"):
        return replace(steps, unsupported=f"{pooling.pooling_mode} pooling")
    if prefix and not pooling.include_prompt:
        # The last token of an encoded prefix is the separator, which follows the text instead.
        steps = replace(steps, unpooled_tokens=len(pretrained.tokenizer(prefix)["input_ids"]) - 1)
    dense = nn.Sequential()
    for module in later:
        if isinstance(module, modules.Normalize):
            dense.append(Normalise())
        elif isinstance(module, modules.Dense) and _is_plain_dense(module):
            dense.extend([module.linear, module.activation_function])
        else:
            return replace(steps, unsupported=f"this kind of {type(module).__name__} module")
    # tmcli scales every embedding to unit length, so normalisation alone needs no layer.
    has_weights = any(isinstance(layer, nn.Linear) for layer in dense)
    return replace(
        steps,
        pooling=pooling.pooling_mode,
        dense=dense.float().requires_grad_(False) if has_weights else None,
    )


def _is_plain_dense(module: Any) -> bool:
    """Return whether a Dense module is only a linear layer followed by a known activation."""
    is_known = type(module.activation_function) in WEIGHTLESS_LAYERS.values()
    return is_known and not module.get_config_dict().get("use_residual")
