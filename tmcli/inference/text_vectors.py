"""This module gives each text a vector of unit length, so that similar texts lie close together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tmcli.data.text.tokenization import terms
from tmcli.data.text.unicode_forms import composed
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Model
from tmcli.settings.fields import Settings

Embed = Callable[[Sequence[Any]], np.ndarray]
"""An `Embed` function takes inputs as a user gives them, and returns a row for each."""
_LSA_DIMENSIONS = 128
_MOST_TERMS = 50_000


def plain_text(raw: Any) -> str:
    """Return a text, a list of words or a pair of texts as one string."""
    return composed(raw if isinstance(raw, str) else " ".join(raw))


def lsa_vectors(inputs: Sequence[Any]) -> np.ndarray:
    """Return vectors from the texts' own words, by latent semantic analysis of their TF-IDF.

    The vectors of two calls cannot be compared.
    """
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    # The empty term is in every text, so that one without words has a vector too.
    vectorizer = TfidfVectorizer(
        analyzer=lambda raw: ["", *terms(plain_text(raw))],
        sublinear_tf=True,
        max_features=_MOST_TERMS,
        dtype=np.float32,
    )
    matrix = vectorizer.fit_transform(inputs)
    if min(matrix.shape) <= _LSA_DIMENSIONS:
        return matrix.toarray()
    return normalize(TruncatedSVD(_LSA_DIMENSIONS, random_state=0).fit_transform(matrix))


def pretrained_embed(name: str, settings: Settings) -> Embed:
    """Return a function that embeds texts with a pretrained encoder, through the shared cache."""
    from tmcli.methods.transformer.embeddings.text_embedder import open_text_embedder

    cache = open_text_embedder(name, settings)
    return lambda inputs: cache.text_embeddings([plain_text(raw) for raw in inputs])


def share_cache(info: ModelInfo, model: Model) -> None:
    """Let a model with a frozen text encoder read and write the shared cache of embeddings.

    A fine-tuned encoder changes with each training, so its embeddings are not worth keeping.
    """
    if not (info.run and info.is_transformer) or info.is_exported:
        return
    from tmcli.methods.transformer.embeddings.model import EncoderWithHead
    from tmcli.methods.transformer.embeddings.store import EmbeddingStore

    is_frozen = info.run.method in ("frozen", "zeroshot")
    if is_frozen and isinstance(model, EncoderWithHead) and model.cache.extractor.pooling:
        model.cache = replace(model.cache, store=EmbeddingStore.shared())


def model_embed(info: ModelInfo, model: Model) -> Embed | None:
    """Return a function that embeds texts with the model's own transformer, or None if it has none.

    That also gives None for a tagger, a model of pairs and an ONNX export.
    """
    if not info.is_transformer or info.is_exported or model.task.input_shape != "text":
        return None
    from tmcli.methods.transformer.embeddings.cache import FeatureCache
    from tmcli.methods.transformer.embeddings.features import EncoderFeatures
    from tmcli.methods.transformer.embeddings.model import EncoderWithHead
    from tmcli.methods.transformer.model import TorchTransformer
    from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS

    if isinstance(model, EncoderWithHead) and model.cache.extractor.pooling:
        cache = model.cache
    else:
        encoder = cast(TorchTransformer, model).encoder
        cache = FeatureCache(
            encoder, EncoderFeatures.chosen(encoder, LOGIT_ADAPTERS["text"], None, None)
        )
    return lambda inputs: cache.text_embeddings(model.task.prepare_all(inputs))
