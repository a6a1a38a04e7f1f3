"""Tiny image models through OpenAI's SDK, on the cluster that chaos/images_test.go has started."""

import base64
import contextlib
import itertools
import json
import os
import time
from pathlib import Path

import openai
import pytest

FOLDER = Path(os.environ["EXO_TINY_IMAGES"])
FAMILIES = ["flux-dev", "flux-kontext", "qwen-image", "qwen-image-edit"]
# As tiny_images.py asks mflux. Every step is a sync step unless a test says otherwise.
SETTINGS = {"seed": 7, "num_inference_steps": 3, "num_sync_steps": 3, "negative_prompt": "a dog"}


def ask(gpt, family, advanced=None, **options):
    options = {"model": f"tiny/{family}", "prompt": "a cat", "size": "96x64"} | options
    options.setdefault("timeout", 240)
    options["extra_body"] = {"advanced_params": SETTINGS | (advanced or {})}
    if family in ("flux-kontext", "qwen-image-edit"):
        return gpt.images.edit(**{"image": FOLDER / "original.png"} | options)
    return gpt.images.generate(**options)


def file_of(image):
    return base64.b64decode(image.b64_json)


def by_mflux(family):
    return (FOLDER / f"{family}.png").read_bytes()


@contextlib.contextmanager
def placed(gpt, url, family, nodes):
    body = {"model_id": f"tiny/{family}", "min_nodes": nodes}
    instance = gpt.post(f"{url}/place_instance", body=body, cast_to=object)["instance_id"]
    try:
        yield
        status = gpt.get(f"{url}/state/instanceStatus/{instance}", cast_to=object)
        assert len(status["ranks"]) == nodes
    finally:
        gpt.delete(f"{url}/instance/{instance}", cast_to=object)


# Schnell has the blocks of Dev, and so needs no split of its own.
@pytest.mark.parametrize(
    ("family", "nodes"), [("flux-schnell", 1), *itertools.product(FAMILIES, [1, 2])]
)
def test_the_picture_is_mfluxs_byte_for_byte(gpt, url, family, nodes):
    with placed(gpt, url, family, nodes):
        reply = ask(gpt, family)
        assert file_of(reply.data[0]) == by_mflux(family)
        assert (reply.size, reply.usage.output_tokens) == ("96x64", 24)
        if nodes == 2 and family == "flux-kontext":
            check_stream(gpt, family, "image_edit")
            check_errors(gpt)
        if nodes == 2 and family == "flux-dev":
            check_stream(gpt, family, "image_generation")
            check_seeds_formats_and_urls(gpt, url)
            check_cancellation(gpt, url)
            check_bench_and_trace(gpt, url)


def check_stream(gpt, family, kind):
    *partials, last = ask(gpt, family, stream=True, partial_images=2)
    assert [(e.type, e.partial_image_index) for e in partials] == [
        (f"{kind}.partial_image", i) for i in range(2)
    ]
    assert len({event.b64_json for event in [*partials, last]}) == 3
    assert (last.type, file_of(last)) == (f"{kind}.completed", by_mflux(family))


def check_seeds_formats_and_urls(gpt, url):
    first, second = ask(gpt, "flux-dev", {"seed": 6}, n=2, response_format="url").data
    assert gpt.get(second.url, cast_to=bytes) == by_mflux("flux-dev")
    assert gpt.get(first.url, cast_to=bytes) != by_mflux("flux-dev")
    assert len(gpt.get(f"{url}/images", cast_to=object)["data"]) == 2
    for name, mark in {"jpeg": b"JFIF", "webp": b"WEBP"}.items():
        reply = ask(gpt, "flux-dev", {"num_inference_steps": 1}, output_format=name)
        assert mark in file_of(reply.data[0])[:16]


def check_cancellation(gpt, url):
    """Left alone, the first request would take the time of 1,000 steps."""
    endless = {"num_inference_steps": 100, "num_sync_steps": 1}
    began = time.monotonic()
    stream = ask(gpt, "flux-dev", endless, n=10, stream=True, partial_images=1)
    next(stream)
    two_steps = time.monotonic() - began
    gpt.post(f"/cancel/{stream.response.headers['x-request-id']}", cast_to=object)
    with pytest.raises(openai.APIError, match="cancelled"):
        list(stream)
    reply = ask(gpt, "flux-dev", timeout=100 * two_steps)
    assert file_of(reply.data[0]) == by_mflux("flux-dev")


def check_bench_and_trace(gpt, url):
    advanced = SETTINGS | {"num_sync_steps": 1}
    body = {"model": "tiny/flux-dev", "prompt": "a", "size": "96x64", "advanced_params": advanced}
    stats = gpt.post(f"{url}/bench/images/generations", body=body, cast_to=object)
    assert stats["generation_stats"]["num_inference_steps"] == 3
    assert stats["generation_stats"]["seconds_per_step"] > 0
    latest = gpt.get(f"{url}/v1/traces", cast_to=object)["traces"][0]["taskId"]
    events = json.loads(gpt.get(f"{url}/v1/traces/{latest}/raw", cast_to=bytes))["traceEvents"]
    kinds = {(e["tid"], e["cat"]) for e in events if e["ph"] == "X"}
    phases = ["sync/compute", "sync/comms", "async/compute", "async/comms"]
    assert kinds >= {(rank, phase) for rank in range(2) for phase in phases}


def check_errors(gpt):
    with pytest.raises(openai.BadRequestError, match="only edits images"):
        gpt.images.generate(model="tiny/flux-kontext", prompt="a cat")
    with pytest.raises(openai.BadRequestError, match="not a PNG"):
        ask(gpt, "flux-kontext", image=b"text")
    with pytest.raises(openai.BadRequestError, match="makes images, and no text"):
        gpt.completions.create(model="tiny/flux-kontext", prompt="Hello")
