import json
import shutil

import pytest
import tiny
from rig import OneRank, job, text_of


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
