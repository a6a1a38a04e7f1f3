"""Split equals whole, for every family that exo will split by tensor, on real processes."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import mlx.core as mx
import pytest
import tiny
from lora import write_adapter
from mlx_lm.utils import load_model
from rig import free_ports
from splits import assert_quantized_alike, families, stock_logits

from exo_runner.engines.mlx.cutting import cut

# Two and three ranks share the heads evenly, in whole groups. Neither can do so with the MLPs.
DIVISIBLE = {
    "num_attention_heads": 12,
    "num_key_value_heads": 6,
    "num_attention_groups": 6,
    "attention_other_setting": {"num_attention_heads": 24, "num_attention_groups": 6},
    "head_dim": 16,
    "v_head_dim": 16,
    "kv_lora_rank": 32,
    "linear_num_key_heads": 6,
    "linear_num_value_heads": 12,
    "mamba_num_heads": 12,
    "mamba_head_dim": 16,
    "n_groups": 6,
} | dict.fromkeys(
    [
        *("intermediate_size", "moe_intermediate_size", "share_expert_dim"),
        *("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"),
        "shared_intermediate_size",
    ],
    5 * tiny.GROUP,
)


def quantized(bits, mode="affine"):
    return {"group_size": tiny.GROUP, "bits": bits, "mode": mode}


# By number of ranks and name: the family, what differs from DIVISIBLE, and the quantization.
CASES = {
    2: {family: (family, {}, quantized(4)) for family in families("tensor")}
    | {
        "adapted experts": ("qwen3_5_moe", {}, quantized(4)),
        "three bits": ("llama", {}, quantized(3)),
        "mxfp4": ("gpt_oss", {}, quantized(4, "mxfp4")),
        "odd vocabulary": ("qwen2", {"vocab_size": 257}, None),
        "odd width": ("llama", {"intermediate_size": 37}, None),
        "large logits": ("qwen3", {"vocab_size": 60_000, "hidden_size": 8}, None),
        "mixed": ("qwen3", {}, None),
        "large": ("mistral", {"hidden_size": 128, "intermediate_size": 2048}, None),
    },
    3: {family: (family, {}, None) for family in families("tensor")}
    | {
        "adapted": ("llama", {"num_key_value_heads": 1}, quantized(4)),
        "one KV head": ("minimax_m2", {"num_key_value_heads": 1}, None),
        "sums in pieces": (
            "qwen3",
            {"hidden_size": 12_000, "intermediate_size": 3, "head_dim": 2},
            None,
        ),
        "six bits": ("nemotron_h", {}, quantized(6)),
    },
}


def settings(family, changes):
    """Two layers are quicker, and have one of each kind unless the family lists its layers."""
    listed = {"layer_types", "hybrid_override_pattern"} & tiny.FAMILIES[family].keys()
    if family == "granitemoehybrid":  # One with Mamba layers is never split by tensor.
        changes = {"layer_types": ["attention"] * tiny.LAYERS} | changes
    return DIVISIBLE | ({} if listed else {"num_hidden_layers": 2}) | changes


def run_ranks(ranks, folders, way="channel"):
    ports = free_ports(2 * ranks)
    pairs = json.dumps(list(zip(ports[:ranks], ports[ranks:], strict=True)))
    script = Path(__file__).with_name("tensor_rank.py")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with contextlib.ExitStack() as stack:
        processes = []
        for rank in range(ranks):
            command = [sys.executable, script, way, str(rank), pairs, *folders]
            processes.append(stack.enter_context(subprocess.Popen(command, env=environment)))
            stack.callback(processes[-1].kill)
        assert [process.wait(timeout=300) for process in processes] == [0] * ranks


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Holds a folder for each case, in which every rank has left its findings."""
    root = tmp_path_factory.mktemp("tensor")
    for ranks, cases in CASES.items():
        folders = [
            tiny.write_model(
                root / str(ranks) / name, family, settings(family, changes), quantization
            )
            for name, (family, changes, quantization) in cases.items()
        ]
        for folder in (each for each in folders if each.name.startswith("adapted")):
            write_adapter(folder, folder / "adapter")
        run_ranks(ranks, folders)
    return root


@pytest.mark.parametrize(("ranks", "name"), [(n, name) for n in CASES for name in CASES[n]])
def test_split_equals_whole(ranks, name, root):
    folder = root / str(ranks) / name
    expected = mx.concatenate(list(stock_logits(folder))[1:])
    found = mx.load(str(folder / "rank-0.npz"))
    tolerance = 0.05 if name == "mixed" else 2e-3  # There, one rank computes in float16.
    assert mx.abs(found["logits"] - expected).max().item() < tolerance
    can_batch, layers_unreported, *_ = found["facts"].tolist()
    assert can_batch
    assert not layers_unreported


def test_split_equals_whole_with_a_quantized_cache(tmp_path):
    folders = [
        tiny.write_model(
            tmp_path / f"{family} with a 4-bit cache", family, settings(family, tiny.WHOLE_GROUPS)
        )
        for family in ("llama", "gpt_oss", "qwen3_5", "deepseek_v3")
    ]
    run_ranks(2, folders)
    for folder in folders:
        logits = mx.load(str(folder / "rank-0.npz"))["logits"]
        assert_quantized_alike(logits, folder, 4, first_step=1)


@pytest.mark.skipif(sys.platform != "linux", reason="the CPU kernels need Linux")
def test_ranks_that_replay_their_sums_keep_in_step_with_one_that_does_not(tmp_path):
    cases = dict.fromkeys(("qwen3_5_moe", "deepseek_v3", "minimax_m2", "gemma4"))
    folders = [
        tiny.write_model(tmp_path / family, family, settings(family, {}), quantization)
        for family, quantization in (cases | {"llama": quantized(8)}).items()
    ]
    run_ranks(3, folders, "replay")
    for folder in folders:
        expected = mx.concatenate(list(stock_logits(folder))[1:])
        error = mx.abs(mx.load(str(folder / "rank-0.npz"))["logits"] - expected).max()
        assert error.item() < 0.05 * mx.abs(expected).max().item(), folder.name


def test_an_open_cluster_of_gpus_computes_the_same_over_mlxs_ring(tmp_path):
    folder = tiny.write_model(tmp_path, "llama", settings("llama", {}))
    run_ranks(2, [folder], "ring")
    expected = mx.concatenate(list(stock_logits(folder))[1:])
    assert mx.abs(mx.load(str(folder / "rank-0.npz"))["logits"] - expected).max().item() < 0.05


def test_a_rank_holds_its_part_and_never_more_than_one_layer_beside(root):
    whole = (root / "2/large/model.safetensors").stat().st_size
    for rank in range(2):
        *_, held, peak = mx.load(str(root / f"2/large/rank-{rank}.npz"))["facts"].tolist()
        assert 0.45 * whole < held < 0.55 * whole
        assert peak < held + 1.1 * whole / tiny.LAYERS


@pytest.mark.parametrize(
    ("block", "ranks", "complaint"),
    [
        ("self_attn", 3, "3 ranks cannot share the 4 pieces of q_proj"),
        ("self_attn", 2, "a size of 1 cannot be cut into 2 pieces"),
        ("mlp", 3, "3 ranks cannot share the 2 pieces of gate_proj"),
    ],
)
def test_a_cut_through_a_head_or_a_group_is_rejected(block, ranks, complaint, tmp_path):
    model, _ = load_model(tiny.write_model(tmp_path, quantization=quantized(4)))
    with pytest.raises(ValueError, match=complaint):
        cut(model.layers[0][block], 0, ranks)
