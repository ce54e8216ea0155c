"""This module lists the files that each training method writes to its output folder.

A name clash with one of the user's files can then be reported before training starts.
"""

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
_FROZEN = (
    "head.safetensors",
    "encoder/dense.safetensors",
    *(f"encoder/{name}" for name in _TRANSFORMER),
)
_LINEAR = ("features.json", "linear.safetensors")
_NETWORK = ("words.json", "weights.safetensors", "vectors.safetensors")
_MODEL_FILES = {
    **dict.fromkeys(("majority", "nb", "svm", "logreg", "crf"), _LINEAR),
    **dict.fromkeys(("ffn", "cnn", "bilstm", "ulmfit", "awd-lstm", "feedforward"), _NETWORK),
    **dict.fromkeys(("dpcnn", "charcnn", "vdcnn"), _NETWORK),
    **dict.fromkeys(("elmo", "flair"), ("encoder.json", "weights.safetensors")),
    **dict.fromkeys(("distill", "bert"), _TRANSFORMER),
    **dict.fromkeys(("skipgram", "cbow"), ("vectors.bin",)),
    **dict.fromkeys(("frozen", "fewshot", "zeroshot"), _FROZEN),
    # A fine-tuned bi-encoder is stored as a frozen encoder is.
    "finetune": (*_TRANSFORMER, *_FROZEN),
    "static": (
        "head.safetensors",
        "encoder/modules.json",
        *(f"encoder/{name}" for name in ("config.json", "model.safetensors", "tokenizer.json")),
    ),
    "overlap": ("overlap.json",),
    "ngram": ("words.json", "ngram.safetensors"),
    "wordpiece": _TOKENIZER,
    EXPORTED: ("tokenizer.json", "model.onnx", "encoder.onnx", "dense.onnx", "head.onnx"),
}


def expected_files(method: str, is_tuned: bool) -> list[str]:
    """Return the names of the files that training by `method` usually writes to its output folder.

    `is_tuned` adds the files of a hyperparameter search. The model card and the logs are not
    listed, because tmcli leaves them out rather than overwrite the user's files of those names.
    """
    tuning_files = (BEST_FILE, TRIALS_FILE) if is_tuned else ()
    return [*_MODEL_FILES.get(method, ()), *_RESULTS, *tuning_files]
