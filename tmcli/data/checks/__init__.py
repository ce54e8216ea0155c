"""What can be found wrong with labelled data without a model."""
