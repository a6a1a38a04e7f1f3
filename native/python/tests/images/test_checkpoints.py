"""The layouts in which image models are published."""

import json
import shutil

import mlx.core as mx
import pytest
from mflux.models.common.weights.mapping.weight_mapper import WeightMapper
from mflux.models.flux.weights.flux_weight_definition import FluxWeightDefinition
from mflux.models.qwen.weights.qwen_weight_definition import QwenWeightDefinition
from mlx.utils import tree_flatten
from single_rank import generator, opened

INDEX = "model.safetensors.index.json"
DEFINITIONS = {"flux-kontext": FluxWeightDefinition, "qwen-image-edit": QwenWeightDefinition}


def weights_of(model):
    networks = [model.transformer, *model.outer()]
    return dict(tree_flatten([network.parameters() for network in networks]))


def rewrite(source, target, name, change):
    """Copies a model. `change` returns a network's tensors, their metadata and its index's file."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.safetensors*"))
    for network in DEFINITIONS[name].get_components():
        tensors, metadata = mx.load(
            source / network.hf_subdir / "0.safetensors", return_metadata=True
        )
        tensors, metadata, indexed = change(network, tensors, metadata)
        mx.save_safetensors(target / network.hf_subdir / "0.safetensors", tensors, metadata)
        index = {"weight_map": dict.fromkeys(tensors, indexed)}
        (target / network.hf_subdir / INDEX).write_text(json.dumps(index))
    return target


def for_diffusers(network, tensors, _):
    """With PyTorch's names, and a convolution's input channels second."""
    renamed = {}
    for name, targets in WeightMapper._build_flat_mapping(network.mapping_getter(), 4).items():
        own, transform = targets[0]
        if (tensor := tensors.get(own)) is None:
            continue
        convolution = transform and not name.endswith("gamma")
        renamed[name] = mx.moveaxis(tensor, -1, 1) if convolution else tensor
    return renamed, {"format": "pt"}, "0.safetensors"


@pytest.mark.parametrize("name", DEFINITIONS)
def test_diffusers_files_give_every_weight_that_mfluxs_do(saved, tmp_path, name):
    got = weights_of(opened(name, rewrite(saved(name), tmp_path / "copy", name, for_diffusers)))
    want = weights_of(opened(name, saved(name)))
    assert got.keys() == want.keys()
    for key, weight in got.items():
        computed = key.endswith("inv_freq")
        assert computed or mx.array_equal(
            weight.squeeze(), want[key].squeeze().astype(weight.dtype)
        ), key


def test_qwens_tokenizer_is_the_same_from_a_vocabulary_and_merges(saved, tmp_path):
    name = "qwen-image-edit"
    folder = shutil.copytree(saved(name), tmp_path / "copy") / "tokenizer"
    whole = json.loads((folder / "tokenizer.json").read_text())
    added = {token.pop("id"): token for token in whole["added_tokens"]}
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    (folder / "vocab.json").write_text(json.dumps(whole["model"]["vocab"]))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    got, want = (
        opened(name, root).whole.tokenizers["qwen"].tokenize("a cat<|image_pad|>").input_ids
        for root in (folder.parent, saved(name))
    )
    assert got.tolist() == want.tolist()


def as_exolabs_quantizes(bits):
    """Qwen's is saved without a vision tower, and the original's indexes overwrite mflux's."""

    def change(network, tensors, metadata):
        tensors = {key: tensor for key, tensor in tensors.items() if ".visual." not in key}
        # mflux tells the bits by a layer's published width, which few of a tiny model's have.
        for layer in ("x_embedder", "img_in", "transformer_blocks.0.attn.to_q"):
            weight = tensors.get(f"{layer}.weight")
            if weight is not None and weight.shape[1] in (64, 3072):
                parts = [f"{layer}.{part}" for part in ("weight", "scales", "biases")]
                tensors |= zip(parts, mx.quantize(weight, bits=bits), strict=True)
        stale = network.hf_subdir.startswith("text_encoder")
        indexed = "model-00001-of-00002.safetensors" if stale else "0.safetensors"
        return tensors, metadata | {"quantization_level": str(bits)}, indexed

    return change


@pytest.mark.parametrize(("name", "bits"), [("flux-kontext", 4), ("qwen-image-edit", 8)])
def test_a_quantized_copy_edits_with_no_random_weight(saved, tmp_path, name, bits):
    folder = rewrite(saved(name), tmp_path / "copy", name, as_exolabs_quantizes(bits))
    model = opened(name, folder)
    assert {m.bits for m in model.transformer.modules() if hasattr(m, "bits")} == {bits}
    assert len(weights_of(model)) == sum(len(mx.load(f)) for f in folder.glob("*/*.safetensors"))
    generate = generator(model)
    assert generate(colour="red") != generate(colour="blue")
