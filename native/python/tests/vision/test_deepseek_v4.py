"""DeepSeek V4 gives what mlx-vlm gives in one pass, however it is chunked, cached or split."""

import mlx.core as mx
import numpy as np
import pytest
import tiny
from mlx_lm.utils import load_model
from mlx_vlm.models.deepseek_v4.language import LanguageModel
from rig import OneRank, job, overlapping, text_of, tokens_of
from samples import TIDE

from exo_runner.engines.mlx.loading import classes_of
from exo_runner.frontend.answers.formats import FORMATS
from exo_runner.protocol.messages import Job, Prompt, Sampling

# Its layers attend to a window alone, and beside it to each kind of compressed tokens.
SETTINGS = {
    "num_key_value_heads": 1,
    "head_dim": 16,
    "q_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "compress_ratios": [0, 4, 128, 4],
    "sliding_window": 16,
    "o_groups": 2,
    "o_lora_rank": 16,
    "index_n_heads": 2,
    "index_head_dim": 16,
    "index_topk": 512,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "num_hash_layers": 0,
}
TOKENS = np.random.default_rng(3).integers(0, 256, 150).tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(tiny.FAMILIES, "deepseek_v4", SETTINGS)
        return tiny.write_model(tmp_path_factory.mktemp("v4"), "deepseek_v4")


def completion(request, tokens):
    greedy = {"max_tokens": 12, "sampling": Sampling(temperature=0), "logprobs": True}
    return Job(request, 1, Prompt(task="complete", tokens=tokens, **greedy))


@pytest.mark.parametrize("cuts", [(), (1,), (2, 3)])
def test_an_answer_is_that_of_one_pass(folder, cuts):
    stock = load_model(folder, get_model_classes=classes_of)[0]
    prompts = {"first": TOKENS, "beside it": TOKENS[::-1][:41], "cached": [*TOKENS[:-3], 7]}
    with overlapping(folder, cuts, prefix_cache=True) as rank:
        rank.run(*(completion(name, prompts[name]) for name in ("first", "beside it")))
        rank.run(completion("cached", prompts["cached"]))
    for name, prompt in prompts.items():
        outputs = rank.outputs(name)
        tokens, cache = mx.array([prompt + tokens_of(outputs)]), LanguageModel.make_cache(stock)
        logits = stock(tokens, cache)[0, len(prompt) - 1 : -1]
        expected = (logits.max(axis=1) - mx.logsumexp(logits, axis=1)).tolist()
        actual = [each.logprob for output in outputs for each in output.logprobs or []]
        assert actual == pytest.approx(expected, abs=1e-3)
    assert rank.outputs("cached")[-1].finish.cached_tokens > 100


def test_a_copy_without_a_template_gets_deepseeks_own_prompts(folder):
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    rank = OneRank(folder)
    assert rank.language.template.own_calls is FORMATS["deepseek_v4"]
    tokens = rank.answer(job("Hi", task="tokenize", thinking=False, tools=[TIDE]))[-1].finish.tokens
    text = text_of(rank.answer(Job("r", 1, Prompt(task="detokenize", tokens=tokens))))
    assert '"name": "tide"' in text
    assert text.endswith("<\uff5cUser\uff5c>Hi<\uff5cAssistant\uff5c></think>")
