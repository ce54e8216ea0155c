"""This package trains and scores methods on a data set, and saves each model in a run folder."""
