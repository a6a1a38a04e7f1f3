"""The prefix cache changes how much is prefilled, and never the answer."""

import pytest
import tiny
from rig import OneRank, job, text_of, tokens_of

from exo_runner.protocol.messages import Budget, Cancel

DOCUMENT = "".join(chr(97 + n * n % 26) for n in range(300))
# Plain attention, windows, a recurrence, and latent attention, whose batches are padded.
KINDS = ["llama", "mistral", "qwen3_5", "deepseek_v3"]
HEADER = len("_[user]")


def cached(outputs):
    return outputs[-1].finish.cached_tokens or 0


@pytest.mark.parametrize("family", KINDS)
def test_hits_answer_as_cold_prompts_do(family, tmp_path):
    folder = tiny.write_model(tmp_path, family)
    cold, warm = OneRank(folder), OneRank(folder, prefix_cache=True)
    endings = ["A" * 40, "A" * 40, "B" * 40, "C" * 40, "A" * 40]
    hits = []
    for ending in endings:
        each = job(DOCUMENT + ending, max_tokens=4)
        outputs = warm.answer(each)
        assert tokens_of(outputs) == tokens_of(cold.answer(each))
        hits.append(cached(outputs))

    whole, shared = outputs[-1].finish.prompt_tokens, HEADER + len(DOCUMENT)
    if warm.capabilities.trimmable:
        assert hits == [0, whole - 1, shared, shared, whole - 1]
    else:  # A snapshot is taken where two prompts part, in time for the third.
        assert hits == [0, whole - 16, 0, shared, whole - 16]


@pytest.mark.parametrize("family", KINDS)
def test_what_a_batch_generated_is_kept(family, tmp_path):
    rank = OneRank(tiny.write_model(tmp_path, family), prefix_cache=True)
    first = job(DOCUMENT[:50], max_tokens=30)
    whole = tokens_of(OneRank(tmp_path).answer(first))
    rank.run(job("y" * 70, request="beside", max_tokens=30), job(DOCUMENT[:50], max_tokens=20))

    outputs = rank.answer(job(DOCUMENT[:50], max_tokens=30, replay=whole[:20]))
    assert tokens_of(outputs) == whole[20:]
    progress = [output.prefill for output in outputs if output.prefill]
    assert [each.done for each in progress] == [0, progress[0].total]
    assert cached(outputs) == outputs[-1].finish.prompt_tokens


def test_a_second_turn_prefills_only_what_is_new(alphabet_model):
    rank = OneRank(alphabet_model, prefix_cache=True)
    first = rank.answer(job(DOCUMENT, prefix="a", max_tokens=10))
    second = rank.answer(job(DOCUMENT, prefix="a" + text_of(first) + "p", max_tokens=3))
    assert cached(second) == first[-1].finish.prompt_tokens + 9
    assert text_of(second) == "qrs"


def test_chats_store_their_common_beginning_once(alphabet_model):
    rank = OneRank(alphabet_model, prefix_cache=True)
    for letter in "ABCDEFGH":
        rank.answer(job(DOCUMENT * 3 + letter * 20, max_tokens=1))
    one_chat = rank.capabilities.footprint.per_token * 3 * len(DOCUMENT)
    assert one_chat < rank.cache_bytes() < 1.7 * one_chat


def test_a_running_chat_is_not_stored_twice(alphabet_model):
    rank = OneRank(alphabet_model, prefix_cache=True)
    one_chat = rank.capabilities.footprint.per_token * 4 * len(DOCUMENT)
    for turn in ["a", "abc"]:
        rank.steps.clear()
        rank.run(job(DOCUMENT * 4, prefix=turn), until=lambda: len(tokens_of(rank.outputs())) > 1)
        assert one_chat < rank.cache_bytes() < 1.5 * one_chat
        rank.run()
    assert cached(rank.outputs()) > 4 * len(DOCUMENT)


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_prompts_that_arrive_together_share_their_beginning(family, tmp_path):
    rank = OneRank(tiny.write_model(tmp_path, family), prefix_cache=True)
    short = job(DOCUMENT + "B", max_tokens=4)
    rank.run(job(DOCUMENT + "A" * 100, request="long"), short)
    assert cached(rank.outputs()) == HEADER + len(DOCUMENT)
    assert tokens_of(rank.outputs()) == tokens_of(OneRank(tmp_path).answer(short))


def test_a_cancelled_prompt_is_not_prefilled_again(alphabet_model):
    rank = OneRank(alphabet_model, prefix_cache=True)
    rank.run(job(DOCUMENT * 3), until=lambda: len(rank.outputs()) > 1)
    read = rank.outputs()[-1].prefill.done
    rank.run(Cancel("r", 1))
    assert cached(rank.answer(job(DOCUMENT * 3, attempt=2, max_tokens=1))) == read > 0


def test_the_least_recently_used_chat_goes_first(alphabet_model):
    rank = OneRank(alphabet_model, prefix_cache=True)
    a, b, c = (job(letter + DOCUMENT, max_tokens=1) for letter in "ABC")
    for each in (a, b, c, a):
        rank.answer(each)
    rank.run(Budget([rank.cache_bytes() * 2 // 3]))
    rank.run(Budget([1 << 30]))
    assert [cached(rank.answer(each)) > len(DOCUMENT) for each in (a, c, b)] == [True, True, False]


@pytest.mark.parametrize("family", ["llama", "mistral"])
def test_only_prompts_of_one_salt_share_a_prefix(family, tmp_path):
    rank = OneRank(tiny.write_model(tmp_path, family), prefix_cache=True)
    salts = ["ann", "bo", "", "ann", "bo", ""]
    hits = [cached(rank.answer(job(DOCUMENT, max_tokens=1, cache_salt=salt))) for salt in salts]
    assert [hit > 0 for hit in hits] == [False] * 3 + [True] * 3


def test_prompts_of_two_salts_that_arrive_together_share_nothing(alphabet_model):
    rank = OneRank(alphabet_model, prefix_cache=True)
    rank.run(job(DOCUMENT * 2, request="long", cache_salt="ann"), job(DOCUMENT, cache_salt="bo"))
    assert cached(rank.outputs()) == cached(rank.outputs("long")) == 0
