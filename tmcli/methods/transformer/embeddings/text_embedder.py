"""This module loads a pretrained encoder that turns each text into one vector."""

from dataclasses import dataclass, replace

from transformers import AutoModel

from tmcli.engine.hf.loading import Pretrained
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import open_embedder
from tmcli.methods.transformer.embeddings.store import EmbeddingStore
from tmcli.methods.transformer.setup import WINDOW_TOKENS, open_encoder
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.runs.description import TRANSFORMER, EncoderDescription
from tmcli.settings.fields import Settings
from tmcli.settings.model_options import EncoderOptions, FeatureOptions, LoadSettings


@dataclass(frozen=True, kw_only=True)
class _EmbedderSettings(EncoderOptions, FeatureOptions):
    """These are the options that say how an encoder's hidden states become a text's vector."""


def open_text_embedder(
    name: str, settings: Settings, trained: EncoderDescription | None = None
) -> FeatureCache:
    """Load the encoder `name`, so that its embeddings go through the shared store.

    `trained` describes how a classifier used this encoder. It gives the defaults of --layers,
    --max-length and --long.
    """
    trained = trained or EncoderDescription(kind=TRANSFORMER)
    given = LoadSettings.of(settings)
    features = FeatureOptions.of(settings)
    pretrained = Pretrained.open(name, given.trust_remote_code)
    loading = replace(
        LoadSettings.on_same_device(settings),
        max_length=given.max_length or trained.max_length,
        long=given.long or trained.long,
        window_length=trained.window_length or WINDOW_TOKENS,
        prefix=given.prefix,
    )
    encoder, _ = open_encoder(pretrained, AutoModel, loading)
    layers = features.layers or ",".join(map(str, trained.layers or ()))
    asked = _EmbedderSettings(
        layers=layers or None, pooling=features.pooling, max_length=loading.max_length
    )
    encoder, extractor = open_embedder(encoder, pretrained, LOGIT_ADAPTERS["text"], asked)
    return FeatureCache(encoder, extractor, EmbeddingStore.shared())
