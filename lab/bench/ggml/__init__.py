"""The peer: ggml's own Vulkan matmul, through its C API, in a child process."""
