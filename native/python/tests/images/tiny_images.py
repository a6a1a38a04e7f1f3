"""Builds tiny image models from mflux's own classes, and reference images with mflux alone.

The tests beside it import it, and chaos/images_test.go runs it. In the folder that it is then
given, it writes each family's model as tiny--FAMILY, the image that mflux makes as FAMILY.png, and
the picture that the edits start from.
"""

import json
import math
import string
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import mlx.core as mx
from mflux.models.common.config.model_config import AVAILABLE_MODELS
from mflux.models.common.weights.saving.model_saver import ModelSaver
from mflux.models.flux.flux_initializer import FluxInitializer
from mflux.models.flux.weights.flux_weight_definition import FluxWeightDefinition
from mflux.models.qwen.qwen_initializer import QwenImageInitializer
from mflux.models.qwen.tokenizer.qwen_vision_language_tokenizer import QwenVisionLanguageTokenizer
from mflux.models.qwen.weights.qwen_weight_definition import QwenWeightDefinition
from mlx.utils import tree_flatten, tree_unflatten
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTokenizer, Qwen2Tokenizer, T5Tokenizer

sys.path.insert(0, str(Path(__file__).parents[2]))
from exo_runner.engines.mlx.diffusion import flux
from exo_runner.engines.mlx.diffusion.runtime import FAMILIES

PIPELINES = {
    "flux-schnell": "FluxPipeline",
    "flux-dev": "FluxPipeline",
    "flux-kontext": "FluxKontextPipeline",
    "qwen-image": "QwenImagePipeline",
    "qwen-image-edit": "QwenImageEditPlusPipeline",
}
ALPHABET = sorted(ByteLevel.alphabet())
SMALL, HEAD, VOCABULARY = 32, 128, 600


def shrink(network, sizes, exceptions=None, dtype=mx.bfloat16):
    """Gives it random weights, with each size replaced. An exception gives a layer's whole size."""
    weights = []
    for name, weight in tree_flatten(network.parameters()):
        shape = [sizes.get(size, size) for size in weight.shape]
        for part, (outputs, inputs) in (exceptions or {}).items():
            if part in name:
                shape = [outputs or shape[0], inputs or shape[-1]][: len(shape)]
        noise = mx.random.normal(shape, key=mx.random.key(zlib.crc32(name.encode())))
        if name.endswith("bias"):
            noise *= 0.02
        elif math.prod(shape[1:]) == 1:
            noise = 1 + noise / 10
        elif "embedding." not in name and "embed_tokens" not in name and "shared" not in name:
            noise /= math.sqrt(math.prod(shape[1:]))
        weights.append((name, noise.astype(dtype)))
    network.update(tree_unflatten(weights))


def build_flux(config, folder):
    model = SimpleNamespace()
    blocks = SimpleNamespace(
        num_transformer_blocks=lambda: 2, num_single_transformer_blocks=lambda: 3
    )
    FluxInitializer._init_models(model, config, blocks)
    del model.t5_text_encoder.t5_blocks[1:], model.clip_text_encoder.text_model.encoder.layers[1:]
    shrink(model.vae, {128: SMALL, 256: SMALL, 512: SMALL}, dtype=mx.float32)  # A CPU is quicker.
    wide = {f".{name}.": (4096, SMALL) for name in "qkv"} | {".o.": (SMALL, 4096)}
    shrink(model.t5_text_encoder, {4096: SMALL, 10240: SMALL, 32128: VOCABULARY}, wide)
    wide = {f"{name}_proj": (768, SMALL) for name in "qkv"} | {"out_proj": (SMALL, 768)}
    shrink(model.clip_text_encoder, {768: SMALL, 3072: SMALL, 49408: VOCABULARY}, wide)
    # mflux fixes the width between blocks, so only what is inside them can be narrow.
    inputs = ("to_q", "to_k", "to_v", "add_q_proj", "add_k_proj", "add_v_proj")
    narrow = {f"attn.{name}.": (HEAD, None) for name in inputs} | {
        "attn.to_out": (None, HEAD),
        "attn.to_add_out": (None, HEAD),
        "_embedder.linear_1": (SMALL, None),
        "_embedder.linear_2": (SMALL, SMALL),
        ".linear.": (None, SMALL),
    }
    sizes = {4096: SMALL, 768: SMALL, 4 * 3072: SMALL, 5 * 3072: HEAD + SMALL}
    shrink(model.transformer, sizes, narrow)
    ModelSaver.save_model(model, None, str(folder), FluxWeightDefinition)

    words = [*ALPHABET, *(c + "</w>" for c in ALPHABET), "<|startoftext|>", "<|endoftext|>"]
    clip = CLIPTokenizer(vocab={word: i for i, word in enumerate(words)}, merges=[])
    clip.save_pretrained(folder / "tokenizer")
    pieces = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters]]
    t5 = T5Tokenizer(vocab=pieces, extra_ids=0, model_max_length=16)
    t5.save_pretrained(folder / "tokenizer_2")


def build_qwen(config, folder, edits):
    model = SimpleNamespace(model_config=config)
    (QwenImageInitializer._init_edit_models if edits else QwenImageInitializer._init_models)(model)
    encoder = model.text_encoder.encoder
    del model.transformer.transformer_blocks[4:], encoder.layers[1:]
    if edits:
        del encoder.visual.blocks[1:]
    shrink(model.vae, {96: 4, 192: 4, 384: 4, 768: 8, 1152: 12})
    sizes = {3584: SMALL, 18944: SMALL, 152064: VOCABULARY}
    sizes |= {1280: 80, 3840: 240, 3420: SMALL, 5120: 320}
    shrink(model.text_encoder, sizes, {"q_proj": (3584, SMALL), "o_proj": (SMALL, 3584)})
    sizes = {3072 * n: HEAD * n for n in (1, 2, 4, 6)} | {3584: SMALL}
    shrink(model.transformer, sizes)
    ModelSaver.save_model(model, None, str(folder), QwenWeightDefinition)

    tokenizer = Qwen2Tokenizer(vocab={c: i for i, c in enumerate(ALPHABET)}, merges=[])
    marks = ["im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad"]
    tokenizer.add_tokens([f"<|{mark}|>" for mark in marks], special_tokens=True)
    if edits:
        # Letter by letter, the system message would take most of the tests' time.
        tokenizer.add_tokens([QwenVisionLanguageTokenizer(None).edit_template.split("\n")[1]])
    tokenizer.save_pretrained(folder / "tokenizer")


def build(name, folder):
    family = FAMILIES[name]
    if name in flux.FAMILIES:
        build_flux(AVAILABLE_MODELS[family.name], folder)
    else:
        build_qwen(AVAILABLE_MODELS[family.name], folder, family.edits)
    (folder / "model_index.json").write_text(json.dumps({"_class_name": PIPELINES[name]}))


def generate(name, folder, original):
    """Only loading uses exo's code: the loop and the transformer are mflux's."""
    family = FAMILIES[name]
    whole = family.open(folder, family).whole
    settings = {"width": 96, "height": 64, "num_inference_steps": 3, "guidance": family.guidance}
    if family.edits:
        settings |= {"image_paths": [original]} if "qwen" in name else {"image_path": original}
    if "qwen" in name:
        settings["negative_prompt"] = "a dog"
    return whole.generate_image(seed=7, prompt="a cat", **settings).image


if __name__ == "__main__":
    mx.set_default_device(mx.cpu)
    root = Path(sys.argv[1])
    original = root / "original.png"
    Image.effect_mandelbrot((96, 64), (-2, -1, 1, 1), 50).convert("RGB").save(original)
    for name in FAMILIES:
        folder = root / f"tiny--{name}"
        build(name, folder)
        generate(name, folder, str(original)).save(root / f"{name}.png")
