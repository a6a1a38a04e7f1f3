"""Images through rank 0's whole loop, against mlx-vlm by itself."""

import itertools
from dataclasses import replace

import mlx.core as mx
import numpy as np
import pytest
import seeing
from mlx_lm.utils import load_model as load_text_model
from mlx_vlm.utils import load_model
from rig import Counters, OneRank, job, start_order, tokens_of
from seeing import noise, saved

from exo_runner import loading, pacing
from exo_runner.protocol import Cancel, Image, Message
from exo_runner.sequence import Sequence
from exo_runner.vision import families, tower
from exo_runner.vision.overlay import intercepted


def showing(*images, text="Sée  then .", **prompt):
    """The images stand after the first word and before the full stop."""
    shown = [Image(at, saved(image)) for at, image in zip((5, 11), images, strict=False)]
    plain = job(sampling={"temperature": 0}, logprobs=True, **{"max_tokens": 4} | prompt)
    return replace(
        plain, prompt=replace(plain.prompt, messages=[Message("user", text, images=shown)])
    )


def seer(folder, **options):
    return OneRank(folder, sees=True, **options)


def sequence_of(rank, shown):
    return Sequence(0, shown, rank.language, rank.leader._eyes)


def stock_logits(folder, family, sequence, image):
    """mlx-vlm's, except that Qwen's language model is mlx-lm's, with its plain positions."""
    tokens = np.array([sequence.tokens])
    tokens[0, sequence.sight._shown[0].places] = seeing.IMAGE
    settings, model = families.settings_in(folder), load_model(folder)
    if family == "gemma4":
        inputs = families.Gemma4ImageProcessor(**settings)([image])[0]
    elif family == "kimi_k25":
        inputs = families.KimiK25ImageProcessor(patch_size=4)([image])
    elif family == "idefics3":
        inputs = families.Idefics3ImageProcessorPil(**settings)([[image]])
    else:
        inputs = families.Qwen3VLImageProcessor(**settings)([image])
    inputs = {name: mx.array(value) for name, value in inputs.items()}
    if not family.startswith("qwen"):
        return model(mx.array(tokens), **inputs).logits[0, -1]
    embeddings = model.get_input_embeddings(mx.array(tokens), **inputs).inputs_embeds
    return load_text_model(folder)[0](mx.array(tokens), input_embeddings=embeddings)[0, -1]


@pytest.mark.parametrize("family", seeing.FAMILIES)
def test_a_family_sees_as_mlx_vlm_does_whole_and_split(family, tmp_path, monkeypatch):
    folder, image = seeing.write_model(tmp_path, family), noise(40, 24)
    monkeypatch.setattr(pacing, "_LARGEST", 8)  # Chunks begin and end within the image.
    rank = seer(folder)
    sequence = sequence_of(rank, showing(image))
    expected = stock_logits(folder, family, sequence, image)

    first = next(output for output in rank.answer(showing(image)) if output.tokens)
    assert first.tokens == [expected.argmax().item()]
    assert first.logprobs[0].logprob == pytest.approx(
        (expected.max() - expected.logsumexp()).item(), abs=2e-3
    )

    sequence.sight.look(sequence.sight._shown[0].start, 1e9)
    overlay, hidden = sequence.sight.overlay(0, len(sequence.tokens)), None
    stages = [loading.load(start_order(folder, [2], i), Counters(), tuned=False)[0] for i in (0, 1)]
    for stage in stages:
        inlet = None if hidden is None else lambda _, handed=hidden: handed
        with intercepted(stage.embedding, overlay.over):
            hidden = stage.forward(mx.array([sequence.tokens]), stage.new_cache(), inlet)
    assert mx.abs(stages[0].head(hidden, 1)[0, 0] - expected).max().item() < 2e-3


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
    assert sureness(seer(folder, tower_dir=str(lone)).answer(shown)) == whole != []

    file = str(next(lone.glob("*.safetensors")))
    lacking = {name: weight for name, weight in mx.load(file).items() if "wqkv" not in name}
    mx.eval(lacking)
    mx.save_safetensors(file, lacking)
    assert "Missing" in seer(folder, tower_dir=str(lone)).answer(shown)[-1].finish.error


def test_images_keep_their_places_among_the_words(folder):
    rank, one, other = seer(folder), noise(16, 16), noise(16, 16, seed=1)
    tokens = sequence_of(rank, showing(one, other)).tokens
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
    monkeypatch.setattr(tower, "CACHE_BYTES", 2 * 4 * 32 * 4)  # Two images of four features.
    rank, steps = seer(folder), []
    for seed in (0, 1, 0, 2, 0, 1):
        steps.append(
            len(list(rank.leader._eyes.tower.encode(bytes([seed]), saved(noise(16, 16, seed)))))
        )
    assert steps == [2, 2, 0, 2, 0, 2]


def test_other_answers_go_on_between_the_blocks_of_the_tower(folder, monkeypatch):
    monkeypatch.setattr("exo_runner.leader._CHUNK_SECONDS", 1e-9)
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


def test_other_answers_go_on_while_images_are_sized_and_a_cancel_ends_that(folder, monkeypatch):
    monkeypatch.setattr("exo_runner.leader._INTAKE_SECONDS", 0)
    rank, shown = seer(folder), showing(noise(16, 16), noise(16, 16, seed=1))
    rank.run(job(request="other", max_tokens=20), until=lambda: tokens_of(rank.outputs("other")))
    before, sized = len(tokens_of(rank.outputs("other"))), rank.leader._eyes.tower._layouts
    rank.run(shown, until=lambda: sized)
    assert (len(sized), rank.outputs()) == (1, [])
    assert len(tokens_of(rank.outputs("other"))) > before
    rank.run(Cancel(shown.request, shown.attempt))
    assert (len(sized), rank.outputs()) == (1, [])


def test_an_attempt_goes_on_from_the_tokens_of_the_last(folder):
    shown = showing(noise(16, 16), max_tokens=8)
    whole = tokens_of(seer(folder).answer(shown))
    assert tokens_of(seer(folder).answer(replace(shown, attempt=2, replay=whole[:3]))) == whole[3:]


def test_images_are_counted(folder):
    rank = seer(folder)
    counted = rank.answer(showing(noise(32, 32), task="count"))[-1].finish.prompt_tokens
    assert counted == rank.answer(showing(noise(32, 32)))[-1].finish.prompt_tokens > 16


def test_no_image_is_sized_once_the_context_is_full(folder):
    rank, shown = seer(folder), (noise(64, 64), noise(64, 64, seed=1))
    rank.language.context_length = 64
    finish = rank.answer(showing(*shown))[-1].finish
    assert (finish.too_long, finish.error[:19]) == (True, "the prompt has over")
    assert len(rank.leader._eyes.tower._layouts) == 1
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
