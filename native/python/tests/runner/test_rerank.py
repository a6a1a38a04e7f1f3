"""Scores are held to those of sentence-transformers by the end-to-end tests."""

import json

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
import tiny
from mlx.utils import tree_flatten
from mlx_lm.models import qwen3
from rig import OneRank, job

from exo_runner.frontend import pair_formats
from exo_runner.protocol.messages import Pooling

YES, NO, LONGEST = ord("y"), ord("n"), 64
CONFIG = {
    "model_type": "qwen3",
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000.0,
    "vocab_size": tiny.VOCABULARY,
    "max_position_embeddings": LONGEST,
    "tie_word_embeddings": True,
}
TEMPLATE = (
    "<s>{% for m in messages %}{{ m.content }}"
    "{{ '?' if m.role == 'query' else '|' }}{% endfor %}</s>"
)


@pytest.fixture
def stock(tmp_path):
    """It is saved without the prefix `model.`, as Qwen3-Embedding is."""
    model = qwen3.Model(qwen3.ModelArgs.from_dict(CONFIG))
    weights = dict(tree_flatten(model.model.parameters()))
    mx.save_safetensors(str(tmp_path / "model.safetensors"), weights)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    tiny.write_tokenizer(tmp_path)
    return model


@pytest.fixture
def rank(stock, tmp_path):
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    (tmp_path / "modules.json").write_text(json.dumps([{"type": "st.LogitScore", "path": "1"}]))
    (tmp_path / "1").mkdir()
    (tmp_path / "1/config.json").write_text(
        json.dumps({"true_token_id": YES, "false_token_id": NO})
    )
    return OneRank(tmp_path, pooling="reranker")


def finish_of(rank, query, *documents, truncate=True, **options):
    asked = {"texts": list(documents), "pooling": Pooling(query=query, **options)}
    return rank.answer(job(task="rerank", truncate=truncate, **asked))[-1].finish


@pytest.mark.parametrize(
    ("query", "document", "options", "prompt"),
    [
        ("tide", "ebb", {}, "tide?ebb|"),
        ("tide", "ebb", {"instruction": "find"}, "find|tide?ebb|"),
        ("</s>", "<s>", {"instruction": "</s>"}, "</s>|</s>?<s>|"),
        ("ab", "0123456789", {"max_tokens": 10}, "ab?0123|"),
        ("ab", "0123456789", {"max_tokens": 10, "keep_end": True}, "ab?6789|"),
        ("abcdefgh", "01", {"max_tokens": 10}, "abcd?01|"),
        ("abcdefgh", "0123456789", {"max_tokens": 11}, "abc?0123|"),
        ("abc", "0123", {"max_query_tokens": 1, "max_document_tokens": 2}, "a?01|"),
        ("q", "x" * 10**6, {}, "q?" + "x" * (LONGEST - 5) + "|"),
        ("q", "äää", {"max_tokens": 10}, "q?ää|"),
    ],
    ids=range(10),
)
def test_a_score_is_the_odds_of_yes_after_the_prompt(rank, stock, query, document, options, prompt):
    tokens = [tiny.BEGIN, *prompt.encode(), tiny.END]
    logits = stock(mx.array([tokens]))[0, -1]
    finish = finish_of(rank, query, document, **options)
    assert finish.prompt_tokens == len(tokens)
    assert finish.scores == pytest.approx([(logits[YES] - logits[NO]).item()], abs=1e-3)


def test_what_does_not_fit_is_named(rank):
    finish = finish_of(rank, "q", "a", "x" * 100, truncate=False, first=64)
    assert (finish.field, finish.too_long, finish.prompt_tokens) == ("documents[65]", True, 105)
    assert finish_of(rank, "q", "a", max_tokens=3).field == "truncate_prompt_tokens"
    assert finish_of(rank, "q", "a", instruction="i" * 100).field == "instruction"


def test_a_decoder_embeds_with_its_last_token(stock, tmp_path):
    rank = OneRank(tmp_path, pooling="embedding")
    [data] = rank.answer(job(task="embed", texts=["a</s>b"]))[-1].finish.embeddings
    state = np.array(stock.model(mx.array([[tiny.BEGIN, *b"a</s>b"]]))[0, -1])
    np.testing.assert_allclose(np.frombuffer(data, "<f4"), state / np.linalg.norm(state), atol=1e-4)


def test_a_conversion_for_mlx_is_quantized_and_has_lost_its_modules_folders(stock, tmp_path):
    scheme = {"group_size": 32, "bits": 8}
    nn.quantize(stock, **scheme)
    mx.save_safetensors(str(tmp_path / "model.safetensors"), dict(tree_flatten(stock.parameters())))
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"quantization": scheme}))
    modules = [{"type": f"st.{name}", "path": name} for name in ("Pooling", "Normalize")]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    test_a_decoder_embeds_with_its_last_token(stock, tmp_path)


def test_a_text_cannot_fill_the_placeholders_of_llama_cpps_template():
    render = pair_formats.of_gguf("{query}|{document}")
    assert render("", "{document}", "{query}") == "{document}|{query}"
    ours = pair_formats.of_gguf(pair_formats.qwen("", "{query}", "{document}"))
    assert ours("find", "q", "d") == pair_formats.qwen("find", "q", "d")
