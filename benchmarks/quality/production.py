"""Check the promise of `calibrate`, the detection of unknown texts and of drift, and the gate.

Models are kept in the output folder, so repeating the command does not train them again.
"""

import argparse
import csv
import logging
from itertools import compress
from pathlib import Path
from random import Random

import numpy as np

import tmcli
from benchmarks.common import data_folder, read_rows
from tmcli.data.leakage.duplicates import numbered
from tmcli.errors import InputError
from tmcli.inference.abstention.fitting import fit_abstention, scored_answers
from tmcli.inference.abstention.metrics import abstention_metrics
from tmcli.inference.abstention.rule import Predicted, with_abstention
from tmcli.inference.labelled_rows import LabelledRows
from tmcli.inference.load import ModelInfo
from tmcli.runs.description import Abstention
from tmcli.scoring.calibration import coverage_curve
from tmcli.settings.model_options import LoadSettings

_SPLITS = 200
_FRESH_SAMPLES = 100
_FRESH_SIZE = 500
_METHODS = {
    "svm": (tmcli.baseline, {}),
    "crf": (tmcli.baseline, {"method": "crf"}),
    "frozen": (tmcli.finetune, {"freeze": True}),
    "fewshot": (tmcli.finetune, {"few_shot": True}),
}


def main() -> None:
    parts = {"promise": promise, "unknown": unknown, "drift": drift, "gate": gate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/production"))
    options = parser.parse_args()
    logging.getLogger("tmcli").setLevel(logging.ERROR)
    options.output.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        parts[name](options.output)


def _train(folder: Path, name: str, method: str, data: Path, **options: object) -> Path:
    run = folder / f"{name}-{method}"
    if not (run / "run.json").exists():
        command, own = _METHODS[method]
        command(data, run, overwrite=True, **own, **options)
    return run


def _write(path: Path, rows: list[dict[str, str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def promise(folder: Path) -> None:
    """Calibrate on a random half of the test rows, and score on the other half and on all."""
    print(
        "| Data | Model | Target | Promised | Held, other half | Held, all rows | Coverage | In "
        "hindsight |"
    )
    print("|---|---|---:|---:|---:|---:|---:|---:|")
    cases = [
        ("banking77", "svm", 0.95),
        ("banking77", "frozen", 0.95),
        ("wiki_events", "svm", 0.95),
        ("wiki_events", "svm", 0.9),
        ("conll2003", "crf", 0.95),
        ("conll2003", "crf", 0.9),
    ]
    for name, method, target in cases:
        info = ModelInfo.find(str(_train(folder, name, method, data_folder() / name)), False)
        task = info.scorer
        whole = LabelledRows.held_out(info, "test").predicted_by(info.model(LoadSettings()))
        units = numbered(record["unit"] or row for row, record in enumerate(whole.records))
        wanted = Abstention(target_precision=target, confidence=0.95, unknown_rate=0)
        outcomes = []
        for seed in range(_SPLITS):
            # Documents and duplicates stay on one side.
            is_first = (np.random.default_rng(seed).permutation(units.max() + 1) % 2 == 0)[units]
            first = Predicted(list(compress(whole.records, is_first)), whole.top_logits[is_first])
            try:
                rule = fit_abstention(task, first, wanted, per_class=False)
            except InputError:
                continue
            marked = with_abstention(task, rule, whole)
            second = list(compress(marked, ~is_first))
            other, overall = (
                abstention_metrics(task, rows)["abstention"]["total"] for rows in (second, marked)
            )
            answers, _, _ = scored_answers(task, second)
            _, coverages, precisions = coverage_curve(answers.scores, answers.is_right).T
            best = coverages[precisions >= target].max(initial=0)
            outcomes.append(
                [
                    other["precision"] >= target,
                    overall["precision"] >= target,
                    other["coverage"],
                    best,
                ]
            )
        figures = " | ".join(
            f"{100 * mean:.1f}%" for mean in np.mean(outcomes or [[np.nan] * 4], axis=0)
        )
        print(
            f"| `{name}` | `{method}` | {target:.0%} | {len(outcomes)} of {_SPLITS} | {figures} |"
        )


def unknown(folder: Path) -> None:
    """Flag CLINC150's out-of-scope queries, with 10 labels a class."""
    data = data_folder() / "clinc150"
    splits = {"dev": data / "dev.csv", "test": data / "test.csv"}
    print("| Model | Accuracy | AUROC | Unknown texts flagged | Ordinary texts flagged |")
    print("|---|---:|---:|---:|---:|")
    for method in ("svm", "frozen", "fewshot"):
        run = _train(folder, "clinc150", method, data / "few_shot/train_10shot.csv", **splits)
        calibrated = folder / "calibrated"
        tmcli.calibrate(run, output=calibrated, target_precision=0, overwrite=True)
        metrics = tmcli.evaluate(calibrated, splits["test"], unknown=data / "oos/test.csv")
        shares = [metrics[key] for key in ("accuracy", "unknown_auroc", "unknown_recall")]
        figures = " | ".join(f"{100 * share:.1f}" for share in [*shares, 1 - metrics["coverage"]])
        print(f"| `{method}` | {figures} |")


def drift(folder: Path) -> None:
    """Run `drift` on later years of news, on withheld intents, and on unchanged texts."""
    wiki, banking = data_folder() / "wiki_events", data_folder() / "banking77"
    past = read_rows(wiki / "train.csv")
    Random(0).shuffle(past)
    fresh, news = past[:8000], _write(folder / "past.csv", past[8000:])
    future = read_rows(wiki / "test.csv")
    intents = read_rows(banking / "train.csv")
    labels = sorted({row["label"] for row in intents})
    withheld = Random(0).sample(labels, len(labels) // 4)
    known = _write(folder / "known.csv", [row for row in intents if row["label"] not in withheld])
    print("| Model | New texts | Alarm | Reference | Estimated | True | Leading cluster |")
    print("|---|---|---|---:|---:|---:|---|")
    for method in ("svm", "frozen"):
        news_model = _train(folder, "past", method, news, test_size=2000)
        cases = [
            (
                news_model,
                f"`wiki_events` {year}",
                _write(
                    folder / f"{year}.csv", [row for row in future if row["date"].startswith(year)]
                ),
            )
            for year in ("2019", "2020")
        ]
        intent_model = _train(folder, "known", method, known)
        cases.append((intent_model, "`banking77`, all intents", banking / "test.csv"))
        for model, title, file in cases:
            result = tmcli.drift(model, file)
            true = tmcli.evaluate(model, file)["accuracy"]
            shares = [result["reference"]["accuracy"], result["estimated_accuracy"], true]
            figures = " | ".join(f"{100 * share:.1f}" for share in shares)
            words = ", ".join(result["clusters"][0]["words"][:4]) if result["clusters"] else ""
            print(
                f"| `{method}` | {title} | {'yes' if result['drifted'] else 'no'} | {figures} | "
                f"{words} |"
            )
        alarms, errors = 0, []
        for seed in range(_FRESH_SAMPLES):
            file = _write(folder / "fresh.csv", Random(seed).sample(fresh, _FRESH_SIZE))
            result = tmcli.drift(news_model, file)
            alarms += result["drifted"]
            if seed < 20:
                errors.append(
                    abs(result["estimated_accuracy"] - tmcli.evaluate(news_model, file)["accuracy"])
                )
        print(
            f"| `{method}` | {_FRESH_SAMPLES} samples up to 2017 | {alarms} | | "
            f"{100 * np.mean(errors):.1f} off | | |"
        )


def gate(folder: Path) -> None:
    """Gate a model on a tenth of the labels against the full one, and that against itself."""
    data = data_folder() / "banking77"
    full = _train(folder, "banking77", "svm", data)
    tenth = _train(folder, "tenth", "svm", data, train_size=900)
    for title, model in (("A tenth of the labels", tenth), ("The same model", full)):
        (check,) = tmcli.evaluate(model, data, against=full)["gate"]["checks"]
        print(f"{title}: {'passed' if check['passed'] else 'failed'}. {check['message']}")


if __name__ == "__main__":
    main()
