"""Play the annotator with the gold labels, and compare `tmcli select` with random choice.

Each round chooses a batch with the latest model, labels it, and trains again with --add. The random
side trains the same method on as many labels, or for entities on as many words. Results are saved
for each data set and seed, so repeating the command resumes.
"""

import argparse
import json
import logging
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import tmcli
from benchmarks.quality.data_sets import as_record, load

# These are the numbers of labelled texts after each round.
ROUNDS = {
    "banking77": (150, 250, 350, 450, 550, 650),
    "clinc150": (300, 600, 900, 1200),
    "conll2003": (100, 300, 500, 700, 900),
    "ag_news": (32, 64, 128, 256, 512),
    "emotion": (32, 64, 128, 256, 512),
    "wiki_events": (32, 64, 128, 256, 512),
}
# The random side is also trained with this many labels.
_FURTHER_RANDOM = {"banking77": (1200,)}
_LARGEST_POOL = 15_000
_MOST_SCORED = 4500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(ROUNDS), default=list(ROUNDS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="Tune on dev.")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/labelling"))
    options = parser.parse_args()
    logging.getLogger("tmcli").setLevel(logging.ERROR)
    options.output.mkdir(parents=True, exist_ok=True)
    print(
        "| Data | Labels | Words | Chosen | Random | Difference |\n|---|---:|---:|---:|---:|---:|"
    )
    for name in options.sets:
        results = []
        for seed in range(options.seeds):
            path = options.output / f"{name}-{options.split}-{seed}.json"
            if not path.exists():
                with TemporaryDirectory() as folder:
                    rows = _play(name, options.split, seed, Path(folder))
                path.write_text(json.dumps(rows))
            results.append(json.loads(path.read_text()))
        _print_rows(name, results)


def _play(name: str, split: str, seed: int, folder: Path) -> list[dict]:
    """Return the number of labels and words, and the two sides' scores, after each round."""
    dataset = load(name)
    pool = _sample(dataset.examples("train"), _LARGEST_POOL)
    test = _write(folder / "test.jsonl", _sample(dataset.examples(split), _MOST_SCORED))
    pool_file = _write(folder / "pool.jsonl", pool, with_labels=False)
    model = folder / "model"

    def score(files: list[Path]) -> float:
        options = {
            "add": list(map(str, files[1:])),
            "test": test,
            "overwrite": True,
            "task": dataset.task,
        }
        if dataset.task == "tagging":
            return tmcli.baseline(files[0], model, **options)["metrics"]["test"]["f1"]
        return tmcli.finetune(files[0], model, freeze=True, **options)["metrics"]["test"][
            "accuracy"
        ]

    rows = []
    files: list[Path] = []
    labelled: list = []
    for size in ROUNDS[name]:
        batch = tmcli.select(
            pool_file,
            number=size - len(labelled),
            output=folder / "batch.jsonl",
            model=model if files else None,
            task=dataset.task,
            seed=seed,
        )
        examples = [pool[item["row"] - 1] for item in batch["chosen"]]
        labelled += examples
        files.append(_write(folder / f"round{len(files)}.jsonl", examples))
        rows.append({"labels": size, "words": _words(labelled), "chosen": score(files)})
    rows += [
        {"labels": size, "words": None, "chosen": None} for size in _FURTHER_RANDOM.get(name, ())
    ]
    shuffled = Random(seed).sample(pool, len(pool))
    for row in rows:
        size = row["labels"]
        if dataset.task == "tagging":
            size = next(n for n in range(len(pool)) if _words(shuffled[:n]) >= row["words"])
        row["random"] = score([_write(folder / "random.jsonl", shuffled[:size])])
    return rows


def _sample(examples: list, most: int) -> list:
    return Random(0).sample(examples, min(most, len(examples)))


def _words(examples: list) -> int:
    return sum(len(example.text.split()) for example in examples)


def _write(path: Path, examples: list, with_labels: bool = True) -> Path:
    records = [as_record(example) for example in examples]
    if not with_labels:
        records = [
            {key: record[key] for key in record.keys() & {"text", "tokens"}} for record in records
        ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def _print_rows(name: str, results: list[list[dict]]) -> None:
    """Print a row of Markdown for each round, with the means over the seeds."""
    for rows in zip(*results, strict=True):
        random = 100 * fmean(row["random"] for row in rows)
        cells = ["", "", f"{random:.1f}", ""]
        if rows[0]["chosen"] is not None:
            chosen = 100 * fmean(row["chosen"] for row in rows)
            words = fmean(row["words"] for row in rows)
            cells = [f"{words:,.0f}", f"{chosen:.1f}", f"{random:.1f}", f"{chosen - random:+.1f}"]
        print(f"| `{name}` | {rows[0]['labels']:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
