"""Measurements that the docs quote, and the speed targets. Not part of the package."""
