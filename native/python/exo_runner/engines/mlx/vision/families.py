"""How each family prepares an image, runs its tower, and writes the image into a prompt.

The node has the same list of types, for model cards.
"""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_vlm.models.gemma4.processing_gemma4 import Gemma4ImageProcessor
from mlx_vlm.models.idefics3.processing_idefics3 import get_image_prompt_string
from mlx_vlm.models.kimi_k25.processing_kimi_k25 import KimiK25ImageProcessor
from mlx_vlm.models.qwen3_vl.processing_qwen3_vl import Qwen3VLImageProcessor
from PIL.Image import Image
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from exo_runner.engines.mlx.model import Module
from exo_runner.protocol.images import Grid, Layout

Settings = dict[str, Any]
# mlx-vlm's configuration of the whole model.
Config = Any
Tokenize = Callable[[str], list[int]]


@dataclass(frozen=True)
class Prepared:
    layout: Layout
    # Given the tower, each builds the graph for the next rows of features. A row may have levels.
    # Until then they hold only NumPy's arrays, since MLX's belong to the thread that made them.
    pieces: Sequence[Callable[[Module], mx.array]]


def settings_in(folder: Path) -> Settings:
    """The image processor's, from either of the files that publishers put them in."""
    settings: Settings = {}
    for name in ("preprocessor_config.json", "processor_config.json"):
        if (folder / name).exists():
            stated = json.loads((folder / name).read_bytes())
            settings |= stated | stated.get("image_processor", {})
    return settings


def _qwen(config: Config, settings: Settings, _: Tokenize, image: Image) -> Prepared:
    processor = Qwen3VLImageProcessor(**settings)
    inputs = processor([image])
    grid = inputs["image_grid_thw"]
    rows, columns = (int(patches) // processor.merge_size for patches in grid[0, 1:])

    def features(model: Module) -> mx.array:
        hidden, deep = model.vision_tower(_typed(inputs, model.vision_tower), mx.array(grid))
        return mx.stack([hidden, *deep], axis=1)

    text = config.text_config
    sections = (getattr(text, "rope_parameters", None) or text.rope_scaling)["mrope_section"]
    tokens = [config.vision_start_token_id, *[None] * (rows * columns), config.vision_end_token_id]
    return Prepared(Layout(tokens, Grid(rows, columns, list(sections))), [features])


def _gemma(config: Config, settings: Settings, _: Tokenize, image: Image) -> Prepared:
    inputs, counts = Gemma4ImageProcessor(**settings)([image])

    def features(model: Module) -> mx.array:
        # The language model scales its embeddings, so undo that for image features.
        scale = config.text_config.hidden_size**0.5
        hidden: mx.array = model.encode_image(mx.array(inputs["pixel_values"]))[0] / scale
        return hidden

    tokens = [config.boi_token_id, *[None] * counts[0], config.eoi_token_id]
    bidirectional = config.text_config.use_bidirectional_attention == "vision"
    return Prepared(Layout(tokens, bidirectional=bidirectional), [features])


class _KimiProcessor(KimiK25ImageProcessor):  # type: ignore[misc]
    def to_mlx(self, image: Image) -> mx.array:
        """mlx-vlm's version builds a list of all pixels, and holds the GIL for a second."""
        return mx.array(np.asarray(image.convert("RGB"), np.float32).transpose(2, 0, 1) / 255)


def _kimi(config: Config, settings: Settings, tokenize: Tokenize, image: Image) -> Prepared:
    stated = settings.get("media_proc_cfg", {})
    options = {name: stated[name] for name in ("image_mean", "image_std") if name in stated}
    vision = config.vision_config
    processor = _KimiProcessor(
        patch_size=vision.patch_size, merge_kernel_size=vision.merge_kernel_size, **options
    )
    with mx.stream(mx.cpu):
        inputs = {name: np.array(array) for name, array in processor([image]).items()}
    grid, (high, wide) = inputs["image_grid_hws"], vision.merge_kernel_size

    def features(model: Module) -> mx.array:
        patches = _typed(inputs, model.vision_tower).transpose(0, 2, 3, 1)
        hidden = model.vision_tower(patches, output_hidden_states=True, grid_thw=mx.array(grid))
        return mx.concatenate(model.mm_projector(hidden))

    places = [None] * (grid.prod().item() // (high * wide))
    opening, closing = (
        tokenize("<|media_begin|>image<|media_content|>"),
        tokenize("<|media_end|>\n"),
    )
    return Prepared(Layout([*opening, *places, *closing]), [features])


def _idefics(config: Config, settings: Settings, tokenize: Tokenize, image: Image) -> Prepared:
    processor: Any = Idefics3ImageProcessorPil(**settings)
    inputs = processor([[image]], return_row_col_info=True)
    tiles = inputs["pixel_values"][0]
    each = (tiles.shape[-1] // config.vision_config.patch_size // config.scale_factor) ** 2

    def features(index: int, model: Module) -> mx.array:
        tile = mx.array(tiles[index : index + 1]).transpose(0, 2, 3, 1)
        hidden: mx.array = model.connector(model.vision_model(tile)[0])[0]
        return hidden

    rows, columns = inputs["rows"][0][0], inputs["cols"][0][0]
    text = get_image_prompt_string(
        rows, columns, each, "<fake_token_around_image>", "\0", "<global-img>"
    )
    tokens = [token for piece in text.split("\0") for token in (None, *tokenize(piece))][1:]
    pieces = [functools.partial(features, index) for index in range(len(tiles))]
    return Prepared(Layout(tokens), pieces)


def _typed(inputs: Settings, tower: Module) -> mx.array:
    return mx.array(inputs["pixel_values"]).astype(tower.patch_embed.proj.weight.dtype)


FAMILIES: dict[str, Callable[[Config, Settings, Tokenize, Image], Prepared]] = {
    "qwen3_vl": _qwen,
    "qwen3_vl_moe": _qwen,
    "qwen3_5": _qwen,
    "qwen3_5_moe": _qwen,
    "gemma4": _gemma,
    "kimi_k25": _kimi,
    "idefics3": _idefics,
    "smolvlm": _idefics,
}
