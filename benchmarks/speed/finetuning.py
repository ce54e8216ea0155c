"""Fine-tuning: tmcli beside the Trainer, and beside itself with one trick off at a time."""

from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.common import spread
from benchmarks.speed import ablations, tmcli_side, transformers_side
from benchmarks.speed.interleaving import (
    MATRIX_FLOP,
    ROUNDS,
    WARM_UP,
    Contender,
    Turn,
    by_round,
    matrix_product,
    race,
    tell,
)
from tmcli.methods.transformer.adapters import hf_model_class
from tmcli.methods.transformer.adapters.base import TrainingItem
from tmcli.tasks import task_for

# A GPU's step is too short to time alone: the host would never run ahead of it.
STEPS_A_TURN = 10 if torch.cuda.is_available() else 1
_TURNS_FOR_TRICKS = 15
_AT_ITS_BEST = "the Trainer at its best"
# With dropout, the default on a CPU falls back to a slower form of the eager one.
_BEST_ATTENTION = "sdpa" if torch.cuda.is_available() else "eager"


def compare(data: str, model: str, batch_size: int, without_tricks: bool) -> None:
    method = tmcli_side.finetuning(data, model)
    training_items, task, config = (
        method.training_items,
        method.job.task.name,
        method.network.config,
    )
    grouped = transformers_side.grouped_batches(
        [*map(len, training_items)], batch_size, STEPS_A_TURN
    )
    turns = _TURNS_FOR_TRICKS if without_tricks else transformers_side.SORTED_TOGETHER
    mixed = _mixed(grouped)[: turns * STEPS_A_TURN]
    warm_up = mixed[: WARM_UP * STEPS_A_TURN]

    def trainer(batches: list[list[int]], attention: str) -> Contender:
        examples = [
            [_as_stock(training_items[i], task) for i in batch] for batch in warm_up + batches
        ]
        return partial(_trainer, model, task, config.num_labels, attention, examples)

    tmcli = partial(tmcli_side.finetune, data, model, warm_up + mixed, STEPS_A_TURN)
    rivals: dict[str, Contender] = (
        {
            f"without {name}": partial(ablations.without, name, tmcli)
            for name in ablations.FINETUNING
        }
        if without_tricks
        else {
            "the default Trainer": trainer(mixed, "sdpa"),
            _AT_ITS_BEST: trainer(grouped, _BEST_ATTENTION),
        }
    )
    results = race({"tmcli": tmcli, "matrix": matrix_product} | rivals, WARM_UP + turns)
    for name, result in results.items():
        batches = grouped if name == _AT_ITS_BEST else mixed
        result.work = by_round(
            [sum(len(training_items[index]) for index in batch) for batch in batches]
        )
    tell(results["tmcli"], {name: results[name] for name in rivals}, "tokens")
    ceiling = MATRIX_FLOP * turns / ROUNDS / results["matrix"].rounds
    flop = by_round(
        [_useful_flop([training_items[i] for i in batch], method.network) for batch in mixed]
    )
    print(f"  matrix product {spread(ceiling / 1e9, 0)} GFLOP/s")
    print(f"  useful work {spread(100 * flop / results['tmcli'].rounds / ceiling, 0)} % of that")


def _mixed(grouped: list[list[int]]) -> list[list[int]]:
    """The same examples in random batches."""
    return (
        np.random.default_rng(0).permutation(np.ravel(grouped)).reshape(len(grouped), -1).tolist()
    )


def _as_stock(item: TrainingItem, task: str) -> dict[str, Any]:
    labels = np.full(len(item), -100)
    labels[item.sequence.positions] = item.targets
    wanted = labels.tolist() if task == "tagging" else int(item.targets[0])
    return {"input_ids": item.sequence.ids.tolist(), "labels": wanted}


def _trainer(
    name: str, task: str, labels: int, attention: str, batches: list[list[dict]], turn: Turn
) -> None:
    model = hf_model_class(task_for(task)).from_pretrained(
        name, num_labels=labels, attn_implementation=attention
    )
    collator = (
        transformers.DataCollatorForTokenClassification
        if task == "tagging"
        else transformers.DataCollatorWithPadding
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    transformers_side.train(model, collator(tokenizer), batches, STEPS_A_TURN, turn)


def _useful_flop(training_items: list[TrainingItem], model: Any) -> int:
    """6 × each matrix × the real tokens that pass through it. Attention is not counted."""
    config = model.config
    width, inner = config.hidden_size, getattr(config, "intermediate_size", 0) or config.hidden_dim
    keys_and_values, rest = 2 * width**2, 2 * width**2 + 2 * width * inner
    tokens, positions = (
        sum(map(len, training_items)),
        sum(len(item.targets) for item in training_items),
    )
    below = (config.num_hidden_layers - 1) * (keys_and_values + rest) * tokens
    # In the last layer, only the positions that the head reads go beyond the keys and values.
    return 6 * (below + keys_and_values * tokens + rest * positions)
