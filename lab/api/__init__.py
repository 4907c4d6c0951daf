"""The public functions and classes. docs/api.md describes them."""
