"""Rank 0's side of denoising: holds the latent, submits passes and applies their results."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import mlx.core as mx
from mflux.models.common.config.config import Config
from mflux.models.common.vae.vae_util import VAEUtil
from mflux.models.flux.latent_creator.flux_latent_creator import FluxLatentCreator
from mflux.utils.image_util import ImageUtil
from PIL.Image import Image

from exo_runner.protocol.messages import ImageRequest

from . import tiles
from .image_requests import original_of, sides_of_edit, steps_of
from .model import Geometry, Model
from .pipeline import Pipeline


class _InFlight(NamedTuple):
    step: int
    band: range
    numbers: list[int]  # One pass for each prompt.


class Denoiser:
    def __init__(self, model: Model, pipeline: Pipeline, request: ImageRequest) -> None:
        """Encodes the prompts and the original image, once for all images of a request."""
        self._model, self._pipeline = model, pipeline
        self._sync_steps = request.sync_steps or model.family.sync_steps
        original = original_of(request)
        self.config = config = _configure(model, request, original)
        self._prompts = model.encode(request.prompt, request.negative, original, config)
        self._original = None if original is None else model.encode_original(original, config)
        mx.eval(self._prompts, self._original)
        self.text_tokens = self._prompts[0].text.shape[1]
        self.image_tokens = 0 if self._original is None else self._original.shape[1]
        self._latent = mx.zeros(0)
        self._in_flight: list[_InFlight] = []

    def denoise(self, seed: int) -> Iterator[int]:
        """Runs the denoising steps. After each yield, `picture` decodes the current latent."""
        config = self.config
        self._latent = FluxLatentCreator.create_noise(seed, config.height, config.width)
        shape = self._geometry(0)
        whole = [range(shape.rows * shape.columns)]
        bands = self._pipeline.layout.bands(shape.rows, shape.columns)
        steps = config.num_inference_steps
        sync_steps = steps if len(bands) == 1 else min(self._sync_steps, steps)
        for step in range(steps):
            patch = step >= sync_steps
            for band in bands if patch else whole:
                # A band waits only for its own last step, so the others keep the stages busy.
                while any(_overlap(band, earlier.band) for earlier in self._in_flight):
                    self._collect()
                stores = sync_steps < steps and step >= sync_steps - 1
                self._submit(step, band, patch=patch, stores=stores)
            yield step

    def picture(self) -> Image:
        while self._in_flight:
            self._collect()
        latent = FluxLatentCreator.unpack_latents(
            self._latent, self.config.height, self.config.width
        )
        decoded = VAEUtil.decode(self._model.whole.vae, latent, tiles.for_size(self.config))
        picture: Image = ImageUtil.to_pil(decoded)
        self._pipeline.end_span("decode", "image")
        return picture

    def _geometry(self, prompt: int) -> Geometry:
        text = self._prompts[prompt].text.shape[1]
        return Geometry(text, self.config.width, self.config.height, self._original is not None)

    def _submit(self, step: int, band: range, *, patch: bool, stores: bool) -> None:
        tokens = self._latent
        if self._original is not None:
            tokens = mx.concatenate([tokens, self._original], axis=1)
        tokens = tokens[:, band.start : band.stop]
        numbers = [0] * len(self._prompts)
        # The negative prompt first: if other ranks take it, they work while this one does.
        for index, prompt in reversed(list(enumerate(self._prompts))):
            states = self._model.embed(tokens, prompt, step, self.config)
            numbers[index] = self._pipeline.submit(
                index, self._geometry(index), band, states, patch=patch, stores=stores
            )
        self._in_flight.append(_InFlight(step, band, numbers))

    def _collect(self) -> None:
        step, band, numbers = self._in_flight.pop(0)
        predictions = [self._pipeline.prediction(number) for number in numbers]
        # Predictions for the original image's tokens are discarded.
        own = slice(band.start, min(band.stop, self._latent.shape[1]))
        if own.start < own.stop:
            predictions = [each[:, : own.stop - own.start] for each in predictions]
            noise = self._model.guide(predictions, self.config.guidance)
            self._latent[:, own] = self.config.scheduler.step(noise, step, self._latent[:, own])
            mx.eval(self._latent)


def _overlap(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop


def _configure(model: Model, request: ImageRequest, original: Image | None) -> Config:
    width, height = request.width, request.height
    if original is not None:
        width, height = sides_of_edit(original.size, width * height)
    steps, settings = steps_of(request, model.family), copy.copy(model.whole.model_config)
    if steps == 1:
        settings.sigma_shift_terminal = None  # Stretching a schedule of one point divides by zero.
    guidance = request.guidance or model.family.guidance
    return Config(settings, steps, height=height, width=width, guidance=guidance)
