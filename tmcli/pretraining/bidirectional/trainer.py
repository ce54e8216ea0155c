"""This module pretrains ELMo or Flair to predict the next and the previous token."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from tmcli.data.corpus.load import Corpus
from tmcli.data.text.tokenization import running_words, sentences
from tmcli.engine import loop
from tmcli.engine.batch_inference import infer
from tmcli.engine.batches import Shuffled
from tmcli.engine.devices import accelerator_for, pick_device, place, to_device
from tmcli.engine.optimiser import decay_groups, warm_up_and_decay
from tmcli.engine.plan import Length, Plan
from tmcli.errors import InputError
from tmcli.pretraining.base import Trained, default_step_count
from tmcli.pretraining.bidirectional.encoders import (
    BOUNDARY,
    ContextConfig,
    ContextualEncoder,
    Elmo,
)
from tmcli.pretraining.causal_lm.sampled_softmax import Candidates, draw_candidates
from tmcli.progress import log, track
from tmcli.settings.pretraining import DEFAULT_VOCAB_WORDS, PretrainSettings

# At most this many characters get an embedding, and the others count as unknown.
_MOST_LETTERS = 5000
_BATCH_SIZE = 32
_WARM_UP = 0.03
_BETAS = (0.9, 0.98)
# The sampled softmax covers a batch's own tokens, and at least this many others.
_NEGATIVES = 1024
# Negatives are drawn by their frequency to this power, as in word2vec.
_SAMPLING_EXPONENT = 0.75
# Scoring takes the full softmax, which is slow, so it reads at most this many windows.
_MOST_SCORED_WINDOWS = 1000


@dataclass(frozen=True)
class _Window:
    """A `_Window` is a stretch of the corpus, with the output tokens that its softmax covers."""

    tokens: np.ndarray
    candidates: Candidates

    def __len__(self) -> int:
        return len(self.tokens)


class _LanguageModel(nn.Module):
    """This network adds an output layer, shared by both directions, which is not saved."""

    def __init__(self, encoder: ContextualEncoder, counts: np.ndarray) -> None:
        super().__init__()
        self.encoder = encoder
        self.output = nn.Linear(encoder.config.hidden, len(counts))
        # The bias starts at the unigram log probabilities, which then need not be learnt.
        self.output.bias.detach().copy_(torch.from_numpy(np.log((counts + 1) / (counts + 1).sum())))

    @property
    def device(self) -> torch.device:
        return self.encoder.device


class _BidirectionalTrainer:
    """This base class stores the corpus as a stream of tokens, and trains on windows of it.

    A token is a word for ELMo, and a character for Flair.
    """

    arch: str
    hidden_sizes: ClassVar[dict[str, int]]
    """These are the sizes of the LSTM for each value of --preset."""
    window: int
    """A window has this many tokens, unless --max-length is given."""
    learning_rate: float
    """This is the default learning rate of the tiny preset."""

    def __init__(
        self, corpus: Corpus, settings: PretrainSettings, scratch: Path | None = None
    ) -> None:
        device = pick_device(settings)
        accelerator_for(device)
        torch.manual_seed(settings.seed)
        self._seed = settings.seed
        self._token_ids: dict[str, int] = {}
        with track("Preparing"):
            self._stream, counts = self._tokenised(corpus.documents(held_out=False), scratch)
            self._held_out, _ = self._tokenised(corpus.documents(held_out=True), scratch)
        self._tokens = list(self._token_ids)
        # Tokens that occur only in the held-out text have the count 0.
        counts = np.pad(counts, (0, len(self._tokens) - len(counts)))
        # The commonest tokens have outputs of their own, and all others share the output 0.
        kept = min(int(np.count_nonzero(counts)), settings.vocab_size or DEFAULT_VOCAB_WORDS)
        self._output_of = np.zeros(len(counts), np.int64)
        self._output_of[np.argsort(-counts, kind="stable")[:kept]] = 1 + np.arange(kept)
        output_counts = np.bincount(self._output_of, counts)
        self._sampling_weights = (output_counts + 1) ** _SAMPLING_EXPONENT
        config = ContextConfig(self.arch, self.hidden_sizes[settings.preset], self._letters(counts))
        self.model = config.build()
        self._network = place(_LanguageModel(self.model, output_counts), settings)
        self._window_length = min(settings.max_length or self.window, len(self._stream))
        batch_size = settings.batch_size or _BATCH_SIZE
        self._starts = Shuffled(
            range(0, len(self._stream), self._window_length), batch_size, settings.seed
        )
        self.per_epoch = self._starts.per_epoch
        # A wider LSTM needs a lower learning rate.
        width_factor = (self.hidden_sizes["tiny"] / config.hidden) ** 0.5
        rate = settings.lr or self.learning_rate * width_factor
        self._plan = Plan(
            network=self._network,
            loss=lambda part, batch: self._losses(part).sum() / len(batch),
            batches=self,
            groups=decay_groups(self._network, rate, warm_up_and_decay(_WARM_UP), betas=_BETAS),
            length=Length.of(
                settings, self.per_epoch, default_step_count(settings, self.per_epoch)
            ),
            seed=settings.seed,
            pass_tokens=settings.pass_tokens,
            checkpoint_seconds=settings.checkpoint_seconds,
        )
        self.resolved: dict[str, Any] = {
            "device": device.type,
            "cased": True,
            "max_length": self._window_length,
            "batch_size": batch_size,
            "steps": self._plan.length.steps,
            "lr": rate,
        }
        self._parameter_count = sum(map(torch.numel, self._network.parameters()))
        log.info(f"Task     pretraining: the next and previous of {len(self._stream):,} tokens")
        log.info(
            f"Model    {self.arch}, {settings.preset}: {self._parameter_count / 1e6:.1f} M "
            f"parameters, on {device.type}"
        )

    def tokens_of(self, words: Sequence[str]) -> Iterable[str]:
        """Return the tokens of one sentence, which end with `BOUNDARY`."""
        raise NotImplementedError

    def inputs(self, tokens: np.ndarray) -> Tensor:
        """Return the LSTM's input vector for each of these token ids."""
        raise NotImplementedError

    def at(self, step: int) -> list[_Window]:
        """Return a training step's windows. Their boundaries shift with each epoch."""
        epoch = step // self.per_epoch
        shift = np.random.default_rng([self._seed, epoch, 1]).integers(self._window_length)
        positions = (
            np.array(self._starts.at(step))[:, None] + shift + np.arange(self._window_length)
        )
        tokens = self._stream[positions % len(self._stream)]
        targets = np.unique(self._output_of[tokens])
        random = np.random.default_rng([self._seed, step, 2])
        candidates = draw_candidates(
            targets, self._sampling_weights, len(targets) + _NEGATIVES, random
        )
        return [_Window(row, candidates) for row in tokens]

    def expected_seconds(self) -> float:
        return loop.expected_seconds(self._plan)

    def fit(self, checkpoint: Path | None) -> Trained:
        state = loop.train(replace(self._plan, checkpoint=checkpoint))
        count = {"trainable_parameters": self._parameter_count}
        return Trained(state.seconds, state.history, state.summary() | count)

    def score(self) -> dict[str, Any]:
        """Return the perplexity for each token of the held-out text, over both directions."""
        outputs = len(self._sampling_weights)
        full_softmax = Candidates(np.arange(outputs), np.zeros(outputs, np.float32))
        length = min(self._window_length, len(self._held_out))
        count = min(len(self._held_out) // length, _MOST_SCORED_WINDOWS)
        rows = self._held_out[: count * length].reshape(count, length)
        windows = [_Window(row, full_softmax) for row in rows]
        losses = infer(
            self._network, windows, lambda batch: self._losses(batch).unbind(), "Scoring"
        )
        return {"n": count, "perplexity": math.exp(np.mean([loss for _, loss in losses]))}

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return the mean of each text's word vectors, with the layers side by side."""
        rows = []
        for start in range(0, len(texts), _BATCH_SIZE):
            words = [running_words(text) or [""] for text in texts[start : start + _BATCH_SIZE]]
            vectors = self.model.word_vectors(words)
            rows += [one.float().mean(dim=0).flatten().cpu().numpy() for one in vectors]
        return np.stack(rows)

    def _losses(self, windows: Sequence[_Window]) -> Tensor:
        """Return each window's mean loss over both directions.

        The windows must be equally long, and share their candidates.
        """
        tokens = np.stack([window.tokens for window in windows])
        states = self.model.states(self.inputs(tokens.ravel()), [len(one) for one in windows])
        top = states[:, -1].view(*tokens.shape, 2, -1)
        candidates = windows[0].candidates
        columns = np.searchsorted(candidates.words, self._output_of[tokens])
        # A forward state predicts the next token, and a backward state the previous one.
        features = torch.cat([top[:, :-1, 0], top[:, 1:, 1]], dim=1).flatten(0, 1)
        targets = np.concatenate([columns[:, 1:], columns[:, :-1]], axis=1).ravel()
        words = to_device(candidates.words, top.device)
        output = self._network.output
        logits = nn.functional.linear(
            features,
            output.weight.index_select(0, words),
            output.bias.index_select(0, words) + to_device(candidates.log_weights, top.device),
        )
        losses = nn.functional.cross_entropy(
            logits, to_device(targets, top.device), reduction="none"
        )
        return losses.view(len(windows), -1).mean(dim=1)

    def _tokenised(
        self, documents: Iterator[str], scratch: Path | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of the documents' tokens as a memory-mapped array, and each id's count.

        A token that has not been seen before gets the next free id.
        """
        token_ids = self._token_ids
        counts: Counter[int] = Counter()
        with tempfile.TemporaryFile(dir=scratch) as file:
            for text in documents:
                ids = [
                    token_ids.setdefault(token, len(token_ids))
                    for line in text.splitlines()
                    for words in sentences(line)
                    for token in self.tokens_of(words)
                ]
                counts.update(ids)
                file.write(np.array(ids, np.int32).tobytes())
            if not counts:
                raise InputError("The corpus is too small to train and score on. Give more text.")
            file.flush()
            stream = np.asarray(np.memmap(file, np.int32, "r"))
        return stream, np.array([counts[index] for index in range(len(token_ids))])

    def _letters(self, counts: np.ndarray) -> str:
        """Return the commonest characters of the training text, given each token's count.

        A character that occurs only once is left out, so that the unknown character is trained too.
        """
        # ELMo puts spaces around each word, so the space is needed although no token has one.
        letters = Counter({" ": 2})
        for token, count in zip(self._tokens, counts.tolist(), strict=True):
            for letter in token:
                letters[letter] += count
        return "".join(
            sorted(one for one, count in letters.most_common(_MOST_LETTERS) if count > 1)
        )


class ElmoTrainer(_BidirectionalTrainer):
    """This trainer pretrains ELMo on words."""

    arch = "elmo"
    hidden_sizes: ClassVar = {"tiny": 192, "mini": 384, "small": 512, "base": 1024}
    window = 32
    learning_rate = 4e-3
    model: Elmo

    def tokens_of(self, words: Sequence[str]) -> Iterable[str]:
        return (*words, BOUNDARY)

    def inputs(self, tokens: np.ndarray) -> Tensor:
        return self.model.embed_words([self._tokens[index] for index in tokens.tolist()])


class FlairTrainer(_BidirectionalTrainer):
    """This trainer pretrains Flair on characters."""

    arch = "flair"
    hidden_sizes: ClassVar = {"tiny": 256, "mini": 512, "small": 1024, "base": 2048}
    window = 80
    learning_rate = 8e-3

    def tokens_of(self, words: Sequence[str]) -> Iterable[str]:
        return f" {' '.join(words)} {BOUNDARY}"

    def inputs(self, tokens: np.ndarray) -> Tensor:
        text = "".join([self._tokens[index] for index in tokens.tolist()])
        return self.model.letters(to_device(self.model.letter_ids(text), self.model.device))
