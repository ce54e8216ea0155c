"""A text that an encoder-decoder writes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.errors import listed
from tmcli.methods.base import Job
from tmcli.methods.transformer.adapters.base import Adapter, Lesson, Summed
from tmcli.progress import log, warn_of_share
from tmcli.tasks.base import Decoding, Task

if TYPE_CHECKING:
    from tmcli.methods.transformer.reader import Reader

_BEAMS, _USUAL_OUTPUT, _SHORTEST_LIMIT = 4, 256, 32
# A model that was tuned for another job may carry rules that suit only that.
_FORMER_RULES = (
    "min_length",
    "max_length",
    "no_repeat_ngram_size",
    "length_penalty",
    "early_stopping",
)


class _Written(Lesson):
    def __len__(self) -> int:
        return len(self.sequence) + len(self.targets)


class GenerationAdapter(Adapter):
    default_model = "google-t5/t5-small"
    multilingual_model = "google/mt5-small"
    architecture = "ForSeq2SeqLM"
    writes = True

    def has_head(self, config: Any) -> bool:
        heads = ("ForSequenceClassification", "ForQuestionAnswering")
        return config.is_encoder_decoder and not any(
            n.endswith(heads) for n in config.architectures or []
        )

    def manner(self, reader: "Reader", job: Job) -> dict[str, Any]:
        reader.encoder.model.generation_config.update(**dict.fromkeys(_FORMER_RULES))
        targets = [target for example in job.train for target in example.targets]
        longest = max(map(len, reader.tokenizer(text_target=targets, verbose=False)["input_ids"]))
        limit = min(reader.reach.max_length, max(_SHORTEST_LIMIT, 2 * longest))
        return {"beams": _BEAMS, "max_output": limit, "prefix": _prefix(reader)}

    def lessons(self, reader: "Reader", job: Job) -> list[Lesson]:
        """One for each reference. A sequence picks the places of its decoder."""
        pairs = [(example.text, target) for example in job.train for target in example.targets]
        sources, tokenizer = _sources(reader, [source for source, _ in pairs]), reader.tokenizer
        written = tokenizer(text_target=[target for _, target in pairs], verbose=False)["input_ids"]
        warn_of_share(
            sum(tokenizer.unk_token_id in ids for ids in written),
            len(written),
            "have a target with characters that this model cannot write. If that matters, try "
            f"--model {self.multilingual_model}.",
        )
        targets = _cut(written, reader.reach.max_length, "a target", "learnt")
        return [
            _Written(Encoded(source, np.arange(len(target))), target)
            for source, target in zip(sources, targets, strict=True)
        ]

    def loss(self, reader: "Reader", job: Job) -> Summed:
        writer: Any = reader.encoder
        return writer.target_loss

    def predict(
        self, reader: "Reader", inputs: Sequence[str], task: Task, decoding: Decoding
    ) -> list[str]:
        writer: Any = reader.encoder
        search, nothing = _search(reader), np.zeros(0, np.int64)
        sources = [Encoded(ids, nothing) for ids in _sources(reader, inputs)]
        outputs, unfinished = writer.write(sources, search)
        what = f"have an output that was cut at {search['max_new_tokens']} pieces (--max-output)."
        warn_of_share(unfinished, len(inputs), what)
        return [reader.tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in outputs]

    def before_saving(self, reader: "Reader") -> None:
        reader.encoder.model.generation_config.update(**_search(reader))


def _search(reader: "Reader") -> dict[str, Any]:
    reach = reader.reach
    limit = min(reach.max_output or _USUAL_OUTPUT, _positions(reader) - 1)
    return {"num_beams": reach.beams or _BEAMS, "max_new_tokens": limit, "do_sample": False}


def _positions(reader: "Reader") -> float:
    return getattr(reader.encoder.model.config, "max_position_embeddings", None) or np.inf


def _prefix(reader: "Reader") -> str:
    tasks = getattr(reader.encoder.model.config, "task_specific_params", None) or {}
    known = [repr(task["prefix"]) for task in tasks.values() if task.get("prefix")]
    if reader.reach.prefix is None and known:
        log.warning(f"No --prefix is given. This model was taught these: {listed(known)}.")
    return reader.reach.prefix or ""


def _sources(reader: "Reader", texts: Sequence[str]) -> list[np.ndarray]:
    prefix = _prefix(reader)
    asked = [prefix + text for text in texts]
    found = reader.tokenizer(asked, verbose=False)["input_ids"] if asked else []
    return _cut(found, reader.reach.max_length, "a source", "read")


def _cut(found: list[list[int]], limit: int, side: str, use: str) -> list[np.ndarray]:
    """The last piece stays, since it marks the end."""
    what = f"have {side} of over {limit} pieces. Only its start is {use}; see --max-length."
    warn_of_share(sum(len(ids) > limit for ids in found), len(found), what)
    return [np.array(ids[:-1][: limit - 1] + ids[-1:], np.int64) for ids in found]
