"""The start and the end of an answer, in windows over its passage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tmcli.data.examples import Pair, Question
from tmcli.engine.sequences import Encoded
from tmcli.methods.base import Job
from tmcli.methods.transformer.adapters.base import Adapter, SummedLoss, TrainingItem
from tmcli.methods.transformer.encoding_options import EncodingOptions
from tmcli.methods.transformer.long_texts.windows import covering, truncated
from tmcli.methods.transformer.tokenization import FastTokenizer, PairSpecialTokens
from tmcli.progress import warn_of_share
from tmcli.tasks.base import DecisionRule, Task, per_input
from tmcli.tasks.questions import AnswerPrediction, quoted, unanswered

if TYPE_CHECKING:
    from torch import Tensor

    from tmcli.methods.transformer.encoder import TextEncoder

_USUAL_ANSWER, _MOST_OVERLAP = 30, 128


@dataclass(frozen=True)
class _Window:
    sequence: Encoded
    """Its first pick stands for no answer, and the others are pieces of the passage."""
    offsets: np.ndarray
    """Where in the passage each of those starts and ends."""
    whole: np.ndarray
    """The same for all the passage's pieces."""
    first: int
    """The number of its first piece among those."""


class QuestionAdapter(Adapter):
    # A few thousand questions teach an encoder far less than SQuAD's 88,000 taught this one.
    default_model = "distilbert/distilbert-base-cased-distilled-squad"
    multilingual_model = "distilbert/distilbert-base-multilingual-cased"
    architecture = "ForQuestionAnswering"

    def has_head(self, config: Any) -> bool:
        return any(self.architecture in name for name in config.architectures or [])

    def configure(self, config: Any, task: Task) -> None:
        config.num_labels, config.problem_type = 2, None

    def default_options(self, encoder: "TextEncoder", job: Job) -> dict[str, Any]:
        answers = [example.targets[0] for example in job.train if example.targets]
        lengths = [*map(len, encoder.fast_tokenizer.arrays(answers))]
        longest = int(np.ceil(np.quantile(lengths or [0], 0.99)))
        return {
            "max_output": max(_USUAL_ANSWER, longest),
            "unanswerable": len(answers) < len(job.train),
        }

    def training_items(self, encoder: "TextEncoder", job: Job) -> list[TrainingItem]:
        """A window that lacks the first answer, or a part of it, learns to give none."""
        questions = [example for example in job.train if isinstance(example, Question)]
        found = _windows(encoder, [question.input for question in questions])
        training_items, lost = [], 0
        for windows, question in zip(found, questions, strict=True):
            own = [TrainingItem(window.sequence, _picks_of(question, window)) for window in windows]
            lost += bool(question.answers) and not any(item.targets.any() for item in own)
            training_items += own
        what = "have an answer that fits no window, and cannot teach it. Raise --max-length."
        warn_of_share(lost, len(questions), what)
        return training_items

    def loss(self, encoder: "TextEncoder", job: Job) -> SummedLoss:
        from torch.nn.functional import cross_entropy
        from torch.nn.utils.rnn import pad_sequence

        def summed(sequences: list[Encoded], targets: "Tensor") -> "Tensor":
            logits = encoder.runner.span_logits(sequences).float()
            each = logits.split([len(sequence.positions) for sequence in sequences])
            padded = pad_sequence([*each], batch_first=True, padding_value=-np.inf)
            return cross_entropy(padded, targets.view(-1, 2), reduction="sum")

        return summed

    def too_long(
        self, inputs: Sequence[Pair], fast_tokenizer: FastTokenizer, options: EncodingOptions
    ) -> list[bool]:
        room = (options.max_length - PairSpecialTokens(fast_tokenizer).size) // 2
        return [
            len(own) > room for own in fast_tokenizer.arrays([question for question, _ in inputs])
        ]

    def predict(
        self,
        encoder: "TextEncoder",
        inputs: Sequence[Pair],
        task: Task,
        decision_rule: DecisionRule,
    ) -> list[AnswerPrediction]:
        found, options = [*_windows(encoder, inputs)], encoder.options
        sequences = [window.sequence for windows in found for window in windows]
        rows = encoder.read(sequences, lambda own, batch: own.span_logits(batch), "Answering")
        logits = iter(per_input(rows, [len(sequence.positions) for sequence in sequences]))
        return [
            _answer(
                passage,
                [(window, next(logits)) for window in windows],
                options.max_output or _USUAL_ANSWER,
                bool(options.unanswerable),
            )
            for (_, passage), windows in zip(inputs, found, strict=True)
        ]


def _windows(encoder: "TextEncoder", inputs: Sequence[Pair]) -> Iterator[list[_Window]]:
    """Each has the question, and overlaps the next, so that an answer lies whole in one."""
    fast_tokenizer = encoder.fast_tokenizer
    frame, located = (
        PairSpecialTokens(fast_tokenizer),
        lru_cache(maxsize=64)(fast_tokenizer.located),
    )
    both = encoder.options.max_length - frame.size
    questions = fast_tokenizer.arrays([question for question, _ in inputs])
    cut = 0
    for whole_question, (_, passage) in zip(questions, inputs, strict=True):
        tokens, offsets = located(passage)
        if encoder.options.long == "windows":
            # A question that would crowd out its passage is read in parts, each with all of that.
            parts = covering(whole_question, max(both // 2, both - max(1, len(tokens))))
        else:
            parts = [truncated(whole_question, both // 2, encoder.options.long)]
            cut += len(whole_question) > both // 2
        room = both - len(parts[0])
        step, last = room - min(_MOST_OVERLAP, room // 2), max(0, len(tokens) - room)
        yield [
            _Window(
                frame.around(part, tokens[at : at + room]), offsets[at : at + room], offsets, at
            )
            for part in parts
            for at in [*range(0, last, step), last]
        ]
    warn_of_share(
        cut,
        len(inputs),
        f"have a question of over {both // 2} tokens, and --long {encoder.options.long} reads "
        "only a part of it. To read it whole, give --long windows.",
    )


def _picks_of(question: Question, window: _Window) -> np.ndarray:
    """Which of the window's picks start and end the answer."""
    for text, start in question.answers[:1]:
        inside = (window.whole[:, 1] > start) & (window.whole[:, 0] < start + len(text))
        positions = np.flatnonzero(inside) - window.first + 1
        if len(positions) and positions[0] > 0 and positions[-1] <= len(window.offsets):
            return positions[[0, -1]]
    return np.zeros(2, np.int64)


def _answer(
    passage: str, read: list[tuple[_Window, np.ndarray]], longest: int, may_pass: bool
) -> AnswerPrediction:
    """The span with the highest sum of logits. For none, the lowest sum of any window counts."""
    spans = [
        (*_best_span(logits, longest), window, logits)
        for window, logits in read
        if len(window.offsets)
    ]
    if not spans:
        return unanswered(1.0)
    best, start, end, window, logits = max(spans, key=lambda span: span[0])
    doubtful = min((own for _, own in read), key=lambda own: own[0].sum())
    if may_pass and doubtful[0].sum() > best:
        return unanswered(_chance(doubtful, 0, 0))
    first, last = int(window.offsets[start - 1, 0]), int(window.offsets[end - 1, 1])
    return quoted(passage, first, last, _chance(logits, start, end))


def _best_span(logits: np.ndarray, longest: int) -> tuple[float, int, int]:
    starts, ends = logits[1:].T
    width = min(longest, len(ends))
    ahead = np.pad(ends, (0, width - 1), constant_values=-np.inf)
    sums = starts[:, None] + np.lib.stride_tricks.sliding_window_view(ahead, width)
    start, length = divmod(int(sums.argmax()), width)
    return float(sums[start, length]), start + 1, start + length + 1


def _chance(logits: np.ndarray, start: int, end: int) -> float:
    probabilities = np.exp(logits - np.logaddexp.reduce(logits.astype(np.float64), axis=0))
    return float(probabilities[start, 0] * probabilities[end, 1])
