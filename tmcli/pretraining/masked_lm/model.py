"""A masked language model, with next sentences if it is a BERT: loss, scores and predictions."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModelForMaskedLM, BertForPreTraining

from tmcli.engine.devices import pick_device, to_device
from tmcli.engine.fast.chunked_loss import summed_word_loss
from tmcli.engine.fast.families import family_of
from tmcli.engine.hf.encoders import runner_for
from tmcli.engine.hf.loading import Pretrained, save_pretrained
from tmcli.engine.inference import infer
from tmcli.engine.sequences import Encoded
from tmcli.errors import InputError, listed
from tmcli.pretraining.masked_lm.masking import FOLLOWS, MaskedExample, Masker, Recipe
from tmcli.pretraining.masked_lm.passages import HeldPassages, Passages
from tmcli.progress import log
from tmcli.scoring.bootstrap import by_unit, mean_interval
from tmcli.settings.model_options import LoadSettings

SCORING_MASK_RATE = 0.15
_SCORING_POOL = 4096
_DEFAULT_FILLERS = 5


def load_with_word_head(pretrained: Pretrained, device: torch.device) -> tuple[Any, set[str]]:
    """The model, and the names of the parameters that its checkpoint lacks."""
    config, tokenizer = pretrained.config, pretrained.tokenizer
    special = (tokenizer.mask_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id)
    is_known = type(config) in MODEL_FOR_MASKED_LM_MAPPING or getattr(config, "auto_map", None)
    if None in special or not is_known or getattr(config, "is_decoder", False):
        raise InputError(
            f"{pretrained.source}, a {config.model_type}, is no masked language model. Give one, "
            "such as a BERT or a RoBERTa."
        )
    return pretrained.weights(AutoModelForMaskedLM, device)


def warn_of_new_head(name: str, fresh: set[str]) -> None:
    if any("pooler" not in key and "seq_relationship" not in key for key in fresh):
        log.warning(
            f"{name} has no trained head for masked words, so a new one is made. Until that has "
            "learnt, it may do the encoder more harm than good."
        )


class MaskedModel:
    def __init__(self, model: Any, tokenizer: Any, max_length: int, paired: bool) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.max_length = max_length
        self.paired = paired
        self._encoder = runner_for(model, tokenizer)

    @classmethod
    def load(
        cls, name: str, settings: LoadSettings, paired: bool
    ) -> tuple["MaskedModel", set[str]]:
        """The model, and the names of the parameters that its checkpoint lacks."""
        pretrained = Pretrained.open(name, settings.trust_remote_code)
        max_length = pretrained.max_length(settings.max_length)
        device = pick_device(settings)
        if pretrained.config.model_type == "bert" and family_of(pretrained.config):
            model, fresh = pretrained.weights(BertForPreTraining, device)
        else:
            (model, fresh), paired = load_with_word_head(pretrained, device), False
        if not paired:
            fresh = {key for key in fresh if "pooler" not in key and "seq_relationship" not in key}
        return cls(model, pretrained.tokenizer, max_length, paired), fresh

    def save(self, folder: Path) -> None:
        self.tokenizer.model_max_length = self.max_length
        save_pretrained(self.model, self.tokenizer, folder)

    def facts(self) -> dict[str, Any]:
        """For `run.json`. Masked-word losses compare only on one vocabulary."""
        pieces = json.dumps(self.tokenizer.get_vocab(), sort_keys=True)
        digest = hashlib.sha256(pieces.encode()).hexdigest()[:16]
        return {"path": self._encoder.path, "vocabulary_fingerprint": digest}

    def recipe(self, mask_rate: float) -> Recipe:
        return Recipe(Masker(self.tokenizer, mask_rate), self.max_length - 3, self.paired)

    def logits(self, batch: Sequence[Encoded]) -> tuple[Tensor, Tensor]:
        """(picks after the first, pieces) and (sequences, 2)."""
        if not self.paired:
            is_word = np.concatenate([np.arange(len(item.positions)) > 0 for item in batch])
            words = self._encoder.word_logits(batch)[to_device(is_word, self.model.device)]
            return words, words.new_zeros(len(batch), 2)
        words, relations = self._below_decoder(batch)
        return self.model.cls.predictions.decoder(words), relations

    def _below_decoder(self, batch: Sequence[Encoded]) -> tuple[Tensor, Tensor]:
        """(picks after the first, width) and (sequences, 2). No other position reaches a head."""
        states = self._encoder.states(batch)
        is_first = np.concatenate([np.arange(len(item.positions)) == 0 for item in batch])
        first, words = (
            states.index_select(0, to_device(np.flatnonzero(rows), states.device))
            for rows in (is_first, ~is_first)
        )
        heads, pooled = self.model.cls, self.model.bert.pooler(first[:, None])
        return heads.predictions.transform(words), heads.seq_relationship(pooled)

    def loss(self, part: Sequence[MaskedExample], batch: Sequence[MaskedExample]) -> Tensor:
        targets, right = (to_device(array, self.model.device) for array in _answers(part))
        count = sum(len(masked_example.targets) for masked_example in batch)
        if not self.paired:
            return (
                self._encoder.word_loss([masked_example.words for masked_example in part], targets)
                / count
            )
        words, relations = self._below_decoder([masked_example.sequence for masked_example in part])
        loss = summed_word_loss(words, self.model.cls.predictions.decoder, targets) / count
        if pairs := sum(masked_example.relation is not None for masked_example in batch):
            loss = loss + cross_entropy(relations, right, ignore_index=-1, reduction="sum") / pairs
        return loss

    def score(self, passages: Passages | HeldPassages) -> dict[str, Any]:
        """Under masks and pairs that depend on the passages alone, at BERT's rate of 15%."""
        recipe, random = self.recipe(SCORING_MASK_RATE), np.random.default_rng(0)
        rows, documents = np.zeros((len(passages), 5)), []
        for block in np.array_split(np.arange(len(passages)), -(-len(passages) // _SCORING_POOL)):
            taken = passages.take(block)
            documents += [passage.document for passage in taken]
            for at, row in infer(
                self.model, recipe.masked_examples(taken, random), self._tally, "Scoring"
            ):
                rows[block[at]] = row
        loss, right_words, words, right_pairs, pairs = rows.sum(axis=0).tolist()
        interval = mean_interval(by_unit(rows[:, [0, 2]], documents))
        return {
            "n": len(passages),
            "mlm_loss": loss / words,
            "interval": interval and [*interval],
            "mlm_accuracy": right_words / words,
            "nsp_accuracy": right_pairs / pairs if pairs else None,
            "masked": int(words),
            "mask_rate": SCORING_MASK_RATE,
        }

    def _tally(self, batch: Sequence[MaskedExample]) -> list[Tensor]:
        """Per exercise: its loss, its right and all masked words, its right and all pairs."""
        words, relations = self.logits([masked_example.sequence for masked_example in batch])
        targets, right = (to_device(array, words.device) for array in _answers(batch))
        losses = cross_entropy(words, targets, reduction="none")
        by_word = torch.stack([losses, words.argmax(dim=1) == targets, torch.ones_like(losses)], 1)
        sums = [rows.sum(dim=0) for rows in by_word.split([len(e.targets) for e in batch])]
        by_pair = torch.stack([relations.argmax(dim=1) == right, right >= 0], dim=1)
        return list(torch.cat([torch.stack(sums), by_pair], dim=1).cpu())

    def predict(self, texts: Sequence[str], top_k: int | None = None) -> list[dict[str, Any]]:
        """Fillers for each `[MASK]`, and for `A [SEP] B` the chance that B follows A."""
        sequences = [self._encode(text) for text in texts]
        records: list[dict[str, Any]] = [{"text": text, "masks": []} for text in texts]
        if idle := sum(
            len(item.positions) == 1 and not item.segment_ids().any() for item in sequences
        ):
            log.warning(f"{idle:,} texts have nothing to predict. Write [MASK], or A [SEP] B.")
        count = min(top_k or _DEFAULT_FILLERS, len(self.tokenizer))

        def run(batch: Sequence[Encoded]) -> list[Tensor]:
            words, relations = self.logits(batch)
            best = torch.cat([part.float() for part in words.float().softmax(dim=1).topk(count)], 1)
            parts = best.split([len(item.positions) - 1 for item in batch])
            follows = relations.float().softmax(dim=1)[:, FOLLOWS, None]
            return [
                torch.cat([chance, part.flatten()])
                for chance, part in zip(follows, parts, strict=True)
            ]

        for index, row in infer(self.model, sequences, run, "Predicting"):
            for scores, ids in row[1:].reshape(-1, 2, count):
                tokens = self.tokenizer.convert_ids_to_tokens(ids.astype(int).tolist())
                fillers = [
                    {"token": t, "score": s} for t, s in zip(tokens, scores.tolist(), strict=True)
                ]
                records[index]["masks"].append(fillers)
            if sequences[index].segment_ids().any():
                records[index]["next_sentence"] = float(row[0])
        return records

    def _encode(self, text: str) -> Encoded:
        parts = text.replace("[MASK]", self.tokenizer.mask_token).split("[SEP]", maxsplit=1)
        if len(parts) == 2 and not self.paired:
            raise InputError(
                "This model did not learn next sentences. Leave [SEP] out of the text."
            )
        (encoding,) = self.tokenizer(*([part] for part in parts), verbose=False).encodings
        ids = np.array(encoding.ids)
        if len(ids) > self.max_length:
            raise InputError(
                f"The text {listed([text])!r} has {len(ids)} pieces, and this model takes "
                f"{self.max_length}. Shorten it."
            )
        positions = np.append(0, np.flatnonzero(ids == self.tokenizer.mask_token_id))
        return Encoded(ids, positions, np.array(encoding.type_ids))


def _answers(batch: Sequence[MaskedExample]) -> tuple[np.ndarray, np.ndarray]:
    relations = [
        -1 if masked_example.relation is None else masked_example.relation
        for masked_example in batch
    ]
    return np.concatenate([masked_example.targets for masked_example in batch]), np.array(relations)
