"""Train in fp32 and in bf16 on the same rows with the same seeds, and print the difference."""

import argparse
import logging
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import tmcli
from benchmarks.common import data_folder

# Each set has these training rows, and steps of fine-tuning. Short texts can afford more steps.
_SIZES = {"banking77": (2000, 300), "ag_news": (2000, 100), "conll2003": (1000, 100)}
_SCORED_ROWS = 3000
_SEEDS = (0, 1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(_SIZES), default=list(_SIZES))
    options = parser.parse_args()
    logging.getLogger("tmcli").setLevel(logging.ERROR)
    print("| Data | Method | fp32 | bf16 | Change for each seed |\n|---|---|---:|---:|---|")
    for name in options.sets:
        for method in ("finetune", "frozen"):
            fp32 = [_score(name, method, "fp32", seed) for seed in _SEEDS]
            bf16 = [_score(name, method, "bf16", seed) for seed in _SEEDS]
            changes = ", ".join(f"{new - old:+.2f}" for old, new in zip(fp32, bf16, strict=True))
            means = f"{statistics.fmean(fp32):.2f} | {statistics.fmean(bf16):.2f}"
            print(f"| `{name}` | `{method}` | {means} | {changes} |", flush=True)


def _score(name: str, method: str, precision: str, seed: int) -> float:
    """Train one model, and return its headline metric on the test rows, in percent."""
    rows, steps = _SIZES[name]
    options = {"freeze": True} if method == "frozen" else {"steps": steps}
    with TemporaryDirectory() as folder:
        run = tmcli.finetune(
            data_folder() / name,
            Path(folder) / "run",
            train_size=rows,
            eval_size=_SCORED_ROWS,
            precision=precision,
            seed=seed,
            **options,
        )
    return 100 * run["metrics"]["test"][run["headline_metric"]]


if __name__ == "__main__":
    main()
