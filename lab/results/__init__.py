"""Measurements as data: the results file, statistics and comparison. No GPU and no kernels."""
