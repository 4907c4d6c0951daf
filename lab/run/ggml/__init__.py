"""The peer: ggml's own matmul on one of its backends, through its C API, in a worker."""
