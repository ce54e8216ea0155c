"""The names that a run will need, known before it is trained."""

from tmcli.runs.record import (
    BEST_FILE,
    EXPORTED,
    HISTORY_FILE,
    PREDICTIONS_FOLDER,
    SEEN_FILE,
    TRIALS_FILE,
)

_RESULTS = (
    HISTORY_FILE,
    SEEN_FILE,
    f"{PREDICTIONS_FOLDER}/dev.jsonl",
    f"{PREDICTIONS_FOLDER}/test.jsonl",
)
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
_TRANSFORMER = (*_TOKENIZER, "config.json", "generation_config.json", "model.safetensors")
_FROZEN = ("head.safetensors", *(f"encoder/{name}" for name in _TRANSFORMER))
_LINEAR = ("features.json", "linear.safetensors")
_NETWORK = ("words.json", "weights.safetensors", "vectors.safetensors")
_MODEL_FILES = {
    **dict.fromkeys(("majority", "nb", "svm", "logreg", "crf"), _LINEAR),
    **dict.fromkeys(("ffn", "cnn", "bilstm", "ulmfit", "awd-lstm", "feedforward"), _NETWORK),
    **dict.fromkeys(("finetune", "distill", "bert"), _TRANSFORMER),
    **dict.fromkeys(("skipgram", "cbow"), ("vectors.bin",)),
    "frozen": _FROZEN,
    "overlap": ("overlap.json",),
    "ngram": ("words.json", "ngram.safetensors"),
    "wordpiece": _TOKENIZER,
    EXPORTED: ("tokenizer.json", "model.onnx", "encoder.onnx", "head.onnx"),
}


def expected_files(method: str, is_tuned: bool) -> list[str]:
    """Return the usual files of a method's run, but for the card and the logs, which give way.

    A file that is not listed here is still found to clash, though only after the training.
    """
    of_tuning = (BEST_FILE, TRIALS_FILE) if is_tuned else ()
    return [*_MODEL_FILES.get(method, ()), *_RESULTS, *of_tuning]
