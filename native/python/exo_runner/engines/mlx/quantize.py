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
_ROUTERS = {"router", "gate", "shared_expert_gate"}
# Of the weights, that have to be quantized for the copy to deserve its name.
_LEAST_SHARE = 0.75


def quantize(source: Path, target: Path, bits: int, group: int, *, multimodal: bool) -> None:
    with readable(source) as folder:
        model, config = _read(folder, multimodal=multimodal), load_config(folder)
        own_choice = getattr(model, "quant_predicate", None) or (lambda *_: True)

        def precision(path: str, module: Module) -> Any:  # noqa: ANN401
            """An encoder stays as it is. A router is tiny, and tips over at few bits."""
            if multimodal and not path.startswith("language_model."):
                return False
            if not _ROUTERS.isdisjoint(path.split(".")):
                return {"group_size": group, "bits": 8}
            return own_choice(path, module)

        _check_group(model.language_model if multimodal else model, group)
        model, config = quantize_model(model, config, group, bits, quant_predicate=precision)
        for file in (file for pattern in _SUPPORT_FILES for file in folder.glob(pattern)):
            if not file.name.startswith("."):
                (copy := target / file.relative_to(folder)).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, copy)
        (target / "config.json").write_text(json.dumps(config, indent=2))
        save_model(target, model, donate_model=True)


def _check_group(model: Module, group: int) -> None:
    """mlx-lm silently leaves a matrix at 16 bits if the group does not divide its rows."""
    weights = [module.weight for module in model.modules() if hasattr(module, "to_quantized")]

    def share(size: int) -> float:
        fitting = sum(weight.size for weight in weights if weight.shape[-1] % size == 0)
        return float(fitting / max(sum(weight.size for weight in weights), 1))

    if (own := share(group)) < _LEAST_SHARE:
        better = next((size for size in (64, 32) if share(size) >= _LEAST_SHARE), None)
        advice = f": use --group-size {better}" if better else ""
        raise SystemExit(f"only {own:.0%} of its weights divide into groups of {group}{advice}")


def _read(folder: Path, *, multimodal: bool) -> Module:
    if not multimodal:
        return loading.read(folder)[0]
    from mlx_vlm.utils import load_model  # mlx-lm would leave the vision encoder out.

    return load_model(folder, lazy=True)


if __name__ == "__main__":
    source, target, bits, group, kind = sys.argv[1:]
    quantize(Path(source), Path(target), int(bits), int(group), multimodal=kind == "multimodal")
