"""Score the methods, with no options, over many data sets, label budgets and random draws.

Each result is saved as soon as it is known, so repeating the command resumes. Several commands may
share one folder. Start a new folder after you change a default.
"""

import argparse
import json
import logging
import statistics
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from benchmarks.quality.contenders import CONTENDERS, score
from benchmarks.quality.data_sets import DEFAULT_BUDGETS, ENGLISH, HELD_OUT, task_of, write_draw

_QUICK_ROWS = 500


def main() -> None:
    options = _options()
    logging.getLogger("tmcli").setLevel(logging.ERROR)
    options.output.mkdir(parents=True, exist_ok=True)
    scores = {}
    for name in options.sets:
        budgets = options.budgets or DEFAULT_BUDGETS[name][: 1 if options.quick else None]
        contenders = [each for each in CONTENDERS[task_of(name)] if each in options.methods]
        for budget, contender in product(budgets, contenders):
            # Without labels, there is no budget and nothing to draw.
            uses_labels = contender != "zeroshot"
            scores[name, budget, contender] = [
                _result(options, name, budget if uses_labels else 0, contender, seed)["score"]
                for seed in range(options.draws if uses_labels else 1)
            ]
    _print_table(scores, options.methods)


def _options() -> argparse.Namespace:
    every_method = list(dict.fromkeys(name for names in CONTENDERS.values() for name in names))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=list(DEFAULT_BUDGETS))
    parser.add_argument("--methods", nargs="+", choices=every_method, default=every_method)
    parser.add_argument("--budgets", nargs="+", type=int, help="Use these budgets for every set.")
    parser.add_argument("--draws", type=int, help="Draw this many samples: 3, or 1 with --quick.")
    parser.add_argument("--rows", type=int, default=2000, help="Score at most this many rows.")
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"Score {_QUICK_ROWS} dev rows at the smallest budget, for tuning a default.",
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/quality"))
    options = parser.parse_args()
    allowed = [name for name in DEFAULT_BUDGETS if not (options.quick and name in HELD_OUT)]
    options.sets = options.sets or allowed
    if not set(options.sets) <= set(allowed):
        parser.error(f"{' and '.join(HELD_OUT)} are held out from tuning. Leave out --quick.")
    options.draws = options.draws or (1 if options.quick else 3)
    options.split = "dev" if options.quick else "test"
    if options.quick:
        options.rows = min(options.rows, _QUICK_ROWS)
    return options


def _result(options: argparse.Namespace, name: str, budget: int, contender: str, seed: int) -> dict:
    """Return one contender's saved result on one draw, training it first if there is none."""
    stem = f"{name}-{budget}-{contender}-draw{seed}-{options.split}{options.rows}"
    path = options.output / f"{stem}.json"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with TemporaryDirectory() as scratch:
                draw = write_draw(name, budget, seed, options.split, options.rows, Path(scratch))
                result = score(contender, task_of(name), budget, draw, Path(scratch))
            path.write_text(json.dumps(result))
            print(f"{stem}: {100 * result['score']:.1f}", flush=True)
    return json.loads(path.read_text())


def _print_table(scores: dict[tuple[str, int, str], list[float]], methods: list[str]) -> None:
    """Print a Markdown table of mean scores, with the standard error over draws in brackets."""
    rows = dict.fromkeys((name, budget) for name, budget, _ in scores)
    for budget, method in product({budget for _, budget in rows}, methods):
        per_set = [scores.get((name, budget, method)) for name in ENGLISH]
        if all(per_set):
            rows["Mean of the seven", budget] = None
            scores["Mean of the seven", budget, method] = [
                statistics.fmean(draw) for draw in zip(*per_set, strict=True)
            ]
    print(f"\n| Data | Budget | {' | '.join(methods)} |\n|---|{'---:|' * (1 + len(methods))}")
    for name, budget in rows:
        cells = [_cell(scores.get((name, budget, method), [])) for method in methods]
        print(f"| {name} | {budget:,} | {' | '.join(cells)} |")


def _cell(scores: list[float]) -> str:
    if not scores:
        return ""
    mean = f"{100 * statistics.fmean(scores):.1f}"
    if len(scores) == 1:
        return mean
    return f"{mean} ({100 * statistics.stdev(scores) / len(scores) ** 0.5:.1f})"


if __name__ == "__main__":
    main()
