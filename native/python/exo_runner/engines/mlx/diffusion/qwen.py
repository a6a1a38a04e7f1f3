"""Qwen-Image: joint blocks only, guided by a negative prompt."""

import sys
from pathlib import Path

import mlx.core as mx
from mflux.models.common.config.config import Config
from mflux.models.qwen.model.qwen_text_encoder.qwen_prompt_encoder import QwenPromptEncoder
from mflux.models.qwen.model.qwen_transformer import qwen_attention
from mflux.models.qwen.variants.edit.qwen_edit_util import QwenEditUtil
from mflux.models.qwen.variants.edit.qwen_image_edit import QwenImageEdit
from mflux.models.qwen.variants.txt2img.qwen_image import QwenImage
from mflux.models.qwen.weights.qwen_weight_definition import QwenWeightDefinition
from PIL.Image import Image

from exo_runner.protocol.errors import RejectedError

from . import checkpoint, sizes, tiles
from .model import TOKEN_PIXELS, Conditioning, Family, Geometry, Model, Module, Rotation, States


class Qwen(Model):
    attention = qwen_attention

    def __init__(self, folder: Path, family: Family) -> None:
        variant = QwenImageEdit if family.edits else QwenImage
        whole, stored = checkpoint.read(folder, family, variant, QwenWeightDefinition)
        sizes.fit_qwen(whole, stored)
        super().__init__(family, whole)
        self._has_vision_tower = whole.text_encoder.encoder.visual is not None
        if family.edits and not self._has_vision_tower:
            print(
                "no vision tower in these files: prompts are encoded without the image",
                file=sys.stderr,
            )

    def take_blocks(self) -> list[Module]:
        return list(self.transformer.pop("transformer_blocks"))

    def outer(self) -> list[Module]:
        return [self.whole.text_encoder, self.whole.vae]

    def encode(
        self, prompt: str, negative: str, original: Image | None, config: Config
    ) -> list[Conditioning]:
        if original is None or not self._has_vision_tower:
            encoded = QwenPromptEncoder.encode_prompt(
                prompt=prompt,
                negative_prompt=negative,
                prompt_cache={},  # mflux's own would keep every prompt for ever.
                qwen_tokenizer=self.whole.tokenizers["qwen"],
                qwen_text_encoder=self.whole.text_encoder,
            )
        else:
            self._check_length("prompt", prompt)
            self._check_length("negative_prompt", negative)
            encoded = self.whole._encode_prompts_with_images(prompt, negative, [original], config)
        # Embeddings alternate with masks, which hide nothing in a batch of one.
        net = self.transformer
        return [Conditioning(net.txt_in(net.txt_norm(text))) for text in encoded[::2]]

    def _check_length(self, field: str, text: str) -> None:
        """mflux truncates prompts, except those that come with an image."""
        most = self.whole.tokenizers["qwen_vl"].max_length
        if (count := len(self.whole.tokenizers["qwen"].tokenizer.encode(text))) > most:
            raise RejectedError(field, f"{field} has {count} tokens, and the limit is {most}")

    def encode_original(self, original: Image, config: Config) -> mx.array:
        tokens: mx.array = QwenEditUtil.create_image_conditioning_latents(
            self.whole.vae, config.height, config.width, [original], tiles.for_size(config)
        )[0]
        return tokens

    def embed(self, tokens: mx.array, prompt: Conditioning, step: int, config: Config) -> States:
        image = self.transformer.img_in(tokens)
        timestep = self.transformer._compute_timestep(step, config).astype(image.dtype)
        return States(prompt.text, image, self.transformer.time_text_embed(timestep, image))

    def rotation(self, geometry: Geometry, text: int, band: range) -> Rotation:
        grid = (1, geometry.height // TOKEN_PIXELS, geometry.columns)
        grids = [grid, grid] if geometry.edits else [grid]
        of_image, of_text = self.transformer.pos_embed(video_fhw=grids, txt_seq_lens=[text])
        return tuple(part[band.start : band.stop] for part in of_image), of_text

    def apply(self, block: Module, states: States, rotation: Rotation) -> States:
        text, image = block(states.image, states.text, None, states.time, rotation)
        return States(text, image, states.time)

    def guide(self, predictions: list[mx.array], guidance: float) -> mx.array:
        noise: mx.array = QwenImage.compute_guided_noise(*predictions, guidance)
        return noise


FAMILIES = {
    "qwen-image": Family(Qwen, "qwen-image", (10, 25, 50), sync_steps=7, guidance=3.5),
    "qwen-image-edit": Family(
        Qwen, "qwen-image-edit", (10, 25, 50), sync_steps=7, guidance=3.5, edits=True
    ),
}
