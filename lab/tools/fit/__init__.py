"""Fitting the cost model to a device: which kernels are timed, how the rates are solved for, and the verdict."""
