"""`reference.py FOLDER MODEL` makes tiny models in real layouts, and asks sentence-transformers.

It writes the models into FOLDER, and their answers and those of MODEL into expected.json there.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

QUERY = "How many people live in Berlin?"
DOCUMENTS = [
    "Berlin has about 3.7 million inhabitants.",
    "Berlin is known for its museums.",
    "Die Flut kommt zweimal täglich. 潮",
    " The tide gauge recorded a rise,\n\nand then a fall. " * 6,
]
LONG = "The harbour froze in the winter, and the people of Berlin stayed at home. " * 60
INSTRUCTION = "Find passages with a number"
ROLE = "{{ messages | selectattr('role', 'eq', '%s') | map(attribute='content') | join }}"
PAIR_TEMPLATE = (
    f"<|im_start|>{ROLE % 'system'}\nText: {ROLE % 'document'}\nAsked: {ROLE % 'query'}<|im_end|>"
)
QWEN_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    'the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
    f"<|im_start|>user\n<Instruct>: {ROLE % 'system'}\n<Query>: {ROLE % 'query'}\n"
    f"<Document>: {ROLE % 'document'}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n\n"
)
WEB_SEARCH = "Given a web search query, retrieve relevant passages that answer the query"
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 514,
    "initializer_range": 0.2,  # Or every text would get the same answer.
}
DECODER = SIZES | {"num_key_value_heads": 2, "head_dim": 16}
ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 300.0}}
BPE, UNIGRAM = "HuggingFaceTB/SmolLM2-135M-Instruct", "FacebookAI/xlm-roberta-base"

root, expected = Path(sys.argv[1]), {"rerank": {}, "embed": {}}


def save(name, architecture, words, sizes, **tokenizer_changes):
    folder, kind = root / f"tiny--{name}", getattr(transformers, architecture)
    tokenizer = transformers.AutoTokenizer.from_pretrained(words)
    for key, value in tokenizer_changes.items():
        setattr(tokenizer, key, value)
    config = kind.config_class(
        **sizes, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, num_labels=1
    )
    torch.manual_seed(0)
    kind(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def rank(name, model, documents=DOCUMENTS, prompt=None, **request):
    pairs = [(QUERY, document) for document in documents]
    logits = model.predict(pairs, prompt=prompt, batch_size=1, activation_fn=torch.nn.Identity())
    request |= {"query": QUERY, "documents": documents}
    expected["rerank"][name] = {"request": request, "logits": logits.tolist()}


def embed(name, folder, pooling, *more):
    steps = modules.Transformer(folder), modules.Pooling(SIZES["hidden_size"], pooling), *more
    SentenceTransformer(modules=[*steps, modules.Normalize()]).save(folder)
    texts = [QUERY, *(document.strip() for document in DOCUMENTS), LONG.strip()]
    vectors = SentenceTransformer(folder).encode(texts, batch_size=1)
    expected["embed"][f"tiny/{name}"] = {"texts": texts, "vectors": vectors.tolist()}


def rerankers():
    rank("cross-encoder/ms-marco-MiniLM-L6-v2", CrossEncoder(sys.argv[2]), [*DOCUMENTS, LONG])

    sizes = SIZES | {"type_vocab_size": 1}
    folder = save("xlm-roberta", "XLMRobertaForSequenceClassification", UNIGRAM, sizes)
    shutil.copy(hf_hub_download(UNIGRAM, "sentencepiece.bpe.model"), folder)  # For llama.cpp.
    rank("tiny/xlm-roberta", CrossEncoder(folder), [*DOCUMENTS, LONG])

    # As first released, only its name says what it is.
    folder = save(
        "Qwen3-Reranker", "Qwen3ForCausalLM", BPE, DECODER | {"tie_word_embeddings": True}
    )
    model = CrossEncoder(folder)
    model.processor.chat_template = QWEN_PROMPT
    rank("tiny/Qwen3-Reranker", model, prompt=WEB_SEARCH)

    folder = save("logit-score", "Qwen2ForCausalLM", BPE, DECODER, chat_template=PAIR_TEMPLATE)
    CrossEncoder(folder).save(folder)
    rank("tiny/logit-score", CrossEncoder(folder), prompt=INSTRUCTION, instruction=INSTRUCTION)

    folder = save(
        "llama", "LlamaForSequenceClassification", BPE, DECODER | ROPE, chat_template=None
    )
    rank("tiny/llama", CrossEncoder(folder))


def embedders():
    embed("qwen3", save("qwen3", "Qwen3Model", BPE, DECODER, chat_template=None), "lasttoken")

    windowed = DECODER | {"sliding_window": 16}
    folder = save("mistral", "MistralModel", BPE, windowed | ROPE, chat_template=None)
    embed("mistral", folder, "lasttoken")

    gemma = windowed | {
        "use_bidirectional_attention": True,
        "query_pre_attn_scalar": 16,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    }
    folder = save("embeddinggemma", "Gemma3TextModel", BPE, gemma, chat_template=None)
    dense = modules.Dense(64, 128, False, torch.nn.Identity()), modules.Dense(128, 48)
    embed("embeddinggemma", folder, "mean", *dense)


rerankers()
embedders()
(root / "expected.json").write_text(json.dumps(expected))
