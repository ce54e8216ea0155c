"""`MODELS` pairs each kind of method with samples, for the tests that run over every model."""

MODELS = [
    *((method, "news") for method in ("svm", "cnn", "ulmfit", "frozen", "finetune", "distill")),
    ("fewshot", "news"),
    ("static", "news"),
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
