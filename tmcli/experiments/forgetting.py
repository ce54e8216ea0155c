"""How much worse an encoder has become at what it did before it was fine-tuned."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch

from tmcli.data.dataset import Dataset
from tmcli.data.splits.sampling import draw
from tmcli.engine.hf.layers import body_parameters
from tmcli.engine.hf.loading import Pretrained
from tmcli.errors import InputError
from tmcli.inference.dev_texts import dev_sample
from tmcli.inference.load import ModelInfo
from tmcli.methods.base import Model
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.pretraining.masked_lm.model import MaskedModel
from tmcli.pretraining.masked_lm.passages import HeldPassages
from tmcli.runs.record import is_run, read_run
from tmcli.scoring.metrics import METRICS
from tmcli.settings.methods import FinetuneSettings
from tmcli.settings.model_options import LoadSettings
from tmcli.settings.tasks import TASKS

_MOST_EXAMPLES = 1000


class Forgetting:
    """The starting model's own head is scored on the encoder as it was, and as it has become."""

    def __init__(self, name: str, dataset: Dataset, settings: FinetuneSettings) -> None:
        loading = LoadSettings.on_same_device(settings)
        most = settings.eval_size or _MOST_EXAMPLES
        folder = Path(name).expanduser()
        if is_run(folder) and read_run(folder).task in TASKS:
            self._network, self._facts, self._score = _on_source_task(name, loading, most)
        else:
            self._network, self._facts, self._score = _on_masked_words(name, loading, most, dataset)
        self._before = self._score()

    @torch.no_grad()
    def measured(self, tuned: Model) -> dict[str, Any]:
        weights = body_parameters(cast(TorchTransformer, tuned).encoder.runner.model)
        for name, parameter in body_parameters(self._network).items():
            # Fine-tuning may have added symbols to the end of the table of embeddings.
            parameter.copy_(weights[name][: len(parameter)])
        before, after = self._before, self._score()
        worse = METRICS[self._facts["metric"]].oriented(before - after)
        return self._facts | {"before": before, "after": after, "worsened_by": worse}


_Probe = tuple[Any, dict[str, Any], Callable[[], float]]
"""A network, what it is scored on, and how to score it."""


def _on_source_task(name: str, loading: LoadSettings, most: int) -> _Probe:
    info = ModelInfo.find(name, loading.trust_remote_code)
    remedy = "--track-forgetting scores it on those. Give the whole run, or drop the option."
    sample = dev_sample(info, most, remedy)
    model = cast(TorchTransformer, info.model(loading))
    task, inputs, gold = model.task, sample.inputs, sample.gold
    if gold is None or info.run is None:
        raise InputError(f"{name} was refitted on its dev texts. {remedy}")

    def score() -> float:
        return task.score(gold, [*map(task.answer, model.predict(inputs))])[task.headline_metric]

    facts = {"metric": task.headline_metric, "on": f"dev of {info.run.data}", "n": len(inputs)}
    return model.encoder.runner.model, facts, score


def _on_masked_words(name: str, loading: LoadSettings, most: int, dataset: Dataset) -> _Probe:
    architectures = Pretrained.open(name, loading.trust_remote_code).config.architectures
    model, fresh = MaskedModel.load(name, loading, paired=False)
    if fresh:
        raise InputError(
            f"--track-forgetting has nothing to measure: {name} ({', '.join(architectures or [])}) "
            "is no run, and has no trained head for masked words. Give a --model that is one or "
            "has one, such as distilbert/distilbert-base-uncased."
        )
    split = "dev" if dataset.examples("dev") else "train"
    texts = [example.text for example in draw(dataset.examples(split), most, 0)]
    passages = HeldPassages(texts, model.tokenizer, model.max_length)
    facts = {"metric": "mlm_loss", "on": f"{split} text of {dataset.name}", "n": len(texts)}
    return model.model, facts, lambda: model.score(passages)["mlm_loss"]
