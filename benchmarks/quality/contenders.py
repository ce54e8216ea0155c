"""This module trains and scores each contender: tmcli's methods and the scikit-learn references."""

import json
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import tmcli
from benchmarks.quality.data_sets import Draw

CONTENDERS = {
    "classification": (
        "sklearn-svm", "svm", "sklearn-logreg", "frozen", "finetune", "fewshot", "zeroshot",
        "compare",
    ),
    "multi-label": ("svm", "frozen", "finetune", "fewshot"),
    "tagging": ("crf", "frozen", "finetune", "compare"),
}  # fmt: skip
_FINETUNE_OPTIONS = {"frozen": {"freeze": True}, "finetune": {}, "fewshot": {"few_shot": True}}
# With few labels, `compare` ships `fewshot` unless one of these clearly beats its frozen encoder.
# Leaving out the other default methods halves the time.
_CAN_WIN_WITH_FEW_LABELS = "nb,svm,frozen,fewshot"
_FEW_LABELS = 8


def score(contender: str, task: str, budget: int, draw: Draw, folder: Path) -> dict:
    """Train a contender on a draw, and return its `score` as a fraction, with any details.

    The score is accuracy, macro F1 for multi-label data, or entity F1.
    """
    if contender.startswith("sklearn"):
        return {"score": _scikit_learn(contender, draw, folder)}
    output = folder / contender
    details = {}
    if contender == "compare":
        is_few = task == "classification" and budget <= _FEW_LABELS
        methods = _CAN_WIN_WITH_FEW_LABELS if is_few else None
        report = tmcli.compare(draw.train, output, test=draw.scored, methods=methods)
        best = report["comparisons"][0]["best"]
        run = next(run for run in report["runs"] if run["variant"] == best)
        details["all"] = {row["method"]: row["test"] for row in report["comparisons"][0]["results"]}
    elif contender == "zeroshot":
        run = tmcli.zeroshot(draw.classes, output, unlabeled=[draw.unlabeled], test=draw.scored)
    elif contender in _FINETUNE_OPTIONS:
        run = tmcli.finetune(draw.train, output, test=draw.scored, **_FINETUNE_OPTIONS[contender])
    else:
        run = tmcli.baseline(draw.train, output, test=draw.scored, method=contender)
    metrics = run["metrics"]["test"]
    metric = {"classification": "accuracy", "multi-label": "macro_f1", "tagging": "f1"}[task]
    if task == "multi-label":
        details["micro_f1"] = metrics["micro_f1"]
    return details | {
        "score": metrics[metric],
        "method": run["method"],
        "model": run["started_from"],
        "train_seconds": run["timing"]["train_seconds"],
    }


def _scikit_learn(contender: str, draw: Draw, folder: Path) -> float:
    """Return the accuracy of what a user could write in ten lines of scikit-learn.

    That is a linear SVM on TF-IDF, or logistic regression on the default encoder's embeddings.
    """
    inputs = {}
    labels = {}
    for path in (draw.train, draw.scored):
        records = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        inputs[path] = [record["text"] for record in records]
        labels[path] = [record["label"] for record in records]
    if contender == "sklearn-svm":
        model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    else:
        model = LogisticRegression(C=30, max_iter=1000)
        options = {"freeze": True, "test_size": 0, "dev_size": 0}
        encoder = tmcli.finetune(draw.train, folder / "encoder", **options)["started_from"]
        for path in inputs:
            tmcli.embed(encoder, path, folder / f"{path.stem}.npy")
            inputs[path] = np.load(folder / f"{path.stem}.npy")
    model.fit(inputs[draw.train], labels[draw.train])
    return model.score(inputs[draw.scored], labels[draw.scored])
