"""This module adapts a transformer to extractive question answering.

The model predicts the start and the end of the answer, in overlapping windows over the passage.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.data.examples import Pair, Question
from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.windows import covering_windows, truncated
from tmcli.methods.transformer.task_adapters.base import Adapter, SummedLoss, TrainingItem
from tmcli.methods.transformer.tokenization import FastTokenizer, PairSpecialTokens
from tmcli.progress import warn_of_share
from tmcli.tasks.base import Task, per_input
from tmcli.tasks.decision_rule import DecisionRule
from tmcli.tasks.questions import AnswerPrediction, answer_from_span, unanswered

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.methods.transformer.encoder import TextEncoder

# An answer may have this many tokens by default, or more if the training answers are longer.
_DEFAULT_ANSWER_TOKENS = 30
# Neighbouring windows overlap by this many tokens, or by half a window if that is less.
_WINDOW_OVERLAP = 128


@dataclass(frozen=True)
class _Window:
    """A `_Window` is one input to the model: the question and a part of its passage."""

    sequence: Encoded
    """These are the model's input tokens. `positions[0]` is the token that stands for no answer.

    The other `positions` are the window's passage tokens.
    """
    offsets: np.ndarray
    """These are the start and end character offsets of the passage tokens in this window.

    The array has shape (tokens, 2), and the offsets count from the start of the whole passage.
    """
    passage_offsets: np.ndarray
    """This array of shape (tokens, 2) holds each token's start and end character offsets.

    It covers the whole passage, including the tokens outside this window.
    """
    first: int
    """This is the index of the window's first passage token among all the passage's tokens."""


class QuestionAdapter(Adapter):
    """A `QuestionAdapter` trains and runs a model that selects an answer span from a passage."""

    architecture = "ForQuestionAnswering"

    def has_head(self, config: Any) -> bool:
        return any(self.architecture in name for name in config.architectures or [])

    def configure(self, config: Any, task: Task) -> None:
        config.num_labels = 2
        config.problem_type = None

    def default_options(self, encoder: "TextEncoder", job: Job) -> dict[str, Any]:
        answers = [example.targets[0] for example in job.train if example.targets]
        lengths = [len(tokens) for tokens in encoder.fast_tokenizer.arrays(answers)]
        longest = int(np.ceil(np.quantile(lengths or [0], 0.99)))
        return {
            "max_output": max(_DEFAULT_ANSWER_TOKENS, longest),
            "unanswerable": len(answers) < len(job.train),
        }

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        """Return a training item for each window, which is a question with a part of its passage.

        The targets are the positions of the first and last tokens of the first gold answer. If a
        window does not hold all of that answer, the target is "no answer".
        """
        questions = [example for example in job.train if isinstance(example, Question)]
        all_windows = _windows(encoder, [question.input for question in questions])
        training_items = []
        lost_answers = 0
        for windows, question in zip(all_windows, questions, strict=True):
            items = [
                TrainingItem(window.sequence, _answer_positions(question, window))
                for window in windows
            ]
            if question.answers and not any(item.targets.any() for item in items):
                lost_answers += 1
            training_items += items
        warn_of_share(
            lost_answers,
            len(questions),
            "have an answer that fits no window, so the model cannot learn it. Raise --max-length.",
        )
        return training_items

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        from torch.nn.functional import cross_entropy
        from torch.nn.utils.rnn import pad_sequence

        def summed(sequences: list[Encoded], targets: "Tensor") -> "Tensor":
            logits = encoder.runner.span_logits(sequences).float()
            per_window = logits.split([len(sequence.positions) for sequence in sequences])
            padded = pad_sequence(list(per_window), batch_first=True, padding_value=-np.inf)
            return cross_entropy(padded, targets.view(-1, 2), reduction="sum")

        return summed

    def would_truncate(
        self, inputs: Sequence[Pair], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        room = (options.max_length - PairSpecialTokens(fast_tokenizer).size) // 2
        return [
            len(tokens) > room
            for tokens in fast_tokenizer.arrays([question for question, _ in inputs])
        ]

    def predict(
        self,
        encoder: "TextEncoder",
        inputs: Sequence[Pair],
        task: Task,
        decision_rule: DecisionRule,
    ) -> list[AnswerPrediction]:
        all_windows = list(_windows(encoder, inputs))
        options = encoder.options
        sequences = [window.sequence for windows in all_windows for window in windows]
        rows = encoder.read(sequences, lambda runner, batch: runner.span_logits(batch), "Answering")
        logits = iter(per_input(rows, [len(sequence.positions) for sequence in sequences]))
        return [
            _best_answer(
                passage,
                [(window, next(logits)) for window in windows],
                options.max_output or _DEFAULT_ANSWER_TOKENS,
                bool(options.unanswerable),
            )
            for (_, passage), windows in zip(inputs, all_windows, strict=True)
        ]


def _windows(encoder: "TextEncoder", inputs: Sequence[Pair]) -> Iterator[list[_Window]]:
    """Yield a list of windows for each (question, passage) pair in `inputs`.

    A window is one model input: the question and as much of the passage as fits. Consecutive
    windows overlap, so that a short answer cut off at the end of one is complete in the next.
    """
    fast_tokenizer = encoder.fast_tokenizer
    special_tokens = PairSpecialTokens(fast_tokenizer)
    tokenize_passage = lru_cache(maxsize=64)(fast_tokenizer.located)
    pair_room = encoder.options.max_length - special_tokens.size
    question_room = pair_room // 2
    questions = fast_tokenizer.arrays([question for question, _ in inputs])
    truncated_count = 0
    for question, (_, passage) in zip(questions, inputs, strict=True):
        tokens, offsets = tokenize_passage(passage)
        if encoder.options.long == "windows":
            # A question that would crowd out its passage is split into parts, and each part is read
            # with the whole passage.
            parts = covering_windows(question, max(question_room, pair_room - max(1, len(tokens))))
        else:
            parts = [truncated(question, question_room, encoder.options.long)]
            if len(question) > question_room:
                truncated_count += 1
        room = pair_room - len(parts[0])
        stride = room - min(_WINDOW_OVERLAP, room // 2)
        last_start = max(0, len(tokens) - room)
        yield [
            _Window(
                special_tokens.wrap(part, tokens[start : start + room]),
                offsets[start : start + room],
                offsets,
                start,
            )
            for part in parts
            for start in [*range(0, last_start, stride), last_start]
        ]
    warn_of_share(
        truncated_count,
        len(inputs),
        f"have a question of over {question_room} tokens, and --long {encoder.options.long} reads "
        "only a part of it. To read it whole, give --long windows.",
    )


def _answer_positions(question: Question, window: _Window) -> np.ndarray:
    """Return the positions of the first and last tokens of the question's first gold answer.

    The passage tokens in `window` are numbered from 1. Both positions are 0, which stands for no
    answer, unless the whole answer lies in the window.
    """
    if question.answers:
        text, start = question.answers[0]
        token_starts, token_ends = window.passage_offsets.T
        inside = (token_ends > start) & (token_starts < start + len(text))
        positions = np.flatnonzero(inside) - window.first + 1
        if len(positions) and positions[0] > 0 and positions[-1] <= len(window.offsets):
            return positions[[0, -1]]
    return np.zeros(2, np.int64)


def _best_answer(
    passage: str,
    window_logits: list[tuple[_Window, np.ndarray]],
    max_tokens: int,
    allows_no_answer: bool,
) -> AnswerPrediction:
    """Return the answer span with the highest sum of start and end logits in any window.

    A window is a part of the passage that fits the model, and a span has at most `max_tokens`
    tokens. Each window also gives a score for "no answer". If `allows_no_answer` is true and even
    the lowest of those scores beats the best span's score, "no answer" is returned.
    """
    spans = [
        (*_best_span(logits, max_tokens), window, logits)
        for window, logits in window_logits
        if len(window.offsets)
    ]
    if not spans:
        return unanswered(1.0)
    best_score, start, end, window, logits = max(spans, key=lambda span: span[0])
    no_answer_logits = min((rows for _, rows in window_logits), key=lambda rows: rows[0].sum())
    if allows_no_answer and no_answer_logits[0].sum() > best_score:
        return unanswered(_span_probability(no_answer_logits, 0, 0))
    start_offset = int(window.offsets[start - 1, 0])
    end_offset = int(window.offsets[end - 1, 1])
    return answer_from_span(
        passage, start_offset, end_offset, _span_probability(logits, start, end)
    )


def _best_span(logits: np.ndarray, max_tokens: int) -> tuple[float, int, int]:
    """Return the score, start and end of the best answer span of at most `max_tokens` tokens.

    `logits` is an array of start and end logits, of shape (1 + passage tokens, 2). Row 0 stands for
    no answer, and is skipped. The returned start and end are inclusive row indices.
    """
    starts, ends = logits[1:].T
    width = min(max_tokens, len(ends))
    padded_ends = np.pad(ends, (0, width - 1), constant_values=-np.inf)
    sums = starts[:, None] + np.lib.stride_tricks.sliding_window_view(padded_ends, width)
    start, length = divmod(int(sums.argmax()), width)
    return float(sums[start, length]), start + 1, start + length + 1


def _span_probability(logits: np.ndarray, start: int, end: int) -> float:
    """Return the probability that the answer starts at row `start` and ends at row `end`.

    `logits` is an array of shape (positions, 2) that holds start logits and end logits.
    """
    probabilities = np.exp(logits - np.logaddexp.reduce(logits.astype(np.float64), axis=0))
    return float(probabilities[start, 0] * probabilities[end, 1])
