"""The per-task part of using an encoder: how inputs become sequences, and where labels are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tmcli.data.context import InDocument, Words, surroundings
from tmcli.engine.sequences import Encoded
from tmcli.methods.transformer.splitter import Frame, Splitter
from tmcli.methods.transformer.windows import LONG_TEXTS, windows
from tmcli.progress import warn_of_share
from tmcli.settings.groups import Context, Long
from tmcli.tasks.base import per_input

# Exported models use this module too, where there is no torch.
if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.encoders import Encoder

_FIRST = np.zeros(1, dtype=np.int64)
_TOKENIZER_BATCH = 2000


@dataclass(frozen=True)
class Reach:
    """How much of an input, and of what is around it, a model reads."""

    max_length: int
    long: Long = "truncate"
    context: Context = "sentence"


@dataclass(frozen=True)
class Encoding:
    """Sequences whose picks, end to end, belong to one input after another."""

    sequences: list[Encoded]
    picks: list[int]
    """How many each input has."""


class Adapter(Protocol):
    default_model: str
    multilingual_model: str
    architecture: str
    """How the name of a stock model for this task ends."""
    feature_layers: int
    """How many of the last layers a head on the frozen encoder reads."""
    pools: bool
    """Whether a decision is about all of an input's pieces."""

    def encode(self, inputs: Sequence[Any], splitter: Splitter, reach: Reach) -> Encoding:
        """Sequences that pick the places of the inputs' decisions."""

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        """From a row for each pick to a row for each decision, with their counts by input."""

    def targets(self, rows: np.ndarray, picks: list[int]) -> np.ndarray:
        """From a row for each decision to a row for each pick."""

    def logits(self, encoder: "Encoder", batch: Sequence[Encoded]) -> "Tensor":
        """(picks, labels), from the stock head."""

    def head_rate(self, examples: int) -> float:
        """The default learning rate of a linear head on the frozen encoder."""


class TextAdapter:
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    multilingual_model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    architecture = "ForSequenceClassification"
    feature_layers, pools = 1, True

    def encode(self, inputs: Sequence[str], splitter: Splitter, reach: Reach) -> Encoding:
        frame, (parts_of, outcome) = Frame(splitter), LONG_TEXTS[reach.long]
        room, encoding, over = reach.max_length - frame.size, Encoding([], []), 0
        for start in range(0, len(inputs), _TOKENIZER_BATCH):
            for ids in splitter.pieces(inputs[start : start + _TOKENIZER_BATCH]):
                pieces = np.array(ids, dtype=np.int64)
                parts = parts_of(pieces, room) if len(ids) > room else [pieces]
                encoding.sequences.extend(
                    replace(frame.around(part, _FIRST), picks=_FIRST) for part in parts
                )
                encoding.picks.append(len(parts))
                over += len(ids) > room
        warn_of_share(over, len(inputs), f"are longer than {reach.max_length} pieces. {outcome}")
        return encoding

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        if len(rows) > len(picks):
            rows = np.stack([own.mean(axis=0) for own in per_input(rows, picks)])
        return rows, [1] * len(picks)

    def targets(self, rows: np.ndarray, picks: list[int]) -> np.ndarray:
        return np.repeat(rows, picks)

    def logits(self, encoder: "Encoder", batch: Sequence[Encoded]) -> "Tensor":
        return encoder.sequence_logits(batch)

    def head_rate(self, examples: int) -> float:
        """A low rate keeps the head near the classes' means, which is best with few labels."""
        return round(min(0.05, 2.5e-4 * examples**0.5), 4)


class WordAdapter:
    default_model = "distilbert/distilbert-base-cased"
    # A model that was tuned to give one vector for a sentence tags words poorly.
    multilingual_model = "distilbert/distilbert-base-multilingual-cased"
    architecture = "ForTokenClassification"
    # As in the BERT paper.
    feature_layers, pools = 4, False

    def encode(self, inputs: Sequence[Words], splitter: Splitter, reach: Reach) -> Encoding:
        """A word's window depends on its document alone, whichever sentences are asked for."""
        if reach.context == "document":
            # Several sentences in one input are each other's context.
            alone = sum(not isinstance(one, InDocument) and "." not in one[:-1] for one in inputs)
            warn_of_share(alone, len(inputs), "are in no marked document, so each is read alone.")
        passages = _passages(inputs, reach.context)
        pieces = splitter.pieces_of({word for words, _ in passages for word in words})
        frame, sequences = Frame(splitter), []
        for words, wanted in passages:
            found = windows([pieces[word] for word in words], reach.max_length - frame.size)
            shares = per_input(wanted, [len(picks) for _, picks in found])
            sequences += [
                frame.around(ids, picks[share])
                for (ids, picks), share in zip(found, shares, strict=True)
                if share.any()
            ]
        return Encoding(sequences, [*map(len, inputs)])

    def decisions(self, rows: np.ndarray, picks: list[int]) -> tuple[np.ndarray, list[int]]:
        return rows, picks

    def targets(self, rows: np.ndarray, picks: list[int]) -> np.ndarray:
        return rows

    def logits(self, encoder: "Encoder", batch: Sequence[Encoded]) -> "Tensor":
        return encoder.token_logits(batch)

    def head_rate(self, examples: int) -> float:
        return 0.05


def _passages(inputs: Sequence[Words], context: Context) -> list[tuple[Words, np.ndarray]]:
    """The runs of words to read, each with a flag for the words that belong to the inputs."""
    if context == "sentence":
        return [(words, np.ones(len(words), bool)) for words in inputs]
    runs: list[tuple[tuple[Words, ...], list[int]]] = []
    for document, place in map(surroundings, inputs):
        if runs and runs[-1][0] is document and runs[-1][1][-1] < place:
            runs[-1][1].append(place)
        else:
            runs.append((document, [place]))
    return [
        (
            tuple(word for words in document for word in words),
            np.isin(np.arange(len(document)), places).repeat([*map(len, document)]),
        )
        for document, places in runs
    ]


ADAPTERS: dict[str, Adapter] = {"classification": TextAdapter(), "tagging": WordAdapter()}


def stock_class(task: str) -> Any:
    import transformers

    return getattr(transformers, f"AutoModel{ADAPTERS[task].architecture}")
