"""The part of ggml's C interface that the lab calls. A function's name lacks its `ggml_`."""

import ctypes
from typing import Any

_POINTER, _INT, _INT64, _SIZE = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64, ctypes.c_size_t


class InitParams(ctypes.Structure):
    _fields_ = (("size", _SIZE), ("buffer", _POINTER), ("no_alloc", ctypes.c_bool))


class GgufParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", _POINTER))


class _TypeTraits(ctypes.Structure):
    _fields_ = (
        *(("name", ctypes.c_char_p), ("block_size", _INT64), ("interleaved", _INT64), ("block_bytes", _SIZE)),
        *(("quantised", ctypes.c_bool), ("decode", ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _INT64))),
    )


SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "init": (_POINTER, InitParams),
    "free": (None, _POINTER),
    "commit": (ctypes.c_char_p,),
    "version": (ctypes.c_char_p,),
    "type_name": (ctypes.c_char_p, _INT),
    "new_tensor_3d": (_POINTER, _POINTER, _INT, _INT64, _INT64, _INT64),
    "view_3d": (_POINTER, _POINTER, _POINTER, _INT64, _INT64, _INT64, _SIZE, _SIZE, _SIZE),
    "mul_mat_id": (_POINTER, _POINTER, _POINTER, _POINTER, _POINTER),
    "get_data": (_POINTER, _POINTER),
    "mul_mat": (_POINTER, _POINTER, _POINTER, _POINTER),
    "add": (_POINTER, _POINTER, _POINTER, _POINTER),
    "prec_set_acc": (ctypes.c_bool, _POINTER, _INT),
    "mul_mat_set_prec": (None, _POINTER, _INT),
    "get_type_traits": (ctypes.POINTER(_TypeTraits), _INT),
    "quantize_chunk": (_SIZE, _INT, _POINTER, _POINTER, _INT64, _INT64, _INT64, _POINTER),
    "new_graph_custom": (_POINTER, _POINTER, _SIZE, ctypes.c_bool),
    "build_forward_expand": (None, _POINTER, _POINTER),
    "graph_add_node": (None, _POINTER, _POINTER),
    "graph_clear": (None, _POINTER),
    "backend_alloc_ctx_tensors": (_POINTER, _POINTER, _POINTER),
    "backend_tensor_alloc": (_INT, _POINTER, _POINTER, _POINTER),
    "backend_buffer_free": (None, _POINTER),
    "backend_tensor_set": (None, _POINTER, _POINTER, _SIZE, _SIZE),
    "backend_tensor_get": (None, _POINTER, _POINTER, _SIZE, _SIZE),
    "backend_supports_op": (ctypes.c_bool, _POINTER, _POINTER),
    "backend_graph_compute": (_INT, _POINTER, _POINTER),
    "backend_reg_dev_count": (_SIZE, _POINTER),
    "backend_reg_dev_get": (_POINTER, _POINTER, _SIZE),
    "backend_reg_get_proc_address": (_POINTER, _POINTER, ctypes.c_char_p),
    "backend_dev_description": (ctypes.c_char_p, _POINTER),
    "backend_dev_init": (_POINTER, _POINTER, ctypes.c_char_p),
}
