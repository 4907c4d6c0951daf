"""The nouns that every layer passes whole. They are plain data, and need no device."""
