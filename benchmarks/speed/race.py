"""Time tmcli against `transformers`, and print the median and range of five rounds."""

import argparse
import os
import tempfile
from pathlib import Path

CASES = ("minilm", "distilbert", "pretrain", "predict", "static", "base")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="+",
        choices=CASES,
        help="Run these benchmarks. Only base needs no network or data.",
    )
    parser.add_argument(
        "--batch-size", type=int, default=32, help="Fine-tune with this batch size."
    )
    parser.add_argument(
        "--tricks",
        action="store_true",
        help="Compare with tmcli itself, turning off one optimisation at a time.",
    )
    options = parser.parse_args()
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

    import torch

    device = torch.cuda.get_device_name() if torch.cuda.is_available() else _processor()
    print(f"{device}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for case in options.cases:
        print(f"\n{case}")
        _run_case(case, options.batch_size, options.tricks)


def _processor() -> str:
    """Return the CPU's name, with those of its instruction sets that decide the speed."""
    import torch

    capabilities = torch.cpu.get_capabilities()
    names = ("avx2", "avx512_f", "avx512_vnni", "avx512_bf16", "amx_bf16")
    return f"{capabilities['cpu_name']} ({', '.join(filter(capabilities.get, names))})"


def _run_case(case: str, batch_size: int, ablate: bool) -> None:
    from benchmarks.common import data_folder
    from benchmarks.speed import finetuning, predicting, pretraining, random_bert
    from tmcli.methods.transformer.default_encoders import SHORT_LISTS

    if case == "base":
        with tempfile.TemporaryDirectory() as folder:
            data, model = random_bert.make_workload(Path(folder))
            finetuning.compare(data, model, batch_size, ablate)
    elif case == "minilm":
        finetuning.compare(
            str(data_folder() / "ag_news"), SHORT_LISTS["class"].english[0], batch_size, ablate
        )
    elif case == "distilbert":
        finetuning.compare(
            str(data_folder() / "conll2003"), SHORT_LISTS["tags"].english[0], batch_size, ablate
        )
    elif case == "predict":
        predicting.compare(data_folder() / "ag_news", SHORT_LISTS["class"].english[0])
    elif case == "static":
        predicting.compare_static(data_folder() / "banking77", SHORT_LISTS["class"].english[0])
    else:
        for corpus in ("ag_news", "wikipedia"):
            print(corpus)
            pretraining.compare(str(data_folder() / corpus), ablate)


if __name__ == "__main__":
    main()
