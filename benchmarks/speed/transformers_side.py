"""The other side of each race: `transformers.Trainer` and `pipeline()`."""

import tempfile
from typing import Any

import torch
import transformers
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.speed.interleaving import ROUNDS, Turn

SORTED_TOGETHER = 50


def grouped_batches(lengths: list[int], size: int, lots: int) -> list[list[int]]:
    """Batches as `train_sampling_strategy="group_by_length"` draws them from the whole data.

    It sorts 50 batches at a time. They are dealt out so that each round has long and short ones.
    """
    order = get_length_grouped_indices(lengths, size, generator=torch.Generator().manual_seed(0))
    # The first lot is left out: the data's longest example is swapped into it.
    places = [
        lot * SORTED_TOGETHER + place
        for offset in range(ROUNDS)
        for lot in range(1, 1 + lots)
        for place in range(offset, SORTED_TOGETHER, ROUNDS)
    ]
    return [order[place * size : (place + 1) * size] for place in places]


def train(
    model: Any, collator: Any, batches: list[list[dict]], steps_a_turn: int, turn: Turn
) -> None:
    """Train on these batches, in this order. All else is the Trainer's default."""

    class Turns(transformers.TrainerCallback):
        def on_train_begin(self, *args: Any, **named: Any) -> None:
            turn()

        def on_step_end(self, args: Any, state: Any, control: Any, **named: Any) -> None:
            if state.global_step % steps_a_turn == 0:
                turn()

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=len(batches[0]),
            train_sampling_strategy="sequential",
            bf16=torch.cuda.is_available(),
            dataloader_pin_memory=torch.cuda.is_available(),
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
        )
    examples = [example for batch in batches for example in batch]
    transformers.Trainer(model, arguments, collator, examples, callbacks=[Turns()]).train()


def predict(model: str, chunks: list[list[str]], batch_size: int, turn: Turn) -> None:
    classify = transformers.pipeline("text-classification", model, batch_size=batch_size)
    for texts in chunks:
        turn()
        classify(texts, truncation=True)
    turn()
