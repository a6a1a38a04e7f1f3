"""Reads a model's tokenizer and chat template. No code from the folder is run."""

import contextlib
import json
import sys
from pathlib import Path

from mlx_lm.utils import load_tokenizer

from exo_runner.frontend import kimi_tokenizer
from exo_runner.protocol.engine import Tokenizer

from .folder import readable
from .loading import FROM_MLX_VLM


def read_tokenizer(folder: Path) -> Tokenizer:
    with contextlib.ExitStack() as stack:
        files = stack.enter_context(readable(folder))
        _warn_of_broken_settings(files)
        if kimi_tokenizer.is_in(files):
            files = stack.enter_context(kimi_tokenizer.converted(files))
        tokenizer = load_tokenizer(files, {"trust_remote_code": False})  # type: ignore[no-untyped-call]
        if not tokenizer.has_chat_template and _model_type(files) in FROM_MLX_VLM:
            from .deepseek_v4 import chat_template

            tokenizer._chat_template, tokenizer.has_chat_template = chat_template, True
        return tokenizer


def _model_type(folder: Path) -> object:
    config = folder / "config.json"
    return json.loads(config.read_bytes()).get("model_type") if config.exists() else None


def _warn_of_broken_settings(folder: Path) -> None:
    """mlx-lm skips the first of these in silence, and refuses the second without naming it."""
    for name in ("generation_config.json", "tokenizer_config.json"):
        try:
            json.loads((folder / name).read_bytes())
        except FileNotFoundError:
            pass
        except ValueError as error:
            print(f"{name} is not valid JSON, so its settings are lost: {error}", file=sys.stderr)
