"""Jobs with images, and what mlx-vlm by itself makes of them."""

import io
from concurrent.futures import wait

import mlx.core as mx
import numpy as np
import PIL.Image
import pytest
import tiny_vision
from mlx.utils import tree_map
from mlx_vlm.utils import load_model
from msgspec.structs import replace
from rig import OneRank, job, tokens_of

from exo_runner.engines.mlx.vision import families
from exo_runner.frontend.request import Request
from exo_runner.protocol.messages import Bias, Image, Message

# mlx-vlm would take them for another image, if an answer had them.
_MARKS = [tiny_vision.IMAGE, tiny_vision.OPENING]


def image_job(*images, text="Sée  then .", **prompt):
    """The images stand after the first word and before the full stop."""
    shown = [
        Image(at, tiny_vision.saved(image)) for at, image in zip((5, 11), images, strict=False)
    ]
    sampling = {"temperature": 0, "bias": [Bias(token, -100) for token in _MARKS]}
    plain = job(sampling=sampling, logprobs=True, **{"max_tokens": 4} | prompt)
    return replace(
        plain, prompt=replace(plain.prompt, messages=[Message("user", text, images=shown)])
    )


def vision_rank(folder, **options):
    """Without `threads`, no step passes while an image is decoded, however busy the machine."""
    rank = OneRank(folder, multimodal=True, **options)
    if not options.get("threads"):
        pool = rank.service.encoder._decoding
        pool.submit = lambda *call, submit=pool.submit: wait([submit(*call)]).done.pop()
    return rank


def request_of(rank, shown):
    return Request(shown, rank.language, rank.service.encoder.layout)


def want_stock_answer(rank, shown):
    """Every token and log probability that the rank gave for a job matches mlx-vlm's."""
    outputs = [output for output in rank.outputs(shown.request) if output.tokens]
    assert len(shown.replay) + len(outputs) == shown.prompt.max_tokens
    logits = _stock_logits(rank, shown, tokens_of(outputs)[:-1])[-len(outputs) :]
    logits[:, mx.array(_MARKS)] -= 100
    assert [output.logprobs[0].logprob for output in outputs] == pytest.approx(
        (logits.max(-1) - logits.logsumexp(-1)).tolist(), abs=5e-4
    )
    assert tokens_of(outputs) == logits.argmax(-1).tolist()


def _stock_logits(rank, shown, answer):
    """In one pass, with no cache."""
    request, folder = request_of(rank, shown), rank.service.encoder._folder
    tokens, model = np.array([request.tokens + answer]), load_model(folder)
    if not request.images:
        return model(mx.array(tokens)).logits[0]
    kinds = np.zeros_like(tokens)
    for each in request.images:
        tokens[0, each.places], kinds[0, each.places] = tiny_vision.IMAGE, 1
    images = [PIL.Image.open(io.BytesIO(each.data)) for each in request.images]
    settings = families.settings_in(folder)
    match model.config.model_type:
        case "gemma4":
            inputs = families.Gemma4ImageProcessor(**settings)(images)[0]
            inputs["mm_token_type_ids"] = kinds
        case "kimi_k25":
            inputs = families.KimiK25ImageProcessor(patch_size=4)(images)
        case "idefics3":
            inputs = families.Idefics3ImageProcessorPil(**settings)([images])
        case _:
            inputs = families.Qwen3VLImageProcessor(**settings)(images)
    return model(mx.array(tokens), **tree_map(mx.array, dict(inputs))).logits[0]
