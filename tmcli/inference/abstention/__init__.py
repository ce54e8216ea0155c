"""This package makes a model abstain: it fits, applies and scores that decision rule."""
