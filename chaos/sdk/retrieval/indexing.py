"""LangChain, set up by the code on the dashboard's Integrations page, searches this manual."""

import html
import os
import re
from pathlib import Path

import httpx
import pytest
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import RecursiveCharacterTextSplitter

URL = os.environ["EXO_URL"]
DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture(params=["OpenAI", "Ollama"])
def embeddings(request):
    key = {"x-api-key": os.environ["EXO_API_KEY"]}
    page = httpx.get(f"{URL}/ui/integrations", params={"origin": URL}, headers=key).text
    markup = re.search(f"(?s)LangChain with {request.param}.*?<pre.*?>(.*?)</pre>", page)[1]
    names = {}
    exec(html.unescape(re.sub("<.*?>", "", markup)), names)
    return names["embeddings"]


def test_the_right_page_is_found(embeddings):
    pages = sorted(DOCS.rglob("*.md"))
    chunks = RecursiveCharacterTextSplitter(chunk_size=1000, chunk_overlap=0).create_documents(
        [page.read_text() for page in pages], [{"page": page.name} for page in pages]
    )
    store = InMemoryVectorStore.from_documents(chunks, embeddings)
    for question, page in {
        "How does the simulator's random search shrink a failure?": "testing.md",
        "How do I dictate a message with the microphone?": "retrieval.md",
    }.items():
        assert store.similarity_search(question, k=1)[0].metadata["page"] == page


def test_more_texts_than_openai_takes(embeddings):
    vectors = embeddings.embed_documents([str(number) for number in range(2100)])
    assert len(vectors) == 2100
    assert vectors[2099] == pytest.approx(embeddings.embed_query("2099"), abs=1e-4)
