"""This module adapts a transformer to tag words, each at its first subword token."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tmcli.data.document_context import InDocument, Words, document_and_index
from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.windows import windows
from tmcli.methods.transformer.task_adapters.base import Encoding, LogitAdapter
from tmcli.methods.transformer.tokenization import FastTokenizer, SpecialTokens
from tmcli.progress import warn_of_share
from tmcli.settings.model_options import Context
from tmcli.tasks.base import per_input

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.engine.hf.encoders import Runner


class WordAdapter(LogitAdapter):
    """A `WordAdapter` gives a row of logits for each word, read at its first subword token."""

    architecture = "ForTokenClassification"
    # The BERT paper's feature-based tagger also reads the last four layers.
    feature_layers = 4
    pools = False

    def encode(
        self, inputs: Sequence[Words], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> Encoding:
        """Tokenize sentences, and mark the first subword token of each word to tag.

        Text that is too long for the model is cut into several sequences. With `--context
        document`, the whole document is cut, so a word has the same neighbours whether `inputs`
        holds one of the document's sentences or all of them.
        """
        if options.context == "document":
            # Several sentences in one input are each other's context.
            alone = sum(
                not isinstance(item, InDocument) and "." not in item[:-1] for item in inputs
            )
            warn_of_share(alone, len(inputs), "are in no marked document, so each is read alone.")
        passages = _passages(inputs, options.context)
        token_ids = fast_tokenizer.word_token_ids({word for words, _ in passages for word in words})
        special_tokens = SpecialTokens(fast_tokenizer)
        room = options.max_length - special_tokens.size
        sequences = []
        for words, is_wanted in passages:
            passage_windows = windows([token_ids[word] for word in words], room)
            masks = per_input(is_wanted, [len(positions) for _, positions in passage_windows])
            sequences += [
                special_tokens.wrap(ids, positions[mask])
                for (ids, positions), mask in zip(passage_windows, masks, strict=True)
                if mask.any()
            ]
        return Encoding(sequences, [len(words) for words in inputs])

    def logits(self, runner: "Runner", batch: Sequence[Encoded]) -> "Tensor":
        return runner.token_logits(batch)

    def head_learning_rate(self, job: Job) -> float:
        return 0.05


def _passages(inputs: Sequence[Words], context: Context) -> list[tuple[Words, np.ndarray]]:
    """Return the word sequences to encode, each with a mask of the words that are to be tagged.

    If `context` is `sentence`, each input sentence is a sequence. If it is `document`, a sequence
    is a whole document. For example, if `inputs` holds a document's sentences 2 and 3, the mask is
    true for their words, and the other sentences serve only as context.
    """
    if context == "sentence":
        return [(words, np.ones(len(words), bool)) for words in inputs]
    groups: list[tuple[tuple[Words, ...], list[int]]] = []
    for document, index in map(document_and_index, inputs):
        if groups:
            last_document, last_indices = groups[-1]
            if last_document is document and last_indices[-1] < index:
                last_indices.append(index)
                continue
        groups.append((document, [index]))
    return [
        (
            tuple(word for words in document for word in words),
            np.isin(np.arange(len(document)), indices).repeat([len(words) for words in document]),
        )
        for document, indices in groups
    ]
