"""Small GGUF files, written by the `gguf` package."""

import gguf
import numpy as np

import lab

Q4_K, Q8_K = gguf.GGMLQuantizationType.Q4_K, gguf.GGMLQuantizationType.Q8_K
UP = lab.Weights.random("q4_K", 32, 256, seed=3)
DENSE = {
    "token_embd.weight": np.ones((48, 256), np.float16),
    "blk.0.attn_norm.weight": np.ones(256, np.float32),
    "blk.0.ffn_up.weight": (UP.blocks, Q4_K),
    "blk.1.ffn_up.weight": (UP.blocks, Q4_K),
}


def write(path, tensors, architecture="llama", counts=(), **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    for name in counts:
        writer.add_uint32(f"{architecture}.{name}", counts[name])
    writer.add_name("<tiny>")
    writer.add_token_list(["a", "b"])
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
