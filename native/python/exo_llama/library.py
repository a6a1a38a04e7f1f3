"""The functions of llama.h and of src/, with their types."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

# These are as in src/stage.h.
MAX_TOKENS = 512
TOKENS, FINAL_NORM, LOGITS = 0, -1, -2

OnProgress = ctypes.CFUNCTYPE(c_bool, c_float, c_void_p)
OnTensor = ctypes.CFUNCTYPE(None, c_char_p, c_size_t)
Allocate = ctypes.CFUNCTYPE(c_void_p, c_int, c_size_t)


class Shard(ctypes.Structure):
    _fields_ = (("start", c_int), ("end", c_int), ("edges", c_bool))


class ModelOptions(ctypes.Structure):
    _fields_ = (
        ("paths", POINTER(c_char_p)),
        ("path_count", c_int),
        ("shard", Shard),
        ("gpus", POINTER(c_void_p)),
        ("layers_on", POINTER(c_int)),
        ("gpu_count", c_int),
        ("in_ram", c_char_p),
        ("progress", OnProgress),
    )


class ContextOptions(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("start", "end", "cells", "sequences", "kv_bits", "threads")),
        ("embeds", c_bool),
    )


class Batch(ctypes.Structure):
    _fields_ = (
        ("size", c_int),
        *((name, c_void_p) for name in ("tokens", "sequences", "positions", "is_output", "inlet")),
    )


class Piece(ctypes.Structure):
    _fields_ = (("layer", c_int), ("data", c_void_p), ("size", c_size_t))


_HANDLE = c_void_p
# The result's type, and then those of the arguments.
_PLAIN: dict[str, tuple[Any, ...]] = {
    "exo_start": (None,),
    "exo_rest_threads": (None,),
    "exo_error": (c_char_p,),
    "exo_model_free": (None, _HANDLE),
    "exo_model_llama": (_HANDLE, _HANDLE),
    "exo_model_metadata": (c_char_p, _HANDLE, c_char_p),
    "exo_model_can_quantize_cache": (c_bool, _HANDLE),
    "exo_context_free": (None, _HANDLE),
    "exo_context_llama": (_HANDLE, _HANDLE),
    "exo_context_outlet_width": (c_int, _HANDLE),
    "exo_context_gpu_bytes": (c_size_t, _HANDLE),
    "exo_context_set_shared": (None, _HANDLE, c_bool),
    "exo_state_has_spans": (c_bool, _HANDLE),
    "exo_state_has_snapshots": (c_bool, _HANDLE),
    "exo_state_trim": (None, _HANDLE, c_int, c_int),
    "exo_state_release": (None, _HANDLE),
    "ggml_backend_dev_count": (c_size_t,),
    "ggml_backend_dev_get": (_HANDLE, c_size_t),
    "ggml_backend_dev_type": (c_int, _HANDLE),
    "ggml_backend_dev_description": (c_char_p, _HANDLE),
    "ggml_backend_dev_memory": (None, _HANDLE, POINTER(c_size_t), POINTER(c_size_t)),
    "llama_get_embeddings_seq": (POINTER(c_float), _HANDLE, c_int),
    "llama_get_memory": (_HANDLE, _HANDLE),
    "llama_memory_seq_rm": (c_bool, _HANDLE, c_int, c_int, c_int),
    "llama_model_get_vocab": (_HANDLE, _HANDLE),
    "llama_model_n_cls_out": (c_int, _HANDLE),
    "llama_model_n_ctx_train": (c_int, _HANDLE),
    "llama_model_n_embd_out": (c_int, _HANDLE),
    "llama_model_n_swa": (c_int, _HANDLE),
    "llama_n_batch": (c_int, _HANDLE),
    "llama_set_n_threads": (None, _HANDLE, c_int, c_int),
    "llama_token_to_piece": (c_int, _HANDLE, c_int, c_char_p, c_int, c_int, c_bool),
    "llama_vocab_bos": (c_int, _HANDLE),
    "llama_vocab_eos": (c_int, _HANDLE),
    "llama_vocab_get_attr": (c_int, _HANDLE, c_int),
    "llama_vocab_get_text": (c_char_p, _HANDLE, c_int),
    "llama_vocab_is_eog": (c_bool, _HANDLE, c_int),
    "llama_vocab_n_tokens": (c_int, _HANDLE),
    "llama_vocab_type": (c_int, _HANDLE),
}
# These raise LlamaError.
_CHECKED: dict[str, tuple[Any, ...]] = {
    "exo_list_tensors": (None, c_char_p, OnTensor),
    "exo_model_load": (_HANDLE, POINTER(ModelOptions)),
    "exo_tokenize": (c_int, _HANDLE, c_char_p, c_int, c_void_p, c_int, c_bool, c_bool),
    "exo_context_new": (_HANDLE, _HANDLE, POINTER(ContextOptions)),
    "exo_context_run": (POINTER(c_float), _HANDLE, POINTER(Batch)),
    "exo_state_save_span": (None, _HANDLE, c_int, c_int, c_int, Allocate),
    "exo_state_load_span": (None, _HANDLE, c_int, c_int, POINTER(Piece), c_int),
    "exo_state_save_snapshot": (None, _HANDLE, c_int, Allocate),
    "exo_state_load_snapshot": (None, _HANDLE, c_int, POINTER(Piece), c_int),
}


class LlamaError(Exception):
    pass


class Library:
    def __init__(self, path: Path) -> None:
        loaded = ctypes.CDLL(str(path))
        for name, (result, *arguments) in (_PLAIN | _CHECKED).items():
            function = loaded[name]
            function.restype, function.argtypes = result, arguments
            if name in _CHECKED:
                function.errcheck = self._check
            setattr(self, name, function)
        self.exo_start()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"{name} has no types in exo_llama.library")

    def _check(self, result: Any, *_: object) -> Any:  # noqa: ANN401
        if message := self.exo_error():
            raise LlamaError(message.decode(errors="replace"))
        return result
