"""Time tmcli's fine-tuning against the `Trainer`, or against tmcli without an optimisation."""

from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.common import median_and_range
from benchmarks.speed import ablations, tmcli_side, transformers_side
from benchmarks.speed.interleaving import (
    MATRIX_FLOP,
    ROUNDS,
    WARM_UP_TURNS,
    Contender,
    Turn,
    matrix_product,
    print_speedups,
    race,
    sum_by_round,
)
from tmcli.engine.precision import in_bf16
from tmcli.methods.transformer.task_adapters import hf_model_class
from tmcli.methods.transformer.task_adapters.base import TrainingItem
from tmcli.tasks import task_for

# A GPU step is too short to time alone, because the host would never run ahead of the device.
STEPS_PER_TURN = 10 if torch.cuda.is_available() else 1
_ABLATION_TURNS = 15
_FASTEST_TRAINER = "the fastest Trainer"
# On a CPU with dropout, the default attention falls back to a slower form of eager attention.
_FASTEST_ATTENTION = "sdpa" if torch.cuda.is_available() else "eager"
_IGNORED_LABEL = -100


def compare(data: str, model: str, batch_size: int, ablate: bool) -> None:
    """Print how fast tmcli fine-tunes a model, relative to the default and the fastest `Trainer`.

    With `ablate`, the rivals are instead tmcli with one optimisation turned off at a time.
    """
    method = tmcli_side.finetuning(data, model)
    items = method.training_items
    task = method.job.task.name
    uses_bf16 = in_bf16(method.network)
    lengths = [len(item) for item in items]
    grouped = transformers_side.length_grouped_batches(lengths, batch_size, STEPS_PER_TURN)
    turns = _ABLATION_TURNS if ablate else transformers_side.BATCHES_PER_MEGABATCH
    shuffled = _reshuffled(grouped)[: turns * STEPS_PER_TURN]
    warm_up = shuffled[: WARM_UP_TURNS * STEPS_PER_TURN]

    def trainer(batches: list[list[int]], attention: str, bf16_on_cpu: bool = False) -> Contender:
        examples = [
            [_trainer_example(items[index], task) for index in batch] for batch in warm_up + batches
        ]
        num_labels = method.network.config.num_labels
        return partial(_run_trainer, model, task, num_labels, attention, bf16_on_cpu, examples)

    ours = partial(tmcli_side.finetune, data, model, warm_up + shuffled, STEPS_PER_TURN)
    if ablate:
        rivals = ablations.rivals(ablations.FINETUNING, ours)
    else:
        rivals = {
            "the default Trainer": trainer(shuffled, "sdpa"),
            _FASTEST_TRAINER: trainer(grouped, _FASTEST_ATTENTION),
        }
        if uses_bf16 and not torch.cuda.is_available():
            for attention in ("eager", "sdpa"):
                name = f"{_FASTEST_TRAINER} in bf16, with {attention} attention"
                rivals[name] = trainer(grouped, attention, bf16_on_cpu=True)
    contenders = {"tmcli": ours, "matrix": partial(matrix_product, uses_bf16)} | rivals
    results = race(contenders, WARM_UP_TURNS + turns, ["tmcli", *(rivals if ablate else ())])
    for name, result in results.items():
        batches = grouped if name.startswith(_FASTEST_TRAINER) else shuffled
        result.work = sum_by_round([sum(lengths[index] for index in batch) for batch in batches])
    print_speedups(results["tmcli"], {name: results[name] for name in rivals}, "tokens")

    peak = MATRIX_FLOP * turns / ROUNDS / results["matrix"].round_seconds
    flop = sum_by_round(
        [_necessary_flop([items[index] for index in batch], method.network) for batch in shuffled]
    )
    percent_of_peak = 100 * flop / results["tmcli"].round_seconds / peak
    print(f"  peak of a matrix product: {median_and_range(peak / 1e9, 0)} GFLOP/s")
    print(f"  necessary arithmetic: {median_and_range(percent_of_peak, 0)} % of that peak")


def _reshuffled(batches: list[list[int]]) -> list[list[int]]:
    """Deal the examples of these batches into random batches of the same size."""
    indices = np.random.default_rng(0).permutation(np.ravel(batches))
    return indices.reshape(len(batches), -1).tolist()


def _trainer_example(item: TrainingItem, task: str) -> dict[str, Any]:
    """Convert one of tmcli's training items to the dictionary that a `Trainer` collator takes."""
    input_ids = item.sequence.ids.tolist()
    if task != "tagging":
        return {"input_ids": input_ids, "labels": int(item.targets[0])}
    labels = np.full(len(item), _IGNORED_LABEL)
    labels[item.sequence.positions] = item.targets
    return {"input_ids": input_ids, "labels": labels.tolist()}


def _run_trainer(
    name: str,
    task: str,
    num_labels: int,
    attention: str,
    bf16_on_cpu: bool,
    batches: list[list[dict]],
    turn: Turn,
) -> None:
    model = hf_model_class(task_for(task)).from_pretrained(
        name, num_labels=num_labels, attn_implementation=attention
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    if task == "tagging":
        collator = transformers.DataCollatorForTokenClassification(tokenizer)
    else:
        collator = transformers.DataCollatorWithPadding(tokenizer)
    transformers_side.train(model, collator, batches, STEPS_PER_TURN, turn, bf16_on_cpu)


def _necessary_flop(items: list[TrainingItem], model: transformers.PreTrainedModel) -> int:
    """Return the floating-point operations that the weight matrices need for one training step.

    That is 6 × each matrix's size × the unpadded tokens that pass through it. The products of
    queries, keys and values in attention are not counted.
    """
    config = model.config
    width = config.hidden_size
    # DistilBERT calls the width of its feed-forward layer `hidden_dim`.
    feed_forward_width = getattr(config, "intermediate_size", 0) or config.hidden_dim
    key_value_weights = 2 * width**2
    other_weights = 2 * width**2 + 2 * width * feed_forward_width
    tokens = sum(len(item) for item in items)
    head_positions = sum(len(item.targets) for item in items)
    lower_layers = (config.num_hidden_layers - 1) * (key_value_weights + other_weights) * tokens
    # In the last layer, only the positions that the head reads go beyond the keys and values.
    last_layer = key_value_weights * tokens + other_weights * head_positions
    return 6 * (lower_layers + last_layer)
