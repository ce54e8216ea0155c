"""Pretraining `tiny`: tmcli beside `BertForPreTraining` under the Trainer."""

import subprocess
import tempfile
from functools import partial
from typing import Any

import transformers

from benchmarks.common import TMCLI
from benchmarks.speed import ablations, tmcli_side, transformers_side
from benchmarks.speed.interleaving import WARM_UP, Turn, by_round, race, tell
from tmcli.pretraining.masked_lm.initialisation import new_bert
from tmcli.pretraining.masked_lm.masking import MaskedExample
from tmcli.settings.pretraining import PretrainSettings

_TURNS, _STEPS_A_TURN = 15, 3


def compare(data: str, without_tricks: bool) -> None:
    """Both sides have the same pairs, network, share of masked words, and no dropout."""
    steps = (WARM_UP + _TURNS) * _STEPS_A_TURN
    with tempfile.TemporaryDirectory() as vocabulary:
        subprocess.run([*TMCLI, "vocab", data, "-o", vocabulary], check=True, capture_output=True)
        source = tmcli_side.pretraining(data, vocabulary).batches
        # Even batches can be one short of the size, and the Trainer's cannot.
        batches = [source.at(step) for step in range(steps)]
        examples = [
            [*map(_as_stock, [*batch, batch[0]][: tmcli_side.BATCH_SIZE])] for batch in batches
        ]
        tmcli = partial(tmcli_side.pretrain, data, vocabulary, steps, _STEPS_A_TURN)
        rivals = (
            {
                f"without {name}": partial(ablations.without, name, tmcli)
                for name in ablations.PRETRAINING
            }
            if without_tricks
            else {"the Trainer": partial(_trainer, vocabulary, examples)}
        )
        results = race({"tmcli": tmcli} | rivals, WARM_UP + _TURNS)
    for result in results.values():
        result.work = by_round(
            [sum(map(len, batch)) for batch in batches[WARM_UP * _STEPS_A_TURN :]]
        )
    tell(results.pop("tmcli"), results, "tokens")


def _as_stock(masked_example: MaskedExample) -> dict[str, Any]:
    """The pair before masking, which the Trainer's collator does."""
    ids = masked_example.sequence.ids.copy()
    ids[masked_example.sequence.positions[1:]] = masked_example.targets
    return {
        "input_ids": ids.tolist(),
        "token_type_ids": masked_example.sequence.segment_ids().tolist(),
        "next_sentence_label": masked_example.relation or 0,
    }


def _trainer(vocabulary: str, batches: list[list[dict]], turn: Turn) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(vocabulary)
    config = new_bert("tiny", tokenizer, 128).config
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
    collator = transformers.DataCollatorForLanguageModeling(
        tokenizer, mlm_probability=PretrainSettings.mask_rate
    )
    transformers_side.train(
        transformers.BertForPreTraining(config), collator, batches, _STEPS_A_TURN, turn
    )
