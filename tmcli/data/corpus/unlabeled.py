"""This module reads the texts of --unlabeled. Any labels in their files are ignored."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tmcli.data.corpus.sources import corpus_parts
from tmcli.data.document_context import document_and_index, in_documents
from tmcli.data.formats.detect import Source
from tmcli.data.inputs import Input, inputs_of
from tmcli.data.leakage.duplicates import input_duplicate_key
from tmcli.data.schema.columns import ColumnError
from tmcli.data.text.tokenization import sentences
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings


def read_unlabeled(
    names: Sequence[str], settings: ReadSettings, held_out: set[str], limit: int
) -> list[Input]:
    """Return a sample of at most `limit` distinct unlabelled inputs for the task `settings.task`.

    `names` are the files, folders or data sets of --unlabeled. `held_out` holds the dev and test
    inputs, normalised by `input_duplicate_key`, and matching inputs are left out. The sample is
    chosen by hashing the texts, so no seed is needed. The inputs stay in their original order.
    """
    seen: set[bytes] = set()
    withheld = 0

    def candidates() -> Iterator[tuple[bytes, int, Input]]:
        """Yield each new input that is not held out, after its sampling key and its position."""
        nonlocal withheld
        for item in (item for name in names for item in _inputs(name, settings, held_out)):
            if item is None or (key := input_duplicate_key(item)) in held_out:
                withheld += 1
            elif key and (digest := _digest(key)) not in seen:
                seen.add(digest)
                # A document's sentences are read together, so they are sampled together, by the key
                # of the longest.
                anchor = (
                    item if isinstance(item, str) else max(document_and_index(item)[0], key=len)
                )
                yield _digest(input_duplicate_key(anchor)), len(seen), item

    sample = sorted(heapq.nsmallest(limit, candidates()), key=lambda candidate: candidate[1])
    if not sample:
        raise InputError(
            f"--unlabeled {listed(names)} has no text outside dev and test, whose texts must stay "
            "unseen. Give other texts."
        )
    message = f"Extra    {len(sample):,} of {len(seen):,} different unlabelled texts"
    if len(seen) > limit:
        message += " (--unlabeled-size)"
    if withheld:
        message += f"; {withheld:,} more are in dev or test, and stay unseen"
    log.info(message)
    return [item for _, _, item in sample]


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=8).digest()


def _inputs(name: str, settings: ReadSettings, held_out: set[str]) -> Iterator[Input | None]:
    """Yield the unlabelled texts in the file, folder or data set `name`, minus dev and test texts.

    `held_out` holds the dev and test texts, normalised by `input_duplicate_key`. A text, or one
    line of a text, that is in `held_out` is left out. None is yielded in its place, so that the
    caller can count what was left out. For tagging, the texts are split into sentences, and each
    sentence is yielded as a tuple of words.
    """
    for part in corpus_parts(name, replace(settings, task=None), "train"):
        raw_inputs = part() if callable(part) else _rows(part["train"], settings)
        for raw in raw_inputs:
            if not isinstance(raw, str):
                yield raw if settings.task == "tagging" else " ".join(raw)
                continue
            lines = [raw] if input_duplicate_key(raw) in held_out else raw.split("\n")
            kept = [line for line in lines if input_duplicate_key(line) not in held_out]
            yield from [None] * (len(lines) - len(kept))
            if settings.task == "tagging":
                yield from in_documents((0, words) for line in kept for words in sentences(line))
            else:
                yield "\n".join(kept)


def _rows(source: Source, settings: ReadSettings) -> Iterable[Input]:
    """Return the model input (a text or a tuple of words) of each row of an unlabelled file.

    The inputs are read from the columns that --text-column names. If this file has no such columns,
    its text columns are guessed.
    """
    reading = replace(settings, task=None, label_column=None)
    try:
        inputs = inputs_of(source, reading, with_context=True)
    except ColumnError:
        guessing = replace(reading, text_column=(), group_column=None)
        inputs = inputs_of(source, guessing, with_context=True)
    return (row.raw for row in inputs.rows)
