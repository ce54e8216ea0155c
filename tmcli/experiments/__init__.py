"""This package trains one method or many on a data set, and stores each result as a run."""
