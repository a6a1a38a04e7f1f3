"""The vendors' own clients, pointed at the cluster that chaos/clients_test.go has started."""

import os

import anthropic
import ollama
import openai
import pytest


@pytest.fixture
def url():
    return os.environ["EXO_URL"]


@pytest.fixture
def key():
    return os.environ["EXO_API_KEY"]


# Strict validation holds every reply and event to the vendor's own types.


@pytest.fixture
def gpt(url, key):
    return openai.OpenAI(
        base_url=f"{url}/v1", api_key=key, max_retries=0, _strict_response_validation=True
    )


@pytest.fixture
def claude(url, key):
    return anthropic.Anthropic(
        base_url=url, api_key=key, max_retries=0, _strict_response_validation=True
    )


@pytest.fixture
def llama(url, key, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", url)
    monkeypatch.setenv("OLLAMA_API_KEY", key)
    return ollama.Client()
