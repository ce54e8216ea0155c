"""This package holds the static student, which has one vector for each token and no layers."""
