"""Readers of what llama.cpp's tools print. docs/logs.md has the formats."""
