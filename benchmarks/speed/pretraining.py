"""Time the pretraining of a `tiny` BERT against `BertForPreTraining` under the `Trainer`."""

import subprocess
import tempfile
from functools import partial
from typing import Any

import transformers

from benchmarks.common import TMCLI
from benchmarks.speed import ablations, tmcli_side, transformers_side
from benchmarks.speed.interleaving import WARM_UP_TURNS, Turn, print_speedups, race, sum_by_round
from tmcli.pretraining.masked_lm.initialisation import new_bert
from tmcli.pretraining.masked_lm.masking import MaskedExample
from tmcli.settings.pretraining import PretrainSettings

_TURNS = 15
_STEPS_PER_TURN = 3


def compare(data: str, ablate: bool) -> None:
    """Print how fast tmcli pretrains on a corpus, relative to the `Trainer`.

    Both sides have the same sentence pairs, network and mask rate, and no dropout. With `ablate`,
    the rivals are instead tmcli with one optimisation turned off at a time.
    """
    steps = (WARM_UP_TURNS + _TURNS) * _STEPS_PER_TURN
    with tempfile.TemporaryDirectory() as vocabulary:
        subprocess.run([*TMCLI, "vocab", data, "-o", vocabulary], check=True, capture_output=True)
        source = tmcli_side.pretraining(data, vocabulary).batches
        batches = [source.at(step) for step in range(steps)]
        ours = partial(tmcli_side.pretrain, data, vocabulary, steps, _STEPS_PER_TURN)
        if ablate:
            rivals = ablations.rivals(ablations.PRETRAINING, ours)
        else:
            # One of tmcli's batches can be an example short, and the Trainer's must all be full.
            full_batches = [[*batch, batch[0]][: tmcli_side.BATCH_SIZE] for batch in batches]
            examples = [[_trainer_example(example) for example in batch] for batch in full_batches]
            rivals = {"the Trainer": partial(_run_trainer, vocabulary, examples)}
        results = race({"tmcli": ours} | rivals, WARM_UP_TURNS + _TURNS)
    timed_batches = batches[WARM_UP_TURNS * _STEPS_PER_TURN :]
    tokens = sum_by_round([sum(len(example) for example in batch) for batch in timed_batches])
    for result in results.values():
        result.work = tokens
    print_speedups(results["tmcli"], {name: results[name] for name in rivals}, "tokens")


def _trainer_example(masked_example: MaskedExample) -> dict[str, Any]:
    """Return a sentence pair with its masking undone, because the `Trainer`'s collator masks it."""
    ids = masked_example.sequence.ids.copy()
    ids[masked_example.sequence.positions[1:]] = masked_example.targets
    return {
        "input_ids": ids.tolist(),
        "token_type_ids": masked_example.sequence.segment_ids().tolist(),
        "next_sentence_label": masked_example.relation or 0,
    }


def _run_trainer(vocabulary: str, batches: list[list[dict]], turn: Turn) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(vocabulary)
    config = new_bert("tiny", tokenizer, 128).config
    config.hidden_dropout_prob = 0.0
    config.attention_probs_dropout_prob = 0.0
    collator = transformers.DataCollatorForLanguageModeling(
        tokenizer, mlm_probability=PretrainSettings.mask_rate
    )
    transformers_side.train(
        transformers.BertForPreTraining(config), collator, batches, _STEPS_PER_TURN, turn
    )
