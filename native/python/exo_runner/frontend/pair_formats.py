"""The ways in which rerankers expect a query and a document to be joined."""

import re
from typing import Any

from exo_runner.protocol.engine import Tokenizer
from exo_runner.protocol.pooling import PairFrame, PairTemplate

_QWEN_SYSTEM = (
    "Judge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".'
)
_QWEN_INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
_PLACEHOLDER = re.compile(r"\{(query|document)\}")


def qwen(instruction: str, query: str, document: str) -> str:
    """What Qwen3-Reranker was trained on. Its first release has only a chat model's template."""
    return (
        f"<|im_start|>system\n{_QWEN_SYSTEM}<|im_end|>\n<|im_start|>user\n"
        f"<Instruct>: {instruction or _QWEN_INSTRUCTION}\n<Query>: {query}\n<Document>: {document}"
        "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )


def of_chat_template(tokenizer: Tokenizer, options: dict[str, Any]) -> PairTemplate | None:
    """If it takes the roles `query` and `document`, as sentence-transformers and vLLM send them."""

    def render(instruction: str, query: str, document: str) -> str:
        turns = [{"role": "system", "content": instruction}] if instruction else []
        turns += [{"role": "query", "content": query}, {"role": "document", "content": document}]
        text: str = tokenizer.apply_chat_template(turns, **options | {"tokenize": False})
        return text

    # A chat model's template may print any role, so it has to name this one itself.
    if not re.search("[\"']query[\"']", str(tokenizer.chat_template)):
        return None
    probe = render("", "first-half", "second-half")
    return render if "first-half" in probe and "second-half" in probe else None


def of_gguf(template: str) -> PairTemplate:
    """llama.cpp's have two placeholders, and Qwen's has its instruction written in."""

    def render(instruction: str, query: str, document: str) -> str:
        texts = {"query": query, "document": document}
        if _QWEN_INSTRUCTION not in template:
            texts["query"] = instruction + query
        texts[_QWEN_INSTRUCTION] = instruction or _QWEN_INSTRUCTION
        pattern = f"{_PLACEHOLDER.pattern}|{_QWEN_INSTRUCTION}"
        return re.sub(pattern, lambda found: texts[found[1] or found[0]], template)

    return render


def frame_of(tokenizer: Tokenizer) -> PairFrame:
    """The special tokens that a tokenizer of `transformers` puts around a pair."""
    a, b = (tokenizer.encode(text, add_special_tokens=False) for text in "ab")
    pair: list[int] = tokenizer.encode("a", "b")
    first = pair.index(a[0])
    second = pair.index(b[0], first + len(a))
    return PairFrame(pair[:first], pair[first + len(a) : second], pair[second + len(b) :])
