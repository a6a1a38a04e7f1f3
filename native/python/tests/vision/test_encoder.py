"""Images through rank 0's whole loop, against mlx-vlm by itself."""

import itertools
from threading import Event, get_ident

import mlx.core as mx
import pytest
import seeing
from rig import OneRank, job, tokens_of
from seeing import noise, saved
from showing import request_of, seer, showing, want_stock_answer

from exo_runner.engines.mlx.vision import encoder, families
from exo_runner.frontend import pixels
from exo_runner.protocol.messages import Cancel
from exo_runner.scheduler import chunking as pacing


@pytest.mark.parametrize("family", seeing.FAMILIES)
def test_a_family_sees_as_mlx_vlm_does(family, tmp_path, monkeypatch):
    monkeypatch.setattr(pacing, "_LARGEST", 8)  # Chunks begin and end within the image.
    rank, shown = seer(seeing.write_model(tmp_path, family)), showing(noise(40, 24))
    rank.run(shown)
    want_stock_answer(rank, shown)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return seeing.write_model(tmp_path_factory.mktemp("qwen"), "qwen3_vl")


def sureness(outputs):
    return [round(output.logprobs[0].logprob, 3) for output in outputs if output.tokens]


def test_a_tower_from_another_repository_sees_the_same(tmp_path):
    folder, lone = seeing.write_model(tmp_path / "model", "kimi_k25"), tmp_path / "tower"
    shown = showing(noise(40, 24))
    whole = sureness(seer(folder).answer(shown))
    seeing.part_kimi(folder, lone)
    (lone / "._kimi_k26_vision.safetensors").write_bytes(b"What macOS leaves on a FAT disk.")
    assert sureness(seer(folder, tower_dir=str(lone)).answer(shown)) == whole != []

    file = str(lone / "kimi_k26_vision.safetensors")
    lacking = {name: weight for name, weight in mx.load(file).items() if "wqkv" not in name}
    mx.eval(lacking)
    mx.save_safetensors(file, lacking)
    assert "Missing" in seer(folder, tower_dir=str(lone)).answer(shown)[-1].finish.error


def test_images_keep_their_places_among_the_words(folder):
    rank, one, other = seer(folder), noise(16, 16), noise(16, 16, seed=1)
    tokens = request_of(rank, showing(one, other)).tokens
    spelt = b"".join(
        {0: b"", seeing.OPENING: b"(", seeing.CLOSING: b")"}.get(t, rank.language.spell(t))
        for t in tokens
    )
    assert "Sée () then ().".encode() in spelt
    assert sureness(rank.answer(showing(one, other))) != sureness(rank.answer(showing(other, one)))


def test_the_same_pixels_in_another_shape_share_no_cache(folder):
    rank, wide, tall = seer(folder, prefix_cache=True), noise(64, 40), noise(40, 64)
    assert wide.tobytes() == tall.tobytes()
    first = rank.answer(showing(wide))
    other = rank.answer(showing(tall))
    assert other[-1].finish.prompt_tokens == first[-1].finish.prompt_tokens
    assert not other[-1].finish.cached_tokens
    assert sureness(other) == sureness(seer(folder).answer(showing(tall))) != sureness(first)

    again = rank.answer(showing(wide))
    assert again[-1].finish.cached_tokens == again[-1].finish.prompt_tokens - 1
    assert sureness(again) == sureness(first)


def test_the_cache_of_features_is_used_and_bounded(folder, monkeypatch):
    monkeypatch.setattr(encoder, "CACHE_BYTES", 2 * 16 * 32 * 4)  # Two images, 4 places, 4 levels.
    encode, steps = seer(folder).service.encoder.encode, []
    for seed in (0, 1, 0, 2, 0, 1):
        steps.append(sum(encode(bytes([seed]), saved(noise(16, 16, seed)))))
    assert steps == [3, 3, 0, 3, 0, 3]


def test_only_prompts_of_one_salt_share_an_images_features(folder):
    rank = seer(folder)
    for salt in ("ann", "bo", "ann"):
        rank.answer(showing(noise(16, 16, 0), cache_salt=salt))
    assert len(rank.service.encoder._features) == 2


def test_other_answers_go_on_between_the_blocks_of_the_tower(folder, monkeypatch):
    monkeypatch.setattr("exo_runner.scheduler.scheduler._CHUNK_SECONDS", 1e-9)
    rank = seer(folder)
    rank.run(job(request="other", max_tokens=100), until=lambda: tokens_of(rank.outputs("other")))
    rank.run(showing(noise(16, 16)))
    steps = [output for step in rank.steps for output in step]
    reading = steps[: steps.index(next(o for o in rank.outputs() if o.tokens))]
    runs = [
        len(list(run))
        for request, run in itertools.groupby(o.request for o in reading)
        if request == "other"
    ]
    assert max(runs[1:]) >= 3


@pytest.mark.parametrize("family", ["qwen3_vl", "kimi_k25"])
def test_images_are_decoded_beside_the_loop(family, tmp_path, monkeypatch):
    threads, decode = [], pixels.decode
    monkeypatch.setattr(pixels, "decode", lambda d: threads.append(get_ident()) or decode(d))
    rank, shown = seer(seeing.write_model(tmp_path, family), threads=True), showing(noise(40, 24))
    rank.run(shown)
    assert len(threads) == 2
    assert get_ident() not in threads
    want_stock_answer(rank, shown)


def test_images_hold_up_no_grammar_and_a_cancel_spares_those_that_are_left(folder, monkeypatch):
    decoded, gate, decode = [], Event(), pixels.decode
    monkeypatch.setattr(pixels, "decode", lambda d: decoded.append(gate.wait(120)) or decode(d))
    rank, shown = seer(folder, threads=True), showing(noise(16, 16), noise(16, 16, seed=1))
    other = job(request="other", schema='{"type": "null"}')
    rank.run(shown, other, until=lambda: tokens_of(rank.outputs("other")))
    rank.run(Cancel("r", 1), until=lambda: True)
    gate.set()
    rank.run()
    assert (len(decoded) <= 1, rank.outputs()) == (True, [])


def test_images_are_counted(folder):
    rank = seer(folder)
    counted = rank.answer(showing(noise(32, 32), task="count"))[-1].finish.prompt_tokens
    assert counted == rank.answer(showing(noise(32, 32)))[-1].finish.prompt_tokens > 16


def test_no_image_is_sized_once_the_context_is_full(folder):
    rank, shown = seer(folder), (noise(64, 64), noise(64, 64, seed=1))
    rank.language.context_length = 64
    finish = rank.answer(showing(*shown))[-1].finish
    assert (finish.too_long, finish.error[:19]) == (True, "the prompt has over")
    assert len(rank.service.encoder._layouts) == 1
    assert rank.answer(showing(*shown, task="count"))[-1].finish.prompt_tokens > 128


def test_an_image_that_cannot_be_seen_is_never_passed_over(folder, monkeypatch):
    assert "only text" in OneRank(folder).answer(showing(noise(16, 16)))[-1].finish.error

    rank = seer(folder)
    finish = rank.answer(showing(noise(900, 1)))[-1].finish
    assert (finish.reason, finish.error[:22]) == ("rejected", "image 1 cannot be read")

    monkeypatch.setattr(families, "_typed", lambda *_: 1 / 0)
    outputs = rank.answer(showing(noise(16, 16)))
    assert (outputs[-1].finish.reason, tokens_of(outputs)) == ("error", [])
    assert tokens_of(rank.answer(job()))
