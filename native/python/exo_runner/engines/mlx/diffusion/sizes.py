"""Makes mflux's networks as deep and as wide as their weights.

mflux builds each at its published size, and leaves random whatever the files lack. The cluster
counts blocks by the files, and a pruned model has fewer.
"""

from .checkpoint import Stored
from .model import Module


def fit_flux(whole: Module, stored: Stored) -> None:
    _trim(whole.t5_text_encoder, stored["t5_encoder"], "t5_blocks")
    _trim(whole.clip_text_encoder, stored["clip_encoder"], "text_model.encoder.layers")
    net = whole.transformer
    for block in net.transformer_blocks + net.single_transformer_blocks:
        block.attn.num_heads = _width(block.attn.to_q) // block.attn.head_dimension
    t5 = whole.tokenizers["t5"]
    t5.max_length = min(t5.max_length, t5.tokenizer.model_max_length)


def fit_qwen(whole: Module, stored: Stored) -> None:
    for block in _trim(whole.transformer, stored["transformer"], "transformer_blocks"):
        block.attn.num_heads = _width(block.attn.to_q) // block.attn.head_dim
    whole.transformer.norm_out.embedding_dim = _width(whole.transformer.img_in)
    _trim(whole.text_encoder, stored["text_encoder"], "encoder.layers")
    encoder = whole.text_encoder.encoder
    if "visual" not in stored["text_encoder"]["encoder"]:
        encoder.visual = None  # A copy that was saved as Qwen-Image has lost its vision tower.
    if (visual := encoder.visual) is None:
        return
    encoder.image_token_id = whole.tokenizers["qwen_vl"].processor.image_token_id
    width = visual.patch_embed.embed_dim = _width(visual.patch_embed.proj)
    visual.merger.hidden_size_merged = width * visual.spatial_merge_unit
    for block in _trim(whole.text_encoder, stored["text_encoder"], "encoder.visual.blocks"):
        block.attn.num_heads = width // block.attn.head_dim


def _trim(module: Module, weights: Module, path: str) -> list[Module]:
    for name in path.split("."):
        module, weights = module[name], weights[name]
    # From Diffusers' files, every block that T5 could have gets the first one's position bias.
    del module[sum(block.keys() == weights[0].keys() for block in weights) :]
    return list(module)


def _width(layer: Module) -> int:
    """The output width, which quantization does not pack."""
    return int(layer.weight.shape[0])
