"""This package reads unlabelled text, for pretraining, word vectors and --unlabeled."""
