"""A text that an encoder-decoder writes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError, listed
from tmcli.methods.base import Job
from tmcli.methods.transformer.adapters.base import Adapter, SummedLoss, TrainingItem
from tmcli.methods.transformer.long_texts import seq2seq_sources
from tmcli.methods.transformer.long_texts.windows import truncated
from tmcli.methods.truncation import INPUT_TRUNCATED, OUTPUT_TRUNCATED, marked
from tmcli.progress import log, warn_of_share
from tmcli.settings.model_options import Long
from tmcli.tasks.base import DecisionRule, Record, Task

if TYPE_CHECKING:
    from tmcli.engine.hf.seq2seq import Seq2SeqRunner
    from tmcli.methods.transformer.encoder import TextEncoder

_BEAMS = 4
_LONGEST_OUTPUT = 1024
"""Tokens, for a model with no limit of its own. It leaves room to rewrite a source of 512."""
_SHORTEST_LIMIT = 32
_NO_PICKS = np.zeros(0, np.int64)
# A model that was tuned for another job may carry rules that suit only that.
_FORMER_RULES = (
    "min_length",
    "max_length",
    "no_repeat_ngram_size",
    "length_penalty",
    "early_stopping",
)


class _Written(TrainingItem):
    def __len__(self) -> int:
        return len(self.sequence) + len(self.targets)


class GenerationAdapter(Adapter):
    default_model = "google-t5/t5-small"
    multilingual_model = "google/mt5-small"
    architecture = "ForSeq2SeqLM"
    is_seq2seq = True

    def has_head(self, config: Any) -> bool:
        heads = ("ForSequenceClassification", "ForQuestionAnswering")
        return config.is_encoder_decoder and not any(
            n.endswith(heads) for n in config.architectures or []
        )

    def default_options(self, encoder: "TextEncoder", job: Job) -> dict[str, Any]:
        model, prefix = encoder.runner.model, _prefix(encoder)
        model.generation_config.update(**dict.fromkeys(_FORMER_RULES))
        texts, targets = _training_pairs(job)
        read = [*map(len, _token_ids(encoder, texts))]
        written = [*map(len, _target_ids(encoder, targets))]
        translates = bool(seq2seq_sources.split_over_for_model(model.config, prefix))
        return {
            "beams": _BEAMS,
            "max_output": min(_longest_target(encoder), max(_SHORTEST_LIMIT, 2 * max(written))),
            "prefix": prefix,
            "split_over": seq2seq_sources.split_over_for_data(read, written, translates),
        }

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        """One for each reference. A sequence picks the places of its decoder."""
        texts, targets = _training_pairs(job)
        encoded, cut = _encoded(encoder, texts, _prefix(encoder))
        _warn_of_cut_sources(encoder, cut)
        written = _target_ids(encoder, targets)
        lines = [example.line for example in job.train for _ in example.targets]
        self._require_writable(encoder, targets, written, lines)
        return [
            _Written(replace(source, positions=np.arange(len(target))), target)
            for source, target in zip(encoded, _fitted(encoder, written, lines), strict=True)
        ]

    def _require_writable(
        self, encoder: "TextEncoder", targets: list[str], written: list[list[int]], lines: list[Any]
    ) -> None:
        """Stop where adding characters did not help, as with a vocabulary of whole words."""
        tokenizer = encoder.tokenizer
        # Some tokenizers put spaces around an added token, which would break a word apart.
        letters = {
            letter
            for letter in encoder.symbols
            if letter.isalpha() and _round_trip(encoder, letter * 2) != letter * 2
        }
        for target, ids, line in zip(targets, written, lines, strict=True):
            if tokenizer.unk_token_id in ids or not letters.isdisjoint(target):
                attempt = _round_trip(encoder, target)
                raise InputError(
                    f"This model cannot write the training target {listed([repr(target)])} at line "
                    f"{line}: its tokenizer makes {listed([repr(attempt)])} of it. Give a --model "
                    f"for that language, such as {self.multilingual_model}."
                )

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        writer = cast("Seq2SeqRunner", encoder.runner)
        return writer.target_loss

    def predict(
        self, encoder: "TextEncoder", inputs: Sequence[str], task: Task, decision_rule: DecisionRule
    ) -> list[str]:
        return self.predict_with_cuts(encoder, inputs, task, decision_rule)[0]

    def predict_with_cuts(
        self, encoder: "TextEncoder", inputs: Sequence[str], task: Task, decision_rule: DecisionRule
    ) -> tuple[list[str], list[Record]]:
        writer = cast("Seq2SeqRunner", encoder.runner)
        search, prefix = _search(encoder), _prefix(encoder)
        spans = _spans(encoder, inputs, prefix)
        parts = [text[a:b] for text, own in zip(inputs, spans, strict=True) for a, b in own]
        encoded, cut_parts = _encoded(encoder, parts, prefix)
        written, unfinished_parts = writer.write(encoded, search)
        decoded = [
            encoder.tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in written
        ]
        outputs = [*map(seq2seq_sources.rejoined, inputs, spans, _by_input(decoded, spans))]
        cut = [*map(any, _by_input(cut_parts, spans))]
        unfinished = [*map(any, _by_input(unfinished_parts, spans))]
        _warn_of_cut_sources(encoder, cut)
        warn_of_share(
            sum(unfinished),
            len(inputs),
            f"have an output that was cut at {search['max_new_tokens']} tokens (--max-output).",
        )
        marks = zip(marked(INPUT_TRUNCATED, cut), marked(OUTPUT_TRUNCATED, unfinished), strict=True)
        return outputs, [of_input | of_output for of_input, of_output in marks]

    def before_saving(self, encoder: "TextEncoder") -> None:
        encoder.runner.model.generation_config.update(**_search(encoder))


def _training_pairs(job: Job) -> tuple[list[str], list[str]]:
    texts = [example.text for example in job.train for _ in example.targets]
    return texts, [target for example in job.train for target in example.targets]


def _by_input(values: list[Any], spans: list[list[tuple[int, int]]]) -> list[list[Any]]:
    remaining = iter(values)
    return [[*islice(remaining, len(own))] for own in spans]


def _search(encoder: "TextEncoder") -> dict[str, Any]:
    options = encoder.options
    limit = min(options.max_output or _LONGEST_OUTPUT, (_positions(encoder) or np.inf) - 1)
    return {"num_beams": options.beams or _BEAMS, "max_new_tokens": limit, "do_sample": False}


def _positions(encoder: "TextEncoder") -> int | None:
    return getattr(encoder.runner.model.config, "max_position_embeddings", None)


def _longest_target(encoder: "TextEncoder") -> int:
    if encoder.options.long != "windows":
        return encoder.options.max_length
    return _positions(encoder) or max(encoder.options.max_length, _LONGEST_OUTPUT)


def _prefix(encoder: "TextEncoder") -> str:
    tasks = getattr(encoder.runner.model.config, "task_specific_params", None) or {}
    known = [repr(task["prefix"]) for task in tasks.values() if task.get("prefix")]
    if encoder.options.prefix is None and known:
        log.warning(f"No --prefix is given. This model was taught these: {listed(known)}.")
    return encoder.options.prefix or ""


def _token_ids(encoder: "TextEncoder", texts: Sequence[str]) -> list[list[int]]:
    return encoder.tokenizer(list(texts), verbose=False)["input_ids"] if texts else []


def _target_ids(encoder: "TextEncoder", targets: list[str]) -> list[list[int]]:
    return encoder.tokenizer(text_target=targets, verbose=False)["input_ids"]


def _round_trip(encoder: "TextEncoder", target: str) -> str:
    (ids,) = _target_ids(encoder, [target])
    return encoder.tokenizer.decode(ids, skip_special_tokens=True).strip()


def _spans(
    encoder: "TextEncoder", texts: Sequence[str], prefix: str
) -> list[list[tuple[int, int]]]:
    """Return the parts of each source that get an output of their own."""
    options, limit = encoder.options, encoder.options.split_over
    if limit is None and options.long == "windows":
        limit = seq2seq_sources.split_over_for_model(encoder.runner.model.config, prefix)
        if limit is None:
            _require_short(encoder, texts, prefix)
    if not limit:
        return [[(0, len(text))] for text in texts]

    def count(text: str) -> int:
        return len(_token_ids(encoder, [text])[0])

    return [
        seq2seq_sources.sentence_spans(text, count, limit) if len(ids) > limit else [(0, len(text))]
        for text, ids in zip(texts, _token_ids(encoder, texts), strict=True)
    ]


def _require_short(encoder: "TextEncoder", texts: Sequence[str], prefix: str) -> None:
    limit = encoder.options.max_length
    for text, ids in zip(texts, _token_ids(encoder, [prefix + one for one in texts]), strict=True):
        if len(ids) > limit:
            raise InputError(
                f"The source {listed([repr(text)])} has {len(ids):,} tokens, and this model reads "
                f"{limit} at a time. Its files do not say whether it translates or summarises. "
                f"Give --split-over {seq2seq_sources.SHORT_SOURCE} to have each sentence "
                "rewritten, or --split-over 0 for one output from the whole source."
            )


def _encoded(
    encoder: "TextEncoder", texts: Sequence[str], prefix: str
) -> tuple[list[Encoded], list[bool]]:
    """Return each source behind the prefix, and whether it was cut."""
    options, encoded, cut = encoder.options, [], []
    (frame,) = _token_ids(encoder, [prefix])
    for text, ids in zip(texts, _token_ids(encoder, [prefix + one for one in texts]), strict=True):
        is_long = len(ids) > options.max_length
        if is_long and options.long == "windows":
            encoded.append(seq2seq_sources.in_windows(text, ids, frame, options.max_length))
        else:
            encoded.append(Encoded(_cut(ids, options.max_length, options.long), _NO_PICKS))
        cut.append(is_long and options.long != "windows")
    return encoded, cut


def _fitted(encoder: "TextEncoder", targets: list[list[int]], lines: list[Any]) -> list[np.ndarray]:
    """Return the targets whole. They are cut only where --long asks for that."""
    limit = _longest_target(encoder)
    over = [at for at, ids in enumerate(targets) if len(ids) > limit]
    if over and encoder.options.long == "windows":
        raise InputError(
            f"The training target at line {lines[over[0]]} has {len(targets[over[0]]):,} tokens, "
            f"and this model writes at most {limit:,}. Targets that long: {len(over):,}. Split "
            "those rows, or give --long truncate to learn only the start of each."
        )
    what = f"have a target of over {limit} tokens, of which only the start is learnt."
    warn_of_share(len(over), len(targets), what)
    return [_cut(ids, limit, "truncate") for ids in targets]


def _cut(ids: list[int], limit: int, long: Long) -> np.ndarray:
    """The last token stays, since it marks the end."""
    tokens = np.array(ids, np.int64)
    return np.concatenate([truncated(tokens[:-1], limit - 1, long), tokens[-1:]])


def _warn_of_cut_sources(encoder: "TextEncoder", cut: list[bool]) -> None:
    options = encoder.options
    warn_of_share(
        sum(cut),
        len(cut),
        f"have a source of over {options.max_length} tokens, and --long {options.long} reads only "
        "a part of it. To read it whole, give --long windows.",
    )
