"""Checks kernels, times them, and runs sweeps."""
