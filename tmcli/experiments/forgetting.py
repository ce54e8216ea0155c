"""This module measures catastrophic forgetting: how much fine-tuning harms an earlier task."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch

from tmcli.data.dataset import Dataset
from tmcli.data.splits.sampling import stratified_sample
from tmcli.engine.hf.layers import body_parameters
from tmcli.engine.hf.loading import Pretrained
from tmcli.errors import InputError
from tmcli.inference.dev_texts import dev_sample
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Model
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.pretraining.masked_lm.model import MaskedModel
from tmcli.pretraining.masked_lm.passages import InMemoryPassages
from tmcli.runs.record import is_run, read_run
from tmcli.scoring.metrics import METRICS
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import TASKS

_DEFAULT_EVAL_SIZE = 1000


class Forgetting:
    """A `Forgetting` measures how much fine-tuning harms a model's score on its earlier task.

    The starting model, `name`, is scored with its own head, first on its own encoder and later on
    the fine-tuned one. If tmcli trained it on labelled data, the score is its main metric on its
    own dev texts. Otherwise the score is the masked language modelling loss on texts of `dataset`.
    """

    def __init__(self, name: str, dataset: Dataset, settings: FinetuneSettings) -> None:
        loading = LoadSettings.on_same_device(settings)
        max_examples = settings.eval_size or _DEFAULT_EVAL_SIZE
        folder = Path(name).expanduser()
        if is_run(folder) and read_run(folder).task in TASKS:
            self._probe = _source_task_probe(name, loading, max_examples)
        else:
            self._probe = _masked_lm_probe(name, loading, max_examples, dataset)
        self._score_before = self._probe.score()

    @torch.no_grad()
    def measure(self, tuned: Model) -> dict[str, Any]:
        """Return the scores on the earlier task `before` and `after` fine-tuning, in a dictionary.

        To get the second score, the encoder weights of `tuned` are copied into the starting model.
        """
        probe = self._probe
        weights = body_parameters(cast(TorchTransformer, tuned).encoder.runner.model)
        for name, parameter in body_parameters(probe.network).items():
            # Fine-tuning may have added tokens to the end of the embedding matrix.
            parameter.copy_(weights[name][: len(parameter)])
        before = self._score_before
        after = probe.score()
        worsened_by = METRICS[probe.facts["metric"]].oriented(before - after)
        return probe.facts | {"before": before, "after": after, "worsened_by": worsened_by}


class _Probe(NamedTuple):
    """A `_Probe` scores a model on the task that it had before fine-tuning, to measure forgetting.

    `score` evaluates `network` with its current weights. `facts` names the metric and the data.
    """

    network: Any
    facts: dict[str, Any]
    score: Callable[[], float]


def _source_task_probe(name: str, loading: LoadSettings, max_examples: int) -> _Probe:
    """Return a `_Probe` that scores the model `name` on its own task, to measure forgetting.

    tmcli must have trained the model. Up to `max_examples` of its saved dev texts are scored.
    """
    info = ModelInfo.find(name, loading.trust_remote_code)
    remedy = "--track-forgetting needs dev texts to score. Give the whole run, or drop the option."
    sample = dev_sample(info, max_examples, remedy)
    model = cast(TorchTransformer, info.model(loading))
    task = model.task
    gold = sample.gold
    if gold is None or info.run is None:
        raise InputError(f"{name} was refitted on its dev texts. {remedy}")

    def score() -> float:
        answers = [task.answer(prediction) for prediction in model.predict(sample.inputs)]
        return task.score(gold, answers)[task.headline_metric]

    facts = {
        "metric": task.headline_metric,
        "on": f"dev of {info.run.data}",
        "n": len(sample.inputs),
    }
    return _Probe(model.encoder.runner.model, facts, score)


def _masked_lm_probe(
    name: str, loading: LoadSettings, max_examples: int, dataset: Dataset
) -> _Probe:
    """Return a `_Probe` that measures forgetting by the masked language modelling loss.

    The model `name` is scored on up to `max_examples` dev texts, or train texts if there is no dev.
    """
    architectures = Pretrained.open(name, loading.trust_remote_code).config.architectures
    model, untrained_parameters = MaskedModel.load(name, loading, paired=False)
    if untrained_parameters:
        raise InputError(
            f"--track-forgetting has nothing to measure: {name} ({', '.join(architectures or [])}) "
            "is not a run, and has no trained head for masked language modelling. Give --model a "
            "run or a model with such a head, such as distilbert/distilbert-base-uncased."
        )
    split = "dev" if dataset.examples("dev") else "train"
    texts = [
        example.text for example in stratified_sample(dataset.examples(split), max_examples, 0)
    ]
    passages = InMemoryPassages(texts, model.tokenizer, model.max_length)
    facts = {"metric": "mlm_loss", "on": f"{split} text of {dataset.name}", "n": len(texts)}
    return _Probe(model.model, facts, lambda: model.score(passages)["mlm_loss"])
