"""Train each kind of model briefly on a device, and check its answers against the CPU's.

It uses the bundled samples and tiny models, so it needs no network and no data.
"""

import argparse
import json
import logging
import os
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

_STEPS = 30
# A GPU computes in bf16, which changes the answers that are close to a tie.
_LEAST_AGREEMENT = 0.9
_ANSWER_KEYS = ("label", "labels", "tags", "answer", "output")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "mps", "cpu"], default="cuda")
    device = parser.parse_args().device
    os.environ |= {"HF_HUB_OFFLINE": "1", "TMCLI_CACHE_MB": "0"}
    logging.getLogger("tmcli").setLevel(logging.ERROR)
    failures = []
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, (command, options) in _cases(folder).items():
            started = time.monotonic()
            try:
                outcome = _check(command, options, folder / name, device)
            except Exception:  # One failure must not hide the others.
                traceback.print_exc()
                outcome = "FAILED"
                failures.append(name)
            print(f"{name:<16} {time.monotonic() - started:5.1f} s  {outcome}", flush=True)
    if failures:
        sys.exit(f"These failed: {', '.join(failures)}.")


def _cases(folder: Path) -> dict[str, tuple[str, dict]]:
    """Return each case's command and options. Later cases start from the models of earlier ones."""
    samples = ("corpus", "news", "ner", "reviews", "pairs", "questions", "translation")
    corpus = {"corpus": [f"sample:{name}" for name in samples], "public_corpus": True}
    brief = {"steps": _STEPS}
    news = {"data": "sample:news"}
    bert = {"model": folder / "bert", "lr": 1e-3} | brief
    teacher = {"teacher": folder / "finetune"}
    cases = {
        "bert": ("pretrain", corpus | brief),
        "awd-lstm": ("pretrain", corpus | brief | {"arch": "awd-lstm"}),
        "feedforward": ("pretrain", corpus | brief | {"arch": "feedforward"}),
        "contrastive": ("pretrain", corpus | {"contrastive": True, "steps": 5}),
        "elmo": ("pretrain", corpus | {"arch": "elmo", "steps": 5}),
        "flair": ("pretrain", corpus | {"arch": "flair", "steps": 5}),
        "finetune": ("finetune", news | bert),
        "lora": ("finetune", news | bert | {"lora": True}),
        "gradual": ("finetune", news | bert | {"gradual": True}),
        "frozen": ("finetune", news | {"model": folder / "bert", "freeze": True}),
        "fewshot": ("finetune", news | bert | {"few_shot": True}),
        "ulmfit": ("finetune", news | brief | {"model": folder / "awd-lstm"}),
        "distill": ("distill", news | brief | teacher),
        "static": ("distill", news | brief | teacher | {"student": "static"}),
        "seq2seq": ("finetune", bert | {"data": "sample:translation", "model": folder / "t5"}),
    }
    for method in ("ffn", "cnn", "bilstm", "dpcnn", "charcnn", "vdcnn"):
        cases[method] = ("baseline", news | brief | {"method": method})
    cases["bilstm-tagger"] = ("baseline", brief | {"data": "sample:ner", "method": "bilstm"})
    cases["elmo-tagger"] = ("baseline", cases["bilstm-tagger"][1] | {"vectors": folder / "elmo"})
    for sample in ("ner", "reviews", "pairs", "questions", "prices"):
        cases[f"bert-{sample}"] = ("finetune", bert | {"data": f"sample:{sample}"})
    return cases


def _check(command: str, options: dict, output: Path, device: str) -> str:
    """Train one model on the device, and raise an error unless it predicts as on the CPU."""
    import tmcli

    if output.name == "seq2seq":
        _save_random_t5(options["model"])
    run = getattr(tmcli, command)(**options, output=output, device=device)
    if run["settings"]["device"] != device:
        raise AssertionError(f"The model was trained on {run['settings']['device']}.")
    if command == "pretrain":
        return f"{run['headline_metric']} {run['metrics']['dev'][run['headline_metric']]:.2f}"
    texts = output / "predictions/test.jsonl"
    there, here = (_answers(output, texts, kind) for kind in (device, "cpu"))
    agreement = sum(_are_alike(*pair) for pair in zip(there, here, strict=True)) / len(here)
    if agreement < _LEAST_AGREEMENT:
        raise AssertionError(f"Only {agreement:.0%} of the answers are those of the CPU.")
    return f"{agreement:.0%} of the answers are those of the CPU"


def _answers(model: Path, stored: Path, device: str) -> list[dict]:
    """Return the model's records for the inputs of its own stored predictions."""
    import tmcli

    predictor = tmcli.load(model, device=device)
    keys = predictor.info.scorer.input_keys
    rows = map(json.loads, stored.read_text(encoding="utf-8").splitlines())
    inputs = [[row[key] for key in keys] for row in rows]
    return predictor.predict([texts[0] if len(texts) == 1 else texts for texts in inputs])


def _are_alike(first: dict, second: dict) -> bool:
    if "value" in first:
        return abs(first["value"] - second["value"]) <= 0.05 * abs(second["value"])
    return all(first.get(key) == second.get(key) for key in _ANSWER_KEYS)


def _save_random_t5(folder: Path) -> None:
    import transformers

    tokenizer = transformers.ByT5Tokenizer()
    ids = {"pad_token_id": 0, "decoder_start_token_id": 0, "eos_token_id": 1}
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    config = transformers.T5Config(vocab_size=len(tokenizer), **sizes, **ids)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main()
