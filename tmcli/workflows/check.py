"""`tmcli check`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tmcli.data.checks import labels, leakage, rows, targets
from tmcli.data.checks.findings import Finding, FlaggedRow, rows_of, share
from tmcli.data.dataset import Dataset
from tmcli.data.leakage.removal import NothingLeft
from tmcli.data.load import marked, read_as_written
from tmcli.data.sources import open_splits
from tmcli.data.splits.make_splits import with_cuts
from tmcli.methods.linear.label_errors import suspects
from tmcli.reporting.spreadsheets import check_table_output, write_records
from tmcli.settings.analysis import CheckSettings
from tmcli.settings.data_options import ReadSettings

_ORDER = ("serious", "warning", "note")
_COLUMNS = ["severity", "finding", "file", "row", "text", "label", "detail"]
_MOST_UNKNOWN, _MOST_DISPUTED = 0.01, 0.35
_TEXTS_AT_ONCE = 2000


@dataclass(frozen=True)
class CheckResult:
    task: str
    sizes: dict[str, int]
    labels: dict[str, Counter[str]]
    findings: list[Finding]

    @property
    def serious(self) -> bool:
        return any(finding.severity == "serious" for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"serious": self.serious, "findings": [*map(asdict, self.findings)]}


def check(settings: CheckSettings) -> CheckResult:
    """Look for what would spoil training or scores, on the splits that training would use."""
    reading = ReadSettings.of(settings)
    sources = open_splits(settings.data, reading)
    check_table_output(settings.output, [settings.data, settings.dev, settings.test])
    as_written = read_as_written(settings.data, sources, reading)
    whole = marked(as_written, sources, reading)
    dataset = _as_training_cuts(whole, reading)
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
        *targets.empty(dataset),
        *targets.copied(whole),
        *(_fit_to_model(whole, settings) if settings.model else ()),
        *(_mislabelled(whole, settings.split_seed) if settings.labels else ()),
    ]
    findings.sort(key=lambda finding: _ORDER.index(finding.severity))
    sizes = {name: len(split) for name, split in dataset.splits.items()}
    checkup = CheckResult(dataset.task, sizes, labels.label_counts(dataset), findings)
    if settings.output:
        write_records(settings.output, checkup.as_json(), _COLUMNS, _table_rows(findings))
    return checkup


def _as_training_cuts(whole: Dataset, settings: ReadSettings) -> Dataset:
    """Return the splits that training would use. If it would stop at a leak, that is a finding."""
    if "train" not in whole.splits:
        return whole
    try:
        return with_cuts(whole, settings)
    except NothingLeft:
        return with_cuts(whole, replace(settings, keep_overlap=True))


def _table_rows(findings: list[Finding]) -> Iterator[list[Any]]:
    for finding in findings:
        lead = [finding.severity, finding.kind]
        yield [*lead, "", "", "", "", f"{finding.summary} {finding.remedy}"]
        yield from ([*lead, i.file, i.row, i.text, i.label, i.detail] for i in finding.items)


def _mislabelled(dataset: Dataset, seed: int) -> Iterator[Finding]:
    every = rows_of(dataset.splits.values())
    items = []
    for suspect in suspects([example for _, example in every], seed):
        split, example = every[suspect.example]
        word = f" for {example.input[suspect.decision]!r}" if dataset.task == "tagging" else ""
        items.append(
            FlaggedRow.of(split, example, f"{suspect.suggested}{word}? Doubt {suspect.margin:.2f}")
        )
    summary = (
        f"A simple model, trained on the other rows, disputes "
        f"{share(len(items), len(every), 'rows')}. Most will be its own mistakes."
    )
    remedy = (
        "They are ranked by its doubt, so slips are likeliest at the top: read on until you find "
        "few. Never drop test rows because a model gets them wrong."
    )
    if len(items) > _MOST_DISPUTED * len(every):
        remedy = "That is so many that the model is too weak to judge. Try again with more rows."
    yield Finding("suspect_labels", "note", len(items), summary, remedy, items)


def _fit_to_model(dataset: Dataset, settings: CheckSettings) -> Iterator[Finding]:
    from tmcli.engine.hf.loading import Pretrained

    pretrained = Pretrained.open(str(settings.model), settings.trust_remote_code, is_seq2seq=None)
    tokenizer, limit = pretrained.tokenizer, pretrained.max_length(settings.max_length)
    every, lengths, unknown = rows_of(dataset.splits.values()), list[int](), list[int]()
    for start in range(0, len(every), _TEXTS_AT_ONCE):
        texts = [example.text for _, example in every[start : start + _TEXTS_AT_ONCE]]
        for ids in tokenizer(texts, verbose=False)["input_ids"]:
            lengths.append(len(ids))
            unknown.append(ids.count(tokenizer.unk_token_id))

    def items(counts: list[int], least: int, unit: str) -> list[FlaggedRow]:
        chosen = sorted(
            (at for at, n in enumerate(counts) if n > least), key=lambda at: -counts[at]
        )
        return [FlaggedRow.of(*every[at], f"{counts[at]:,} {unit}") for at in chosen]

    long, (middle, high) = items(lengths, limit, "pieces"), np.percentile(lengths, [50, 95])
    summary = (
        f"Texts have {middle:,.0f} pieces at the median, {high:,.0f} at the 95th percentile and "
        f"{max(lengths):,} at most. {share(len(long), len(every), 'texts')} are over {limit}."
    )
    remedy = "Longer ones are read in windows, so nothing is cut."
    yield Finding("lengths", "note", len(long), summary, remedy, long)

    poor = sum(unknown) > _MOST_UNKNOWN * sum(lengths)
    summary = f"{share(sum(unknown), sum(lengths), 'pieces')} are unknown to {settings.model}."
    remedy = "Training adds a token for each unknown character that occurs in two texts or more."
    if poor:
        remedy += " If they are letters, a multilingual --model already knows their words."
    found = items(unknown, 0, "unknown")
    yield Finding(
        "unknown_pieces", "warning" if poor else "note", sum(unknown), summary, remedy, found
    )
