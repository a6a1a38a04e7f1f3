"""With random weights in MLX's layout. The end-to-end tests have real ones."""

import json
import os
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten
from mlx_whisper import whisper
from mlx_whisper.tokenizer import get_tokenizer
from rig import OneRank, job, tokens_of

import exo_kernels
from exo_runner.engines.mlx.speech import decoding, phrases
from exo_runner.protocol.messages import Cancel, Transcription

SIZES = whisper.ModelDimensions(80, 1500, 64, 2, 1, 51865, 32, 64, 2, 2)


def write(folder, quantization=None):
    mx.random.seed(0)
    model = whisper.Whisper(SIZES, mx.float32)
    model.decoder.positional_embedding = mx.random.normal(model.decoder.positional_embedding.shape)
    if quantization:
        nn.quantize(model, **quantization)
    mx.save_safetensors(str(folder / "weights.safetensors"), dict(tree_flatten(model.parameters())))
    config = vars(SIZES) | {"model_type": "whisper", "quantization": quantization}
    (folder / "config.json").write_text(json.dumps(config))
    return model


@pytest.fixture(scope="module", autouse=True)
def _kernels():
    exo_kernels.install(Path(os.environ["EXO_KERNEL_CACHE"]), 1)
    mx.disable_compile()


@pytest.fixture
def rank(tmp_path):
    write(tmp_path)
    return OneRank(tmp_path)


@pytest.fixture
def noise(encode):
    return lambda seconds: encode(np.random.default_rng(0).uniform(-0.5, 0.5, seconds * 16_000))


def transcribe(audio, *, request="r", attempt=1, replay=(), **options):
    asked = {"task": "transcribe", "transcription": Transcription(audio, **options)}
    return job(request=request, attempt=attempt, replay=replay, **asked)


@pytest.mark.parametrize("quantization", [None, {"group_size": 64, "bits": 8}])
def test_the_faster_layers_compute_what_the_librarys_do(tmp_path, quantization, monkeypatch):
    monkeypatch.setattr(whisper, "nn", nn)
    stock = write(tmp_path, quantization)
    mel, tokens = mx.random.normal((1, 3000, 80)), mx.array([[5, 6, 7]])
    want = np.array(stock(mel, tokens))
    ours = OneRank(tmp_path).service._engine._model
    np.testing.assert_allclose(ours(mel, tokens), want, atol=0.05 if quantization else 1e-3)
    assert exo_kernels.fallbacks() == []


def test_a_retry_goes_on_with_the_same_text_from_any_window(rank, noise):
    options = {"prompt": "<|endoftext|> stays text", "words": True, "temperature": 0.3}
    whole = rank.answer(transcribe(noise(65), **options))[1:]
    assert len(whole) >= 4
    assert any(segment.words for output in whole[:-1] for segment in output.transcript.segments)
    for done in (1, 2, len(whole) - 1):
        replay = tokens_of(whole[:done])
        again = rank.answer(transcribe(noise(65), request=str(done), replay=replay, **options))[1:]
        assert [(o.position, o.tokens, o.transcript) for o in again] == [
            (o.position, o.tokens, o.transcript) for o in whole[done:]
        ]


def test_recordings_take_turns_and_can_be_cancelled(rank, noise):
    long, short = transcribe(noise(300), temperature=1), transcribe(noise(1), request="short")
    rank.run(long, short, until=lambda: rank.outputs("short")[-1].finish)
    rank.run(Cancel("r", 1))
    assert rank.outputs("short")[-1].finish.reason == "stop"
    assert len(rank.outputs()) <= 4


def test_silence_has_no_text(rank, encode):
    *_, window, end = rank.answer(transcribe(encode(np.zeros(40 * 16_000))))
    assert (window.transcript.duration_ms, window.transcript.segments) == (40_000, [])
    assert end.finish.reason == "stop"


@pytest.mark.parametrize("name", ["de", "de-AT", "German"])
def test_a_language_has_several_names(rank, noise, name):
    outputs = rank.answer(transcribe(noise(1), language=name, temperature=1))
    assert outputs[1].transcript.language == "german"


def test_whatever_the_logits_phrases_are_in_order_and_the_window_moves():
    tokenizer, random = get_tokenizer(True), np.random.default_rng(0)
    for _ in range(100):
        tokens = []
        while len(tokens) < 12:
            logits = random.normal(0, 8, SIZES.n_vocab).astype(np.float32)
            logits[tokenizer.timestamp_begin :] += random.normal(0, 20)
            logits[tokenizer.eot] += 25
            token = int(decoding.allowed_logprobs(tokenizer, tokens, logits).argmax())
            if token == tokenizer.eot:
                break
            tokens.append(token)
        found, heard = phrases.split(tokens, tokenizer.timestamp_begin, 3000)
        times = [time for phrase in found for time in (phrase.start, phrase.end)]
        assert times == sorted(times)
        assert max(times[-1], 1) <= heard <= 3000
