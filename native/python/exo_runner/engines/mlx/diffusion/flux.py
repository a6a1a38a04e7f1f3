"""FLUX.1: joint blocks, and then single ones that see text and image as one sequence."""

from pathlib import Path

import mlx.core as mx
from mflux.models.common.config.config import Config
from mflux.models.flux.model.flux_text_encoder.prompt_encoder import PromptEncoder
from mflux.models.flux.model.flux_transformer.common import attention_utils
from mflux.models.flux.model.flux_transformer.joint_transformer_block import JointTransformerBlock
from mflux.models.flux.variants.kontext.flux_kontext import Flux1Kontext
from mflux.models.flux.variants.kontext.kontext_util import KontextUtil
from mflux.models.flux.variants.txt2img.flux import Flux1
from mflux.models.flux.weights.flux_weight_definition import FluxWeightDefinition
from PIL.Image import Image

from . import checkpoint, sizes, tiles
from .model import Conditioning, Family, Geometry, Model, Module, Rotation, States


class Flux(Model):
    attention = attention_utils

    def __init__(self, folder: Path, family: Family) -> None:
        variant = Flux1Kontext if family.edits else Flux1
        whole, stored = checkpoint.read(folder, family, variant, FluxWeightDefinition)
        sizes.fit_flux(whole, stored)
        super().__init__(family, whole)

    def take_blocks(self) -> list[Module]:
        names = ("transformer_blocks", "single_transformer_blocks")
        return [block for name in names for block in self.transformer.pop(name)]

    def outer(self) -> list[Module]:
        return [self.whole.t5_text_encoder, self.whole.clip_text_encoder, self.whole.vae]

    def encode(
        self, prompt: str, negative: str, original: Image | None, config: Config
    ) -> list[Conditioning]:
        text, pooled = PromptEncoder.encode_prompt(
            prompt=prompt,
            prompt_cache={},  # mflux's own would keep every prompt for ever.
            t5_tokenizer=self.whole.tokenizers["t5"],
            clip_tokenizer=self.whole.tokenizers["clip"],
            t5_text_encoder=self.whole.t5_text_encoder,
            clip_text_encoder=self.whole.clip_text_encoder,
        )
        return [Conditioning(self.transformer.context_embedder(text), pooled)]

    def encode_original(self, original: Image, config: Config) -> mx.array:
        tokens: mx.array = KontextUtil.create_image_conditioning_latents(
            self.whole.vae, config.height, config.width, original, tiles.for_size(config)
        )[0]
        return tokens

    def embed(self, tokens: mx.array, prompt: Conditioning, step: int, config: Config) -> States:
        net = self.transformer
        time = net.compute_text_embeddings(step, prompt.pooled, net.time_text_embed, config)
        return States(prompt.text, net.x_embedder(tokens), time)

    def rotation(self, geometry: Geometry, text: int, band: range) -> Rotation:
        sides = {"height": geometry.height, "width": geometry.width}
        ids = self.transformer._prepare_latent_image_ids(**sides)
        if geometry.edits:
            ids = mx.concatenate([ids, KontextUtil._create_image_ids(**sides)], axis=1)
        parts = [self.transformer._prepare_text_ids(text), ids[:, band.start : band.stop]]
        return self.transformer.pos_embed(mx.concatenate(parts, axis=1))

    def apply(self, block: Module, states: States, rotation: Rotation) -> States:
        text, image, time = states
        if isinstance(block, JointTransformerBlock):
            text, image = block(image, text, time, rotation)
            return States(text, image, time)
        both = block(mx.concatenate([text, image], axis=1), time, rotation)
        return States(both[:, : text.shape[1]], both[:, text.shape[1] :], time)


FAMILIES = {
    "flux-schnell": Family(Flux, "schnell", (1, 2, 4), sync_steps=1, guidance=0.0),
    "flux-dev": Family(Flux, "dev", (10, 25, 50), sync_steps=4, guidance=4.0),
    "flux-kontext": Family(
        Flux, "dev-kontext", (10, 25, 50), sync_steps=4, guidance=4.0, edits=True
    ),
}
