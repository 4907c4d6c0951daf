"""Kernels that leave the lab: plans for every n, checked, and written as a bundle."""
