"""Train one method or many on a data set, and store each result as a run."""
