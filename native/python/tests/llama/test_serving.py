"""The front end, the scheduler and recovery, on this engine."""

import json

import numpy as np
import pytest
import tiny_gguf
from engines import Ranks, tokens
from generations import Pipeline
from rig import OneRank, job, overlapping, service_for, start_command, text_of, tokens_of

from exo_runner.protocol.messages import Bias, DiskCache, Job, Prompt, Sampling

LONG = "".join(chr(97 + n * n % 26) for n in range(600))
# Scores that are far apart keep rounding from changing a choice, and the answer has no early end.
GREEDY = {"temperature": 0, "bias": [Bias(tiny_gguf.END, -100)]}


def chat(content=LONG, request="r", **options):
    return job(content, request=request, sampling=GREEDY, **{"max_tokens": 12} | options)


@pytest.fixture
def answer(model):
    return tokens_of(OneRank(model).answer(chat()))


def test_a_pipeline_answers_several_at_once_as_one_rank_does(model):
    jobs, alone = [chat(LONG[n : 50 * n + 9], str(n)) for n in range(10)], OneRank(model)
    want = [tokens_of(alone.answer(each)) for each in jobs]
    with overlapping(model, [1, 3], speculation=True) as split:
        split.run(*jobs)
        same = [tokens_of(split.outputs(j.request)) == w for j, w in zip(jobs, want, strict=True)]
    assert sum(same) >= 9  # A batch rounds differently, which can tip a near tie.


@pytest.mark.parametrize("length", [4, 70, 150, 530, 700])
def test_a_greedy_request_alone_gets_the_scores_of_llama_cpps_own_passes(length, tmp_path):
    """Its tools give it the whole prompt, and then one token at a time."""
    file, prompt = tiny_gguf.write(tmp_path, "llama"), (tokens(7) * 100)[:length]
    rank, scores = OneRank(file, speculation=True, prefix_cache=True), []
    sample = rank.engine.sample

    def watch(params, step):
        scores.extend(rank.engine._logits.copy())
        return sample(params, step)

    rank.engine.sample = watch
    asked = Prompt(task="complete", tokens=prompt, max_tokens=20, sampling=Sampling(**GREEDY))
    answer, direct = tokens_of(rank.answer(Job("r", 1, asked))), Ranks(file)
    rows = [prompt, *([token] for token in answer[:-1])]
    np.testing.assert_array_equal(scores, [direct.logits({0: row})[0] for row in rows])


def test_the_prefix_cache_is_used(model, answer):
    rank = OneRank(model, prefix_cache=True)
    rank.answer(chat())
    again = rank.answer(chat(request="again"))
    assert tokens_of(again) == answer
    assert again[-1].finish.cached_tokens > 580


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_rank_costs_its_own_layers(model, answer, lost):
    pipeline = Pipeline(model, [2])
    pipeline.add(chat())
    pipeline.run(until=lambda: len(pipeline.answers["r"]) >= 4)
    pipeline.lose(lost)
    pipeline.run()
    assert pipeline.answers["r"] == answer
    assert pipeline.computed[lost] > 600
    assert pipeline.computed[1 - lost] < 20


def test_caches_move_to_another_split(model, answer):
    pipeline = Pipeline(model, [1])
    pipeline.add(chat())
    pipeline.run(until=lambda: len(pipeline.answers["r"]) >= 2)
    pipeline.move([3], {})
    pipeline.run()
    assert pipeline.answers["r"] == answer
    assert max(pipeline.computed) < 20


def test_a_draft_model_changes_no_answer(model, answer):
    rank = OneRank(model, speculation=True, draft_weights=[str(model)])
    assert rank.service._draft
    assert tokens_of(rank.answer(chat())) == answer


def test_a_schema_is_enforced(tmp_path):
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
    schema["additionalProperties"] = False
    rank = OneRank(tiny_gguf.write(tmp_path, "llama"))
    text = text_of(rank.answer(job(schema=json.dumps(schema), max_tokens=200)))
    assert json.loads(text) in ({"a": 1}, {"a": 2})


def test_sampling_defaults_come_from_the_file(tmp_path):
    stated = {"general.sampling.temp": 0.25, "general.sampling.top_k": 7}
    settings = OneRank(tiny_gguf.write(tmp_path, "llama", metadata=stated)).language.sampling
    assert (settings.temperature, settings.top_k, settings.top_p) == (0.25, 7, 1)


def test_an_embedding_model(tmp_path):
    service = service_for(start_command(tiny_gguf.write(tmp_path, "bert"), pooling="embedding"))
    node = OneRank(tmp_path, service=service)
    texts = ["one", "another", LONG, "one", LONG * 2]
    [*_, last] = node.answer(Job("r", 1, Prompt(task="embed", texts=texts, truncate=True)))
    vectors = np.array([np.frombuffer(each, "<f4") for each in last.finish.embeddings])
    assert vectors.shape == (5, tiny_gguf.WIDTH)
    assert last.finish.prompt_tokens == 3 + 7 + 600 + 3 + 1024
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(vectors[0], vectors[3], atol=1e-3)
    assert vectors[0] @ vectors[1] < 0.99


def test_a_new_runner_finds_a_long_prompt_on_disk(model, tmp_path):
    def afresh():
        rank = OneRank(model, prefix_cache=True, disk_cache=DiskCache(str(tmp_path), 1 << 30, "s"))
        outputs = rank.answer(chat(LONG * 2))
        rank.engine.connector.disk.flush()
        return tokens_of(outputs), outputs[-1].finish.cached_tokens

    answer, cached = afresh()
    assert not cached
    assert afresh() == (answer, 1184)
