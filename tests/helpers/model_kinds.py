"""Each kind of method with a sample of each task that it does, for tests of every model."""

MODELS = [
    *((method, "news") for method in ("svm", "cnn", "ulmfit", "frozen", "finetune", "distill")),
    *((method, "ner") for method in ("crf", "bilstm", "frozen", "finetune")),
    ("svm", "reviews"),
    ("frozen", "reviews"),
    ("svm", "pairs"),
    ("finetune", "pairs"),
    ("overlap", "questions"),
    ("finetune", "questions"),
    ("copy", "translation"),
    ("finetune", "translation"),
]
