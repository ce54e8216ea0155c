"""These contenders run `transformers.Trainer` and `pipeline()` in the speed benchmarks."""

import tempfile
from typing import Any

import torch
import transformers
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.speed.interleaving import ROUNDS, Turn

BATCHES_PER_MEGABATCH = 50
"""The `Trainer`'s length grouping sorts the examples of this many batches together."""


def length_grouped_batches(lengths: list[int], size: int, megabatches: int) -> list[list[int]]:
    """Return batches of example indices, grouped as the `Trainer`'s `group_by_length` groups them.

    The batches are reordered so that each timed round has both long and short ones.
    """
    order = get_length_grouped_indices(lengths, size, generator=torch.Generator().manual_seed(0))
    # The first megabatch is left out, because the data's longest example is swapped into it.
    positions = [
        megabatch * BATCHES_PER_MEGABATCH + position
        for offset in range(ROUNDS)
        for megabatch in range(1, 1 + megabatches)
        for position in range(offset, BATCHES_PER_MEGABATCH, ROUNDS)
    ]
    return [order[position * size : (position + 1) * size] for position in positions]


def train(
    model: Any,
    collator: Any,
    batches: list[list[dict]],
    steps_per_turn: int,
    turn: Turn,
    bf16_on_cpu: bool = False,
) -> None:
    """Run the `Trainer` on these batches in order, in timed turns and with default settings."""

    class TurnCallback(transformers.TrainerCallback):
        def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
            turn()

        def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
            if state.global_step % steps_per_turn == 0:
                turn()

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=len(batches[0]),
            train_sampling_strategy="sequential",
            bf16=bf16_on_cpu or torch.cuda.is_available(),
            use_cpu=bf16_on_cpu,
            dataloader_pin_memory=torch.cuda.is_available(),
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
        )
    examples = [example for batch in batches for example in batch]
    transformers.Trainer(model, arguments, collator, examples, callbacks=[TurnCallback()]).train()


def predict(model: str, chunks: list[list[str]], batch_size: int, turn: Turn) -> None:
    """Predict with `pipeline()`, one chunk of texts in each timed turn."""
    classify = transformers.pipeline("text-classification", model, batch_size=batch_size)
    for texts in chunks:
        turn()
        classify(texts, truncation=True)
    turn()
