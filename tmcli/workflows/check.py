"""This module implements `tmcli check`, which looks for faults in labelled data."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tmcli.data.checks import labels, leakage, rows, targets
from tmcli.data.checks.findings import Finding, FlaggedRow, rows_of, share
from tmcli.data.checks.plausibility import refuse_implausible
from tmcli.data.checks.unreviewed import refuse_unreviewed
from tmcli.data.dataset import Dataset
from tmcli.data.leakage.removal import NothingLeft
from tmcli.data.load import cleaned_and_marked, read_as_written
from tmcli.data.sources import open_splits
from tmcli.data.splits.make_splits import with_held_out_splits
from tmcli.methods.linear.label_errors import find_label_errors
from tmcli.reporting.spreadsheets import check_table_output, write_records
from tmcli.settings.analysis import CheckSettings
from tmcli.settings.data_options import ReadSettings

_SEVERITY_ORDER = ("serious", "warning", "note")
_COLUMNS = ["severity", "finding", "file", "row", "text", "label", "detail"]
# If a larger share of the tokens is unknown to the tokenizer, the finding becomes a warning.
_MAX_UNKNOWN_SHARE = 0.01
# A model that disputes a larger share of the labels is too weak to find labelling mistakes.
_MAX_DISPUTED_SHARE = 0.35
_TEXTS_AT_ONCE = 2000


@dataclass(frozen=True)
class CheckResult:
    """A `CheckResult` holds the faults found in a data set, its split sizes and label counts."""

    task: str
    sizes: dict[str, int]
    labels: dict[str, Counter[str]]
    findings: list[Finding]
    examples: list[FlaggedRow]
    """These are the first examples as they were understood, to compare with the file."""

    @property
    def serious(self) -> bool:
        """Return whether any fault in the data is bad enough to distort evaluation scores."""
        return any(finding.severity == "serious" for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        findings = [asdict(finding) for finding in self.findings]
        examples = [asdict(example) for example in self.examples]
        return vars(self) | {"serious": self.serious, "findings": findings, "examples": examples}


def check(settings: CheckSettings) -> CheckResult:
    """Look for faults in labelled data, such as leaks between splits, duplicates and rare labels.

    The data is split as it would be for training.
    """
    reading = ReadSettings.of(settings)
    sources = open_splits(settings.data, reading)
    check_table_output(settings.output, [settings.data, settings.dev, settings.test])
    as_written = read_as_written(settings.data, sources, reading)
    refuse_unreviewed(sources[next(iter(as_written.splits))], as_written.columns, reading)
    refuse_implausible(as_written, sources, reading)
    whole = cleaned_and_marked(as_written, sources, reading)
    dataset = _with_training_splits(whole, reading)
    dataset.announce()
    findings = [
        *leakage.overlaps(whole, settings.tolerance),
        *labels.ill_formed(as_written, settings.tolerance),
        *labels.balance(dataset, settings.tolerance),
        *rows.conflicts(whole),
        *rows.duplicates(whole),
        *leakage.near_duplicates(whole),
        *leakage.boilerplate(whole),
        *rows.incomplete(as_written),
        *rows.skipped(as_written),
        *targets.empty(dataset),
        *targets.copied(whole),
        *(_tokenizer_findings(whole, settings) if settings.model else ()),
        *(_mislabelled(whole, settings.split_seed) if settings.labels else ()),
    ]
    findings.sort(key=lambda finding: _SEVERITY_ORDER.index(finding.severity))
    sizes = {name: len(split) for name, split in dataset.splits.items()}
    result = CheckResult(
        dataset.task, sizes, labels.label_counts(dataset), findings, rows.first_examples(whole)
    )
    if settings.output:
        write_records(settings.output, result.as_json(), _COLUMNS, _table_rows(findings))
    return result


def _with_training_splits(whole: Dataset, settings: ReadSettings) -> Dataset:
    """Return the data set with dev and test held out, as a training command would split it.

    Splitting normally removes rows so that the same text is not in both train and a held-out split.
    If that would leave too little to train on, no rows are removed, so that the overlap can
    be reported.
    """
    if "train" not in whole.splits:
        return whole
    try:
        return with_held_out_splits(whole, settings)
    except NothingLeft:
        return with_held_out_splits(whole, replace(settings, keep_overlap=True))


def _table_rows(findings: list[Finding]) -> Iterator[list[Any]]:
    """Yield the rows of the -o file: a summary of each data fault, then the examples it affects."""
    for finding in findings:
        prefix = [finding.severity, finding.kind]
        yield [*prefix, "", "", "", "", f"{finding.summary} {finding.remedy}"]
        for item in finding.items:
            yield [*prefix, item.file, item.row, item.text, item.label, item.detail]


def _mislabelled(dataset: Dataset, seed: int) -> Iterator[Finding]:
    """Yield one `Finding` (an entry in the report of `tmcli check`) on likely label errors.

    It lists each row for which a linear model, trained on other rows, predicts a different label.
    The likeliest errors come first.
    """
    all_rows = rows_of(dataset.splits.values())
    items = []
    for suspect in find_label_errors([example for _, example in all_rows], seed):
        split, example = all_rows[suspect.example]
        word = f" for {example.input[suspect.decision]!r}" if dataset.task == "tagging" else ""
        items.append(
            FlaggedRow.of(split, example, f"{suspect.suggested}{word}? Doubt {suspect.margin:.2f}")
        )
    summary = (
        f"A simple model, trained on the other rows, disputes "
        f"{share(len(items), len(all_rows), 'rows')}. Most will be its own mistakes."
    )
    remedy = (
        "The rows are ranked by the model's doubt, so labelling mistakes are likeliest at the top: "
        "read on until you find few. Never drop test rows because a model gets them wrong."
    )
    if len(items) > _MAX_DISPUTED_SHARE * len(all_rows):
        remedy = "That is so many that the model is too weak to judge. Try again with more rows."
    yield Finding("suspect_labels", "note", len(items), summary, remedy, items)


def _tokenizer_findings(dataset: Dataset, settings: CheckSettings) -> Iterator[Finding]:
    """Yield the `tmcli check` report entries on the texts' lengths and on unknown tokens.

    Both are measured with the tokenizer of --model.
    """
    from tmcli.engine.hf.loading import Pretrained

    pretrained = Pretrained.open(str(settings.model), settings.trust_remote_code, is_seq2seq=None)
    tokenizer = pretrained.tokenizer
    limit = pretrained.max_length(settings.max_length)
    all_rows = rows_of(dataset.splits.values())
    lengths: list[int] = []
    unknown: list[int] = []
    for start in range(0, len(all_rows), _TEXTS_AT_ONCE):
        texts = [example.text for _, example in all_rows[start : start + _TEXTS_AT_ONCE]]
        for ids in tokenizer(texts, verbose=False)["input_ids"]:
            lengths.append(len(ids))
            unknown.append(ids.count(tokenizer.unk_token_id))

    def rows_above(counts: list[int], threshold: int, unit: str) -> list[FlaggedRow]:
        indices = [index for index, count in enumerate(counts) if count > threshold]
        indices.sort(key=lambda index: -counts[index])
        return [FlaggedRow.of(*all_rows[index], f"{counts[index]:,} {unit}") for index in indices]

    long_rows = rows_above(lengths, limit, "tokens")
    median, high = np.percentile(lengths, [50, 95])
    summary = (
        f"Texts have {median:,.0f} tokens at the median, {high:,.0f} at the 95th percentile and "
        f"{max(lengths):,} at most. {share(len(long_rows), len(all_rows), 'texts')} are over "
        f"{limit}."
    )
    remedy = "Longer texts are read in windows, so nothing is truncated."
    yield Finding("lengths", "note", len(long_rows), summary, remedy, long_rows)

    is_poor_fit = sum(unknown) > _MAX_UNKNOWN_SHARE * sum(lengths)
    summary = f"{share(sum(unknown), sum(lengths), 'tokens')} are unknown to {settings.model}."
    remedy = "Training adds a token for each unknown character that occurs in two texts or more."
    if is_poor_fit:
        remedy += " If they are letters, a multilingual --model already knows their words."
    flagged = rows_above(unknown, 0, "unknown")
    yield Finding(
        "unknown_pieces",
        "warning" if is_poor_fit else "note",
        sum(unknown),
        summary,
        remedy,
        flagged,
    )
