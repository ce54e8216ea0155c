"""This module adapts an encoder-decoder (seq2seq) model to generate text by beam search."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError, listed
from tmcli.methods.base import Job
from tmcli.methods.transformer.default_encoders import MULTILINGUAL_SEQ2SEQ
from tmcli.methods.transformer.long_texts import seq2seq_sources
from tmcli.methods.transformer.long_texts.windows import truncated
from tmcli.methods.transformer.task_adapters.base import Adapter, SummedLoss, TrainingItem
from tmcli.methods.truncation import INPUT_TRUNCATED, OUTPUT_TRUNCATED, flag_records
from tmcli.progress import log, warn_of_share
from tmcli.settings.model_options import Long
from tmcli.tasks.base import Record, Task
from tmcli.tasks.decision_rule import DecisionRule

if TYPE_CHECKING:
    from tmcli.engine.hf.seq2seq import Seq2SeqRunner
    from tmcli.methods.transformer.encoder import TextEncoder

_DEFAULT_BEAMS = 4
_MAX_OUTPUT_TOKENS = 1024
"""This is the largest number of tokens to generate for a text, unless another limit is set.

It allows for an output, such as a translation, that is twice as long as a 512-token source.
"""
_MIN_OUTPUT_LIMIT = 32
_NO_POSITIONS = np.zeros(0, np.int64)
# Training clears these, since a model tuned for another task may have values that suit only that.
_INHERITED_GENERATION_SETTINGS = (
    "min_length",
    "max_length",
    "no_repeat_ngram_size",
    "length_penalty",
    "early_stopping",
)


class _Seq2SeqItem(TrainingItem):
    """A `_Seq2SeqItem` is a training item whose length counts both source and target tokens."""

    def __len__(self) -> int:
        return len(self.sequence) + len(self.targets)


class GenerationAdapter(Adapter):
    """A `GenerationAdapter` trains a seq2seq model, and generates its outputs by beam search."""

    architecture = "ForSeq2SeqLM"
    is_seq2seq = True

    def has_head(self, config: Any) -> bool:
        heads = ("ForSequenceClassification", "ForQuestionAnswering")
        return config.is_encoder_decoder and not any(
            name.endswith(heads) for name in config.architectures or []
        )

    def default_options(self, encoder: "TextEncoder", job: Job) -> dict[str, Any]:
        model = encoder.runner.model
        prefix = _prefix(encoder)
        model.generation_config.update(**dict.fromkeys(_INHERITED_GENERATION_SETTINGS))
        texts, targets = _training_pairs(job)
        source_lengths = [len(ids) for ids in _token_ids(encoder, texts)]
        target_lengths = [len(ids) for ids in _target_ids(encoder, targets)]
        translates = bool(seq2seq_sources.split_over_for_model(model.config, prefix))
        return {
            "beams": _DEFAULT_BEAMS,
            "max_output": min(
                _max_target_tokens(encoder), max(_MIN_OUTPUT_LIMIT, 2 * max(target_lengths))
            ),
            "prefix": prefix,
            "split_over": seq2seq_sources.split_over_for_data(
                source_lengths, target_lengths, translates
            ),
        }

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        """Return a training item for each reference output of each training example.

        An item holds the source's token ids, with the reference's token ids as targets. Its
        `sequence.positions` field indexes the reference, so it is `[0, 1, 2]` for a reference of
        three tokens, however long the source is.
        """
        texts, targets = _training_pairs(job)
        encoded, is_truncated = _encode_sources(encoder, texts, _prefix(encoder))
        _warn_of_truncated_sources(encoder, is_truncated)
        target_ids = _target_ids(encoder, targets)
        lines = [example.line for example in job.train for _ in example.targets]
        self._check_target_vocabulary(encoder, targets, target_ids, lines)
        return [
            _Seq2SeqItem(replace(source, positions=np.arange(len(target))), target)
            for source, target in zip(
                encoded, _fit_targets(encoder, target_ids, lines), strict=True
            )
        ]

    def _check_target_vocabulary(
        self,
        encoder: "TextEncoder",
        targets: list[str],
        target_ids: list[list[int]],
        lines: list[Any],
    ) -> None:
        """Raise an `InputError` if the tokenizer cannot represent one of the training targets.

        This can happen even after missing characters were added to the tokenizer, for example if
        its vocabulary holds whole words. `lines` holds each target's line number, for the error
        message.
        """
        tokenizer = encoder.tokenizer
        # Some tokenizers put spaces around an added token, which would break a word apart.
        broken_letters = {
            letter
            for letter in encoder.symbols
            if letter.isalpha() and _round_trip(encoder, letter * 2) != letter * 2
        }
        for target, ids, line in zip(targets, target_ids, lines, strict=True):
            if tokenizer.unk_token_id in ids or not broken_letters.isdisjoint(target):
                decoded = _round_trip(encoder, target)
                raise InputError(
                    f"This model cannot write the training target {listed([repr(target)])} at line "
                    f"{line}: its tokenizer turns it into {listed([repr(decoded)])}. Give a "
                    f"--model for that language, such as {MULTILINGUAL_SEQ2SEQ}."
                )

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        runner = cast("Seq2SeqRunner", encoder.runner)
        return runner.target_loss

    def predict(
        self, encoder: "TextEncoder", inputs: Sequence[str], task: Task, decision_rule: DecisionRule
    ) -> list[str]:
        return self.predict_with_truncation(encoder, inputs, task, decision_rule)[0]

    def predict_with_truncation(
        self, encoder: "TextEncoder", inputs: Sequence[str], task: Task, decision_rule: DecisionRule
    ) -> tuple[list[str], list[Record]]:
        runner = cast("Seq2SeqRunner", encoder.runner)
        search = _beam_search_settings(encoder)
        prefix = _prefix(encoder)
        spans = _source_spans(encoder, inputs, prefix)
        parts = [
            text[start:end]
            for text, text_spans in zip(inputs, spans, strict=True)
            for start, end in text_spans
        ]
        encoded, truncated_parts = _encode_sources(encoder, parts, prefix)
        generated, unfinished_parts = runner.generate(encoded, search)
        decoded = [
            encoder.tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in generated
        ]
        outputs = [
            seq2seq_sources.join_outputs(text, text_spans, part_outputs)
            for text, text_spans, part_outputs in zip(
                inputs, spans, _group_by_input(decoded, spans), strict=True
            )
        ]
        is_truncated = [any(flags) for flags in _group_by_input(truncated_parts, spans)]
        is_unfinished = [any(flags) for flags in _group_by_input(unfinished_parts, spans)]
        _warn_of_truncated_sources(encoder, is_truncated)
        warn_of_share(
            sum(is_unfinished),
            len(inputs),
            f"have an output that was truncated at {search['max_new_tokens']} tokens "
            "(--max-output).",
        )
        records = zip(
            flag_records(INPUT_TRUNCATED, is_truncated),
            flag_records(OUTPUT_TRUNCATED, is_unfinished),
            strict=True,
        )
        return outputs, [input_flags | output_flags for input_flags, output_flags in records]

    def before_saving(self, encoder: "TextEncoder") -> None:
        encoder.runner.model.generation_config.update(**_beam_search_settings(encoder))


def _training_pairs(job: Job) -> tuple[list[str], list[str]]:
    """Return parallel lists of training sources and targets, with an entry for each reference."""
    texts = [example.text for example in job.train for _ in example.targets]
    return texts, [target for example in job.train for target in example.targets]


def _group_by_input(values: list[Any], spans: list[list[tuple[int, int]]]) -> list[list[Any]]:
    """Split `values`, which has one entry for each character span, into a list for each text.

    `spans` lists each text's spans. If two texts have 2 and 1, `[a, b, c]` gives `[[a, b], [c]]`.
    """
    remaining = iter(values)
    return [list(islice(remaining, len(text_spans))) for text_spans in spans]


def _beam_search_settings(encoder: "TextEncoder") -> dict[str, Any]:
    """Return the beam search arguments for the `generate` method of a `transformers` model."""
    options = encoder.options
    limit = min(options.max_output or _MAX_OUTPUT_TOKENS, (_max_positions(encoder) or np.inf) - 1)
    return {
        "num_beams": options.beams or _DEFAULT_BEAMS,
        "max_new_tokens": limit,
        "do_sample": False,
    }


def _max_positions(encoder: "TextEncoder") -> int | None:
    return getattr(encoder.runner.model.config, "max_position_embeddings", None)


def _max_target_tokens(encoder: "TextEncoder") -> int:
    """Return the largest number of tokens that a training target may have."""
    if encoder.options.long != "windows":
        return encoder.options.max_length
    return _max_positions(encoder) or max(encoder.options.max_length, _MAX_OUTPUT_TOKENS)


def _prefix(encoder: "TextEncoder") -> str:
    """Return the task prefix that goes before each source, such as T5's `summarize: `.

    Log a warning if --prefix is not given although the model's config lists task prefixes.
    """
    tasks = getattr(encoder.runner.model.config, "task_specific_params", None) or {}
    known = [repr(task["prefix"]) for task in tasks.values() if task.get("prefix")]
    if encoder.options.prefix is None and known:
        log.warning(f"No --prefix is given. This model was trained with these: {listed(known)}.")
    return encoder.options.prefix or ""


def _token_ids(encoder: "TextEncoder", texts: Sequence[str]) -> list[list[int]]:
    return encoder.tokenizer(list(texts), verbose=False)["input_ids"] if texts else []


def _target_ids(encoder: "TextEncoder", targets: list[str]) -> list[list[int]]:
    if getattr(encoder.tokenizer, "tgt_lang", "") is None:
        raise InputError(
            f"{encoder.source} translates into many languages, and its tokenizer names none. Save "
            "a copy whose tokenizer has src_lang and tgt_lang set, and give that as --model."
        )
    return encoder.tokenizer(text_target=targets, verbose=False)["input_ids"]


def _round_trip(encoder: "TextEncoder", target: str) -> str:
    """Tokenize and then decode a target, to show what the tokenizer preserves of it."""
    (ids,) = _target_ids(encoder, [target])
    return encoder.tokenizer.decode(ids, skip_special_tokens=True).strip()


def _source_spans(
    encoder: "TextEncoder", texts: Sequence[str], prefix: str
) -> list[list[tuple[int, int]]]:
    """Return the (start, end) character spans that each source text is split into.

    The seq2seq model generates an output for each span separately. A source is a single span,
    unless it has more tokens than the --split-over limit, in which case it is split into sentences.
    """
    options = encoder.options
    limit = options.split_over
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
    """Raise an `InputError` if a source text, with `prefix` before it, is too long for the model.

    The message asks the user to choose, with --split-over, between one output for each sentence (as
    in translation) and one output for the whole text (as in summarisation).
    """
    limit = encoder.options.max_length
    source_ids = _token_ids(encoder, [prefix + text for text in texts])
    for text, ids in zip(texts, source_ids, strict=True):
        if len(ids) > limit:
            raise InputError(
                f"The source {listed([repr(text)])} has {len(ids):,} tokens, and this model reads "
                f"{limit} at a time. Its files do not say whether it translates or summarises. "
                f"Give --split-over {seq2seq_sources.SHORT_SOURCE} to have each sentence "
                "rewritten, or --split-over 0 for one output from the whole source."
            )


def _encode_sources(
    encoder: "TextEncoder", texts: Sequence[str], prefix: str
) -> tuple[list[Encoded], list[bool]]:
    """Tokenize each source text with `prefix`, such as T5's `summarize: `, in front of it.

    Return the token sequences, and a flag for each that is true if it was truncated.
    """
    options = encoder.options
    encoded = []
    is_truncated = []
    (prefix_ids,) = _token_ids(encoder, [prefix])
    source_ids = _token_ids(encoder, [prefix + text for text in texts])
    for text, ids in zip(texts, source_ids, strict=True):
        is_long = len(ids) > options.max_length
        if is_long and options.long == "windows":
            encoded.append(seq2seq_sources.in_windows(text, ids, prefix_ids, options.max_length))
        else:
            encoded.append(
                Encoded(_truncate_keeping_end(ids, options.max_length, options.long), _NO_POSITIONS)
            )
        is_truncated.append(is_long and options.long != "windows")
    return encoded, is_truncated


def _fit_targets(
    encoder: "TextEncoder", targets: list[list[int]], lines: list[Any]
) -> list[np.ndarray]:
    """Return the training targets' token ids as arrays, within the model's output length limit.

    A target over the limit is truncated, unless the user chose `--long windows`, which never drops
    text. In that case an `InputError` is raised. `lines` holds each target's line number in the
    data file, for the error message.
    """
    limit = _max_target_tokens(encoder)
    too_long = [index for index, ids in enumerate(targets) if len(ids) > limit]
    if too_long and encoder.options.long == "windows":
        first = too_long[0]
        raise InputError(
            f"The training target at line {lines[first]} has {len(targets[first]):,} tokens, "
            f"and this model generates at most {limit:,}. The number of such targets is "
            f"{len(too_long):,}. Split those rows, or give --long truncate to learn only the start "
            "of each."
        )
    warning = f"have a target of over {limit} tokens, of which only the start is learnt."
    warn_of_share(len(too_long), len(targets), warning)
    return [_truncate_keeping_end(ids, limit, "truncate") for ids in targets]


def _truncate_keeping_end(ids: list[int], limit: int, long: Long) -> np.ndarray:
    """Truncate token ids to `limit` tokens, always keeping the final end-of-sequence token.

    The ids are cut from the middle if `long` is `head-tail`, and from the end otherwise.
    """
    tokens = np.array(ids, np.int64)
    return np.concatenate([truncated(tokens[:-1], limit - 1, long), tokens[-1:]])


def _warn_of_truncated_sources(encoder: "TextEncoder", is_truncated: list[bool]) -> None:
    options = encoder.options
    warn_of_share(
        sum(is_truncated),
        len(is_truncated),
        f"have a source of over {options.max_length} tokens, and --long {options.long} reads only "
        "a part of it. To read it whole, give --long windows.",
    )
