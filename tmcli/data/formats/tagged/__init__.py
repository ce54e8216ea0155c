"""This package reads the layouts that give a tag for each word, such as CoNLL columns."""
