"""What a runner needs of a model's folder apart from the weights."""

import base64
import json

import pytest
import tiny

from exo_runner.engines.mlx.preflight import flaw
from exo_runner.engines.mlx.tokenizer import read_tokenizer
from exo_runner.frontend.language import Language

# Ranks from 256 on. Some can be reached only by cutting words in the wrong places.
MERGES = ["12", "123", "1234", "a\u4e2d", "\u4e2d", "aB", "It", "It'", "It's"]
KIMI_TEMPLATE = "{% for m in messages %}<|im_user|>{{ m.content }}<|im_end|>{% endfor %}"


def change(path, **changes):
    settings = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({k: v for k, v in settings.items() if v is not None}))


@pytest.fixture
def folder(tmp_path):
    (tiny.write_model(tmp_path, "kimi_k25") / "model.safetensors").unlink()
    (tmp_path / "custom.py").write_text("raise SystemExit('code from the folder has run')")
    return tmp_path


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_every_family_passes_without_weights(tmp_path, family):
    (tiny.write_model(tmp_path, family) / "model.safetensors").unlink()
    assert flaw(tmp_path) == ""


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("config.json", {"model_type": "unheard_of"}, "config.json cannot be used: Model type unh"),
        ("config.json", {"model_type": "llama"}, "config.json cannot be used"),
        ("config.json", {"model_file": "custom.py"}, "needs code from its repository"),
        ("tokenizer.json", {"model": None}, "tokenizer cannot be used"),
        ("tokenizer_config.json", {"chat_template": "{% if %}"}, "chat template cannot be used"),
    ],
)
def test_a_flaw_is_named(folder, name, changes, words):
    change(folder / name, **changes)
    assert words in flaw(folder)


def test_a_template_for_other_roles_is_no_flaw(folder):
    change(folder / "tokenizer_config.json", chat_template="Query: {{ query }}")
    assert flaw(folder) == ""


def test_a_tokenizer_that_is_only_code_is_a_flaw(tmp_path):
    (tiny.write_model(tmp_path, "kimi_k2") / "tokenizer.json").unlink()
    code = {"AutoTokenizer": ["custom.Tokenizer", None]}
    change(tmp_path / "tokenizer_config.json", tokenizer_class="Custom", auto_map=code)
    assert "tokenizer needs code from its repository" in flaw(tmp_path)


def test_kimis_tokenizer_is_read_without_its_code(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "custom.py").rename(folder / "tokenization_kimi.py")
    pieces = [bytes([n]) for n in range(256)] + [each.encode() for each in MERGES]
    lines = [f"{base64.b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces)]
    (folder / "tiktoken.model").write_text("".join(lines))
    (folder / "chat_template.jinja").write_text(KIMI_TEMPLATE)
    first = len(pieces)
    named = {0: "[BOS]", 1: "[EOS]", 2: "<|im_end|>", 7: "<|im_user|>", 255: "[PAD]"}
    settings = {
        "tokenizer_class": "TikTokenTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "added_tokens_decoder": {first + n: {"content": name} for n, name in named.items()},
        "additional_special_tokens": ["<|im_end|>", "<|im_user|>"],
        "bos_token": "[BOS]",
        "eos_token": "[EOS]",
        "pad_token": "[PAD]",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    change(folder / "config.json", auto_map={"AutoConfig": "tokenization_kimi.Config"})

    assert flaw(folder) == ""
    language = Language(read_tokenizer(folder), {}, 0, first + 256)
    tokenizer = language.tokenizer
    assert (len(tokenizer), language.end_tokens) == (first + 256, {first + 1})
    text = language.template.render([{"role": "user", "content": "1234a\u4e2daB\nIt's"}])
    tokens = tokenizer.encode(text)
    assert (tokens[0], tokens[-1]) == (first + 7, first + 2)
    spelled = [language.token_bytes(token).decode() for token in tokens[1:-1]]
    assert spelled == ["123", "4", "a", "\u4e2d", "a", "B", "\n", "It's"]
