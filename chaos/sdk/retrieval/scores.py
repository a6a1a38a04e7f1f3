"""Holds a cluster's scores and vectors to those of sentence-transformers, from reference.py."""

import json
import os
from pathlib import Path

import cohere
import httpx
import numpy as np
import openai
import pytest

URL, KEY = os.environ["EXO_URL"], os.environ["EXO_API_KEY"]
EXPECTED = json.loads(Path(os.environ["EXPECTED"]).read_text())
MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"
CONVERTED = os.environ["CONVERTED"].split()


def post(path, **body):
    return httpx.post(URL + path, json=body, headers={"x-api-key": KEY}, timeout=600)


def unload(model):
    post("/api/generate", model=model, keep_alive=0).raise_for_status()


def scores(model, **request):
    reply = post("/v1/rerank", model=model, **request)
    assert reply.is_success, reply.text
    results = sorted(reply.json()["results"], key=lambda result: result["index"])
    return np.array([result["relevance_score"] for result in results])


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.array(logits)))


@pytest.mark.parametrize("model", [*EXPECTED["rerank"], *CONVERTED])
def test_scores_are_those_of_sentence_transformers(model):
    case = EXPECTED["rerank"][model.partition("-GGUF")[0]]
    assert np.ptp(case["logits"]) > 0.2
    logits = scores(model, **case["request"], use_activation=False)
    print(f"{model}: logits differ by {np.abs(logits - case['logits']).max():.1e}")
    np.testing.assert_allclose(logits, case["logits"], atol=0.01)
    np.testing.assert_allclose(scores(model, **case["request"]), sigmoid(case["logits"]), atol=0.01)
    unload(model)


@pytest.mark.parametrize("model", EXPECTED["embed"])
def test_vectors_are_those_of_sentence_transformers(model):
    case, client = EXPECTED["embed"][model], openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY)
    with pytest.raises(openai.BadRequestError, match=r"input\[5\].*truncate_prompt_tokens"):
        client.embeddings.create(model=model, input=case["texts"])
    cut = {"truncate_prompt_tokens": -1}
    reply = client.embeddings.create(model=model, input=case["texts"], extra_body=cut)
    vectors = np.array([item.embedding for item in reply.data])
    print(f"{model}: vectors differ by {np.abs(vectors - case['vectors']).max():.1e}")
    np.testing.assert_allclose(vectors, case["vectors"], atol=1e-3)
    unload(model)


def test_both_of_coheres_clients():
    query = "How many people live in Berlin?"
    documents = ["The tide is low."] * 150 + ["Berlin has about 3.7 million inhabitants."]
    reply = cohere.ClientV2(KEY, base_url=URL).rerank(
        model=MARCO, query=query, documents=documents, top_n=2, max_tokens_per_doc=64
    )
    best, second = reply.results
    assert (best.index, best.relevance_score > 0.9 > second.relevance_score) == (150, True)
    reply = cohere.Client(KEY, base_url=URL).rerank(
        model=MARCO, query=query, documents=[{"text": text} for text in documents[-2:]]
    )
    assert [each.document.text for each in reply.results] == documents[:-3:-1]


def test_each_kind_is_listed_and_refuses_other_routes():
    listed = httpx.get(f"{URL}/v1/models", headers={"x-api-key": KEY}).json()["data"]
    capabilities = {model["id"]: model["capabilities"] for model in listed}
    assert capabilities["tiny/Qwen3-Reranker"] == capabilities[MARCO] == ["rerank"]
    assert capabilities["tiny/embeddinggemma"] == ["embedding"]
    reply = post("/v1/chat/completions", model=MARCO, messages=[{"role": "user", "content": "Hi"}])
    assert (reply.status_code, "use it with /v1/rerank" in reply.text) == (400, True)
