"""This package computes metrics, confidence intervals and calibration. It depends on no model."""
