"""This module fine-tunes a transformer for regression.

In memory, the model's head outputs z-scores, which are converted to the target's unit in 64-bit
floats. The head's lower precision would round off large targets such as timestamps. The saved head
outputs the target's unit directly, so that `transformers` can use it without tmcli.
"""

from dataclasses import replace
from pathlib import Path

import torch
from transformers import AutoModel

from tmcli.data.splits.sampling import stratified_sample
from tmcli.engine.hf.loading import Pretrained
from tmcli.methods.base import Fitted, Job, StoredModel
from tmcli.methods.transformer.embeddings.cache import FeatureCache
from tmcli.methods.transformer.embeddings.features import open_embedder
from tmcli.methods.transformer.finetuning.finetune import Finetune, FinetunedModel
from tmcli.methods.transformer.finetuning.hf_heads import output_layer
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.setup import open_encoder
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS
from tmcli.progress import summed_shares
from tmcli.scoring.regression import score_values
from tmcli.settings.method_options import FinetuneOptions
from tmcli.settings.methods import TransformerSettings
from tmcli.tasks.regression import TargetScaling

_PAIRS_TO_JUDGE = 400
# A cross-encoder needs thousands of pairs to learn what a sentence encoder's cosine already knows.
_ENOUGH_FOR_CROSS_ENCODER = 2000
_LEAST_CORRELATION = 0.7
_LEAST_CORRELATION_WITH_FEW_PAIRS = 0.4


class FinetunedRegressor(FinetunedModel):
    """A `FinetunedRegressor` is a transformer that has been fine-tuned for regression.

    Its head outputs z-scores in memory. When saved, the head is rescaled to output values in the
    target's own unit, such as dollars.
    """

    decision_rule: TargetScaling

    def save(self, folder: Path) -> None:
        layer = output_layer(self.encoder.runner.model)
        trained = {name: weights.clone() for name, weights in layer.state_dict().items()}
        layer.weight.detach().mul_(self.decision_rule.std)
        layer.bias.detach().mul_(self.decision_rule.std).add_(self.decision_rule.mean)
        try:
            super().save(folder)
        finally:
            layer.load_state_dict(trained)

    def standardise_head(self) -> None:
        """Rescale a head that was just loaded, from the target's own unit to z-scores."""
        rule = self.decision_rule
        layer = output_layer(self.encoder.runner.model)
        layer.weight.detach().div_(rule.std)
        layer.bias.detach().sub_(torch.tensor(rule.mean, dtype=layer.bias.dtype)).div_(rule.std)

    def move_bias_to_rule(self) -> None:
        """Move the head's bias into `decision_rule.mean`, leaving the predictions unchanged.

        A prediction is `mean + std * output`, where `output` comes from the head. The saved head
        holds the mean and the bias as one 32-bit sum, so a small bias would be lost beside a mean
        such as 1e9. `decision_rule.mean` has 64 bits, which is enough for both.
        """
        rule = self.decision_rule
        bias = output_layer(self.encoder.runner.model).bias.detach()
        self.decision_rule = replace(rule, mean=rule.mean + rule.std * float(bias))
        bias.zero_()


class FinetuneRegression(Finetune):
    """This is the `finetune` method for regression.

    The two texts of a pair are read either together (a cross-encoder) or separately (a bi-encoder).
    """

    model_class = FinetunedRegressor

    def uses_bi_encoder(self, pretrained: Pretrained) -> bool:
        if asked := FinetuneOptions.of(self.job.settings).pair_encoding:
            return asked == "separate"
        return self.job.task.input_shape == "pair" and _suits_bi_encoder(pretrained, self.job)

    def fit(self, checkpoint: Path | None) -> Fitted:
        fitted = super().fit(checkpoint)
        # A bi-encoder has a separate head, which stays standardised on disk too.
        if isinstance(fitted.model, FinetunedRegressor):
            fitted.model.move_bias_to_rule()
        return fitted

    @classmethod
    def load(cls, stored: StoredModel) -> TorchTransformer:
        model = super().load(stored)
        if isinstance(model, FinetunedRegressor):
            model.standardise_head()
        return model


def _suits_bi_encoder(pretrained: Pretrained, job: Job[TransformerSettings]) -> bool:
    """Return whether a regression task on text pairs should use a bi-encoder, not a cross-encoder.

    It should if the cosine similarity of the pretrained encoder's embeddings already correlates
    well with the targets. A cross-encoder would have to learn that correlation from scratch.
    """
    encoder, _ = open_encoder(pretrained, AutoModel, job.settings)
    cache = FeatureCache(*open_embedder(encoder, pretrained, LOGIT_ADAPTERS["text"], job.settings))
    sample = stratified_sample(job.train, _PAIRS_TO_JUDGE, job.settings.seed)
    with summed_shares(warn=False):
        embeddings = cache.text_embeddings([text for pair in sample for text in pair.input])
    cosines = (embeddings[0::2] * embeddings[1::2]).sum(axis=1)
    gold = [job.task.gold(example) for example in sample]
    correlation = abs(score_values(gold, cosines.tolist())["spearman"])
    if len(job.train) < _ENOUGH_FOR_CROSS_ENCODER:
        return correlation >= _LEAST_CORRELATION_WITH_FEW_PAIRS
    return correlation >= _LEAST_CORRELATION
