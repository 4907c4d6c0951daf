"""ggml's weight types: the table, reference decoding and valid random blocks."""
