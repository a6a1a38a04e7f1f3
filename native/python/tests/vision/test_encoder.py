"""Images through rank 0's whole loop, against mlx-vlm by itself."""

import itertools
from threading import Event, get_ident

import mlx.core as mx
import pytest
import tiny_vision
from image_jobs import image_job, request_of, vision_rank, want_stock_answer
from rig import OneRank, job, tokens_of
from tiny_vision import noise, saved

from exo_runner.engines.mlx.vision import encoder, families
from exo_runner.frontend import pixels
from exo_runner.protocol.messages import Cancel
from exo_runner.scheduler import chunking


@pytest.mark.parametrize("family", tiny_vision.FAMILIES)
def test_a_family_matches_mlx_vlm(family, tmp_path, monkeypatch):
    monkeypatch.setattr(chunking, "_LARGEST", 8)  # Chunks begin and end within the image.
    rank, shown = vision_rank(tiny_vision.write_model(tmp_path, family)), image_job(noise(40, 24))
    rank.run(shown)
    want_stock_answer(rank, shown)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_vision.write_model(tmp_path_factory.mktemp("qwen"), "qwen3_vl")


def logprobs_of(outputs):
    return [round(output.logprobs[0].logprob, 3) for output in outputs if output.tokens]


def test_a_tower_from_another_repository_gives_the_same_answer(tmp_path):
    folder, separate = tiny_vision.write_model(tmp_path / "model", "kimi_k25"), tmp_path / "tower"
    shown = image_job(noise(40, 24))
    whole = logprobs_of(vision_rank(folder).answer(shown))
    tiny_vision.separate_kimi_tower(folder, separate)
    (separate / "._kimi_k26_vision.safetensors").write_bytes(b"What macOS leaves on a FAT disk.")
    assert logprobs_of(vision_rank(folder, tower_dir=str(separate)).answer(shown)) == whole != []

    file = str(separate / "kimi_k26_vision.safetensors")
    lacking = {name: weight for name, weight in mx.load(file).items() if "wqkv" not in name}
    mx.eval(lacking)
    mx.save_safetensors(file, lacking)
    assert "Missing" in vision_rank(folder, tower_dir=str(separate)).answer(shown)[-1].finish.error


def test_images_keep_their_places_among_the_words(folder):
    rank, one, other = vision_rank(folder), noise(16, 16), noise(16, 16, seed=1)
    tokens = request_of(rank, image_job(one, other)).tokens
    spelt = b"".join(
        {0: b"", tiny_vision.OPENING: b"(", tiny_vision.CLOSING: b")"}.get(
            t, rank.language.token_bytes(t)
        )
        for t in tokens
    )
    assert "Sée () then ().".encode() in spelt
    assert logprobs_of(rank.answer(image_job(one, other))) != logprobs_of(
        rank.answer(image_job(other, one))
    )


def test_the_same_pixels_in_another_shape_share_no_cache(folder):
    rank, wide, tall = vision_rank(folder, prefix_cache=True), noise(64, 40), noise(40, 64)
    assert wide.tobytes() == tall.tobytes()
    first = rank.answer(image_job(wide))
    other = rank.answer(image_job(tall))
    assert other[-1].finish.prompt_tokens == first[-1].finish.prompt_tokens
    assert not other[-1].finish.cached_tokens
    assert (
        logprobs_of(other)
        == logprobs_of(vision_rank(folder).answer(image_job(tall)))
        != logprobs_of(first)
    )

    again = rank.answer(image_job(wide))
    assert again[-1].finish.cached_tokens == again[-1].finish.prompt_tokens - 1
    assert logprobs_of(again) == logprobs_of(first)


def test_the_cache_of_features_is_used_and_bounded(folder, monkeypatch):
    monkeypatch.setattr(encoder, "CACHE_BYTES", 2 * 16 * 32 * 4)  # Two images, 4 places, 4 levels.
    encode, steps = vision_rank(folder).service.encoder.encode, []
    for seed in (0, 1, 0, 2, 0, 1):
        steps.append(sum(encode(bytes([seed]), saved(noise(16, 16, seed)))))
    assert steps == [3, 3, 0, 3, 0, 3]


def test_only_prompts_of_one_salt_share_an_images_features(folder):
    rank = vision_rank(folder)
    for salt in ("ann", "bo", "ann"):
        rank.answer(image_job(noise(16, 16, 0), cache_salt=salt))
    assert len(rank.service.encoder._features) == 2


def test_other_answers_go_on_between_the_blocks_of_the_tower(folder, monkeypatch):
    monkeypatch.setattr("exo_runner.scheduler.scheduler._CHUNK_SECONDS", 1e-9)
    rank = vision_rank(folder)
    rank.run(job(request="other", max_tokens=100), until=lambda: tokens_of(rank.outputs("other")))
    rank.run(image_job(noise(16, 16)))
    steps = [output for step in rank.steps for output in step]
    during_prefill = steps[: steps.index(next(o for o in rank.outputs() if o.tokens))]
    runs = [
        len(list(run))
        for request, run in itertools.groupby(o.request for o in during_prefill)
        if request == "other"
    ]
    assert max(runs[1:]) >= 3


@pytest.mark.parametrize("family", ["qwen3_vl", "kimi_k25"])
def test_images_are_decoded_beside_the_loop(family, tmp_path, monkeypatch):
    threads, decode = [], pixels.decode
    monkeypatch.setattr(pixels, "decode", lambda d: threads.append(get_ident()) or decode(d))
    rank, shown = (
        vision_rank(tiny_vision.write_model(tmp_path, family), threads=True),
        image_job(noise(40, 24)),
    )
    rank.run(shown)
    assert len(threads) == 2
    assert get_ident() not in threads
    want_stock_answer(rank, shown)


def test_images_hold_up_no_grammar_and_a_cancel_spares_those_that_are_left(folder, monkeypatch):
    decoded, gate, decode = [], Event(), pixels.decode
    monkeypatch.setattr(pixels, "decode", lambda d: decoded.append(gate.wait(120)) or decode(d))
    rank, shown = vision_rank(folder, threads=True), image_job(noise(16, 16), noise(16, 16, seed=1))
    other = job(request="other", schema='{"type": "null"}')
    rank.run(shown, other, until=lambda: tokens_of(rank.outputs("other")))
    rank.run(Cancel("r", 1), until=lambda: True)
    gate.set()
    rank.run()
    assert (len(decoded) <= 1, rank.outputs()) == (True, [])


def test_images_are_counted(folder):
    rank = vision_rank(folder)
    counted = rank.answer(image_job(noise(32, 32), task="count"))[-1].finish.prompt_tokens
    assert counted == rank.answer(image_job(noise(32, 32)))[-1].finish.prompt_tokens > 16


def test_no_image_is_sized_once_the_context_is_full(folder):
    rank, shown = vision_rank(folder), (noise(64, 64), noise(64, 64, seed=1))
    rank.language.context_length = 64
    finish = rank.answer(image_job(*shown))[-1].finish
    assert (finish.too_long, finish.error[:19]) == (True, "the prompt has over")
    assert len(rank.service.encoder._layouts) == 1
    assert rank.answer(image_job(*shown, task="count"))[-1].finish.prompt_tokens > 128


def test_an_image_that_cannot_be_used_is_never_ignored(folder, monkeypatch):
    assert "only text" in OneRank(folder).answer(image_job(noise(16, 16)))[-1].finish.error

    rank = vision_rank(folder)
    finish = rank.answer(image_job(noise(900, 1)))[-1].finish
    assert (finish.reason, finish.error[:22]) == ("rejected", "image 1 cannot be read")

    monkeypatch.setattr(families, "_typed", lambda *_: 1 / 0)
    outputs = rank.answer(image_job(noise(16, 16)))
    assert (outputs[-1].finish.reason, tokens_of(outputs)) == ("error", [])
    assert tokens_of(rank.answer(job()))
