"""The nouns as files: results, tuning, and JSON for any of them."""
