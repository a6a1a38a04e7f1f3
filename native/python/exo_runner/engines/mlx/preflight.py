"""`python -m exo_runner.engines.mlx.preflight FOLDER` checks all of a model but its weights.

It writes a JSON string to standard output: why no runner could start, or nothing.
"""

import contextlib
import errno
import json
import os
import sys
from pathlib import Path

_MAX_CHARACTERS = 500


def flaw(folder: Path) -> str:
    # The libraries read their settings as they are imported.
    from mlx_lm.utils import load_config

    from exo_runner.frontend import chat
    from exo_runner.frontend.template import Template
    from exo_runner.protocol.messages import Message, Prompt, Sampling

    from . import loading, older_keys
    from .embedding import engine as embedding
    from .folder import readable
    from .tokenizer import read_tokenizer

    part = "config.json"
    try:
        generates = not embedding.is_encoder(folder)
        if generates:
            with readable(folder) as files:
                config = older_keys.added_to(load_config(files))
            if config.get("model_file") is not None:
                return "it needs code from its repository, which exo never runs"
            if config.get("model_type") in loading.FROM_MLX_VLM:
                return ""  # Its packages may not be installed yet.
            loading.classes_of(config)[1].from_dict(config)

        part = "tokenizer"
        tokenizer = read_tokenizer(folder)
        if not tokenizer.encode("Hello", add_special_tokens=False):
            return "its tokenizer has no vocabulary"

        part = "chat template"
        template = Template(tokenizer)
        if generates and template.syntax_error:
            return f"its {part} cannot be used: {template.syntax_error}"
        if generates and not template.drops_user:  # A reranker's does; it still completes.
            chat.render(Prompt([Message("user", "Hello")], 0, Sampling()), template)
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) not in (
            None,
            errno.ENOENT,
        ):
            raise  # A fault of this machine, not of the model.
        if "trust_remote_code" in str(error):
            return f"its {part} needs code from its repository, which exo never runs"
        return f"its {part} cannot be used: {' '.join(str(error).split())[:_MAX_CHARACTERS]}"
    return ""


if __name__ == "__main__":
    os.environ.update(HF_HUB_OFFLINE="1", TRANSFORMERS_VERBOSITY="error")
    with contextlib.redirect_stdout(sys.stderr):
        found = flaw(Path(sys.argv[1]))
    print(json.dumps(found))
