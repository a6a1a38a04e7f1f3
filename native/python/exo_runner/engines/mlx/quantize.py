"""`python -m exo_runner.engines.mlx.quantize SOURCE TARGET BITS GROUP KIND` copies a model.

The copy is laid out as mlx-community's conversions are. No code from the folder is run.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from mlx_lm.utils import load_config, quantize_model, save_model

from . import loading
from .folder import readable
from .model import Module

_SUPPORT_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken", "*_chat_templates/*.jinja")


def quantize(source: Path, target: Path, bits: int, group: int, *, multimodal: bool) -> None:
    with readable(source) as folder:
        model, config = _read(folder, multimodal=multimodal), load_config(folder)
        own_choice = getattr(model, "quant_predicate", None) or (lambda *_: True)

        def precision(path: str, module: Module) -> Any:  # noqa: ANN401
            """An encoder stays as it is. A router is tiny, and tips over at few bits."""
            if multimodal and not path.startswith("language_model."):
                return False
            if not {"router", "gate"}.isdisjoint(path.split(".")):
                return {"group_size": group, "bits": 8}
            return own_choice(path, module)

        model, config = quantize_model(model, config, group, bits, quant_predicate=precision)
        for file in (file for pattern in _SUPPORT_FILES for file in folder.glob(pattern)):
            if not file.name.startswith("."):
                (copy := target / file.relative_to(folder)).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
        (target / "config.json").write_text(json.dumps(config, indent=2))
        save_model(target, model, donate_model=True)


def _read(folder: Path, *, multimodal: bool) -> Module:
    if not multimodal:
        return loading.read(folder)[0]
    from mlx_vlm.utils import load_model  # mlx-lm would leave the vision encoder out.

    return load_model(folder, lazy=True)


if __name__ == "__main__":
    source, target, bits, group, kind = sys.argv[1:]
    quantize(Path(source), Path(target), int(bits), int(group), multimodal=kind == "multimodal")
