"""A decision for each word."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tmcli.data.document_context import InDocument, Words, surroundings
from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.adapters.base import Encoding, LogitAdapter
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.windows import windows
from tmcli.methods.transformer.tokenization import FastTokenizer, SpecialTokens
from tmcli.progress import warn_of_share
from tmcli.settings.model_options import Context
from tmcli.tasks.base import per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Runner


class WordAdapter(LogitAdapter):
    default_model = "distilbert/distilbert-base-cased"
    # A model that was tuned to give one vector for a sentence tags words poorly.
    multilingual_model = "distilbert/distilbert-base-multilingual-cased"
    architecture = "ForTokenClassification"
    # As in the BERT paper.
    feature_layers, pools = 4, False

    def encode(
        self, inputs: Sequence[Words], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        """A word's window depends on its document alone, whichever sentences are asked for."""
        if options.context == "document":
            # Several sentences in one input are each other's context.
            alone = sum(not isinstance(one, InDocument) and "." not in one[:-1] for one in inputs)
            warn_of_share(alone, len(inputs), "are in no marked document, so each is read alone.")
        passages = _passages(inputs, options.context)
        pieces = fast_tokenizer.pieces_of({word for words, _ in passages for word in words})
        frame, sequences = SpecialTokens(fast_tokenizer), []
        for words, wanted in passages:
            found = windows([pieces[word] for word in words], options.max_length - frame.size)
            shares = per_input(wanted, [len(positions) for _, positions in found])
            sequences += [
                frame.around(ids, positions[share])
                for (ids, positions), share in zip(found, shares, strict=True)
                if share.any()
            ]
        return Encoding(sequences, [*map(len, inputs)])

    def logits(self, runner: "Runner", batch: Sequence[Encoded]) -> "Tensor":
        return runner.token_logits(batch)

    def head_rate(self, job: Job) -> float:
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
