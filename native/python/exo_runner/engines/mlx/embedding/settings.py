"""What a model's sentence-transformers files say. A folder may have none of them."""

import json
from pathlib import Path
from typing import Any


class Settings:
    def __init__(self, folder: Path) -> None:
        listed = read(folder / "modules.json") or []
        # Each module's name and folder, in order.
        self.modules: list[tuple[str, Path]] = [
            (module["type"].rpartition(".")[2], folder / module["path"]) for module in listed
        ]
        if any(".." in path.relative_to(folder).parts for _, path in self.modules):
            raise ValueError("modules.json names a folder outside the model's")
        text = read(folder / "sentence_bert_config.json") or {}
        self.lower_case: bool = text.get("do_lower_case", False)
        # The most tokens that the model was trained on, if it says.
        self.longest: int | None = text.get("max_seq_length")
        processing = text.get("processing_kwargs") or {}
        self.template_options: dict[str, Any] = processing.get("chat_template") or {}
        model = read(folder / "config_sentence_transformers.json") or {}
        prompts = model.get("prompts") or {}
        self.default_prompt: str = prompts.get(model.get("default_prompt_name")) or ""

    def of_module(self, name: str) -> dict[str, Any]:
        """Conversions for MLX keep modules.json, but not the folders that it names."""
        found = (read(path / "config.json") for each, path in self.modules if each == name)
        return next(found, None) or {}


def read(path: Path) -> Any:  # noqa: ANN401
    return json.loads(path.read_bytes()) if path.exists() else None
