"""This module fine-tunes a transformer with its task head, and saves a `transformers` folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from tmcli.data.examples import Example
from tmcli.engine import loop
from tmcli.engine.batches import Batches, JoinedBatches
from tmcli.engine.fast.used_embeddings import only_reachable_rows
from tmcli.engine.hf.encoders import tokens_per_pass
from tmcli.engine.hf.layers import body_parameters, trainable_count
from tmcli.engine.hf.loading import Pretrained, set_dropout
from tmcli.engine.hf.sentence_encoders import EmbeddingSteps
from tmcli.engine.optimiser import decay_groups, schedule_named
from tmcli.engine.plan import Length, Plan
from tmcli.engine.precision import precision_of
from tmcli.methods.base import Fitted, Job, StoredModel
from tmcli.methods.transformer.embeddings.model import EncoderWithHead
from tmcli.methods.transformer.encoder import TextEncoder
from tmcli.methods.transformer.finetuning import defaults
from tmcli.methods.transformer.finetuning.auxiliary_tasks import (
    AuxiliaryHead,
    AuxiliaryMlm,
    joint_loss,
    training_batches,
)
from tmcli.methods.transformer.finetuning.bi_encoder import open_bi_encoder
from tmcli.methods.transformer.finetuning.freezing import (
    check_freezing,
    encoder_parameter_groups,
    with_frozen_layers,
)
from tmcli.methods.transformer.finetuning.hf_heads import open_with_head, output_layer
from tmcli.methods.transformer.finetuning.initial_head import (
    start_at_class_means,
    start_at_tag_frequencies,
)
from tmcli.methods.transformer.model import TorchTransformer
from tmcli.methods.transformer.setup import (
    estimate_seconds,
    open_pretrained,
    open_stored,
    with_expected_input,
)
from tmcli.methods.transformer.task_adapters import LOGIT_ADAPTERS, adapter_for, hf_model_class
from tmcli.methods.transformer.task_adapters.base import Adapter, SummedLoss, TrainingItem
from tmcli.progress import Stopwatch, in_split, log, summed_shares
from tmcli.runs.description import HF_HEAD, ModelDescription, describe_model
from tmcli.settings.method_options import FinetuneOptions
from tmcli.settings.methods import TransformerSettings
from tmcli.tasks.base import Record, Task, per_input
from tmcli.tasks.decision_rule import DecisionRule

# The learning rate warms up over this share of the training.
_WARM_UP = 0.1


class FinetunedModel(TorchTransformer):
    """A `FinetunedModel` is a `transformers` model whose head has been trained for the task."""

    def __init__(self, task: Task, decision_rule: DecisionRule, encoder: TextEncoder) -> None:
        self.task = task
        self.decision_rule = decision_rule
        self._encoder = encoder
        self._adapter = adapter_for(task)

    @property
    def encoder(self) -> TextEncoder:
        return self._encoder

    @property
    def logit_scale(self) -> float:
        return self.encoder.logit_scale

    def predict(self, inputs: Sequence[Any]) -> list[Any]:
        return self._adapter.predict(self.encoder, inputs, self.task, self.decision_rule)

    def predict_with_truncation(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Record]]:
        return self._adapter.predict_with_truncation(
            self.encoder, inputs, self.task, self.decision_rule
        )

    def logits(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        return LOGIT_ADAPTERS[self.task.input_shape].input_logits(self.encoder, inputs)

    def window_logits(self, texts: Sequence[Any]) -> list[np.ndarray]:
        adapter = LOGIT_ADAPTERS[self.task.input_shape]
        encoding = adapter.encoding(self.encoder, texts)
        rows = self.encoder.read(encoding.sequences, adapter.logits, "Predicting")
        return per_input(rows, encoding.counts)

    def describe(self) -> ModelDescription:
        return describe_model(
            self.task, self.decision_rule, "torch", HF_HEAD, **self.encoder.described()
        )

    def scale_logits(self, factor: float) -> None:
        for parameter in output_layer(self.encoder.runner.model).parameters():
            parameter.detach().mul_(factor)
        self._encoder = replace(self.encoder, logit_scale=self.logit_scale * factor)

    def save(self, folder: Path) -> None:
        self._adapter.before_saving(self.encoder)
        self.encoder.save(folder)


class Finetune:
    """The `finetune` method trains a pretrained transformer and its task head together.

    It supports LoRA, layer freezing, layer-wise learning rate decay and auxiliary tasks.
    """

    model_class = FinetunedModel
    takes_pair_encoding = True
    """If true, the model's `pair_encoding` is added to the hyperparameters saved for retraining.

    That setting says whether the two texts of a pair are encoded jointly or separately.
    Distillation turns this off, because its command has no --pair-encoding option.
    """

    learns_from_labels_alone = True
    """If true, the defaults change when the labels are scarce.

    Distillation turns this off, because its student also learns from a teacher.
    """

    def __init__(self, job: Job[TransformerSettings]) -> None:
        self.job = job
        settings = job.settings
        pretrained, self.resolved = open_pretrained(job)
        self._kept_labels: list[str] = []
        self.model, self.adapter = self.open_model(pretrained)
        if extra_examples := self.extra_examples():
            self.job = job = replace(job, train=[*job.train, *extra_examples])
        self.encoder = self.model.encoder
        self.network = self.encoder.runner.model
        check_freezing(self.network, settings)
        self.training_items, input_count = self.main_training_items()
        self.summed_loss = self.objective()
        self._has_scored = False
        example_count = len(self.training_items) if settings.context == "sentence" else input_count
        batch_size = settings.batch_size or defaults.batch_size(example_count)
        self.batches = training_batches(
            self.encoder, self.training_items, example_count, batch_size, settings.seed
        )
        per_epoch = self.batches.per_epoch
        self._is_scarce = self.learns_from_labels_alone and defaults.has_scarce_labels(job)
        if self._is_scarce:
            tokens = sum(map(len, self.training_items))
            default_steps = defaults.steps_with_scarce_labels(job, per_epoch, tokens)
        else:
            default_steps = defaults.steps(example_count, per_epoch)
        self.length = Length.of(settings, per_epoch, default_steps)
        self.target_count = sum(len(item.targets) for item in self.training_items)
        self.auxiliary_heads = [
            AuxiliaryHead(task, self.encoder, objective, batch_size)
            for objective, task in enumerate(job.also, start=1)
        ]
        self.all_modules = nn.ModuleList(
            [*self.model.networks(), *(task.head for task in self.auxiliary_heads)]
        )
        self.mlm: AuxiliaryMlm | None = None
        if settings.aux_mlm:
            self.mlm = AuxiliaryMlm(
                pretrained, self.encoder, self.batches, len(job.also) + 1, settings.seed
            )
            self.all_modules.append(self.mlm.head)
        if settings.dropout is not None:
            set_dropout(self.all_modules, settings.dropout)
        learning_rate = defaults.learning_rate(self.network, self.target_count, self._is_scarce)
        self.resolved |= {
            "precision": precision_of(self.encoder.runner.model),
            "max_length": self.encoder.options.max_length,
            "batch_size": batch_size,
            "steps": self.length.steps,
            "lr": settings.lr or defaults.adjusted_for_lora(learning_rate, settings),
            "pass_tokens": settings.pass_tokens or tokens_per_pass(self.network),
        }
        self.facts: dict[str, Any] = {
            "path": self.encoder.runner.path,
            "kept_labels": self._kept_labels,
            "default_steps": default_steps,
        }
        log.info(
            f"Model    {self.resolved['model']}: {self.network.num_parameters() / 1e6:.1f} M "
            f"parameters, {self.encoder.runner.path} batches, on {self.resolved['device']} in "
            f"{self.resolved['precision']}"
        )

    def open_model(self, pretrained: Pretrained) -> tuple[TorchTransformer, Adapter]:
        """Load the model to train, and return it with the task adapter that computes its loss."""
        job = self.job
        if self.uses_bi_encoder(pretrained):
            self.resolved["pair_encoding"] = "separate"
            return open_bi_encoder(pretrained, job)
        adapter = adapter_for(job.task)
        encoder, self._kept_labels = open_with_head(pretrained, job)
        if job.task.input_shape == "text" and job.task.spec.has_fixed_outputs:
            encoder = with_expected_input(encoder, EmbeddingSteps.of(pretrained))
            self.resolved["prefix"] = encoder.options.prefix
        default_options = {
            key: value
            for key, value in adapter.default_options(encoder, job).items()
            if getattr(encoder.options, key) is None
        }
        self.resolved |= default_options
        encoder = replace(encoder, options=replace(encoder.options, **default_options))
        return self.model_class(job.task, job.decision_rule, encoder), adapter

    def extra_examples(self) -> list[Example]:
        """Return the examples that the method adds to the training data: by default, none."""
        return []

    def start_head(self) -> None:
        """Set a new head's first weights from the training data, if labels are scarce."""
        if not self._is_scarce or self._kept_labels:
            return
        if self.job.task.input_shape == "text":
            start_at_class_means(self.encoder, self.job)
        elif self.job.task.input_shape == "words":
            start_at_tag_frequencies(self.encoder, self.job)

    def head_learning_rate(self, encoder_rate: float) -> float:
        """Return the learning rate of the head, given that of the encoder."""
        if self._is_scarce and self.job.task.spec.is_per_word:
            return defaults.fast_head_learning_rate(encoder_rate)
        return defaults.head_learning_rate(encoder_rate, self.target_count)

    def uses_bi_encoder(self, pretrained: Pretrained) -> bool:
        """Return whether the two texts of a pair are to be embedded separately."""
        return FinetuneOptions.of(self.job.settings).pair_encoding == "separate"

    def main_training_items(self) -> tuple[list[TrainingItem], int]:
        """Return the main task's tokenized training data, and its number of training examples."""
        with in_split("training"):
            return self.adapter.training_items(self.encoder, self.job), len(self.job.train)

    def objective(self) -> SummedLoss:
        """Return the loss function of the main (not auxiliary) task, which sums over a batch."""
        return self.adapter.loss(self.encoder, self.job)

    def expected_seconds(self, scored: Sequence[Any]) -> float:
        with self.trainable():
            plan = self.plan()
            training = loop.expected_seconds(plan)
        selection = [example.input for example in self.job.selection] * plan.checks
        return training + estimate_seconds(self.model.predict, [*scored, *selection])

    def fit(self, checkpoint: Path | None) -> Fitted:
        with Stopwatch() as starting:
            self.start_head()
        with self.trainable():
            state = loop.train(replace(self.plan(), checkpoint=checkpoint))
        parameters = nn.ModuleList(self.model.networks()).parameters()
        facts = state.summary() | self.facts | {"parameters": sum(map(torch.numel, parameters))}
        if self.auxiliary_heads:
            facts["also"] = [task.facts() for task in self.auxiliary_heads]
        chosen = state.chosen(self.batches.per_epoch) | {
            key: self.resolved[key] for key in ("lr", "batch_size")
        }
        if self.encoder.options.pair_encoding and self.takes_pair_encoding:
            chosen["pair_encoding"] = self.encoder.options.pair_encoding
        seconds = starting.seconds + state.seconds
        return Fitted(self.model, state.history, facts, chosen, state.best_extra, seconds)

    @contextmanager
    def trainable(self) -> Iterator[None]:
        """Apply layer freezing and LoRA to the network for the duration of a `with` block.

        To save work, the optimiser may also skip the embeddings of tokens that are absent from the
        training data, since those get no gradient.
        """
        with with_frozen_layers(self.network, self.job.settings), ExitStack() as stack:
            self.facts["trainable_parameters"] = trainable_count(self.all_modules)
            trains_embeddings = self.network.get_input_embeddings().weight.requires_grad
            # Masked language modelling sends gradients to every row of the embedding table.
            if trains_embeddings and self.encoder.runner.path == "packed" and not self.mlm:
                training_items = self.training_items + [
                    item for task in self.auxiliary_heads for item in task.training_items
                ]
                stack.enter_context(
                    only_reachable_rows(self.network, [item.sequence for item in training_items])
                )
            yield

    def plan(self) -> Plan:
        """Return the `Plan` that gives the training loop its batches, loss and learning rates."""
        settings = self.job.settings
        learning_rate = self.resolved["lr"]
        schedule = schedule_named(settings.schedule, _WARM_UP)
        body = set(body_parameters(self.network).values())
        heads = [parameter for parameter in self.all_modules.parameters() if parameter not in body]
        head_learning_rate = self.head_learning_rate(learning_rate)
        objectives: list[tuple[float, SummedLoss]] = [(1.0, self.summed_loss)]
        objectives += [(task.weight, task.summed_loss) for task in self.auxiliary_heads]
        sources: list[Batches] = [self.batches, *(task.batches for task in self.auxiliary_heads)]
        if self.mlm:
            objectives.append((settings.aux_weight, self.mlm.summed_loss))
            sources.append(self.mlm)
        return Plan(
            network=self.all_modules,
            loss=partial(joint_loss, objectives, self.network.device),
            batches=JoinedBatches(sources),
            groups=encoder_parameter_groups(self.network, settings, learning_rate, schedule)
            + decay_groups(self.all_modules, head_learning_rate, schedule, among=heads),
            length=self.length,
            seed=settings.seed,
            score=self._score if self.job.selection else None,
            watch=self.job.watch,
            pass_tokens=self.resolved["pass_tokens"],
            checkpoint_seconds=settings.checkpoint_seconds,
        )

    def _score(self) -> tuple[float, list[Any]]:
        """Return the current model's score and predictions on the validation set."""
        with in_split("validation"), summed_shares(warn=not self._has_scored):
            predictions = self.model.predict([example.input for example in self.job.selection])
        self._has_scored = True
        return self.job.selection_score(predictions), predictions

    @classmethod
    def load(cls, stored: StoredModel) -> TorchTransformer:
        if stored.description.head.kind != HF_HEAD:
            return EncoderWithHead.load(stored)
        task = stored.task
        rule = stored.decision_rule
        trusted = stored.settings.trust_remote_code
        pretrained = Pretrained.open(stored.folder, trusted, adapter_for(task).is_seq2seq)
        encoder, untrained = open_stored(pretrained, hf_model_class(task), stored)
        if untrained:
            raise ValueError(f"it has no trained weights for {', '.join(sorted(untrained))}")
        if task.spec.has_fixed_outputs and pretrained.config.num_labels != len(rule.outputs):
            raise ValueError("its head does not match its labels")
        return cls.model_class(
            task, rule, replace(encoder, logit_scale=stored.description.logit_scale)
        )
