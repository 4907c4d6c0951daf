"""Source trees of llama.cpp or ggml: reading one, and building a copy of it in the lab's cache."""
