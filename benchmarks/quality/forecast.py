"""Check the report's forecast: run `compare` on some labels, and again on twice as many."""

import argparse
import json
import logging
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import tmcli
from benchmarks.quality.data_sets import as_record, load

# Each data set has three budgets. Every budget is also run at twice its size.
BUDGETS = {
    "banking77": (400, 800, 1600),
    "clinc150": (600, 1200, 2400),
    "ag_news": (100, 400, 800),
    "emotion": (200, 400, 1600),
    "wiki_events": (100, 400, 800),
    "mit_restaurant": (100, 400, 800),
}
_MOST_SCORED = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(BUDGETS), default=list(BUDGETS))
    parser.add_argument(
        "--methods", default="svm,frozen", help="A tagger uses crf in place of svm."
    )
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="Tune on dev.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/forecast"))
    options = parser.parse_args()
    logging.getLogger("tmcli").setLevel(logging.ERROR)
    options.output.mkdir(parents=True, exist_ok=True)
    print("| Data | Labels | Method | Score | Forecast | Range | True at twice |")
    print("|---|---:|---|---:|---:|---|---:|")
    outcomes = []
    for name in options.sets:
        for budget in BUDGETS[name]:
            now, later = (_compare(name, size, options) for size in (budget, 2 * budget))
            twice, true = now["forecast"][0], later["scores"][now["best"]]
            outcomes.append(
                [
                    twice["low"] <= true <= twice["high"],
                    abs(twice["score"] - true),
                    twice["high"] - twice["low"],
                ]
            )
            print(
                f"| `{name}` | {budget:,} | `{now['best']}` | "
                f"{100 * now['scores'][now['best']]:.1f} | {100 * twice['score']:.1f} | "
                f"{100 * twice['low']:.1f} to {100 * twice['high']:.1f} | {100 * true:.1f} |"
            )
    inside, error, width = map(fmean, zip(*outcomes, strict=True))
    print(
        f"Inside the range: {inside:.0%}. Mean error {100 * error:.1f}, mean width "
        f"{100 * width:.1f}."
    )


def _compare(name: str, size: int, options: argparse.Namespace) -> dict:
    """Compare the methods on a random sample, which contains every smaller sample of that seed."""
    path = options.output / f"{name}-{size}-{options.methods}-{options.split}-{options.seed}.json"
    if path.exists():
        return json.loads(path.read_text())
    dataset = load(name)
    pool, held_out = dataset.examples("train"), dataset.examples(options.split)
    samples = {
        "train": Random(options.seed).sample(pool, len(pool))[:size],
        "test": Random(0).sample(held_out, min(len(held_out), _MOST_SCORED)),
    }
    methods = (
        options.methods.replace("svm", "crf") if dataset.task == "tagging" else options.methods
    )
    # A larger sample could seem skewed, and would then be ranked by another metric.
    metric = None if dataset.task == "tagging" else "accuracy"
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for split, examples in samples.items():
            lines = (json.dumps(as_record(example)) + "\n" for example in examples)
            (folder / f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")
        model = None if methods in ("svm", "crf") else options.model
        (result,) = tmcli.compare(
            folder,
            folder / "runs",
            methods=methods,
            model=model,
            task=dataset.task,
            select_by=metric,
        )["comparisons"]
        subsets = json.loads((folder / "runs/compare.json").read_text())["subsets"]
    scores = {row["method"]: row["test"] for row in result["results"]}
    saved = {
        "best": result["best"],
        "forecast": result["forecast"],
        "scores": scores,
        "subsets": subsets,
        "results": result["results"],
    }
    path.write_text(json.dumps(saved))
    return saved


if __name__ == "__main__":
    main()
