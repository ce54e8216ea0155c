"""This package has one reader for each file format.

A reader returns a table or CoNLL sentences, and does not depend on the task.
"""
