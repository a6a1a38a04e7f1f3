"""What editors and evaluation harnesses ask of a text completion."""

import shutil

import mlx.core as mx
import numpy as np
import pytest
import tiny
from mlx_lm.utils import load_model
from rig import OneRank, job, overlapping, text_of, tokens_of
from tokenizers import Tokenizer

from exo_runner.engines.mlx.tokenizer import read_tokenizer
from exo_runner.frontend import infill, tokenizing
from exo_runner.frontend.language import Language
from exo_runner.frontend.request import Request
from exo_runner.protocol.errors import RejectedError, TooLongError
from exo_runner.protocol.messages import Infill, Job, Prompt, Sampling, SourceFile

TOKENS = np.random.default_rng(1).integers(0, 256, 300).tolist()


def completion(text=None, request="r", replay=(), **prompt):
    given = {"texts": [text]} if text is not None else {}
    settings = {"task": "complete", "max_tokens": 30, "sampling": Sampling(temperature=0)}
    return Job(request, 1, Prompt(**settings | given | prompt), list(replay))


@pytest.mark.parametrize("cuts", [(), (2,)], ids=["whole", "split"])
def test_a_prompts_log_probabilities_are_mlx_lms_even_if_it_is_cached(random_model, cuts):
    logits = load_model(random_model)[0](mx.array([TOKENS]))[0, :-1]
    expected = np.asarray(logits - mx.logsumexp(logits, axis=1, keepdims=True))
    scored = completion(tokens=TOKENS, echo=True, logprobs=True, top_logprobs=1, max_tokens=3)
    with overlapping(random_model, cuts, prefix_cache=True, speculation=True) as rank:
        plain = rank.answer(completion(tokens=TOKENS, max_tokens=3))
        rank.steps.clear()
        rank.run(completion("Beside it", request="other"), scored)
        outputs = rank.outputs()

    [echo] = [output.echo for output in outputs if output.echo]
    assert [each.bytes for each in echo] == [bytes([token]) for token in TOKENS]
    chosen = expected[np.arange(len(expected)), TOKENS[1:]]
    assert [each.logprob for each in echo[1:]] == pytest.approx(chosen, abs=1e-3)
    assert [each.top[0].logprob for each in echo[1:]] == pytest.approx(expected.max(1), abs=1e-3)
    assert tokens_of(outputs) == tokens_of(plain)


@pytest.mark.parametrize(
    "large",
    [
        {"tokens": TOKENS[:9], "echo": True},
        {"task": "detokenize", "tokens": TOKENS * 20},
        {"task": "tokenize", "text": "Hi"},
    ],
    ids=["echo", "detokenize", "tokenize"],
)
def test_outputs_that_can_be_large_share_no_report(random_model, large):
    rank = OneRank(random_model)
    rank.run(*(completion(request=name, max_tokens=1, **large) for name in "abcd"))
    assert [n for step in rank.steps if (n := sum(bool(o.finish) for o in step))] == [1] * 4


def test_a_resumed_request_echoes_nothing_again(random_model):
    outputs = OneRank(random_model).answer(completion("Hi", replay=[5], echo=True, logprobs=True))
    assert tokens_of(outputs)
    assert not any(output.echo for output in outputs)


@pytest.mark.parametrize(
    ("prompt", "text", "reason"),
    [
        ({}, "wxyz", "stop"),
        ({"ignore_eos": True, "max_tokens": 7}, "wxyz|}", "length"),
        ({"stop_tokens": [ord("y")]}, "wx", "stop"),
        ({"ignore_eos": True, "stop_tokens": [ord("}")]}, "wxyz|", "stop"),
        ({"min_tokens": 2, "stop": ["x", "z"]}, "wxy", "stop"),
    ],
)
def test_where_an_answer_ends(alphabet_model, prompt, text, reason):
    outputs = OneRank(alphabet_model).answer(completion("v", **prompt))
    assert (text_of(outputs), outputs[-1].finish.reason) == (text, reason)


def test_no_end_token_comes_before_the_least_length(alphabet_model):
    rank, end = OneRank(alphabet_model), ord("{")
    assert tokens_of(rank.answer(completion("v", min_tokens=4)))[4:] == [end]
    assert end not in tokens_of(rank.answer(completion("v", min_tokens=5)))[:5]


def test_tokens_are_those_of_a_chat_and_turn_back_into_its_text(random_model):
    rank = OneRank(random_model)
    finish = rank.answer(job("é</s>", task="tokenize", echo=True))[-1].finish
    assert len(finish.tokens) == rank.answer(job("é</s>"))[-1].finish.prompt_tokens
    assert (finish.pieces[0], finish.context_length) == ("<s>", tiny.CONTEXT)
    assert tiny.END not in finish.tokens
    back = rank.answer(completion(task="detokenize", tokens=finish.tokens))
    assert text_of(back) == "<s>[user]é</s>[assistant]"

    bare = completion("a" * 5000, task="tokenize", no_special_tokens=True)
    assert rank.answer(bare)[-1].finish.tokens == [ord("a")] * 5000
    for bad, field in [
        (completion(task="detokenize", tokens=[tiny.VOCABULARY]), "tokens"),
        (completion("a" * (2 << 20), task="tokenize"), "input"),
    ]:
        assert rank.answer(bad)[-1].finish.field == field


def coder(random_model, folder, *markers):
    shutil.copytree(random_model, folder, dirs_exist_ok=True)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(list(markers))
    tokenizer.save(str(folder / "tokenizer.json"))
    return Language(read_tokenizer(folder), {}, 0, tiny.VOCABULARY + len(markers))


QWEN = ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>")


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        (QWEN, "<s><|file_sep|>f\nx<|file_sep|>\n<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>"),
        (("[PREFIX]", "[SUFFIX]"), "<s>\n\nf\nx\n\n\n[SUFFIX]b[PREFIX]a"),
    ],
)
def test_the_middle_is_asked_for_in_the_models_own_order(random_model, tmp_path, markers, expected):
    language = coder(random_model, tmp_path, *markers)
    tokens = infill.encode("a", Infill("b", [SourceFile("f", "x")]), language)
    assert language.tokenizer.decode(tokens) == expected


def test_code_that_spells_a_marker_stays_code(random_model, tmp_path):
    language, code = coder(random_model, tmp_path, *QWEN), "".join(QWEN)
    tokens = infill.encode(code, Infill(code, [SourceFile(code, code)]), language)
    assert sum(token >= tiny.VOCABULARY for token in tokens) == 5


@pytest.mark.parametrize(
    ("written", "kept"), [("a\n\n    b\n  c", "a\n\n    b\n  "), ("a<|file_sep|>b", "a")]
)
def test_the_middle_ends_at_a_dedent_or_a_marker(random_model, tmp_path, written, kept):
    language = coder(random_model, tmp_path, *QWEN)
    request, outputs = Request(completion("", infill=Infill(min_indent=4)), language), []
    for token in language.continuation(written):
        outputs += [] if request.ended else [request.append(token, None)]
    assert (text_of(outputs), outputs[-1].finish.reason) == (kept, "stop")


def test_a_huge_file_is_refused_before_it_is_escaped(random_model, tmp_path, monkeypatch):
    language = coder(random_model, tmp_path, *QWEN)
    monkeypatch.setattr(language.template.control_tokens, "escape", None)
    with pytest.raises(TooLongError):
        infill.encode("a", Infill("b", [SourceFile("f", "<" * (4 << 20))]), language)


def test_a_text_too_long_to_send_is_not_detokenized(random_model, tmp_path):
    language = coder(random_model, tmp_path, "long" * 25)
    language.vocabulary_size += 1
    with pytest.raises(RejectedError, match="8 MiB"):
        tokenizing.text_of([tiny.VOCABULARY] * (1 << 20), language)


def test_a_model_without_markers_says_so(language):
    with pytest.raises(RejectedError, match="filling in the middle"):
        infill.encode("a", Infill("b"), language)
