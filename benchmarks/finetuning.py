"""Fine-tuning: tmcli beside the Trainer, and beside itself with one trick off at a time."""

import random
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import ours, stock, tricks
from benchmarks.common import spread
from benchmarks.turns import MATRIX_FLOP, ROUNDS, WARM_UP, Contender, Turn, matrix_product, race
from tmcli.methods.transformer.adapters import ADAPTERS
from tmcli.methods.transformer.finetune import Lesson

# A GPU's step is too short to time alone: the host would never run ahead of it.
STEPS_A_TURN = 10 if torch.cuda.is_available() else 1
_TURNS_FOR_TRICKS = 15
# With dropout, the default on a CPU falls back to a slower form of the eager one.
_BEST_ATTENTION = "sdpa" if torch.cuda.is_available() else "eager"


def compare(data: str, model: str, without_tricks: bool) -> None:
    method = ours.finetuning(data, model)
    lessons, task, config = method.lessons, method.job.task.name, method.network.config
    grouped = stock.grouped_batches([*map(len, lessons)], ours.BATCH_SIZE, STEPS_A_TURN)
    turns = _TURNS_FOR_TRICKS if without_tricks else stock.SORTED_TOGETHER
    mixed = _mixed(grouped)[: turns * STEPS_A_TURN]
    warm_up = mixed[: WARM_UP * STEPS_A_TURN]

    def trainer(batches: list[list[int]], attention: str) -> Contender:
        examples = [[_as_stock(lessons[i], task) for i in batch] for batch in warm_up + batches]
        return partial(_trainer, model, task, config.num_labels, attention, examples)

    tmcli = partial(ours.finetune, data, model, warm_up + mixed, STEPS_A_TURN)
    rivals: dict[str, Contender] = (
        {f"without {name}": partial(tricks.without, name, tmcli) for name in tricks.FINETUNING}
        if without_tricks
        else {
            "Trainer, defaults": trainer(mixed, "sdpa"),
            "Trainer at its best": trainer(grouped, _BEST_ATTENTION),
        }
    )
    results = race({"tmcli": tmcli, "matrix": matrix_product} | rivals, WARM_UP + turns)
    mine, ceiling = results["tmcli"], MATRIX_FLOP * turns / ROUNDS / results["matrix"].rounds
    rounds = [
        [lessons[i] for i in part.ravel()] for part in np.array_split(np.array(mixed), ROUNDS)
    ]
    tokens = np.array([sum(map(len, part)) for part in rounds])
    useful = np.array([_useful_flop(part, method.network) for part in rounds]) / mine.rounds
    print(f"tmcli: {spread(tokens / mine.rounds, 0)} tokens/s, peak {mine.peak_bytes / 1e9:.2f} GB")
    for name in rivals:
        ratio, peak = results[name].rounds / mine.rounds, results[name].peak_bytes
        print(f"  {spread(ratio)} × {name}, peak {peak / 1e9:.2f} GB")
    print(f"  matrix product {spread(ceiling / 1e9, 0)} GFLOP/s")
    print(f"  useful work {spread(100 * useful / ceiling, 0)} % of that")


def _mixed(grouped: list[list[int]]) -> list[list[int]]:
    """The examples of each round, in random batches."""
    mixed = []
    for part in np.array_split(np.array(grouped), ROUNDS):
        examples = part.ravel().tolist()
        random.Random(0).shuffle(examples)
        mixed += np.reshape(examples, part.shape).tolist()
    return mixed


def _as_stock(lesson: Lesson, task: str) -> dict[str, Any]:
    labels = np.full(len(lesson), -100)
    labels[lesson.sequence.picks] = lesson.targets
    wanted = labels.tolist() if task == "tagging" else int(lesson.targets[0])
    return {"input_ids": lesson.sequence.ids.tolist(), "labels": wanted}


def _trainer(
    name: str, task: str, labels: int, attention: str, batches: list[list[dict]], turn: Turn
) -> None:
    model = ADAPTERS[task].model_class.from_pretrained(
        name, num_labels=labels, attn_implementation=attention
    )
    collator = (
        transformers.DataCollatorForTokenClassification
        if task == "tagging"
        else transformers.DataCollatorWithPadding
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    stock.train(model, collator(tokenizer), batches, STEPS_A_TURN, turn)


def _useful_flop(lessons: list[Lesson], model: Any) -> int:
    """6 × each matrix × the real tokens that pass through it. Attention is not counted."""
    config = model.config
    width, inner = config.hidden_size, getattr(config, "intermediate_size", 0) or config.hidden_dim
    keys_and_values, rest = 2 * width**2, 2 * width**2 + 2 * width * inner
    tokens, picks = sum(map(len, lessons)), sum(len(lesson.targets) for lesson in lessons)
    below = (config.num_hidden_layers - 1) * (keys_and_values + rest) * tokens
    # In the last layer, only the positions that the head reads go beyond the keys and values.
    return 6 * (below + keys_and_values * tokens + rest * picks)
