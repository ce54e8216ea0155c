"""This module computes the loss, the metrics and the predictions of a masked language model.

A BERT can also do next-sentence prediction (NSP).
"""

import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModelForMaskedLM, BertForPreTraining

from tmcli.engine.batch_inference import infer
from tmcli.engine.devices import pick_device, place, to_device
from tmcli.engine.fast.architectures import family_of
from tmcli.engine.fast.chunked_loss import summed_word_loss
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.hf.loading import Pretrained, save_pretrained
from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError, listed
from tmcli.pretraining.base import DEFAULT_TOP_K
from tmcli.pretraining.masked_lm.masking import FOLLOWS, MaskedExample, Masker, MaskingRecipe
from tmcli.pretraining.masked_lm.passages import SPECIAL_TOKEN_COUNT, InMemoryPassages, Passages
from tmcli.progress import log
from tmcli.scoring.bootstrap import by_unit, mean_interval
from tmcli.settings.model_options import LoadSettings

SCORING_MASK_RATE = 0.15
_SCORING_POOL = 4096
# This is the NSP label of a sequence that is not a pair.
_NO_RELATION = -1


def load_with_mlm_head(pretrained: Pretrained, device: torch.device) -> tuple[Any, set[str]]:
    """Load a pretrained model with its masked language modelling (MLM) head.

    Return the model, and the names of the parameters that its checkpoint lacks.
    """
    config = pretrained.config
    tokenizer = pretrained.tokenizer
    special = (tokenizer.mask_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id)
    is_known = type(config) in MODEL_FOR_MASKED_LM_MAPPING or getattr(config, "auto_map", None)
    if None in special or not is_known or getattr(config, "is_decoder", False):
        raise InputError(
            f"{pretrained.source}, a {config.model_type}, is not a masked language model. Give a "
            "model such as BERT or RoBERTa."
        )
    return pretrained.weights(AutoModelForMaskedLM, device)


def warn_of_new_head(name: str, new_keys: set[str]) -> None:
    """Warn if the model `name` has no trained masked language modelling head.

    `new_keys` names the parameters that its checkpoint lacked, which were randomly initialised.
    """
    if any("pooler" not in key and "seq_relationship" not in key for key in new_keys):
        log.warning(
            f"{name} has no trained head for masked language modelling, so a new one is made. "
            "Until the head is trained, it may do the encoder more harm than good."
        )


class MaskedModel:
    """A `MaskedModel` is a masked language model with its tokenizer, for training and prediction.

    If `paired` is set, the model is a BERT that also does next-sentence prediction (NSP).
    """

    def __init__(self, model: Any, tokenizer: Any, max_length: int, paired: bool) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.paired = paired
        self.runner = runner_for(model, tokenizer)

    @classmethod
    def load(
        cls, name: str, settings: LoadSettings, paired: bool
    ) -> tuple["MaskedModel", set[str]]:
        """Load a masked language model, and return it with the names of its untrained parameters.

        `paired` asks for next-sentence prediction, and is ignored unless the model is a BERT.
        """
        pretrained = Pretrained.open(name, settings.trust_remote_code)
        max_length = pretrained.max_length(settings.max_length)
        device = pick_device(settings)
        if pretrained.config.model_type == "bert" and family_of(pretrained.config):
            model, new_keys = pretrained.weights(BertForPreTraining, device)
        else:
            model, new_keys = load_with_mlm_head(pretrained, device)
            paired = False
        if not paired:
            new_keys = {
                key for key in new_keys if "pooler" not in key and "seq_relationship" not in key
            }
        return cls(place(model, settings), pretrained.tokenizer, max_length, paired), new_keys

    def save(self, folder: Path) -> None:
        self.tokenizer.model_max_length = self.max_length
        save_pretrained(self.model, self.tokenizer, folder)

    def facts(self) -> dict[str, Any]:
        """Return the batch layout and a hash of the vocabulary, to store in `run.json`.

        The layout, under the key `path`, is `packed` if a batch's sequences are joined without
        padding, and otherwise `padded`. Two models' masked language modelling losses are comparable
        only if their vocabulary hashes are equal.
        """
        vocabulary = json.dumps(self.tokenizer.get_vocab(), sort_keys=True)
        digest = hashlib.sha256(vocabulary.encode()).hexdigest()[:16]
        return {"path": self.runner.path, "vocabulary_fingerprint": digest}

    def recipe(self, mask_rate: float) -> MaskingRecipe:
        """Return an object that turns tokenised passages into masked examples for this model.

        `mask_rate` is the fraction of the tokens that the model must predict, such as 0.15.
        """
        max_tokens = self.max_length - SPECIAL_TOKEN_COUNT
        return MaskingRecipe(Masker(self.tokenizer, mask_rate), max_tokens, self.paired)

    def logits(self, batch: Sequence[Encoded]) -> tuple[Tensor, Tensor]:
        """Return the MLM logits and the next-sentence prediction (NSP) logits of a batch.

        Their shapes are (masked positions, vocabulary size) and (sequences, 2). Each sequence's
        `positions` are `[CLS]` followed by the masked positions. A model without NSP gives zeros
        for those logits.
        """
        if not self.paired:
            is_word = np.concatenate([np.arange(len(item.positions)) > 0 for item in batch])
            words = self.runner.word_logits(batch)[to_device(is_word, self.model.device)]
            return words, words.new_zeros(len(batch), 2)
        words, nsp_logits = self._head_outputs(batch)
        return self.model.cls.predictions.decoder(words), nsp_logits

    def _head_outputs(self, batch: Sequence[Encoded]) -> tuple[Tensor, Tensor]:
        """Return the MLM head's states before the vocabulary projection, and the NSP logits.

        Their shapes are (masked positions, width) and (sequences, 2). The heads are applied at no
        other positions.
        """
        states = self.runner.states(batch)
        is_first = np.concatenate([np.arange(len(item.positions)) == 0 for item in batch])
        first, words = (
            states.index_select(0, to_device(np.flatnonzero(rows), states.device))
            for rows in (is_first, ~is_first)
        )
        heads = self.model.cls
        pooled = self.model.bert.pooler(first[:, None])
        return heads.predictions.transform(words), heads.seq_relationship(pooled)

    def loss(self, part: Sequence[MaskedExample], batch: Sequence[MaskedExample]) -> Tensor:
        """Return the micro-batch `part`'s contribution to the loss of the whole `batch`.

        That loss is the mean masked-token loss, plus the mean next-sentence loss if there is one.
        """
        targets, true_relations = (
            to_device(array, self.model.device) for array in _targets_and_relations(part)
        )
        count = sum(len(example.targets) for example in batch)
        if not self.paired:
            return self.runner.word_loss([example.words for example in part], targets) / count
        words, nsp_logits = self._head_outputs([example.sequence for example in part])
        loss = summed_word_loss(words, self.model.cls.predictions.decoder, targets) / count
        pairs = sum(example.relation is not None for example in batch)
        if pairs:
            nsp_loss = cross_entropy(
                nsp_logits, true_relations, ignore_index=_NO_RELATION, reduction="sum"
            )
            loss = loss + nsp_loss / pairs
        return loss

    def score(self, passages: Passages | InMemoryPassages) -> dict[str, Any]:
        """Return the MLM loss, the MLM accuracy and the NSP accuracy on the passages.

        The masks and pairs come from a fixed seed, at BERT's masking rate of 15%, so they do not
        depend on the training settings.
        """
        recipe = self.recipe(SCORING_MASK_RATE)
        random = np.random.default_rng(0)
        rows = np.zeros((len(passages), 5))
        documents = []
        block_count = math.ceil(len(passages) / _SCORING_POOL)
        for block in np.array_split(np.arange(len(passages)), block_count):
            block_passages = passages.take(block)
            documents += [passage.document for passage in block_passages]
            examples = recipe.masked_examples(block_passages, random)
            for index, row in infer(self.model, examples, self._example_counts, "Scoring"):
                rows[block[index]] = row
        loss, correct_words, words, correct_pairs, pairs = rows.sum(axis=0).tolist()
        interval = mean_interval(by_unit(rows[:, [0, 2]], documents))
        return {
            "n": len(passages),
            "mlm_loss": loss / words,
            "interval": list(interval) if interval else None,
            "mlm_accuracy": correct_words / words,
            "nsp_accuracy": correct_pairs / pairs if pairs else None,
            "masked": int(words),
            "mask_rate": SCORING_MASK_RATE,
        }

    def _example_counts(self, batch: Sequence[MaskedExample]) -> list[Tensor]:
        """Return five numbers for each example, which are summed over examples to give the metrics.

        They are the summed MLM loss, the number of tokens predicted correctly, the number of tokens
        to predict, 1 if the next-sentence prediction is right, and 1 if the example is a pair.
        """
        words, nsp_logits = self.logits([example.sequence for example in batch])
        targets, true_relations = (
            to_device(array, words.device) for array in _targets_and_relations(batch)
        )
        losses = cross_entropy(words, targets, reduction="none")
        by_word = torch.stack([losses, words.argmax(dim=1) == targets, torch.ones_like(losses)], 1)
        sums = [
            rows.sum(dim=0) for rows in by_word.split([len(example.targets) for example in batch])
        ]
        by_pair = torch.stack(
            [nsp_logits.argmax(dim=1) == true_relations, true_relations >= 0], dim=1
        )
        return list(torch.cat([torch.stack(sums), by_pair], dim=1).cpu())

    def predict(self, texts: Sequence[str], top_k: int | None = None) -> list[dict[str, Any]]:
        """Return a dict for each text, with the `top_k` likeliest tokens for each `[MASK]`.

        If `top_k` is None, 5 tokens are given. For a text of the form `A [SEP] B`, the dict also
        has the probability that B follows A.
        """
        sequences = [self._encode(text) for text in texts]
        records: list[dict[str, Any]] = [{"text": text, "masks": []} for text in texts]
        without_target = sum(
            len(item.positions) == 1 and not item.segment_ids().any() for item in sequences
        )
        if without_target:
            log.warning(
                f"{without_target:,} texts have nothing to predict. Write [MASK], or A [SEP] B."
            )
        count = min(top_k or DEFAULT_TOP_K, len(self.tokenizer))

        def run(batch: Sequence[Encoded]) -> list[Tensor]:
            words, nsp_logits = self.logits(batch)
            best = torch.cat([part.float() for part in words.float().softmax(dim=1).topk(count)], 1)
            parts = best.split([len(item.positions) - 1 for item in batch])
            follows = nsp_logits.float().softmax(dim=1)[:, FOLLOWS, None]
            return [
                torch.cat([probability, part.flatten()])
                for probability, part in zip(follows, parts, strict=True)
            ]

        for index, row in infer(self.model, sequences, run, "Predicting"):
            for scores, ids in row[1:].reshape(-1, 2, count):
                tokens = self.tokenizer.convert_ids_to_tokens(ids.astype(int).tolist())
                fillers = [
                    {"token": token, "score": score}
                    for token, score in zip(tokens, scores.tolist(), strict=True)
                ]
                records[index]["masks"].append(fillers)
            if sequences[index].segment_ids().any():
                records[index]["next_sentence"] = float(row[0])
        return records

    def _encode(self, text: str) -> Encoded:
        """Tokenise a text for prediction. A text of the form `A [SEP] B` is encoded as a pair.

        The result's `positions` field holds the token indices of `[CLS]` and of each `[MASK]`.
        """
        parts = text.replace("[MASK]", self.tokenizer.mask_token).split("[SEP]", maxsplit=1)
        if len(parts) == 2 and not self.paired:
            raise InputError(
                "This model was not trained for next-sentence prediction. Leave [SEP] out of the "
                "text."
            )
        (encoding,) = self.tokenizer(*([part] for part in parts), verbose=False).encodings
        ids = np.array(encoding.ids)
        if len(ids) > self.max_length:
            raise InputError(
                f"The text {listed([text])!r} has {len(ids)} tokens, and this model takes "
                f"{self.max_length}. Shorten it."
            )
        positions = np.append(0, np.flatnonzero(ids == self.tokenizer.mask_token_id))
        return Encoded(ids, positions, np.array(encoding.type_ids))


def _targets_and_relations(batch: Sequence[MaskedExample]) -> tuple[np.ndarray, np.ndarray]:
    """Return the batch's MLM targets, concatenated, and each example's NSP label."""
    relations = [_NO_RELATION if item.relation is None else item.relation for item in batch]
    return np.concatenate([item.targets for item in batch]), np.array(relations)
