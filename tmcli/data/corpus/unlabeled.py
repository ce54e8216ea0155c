"""Texts to learn from without labels. Where their files have labels, those are never looked at."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tmcli.data.corpus.sources import corpus_parts
from tmcli.data.document_context import in_documents, surroundings
from tmcli.data.formats.detect import Source
from tmcli.data.inputs import Input, inputs_of
from tmcli.data.leakage.copies import input_copy_key
from tmcli.data.schema.columns import ColumnError
from tmcli.data.text.tokenization import sentences
from tmcli.errors import InputError, listed
from tmcli.progress import log
from tmcli.settings.data_options import ReadSettings


def read_unlabeled(
    names: Sequence[str], settings: ReadSettings, held_out: set[str], most: int
) -> list[Input]:
    """Inputs for `settings.task`: a sample of at most `most`, none with a key in `held_out`."""
    seen: set[bytes] = set()
    withheld = 0

    def usable() -> Iterator[tuple[bytes, int, Input]]:
        nonlocal withheld
        for item in (item for name in names for item in _inputs(name, settings, held_out)):
            if item is None or (key := input_copy_key(item)) in held_out:
                withheld += 1
            elif key and (digest := _digest(key)) not in seen:
                seen.add(digest)
                # A document's sentences are drawn together, since they are read together.
                first = item if isinstance(item, str) else max(surroundings(item)[0], key=len)
                yield _digest(input_copy_key(first)), len(seen), item

    sample = sorted(heapq.nsmallest(most, usable()), key=lambda entry: entry[1])
    if not sample:
        raise InputError(
            f"--unlabeled {listed(names)} has no text outside dev and test. Give other texts."
        )
    log.info(
        f"Extra    {len(sample):,} of {len(seen):,} different unlabelled texts"
        + " (--unlabeled-size)" * (len(seen) > most)
        + f"; {withheld:,} more are in dev or test, and stay unseen" * bool(withheld)
    )
    return [item for *_, item in sample]


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=8).digest()


def _inputs(name: str, settings: ReadSettings, held_out: set[str]) -> Iterator[Input | None]:
    """None stands for a held-out line, which is taken out before its text is split."""
    for part in corpus_parts(name, replace(settings, task=None), "train"):
        for raw in part() if callable(part) else _rows(part["train"], settings):
            if not isinstance(raw, str):
                yield raw if settings.task == "tagging" else " ".join(raw)
                continue
            lines = [raw] if input_copy_key(raw) in held_out else raw.split("\n")
            kept = [line for line in lines if input_copy_key(line) not in held_out]
            yield from [None] * (len(lines) - len(kept))
            if settings.task == "tagging":
                yield from in_documents((0, words) for line in kept for words in sentences(line))
            else:
                yield "\n".join(kept)


def _rows(source: Source, settings: ReadSettings) -> Iterable[Input]:
    """By the labelled data's columns, where this file has them too."""
    reading = replace(settings, task=None, label_column=None)
    try:
        inputs = inputs_of(source, reading, with_context=True)
    except ColumnError:
        inputs = inputs_of(source, replace(reading, text_column=(), group_column=None), True)
    return (raw for raw, _ in inputs.rows)
