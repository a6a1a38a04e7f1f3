import json
import shutil

import mlx.core as mx
import pytest
import tiny
from mlx_lm.utils import load_model
from rig import OneRank, job, text_of

from exo_runner.engines.mlx.folder import readable
from exo_runner.engines.mlx.model import PipelineStage


def ending(folder):
    """The text shows that the generation config was read, and the count that the template was."""
    outputs = OneRank(folder).answer(job(prefix="w"))
    return text_of(outputs), outputs[-1].finish.prompt_tokens


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_files_saved_on_windows_read_like_clean_ones(alphabet_model, tmp_path, encoding):
    folder = shutil.copytree(alphabet_model, tmp_path / "model")
    texts = {p: json.dumps(json.loads(p.read_text()), indent=1) for p in folder.glob("*.json")}
    for path, text in (texts | {folder / "chat_template.jinja": tiny.TEMPLATE}).items():
        path.write_text("\ufeff" + text, encoding, newline="\r\n")
    assert ending(folder) == ending(alphabet_model)


def test_a_folders_path_may_hold_brackets(alphabet_model, tmp_path):
    folder = shutil.copytree(alphabet_model, tmp_path / "Models [SSD]")
    assert ending(folder) == ending(alphabet_model)


def test_end_tokens_may_be_quoted(alphabet_model, tmp_path):
    folder = shutil.copytree(alphabet_model, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": str(ord("{"))}))
    assert ending(folder) == ending(alphabet_model)


def test_a_broken_generation_config_is_not_skipped_in_silence(alphabet_model, tmp_path, capsys):
    folder = shutil.copytree(alphabet_model, tmp_path / "model")
    (folder / "generation_config.json").write_text('{"eos_token_id": 1,}')
    OneRank(folder)
    assert "generation_config.json is not valid JSON" in capsys.readouterr().err


@pytest.mark.parametrize("quantization", [None, {"group_size": 32, "bits": 4}])
def test_a_shard_loads_without_the_files_of_other_ranks(tmp_path, quantization):
    def second_layer():
        with readable(tmp_path) as folder:
            module, _ = load_model(folder, lazy=True)
        shard = PipelineStage(module, 1, 2)
        hidden = shard.forward(mx.array([[1, 2]]), shard.new_cache(), mx.ones_like)
        return hidden.tolist()

    whole = tiny.write_model(tmp_path, quantization=quantization) / "model.safetensors"
    wanted = second_layer()
    weights, absent = mx.load(str(whole)), tmp_path / "model-2.safetensors"
    own = {name: weights.pop(name) for name in list(weights) if ".layers.1." in name}
    mx.save_safetensors(str(tmp_path / "model-1.safetensors"), own)
    mx.save_safetensors(str(absent), weights)
    data = absent.read_bytes()
    (tmp_path / ".exo-headers").mkdir()
    header = data[: 8 + int.from_bytes(data[:8], "little")]
    (tmp_path / ".exo-headers" / absent.name).write_bytes(header)
    manifest = {"files": [{"path": absent.name, "size": len(data)}]}
    (tmp_path / ".exo-manifest.json").write_text(json.dumps(manifest))
    whole.unlink()
    absent.unlink()

    assert second_layer() == wanted
