"""Tokenizes a chat with images, and locates the images among its tokens."""

import hmac
import re
import secrets
from collections.abc import Callable

from msgspec.structs import replace

from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.images import Layout, PlacedImage
from exo_runner.protocol.messages import Message, Prompt

from . import chat, tokenizing
from .language import Language

# Its embedding is replaced. Gemma 4 also looks it up for each layer, and there wants this one.
_PLACEHOLDER = 0

# Takes an image's digest and its file. A model that reads only text has none.
LayOut = Callable[[bytes, bytes], Layout] | None


def has_images(prompt: Prompt) -> bool:
    return any(message.images for message in prompt.messages)


def encode(
    prompt: Prompt, language: Language, lay_out: LayOut
) -> tuple[list[int], chat.Chat, list[PlacedImage]]:
    """Raises RejectedError. The tokens may be more than the context holds."""
    if lay_out is None:
        raise RejectedError("messages", "this model reads only text, and no images")

    # Images pass through the template as words that no client can know, so any template keeps
    # their order, and no text can pass for one.
    files: list[bytes] = []
    word = "image" + secrets.token_hex(8)

    def mark(data: bytes) -> str:
        files.append(data)
        return f"{word}{len(files) - 1}x"

    messages = [_marked(message, mark) for message in prompt.messages]
    rendered = chat.render(replace(prompt, messages=messages), language.template)
    first, *rest = re.split(rf"{word}(\d+)x", rendered.text)
    numbers = [int(number) for number in rest[::2]]
    if set(numbers) != set(range(len(files))):
        raise RejectedError("messages", "the model's chat template leaves an image out")

    tokens, images = tokenizing.piece(first, language, add_special=not language.template.exists), []
    for number, text in zip(numbers, rest[1::2], strict=True):
        if prompt.task != "count":  # Sizing the rest would be slow, and of no use.
            tokenizing.reject_if_full(tokens, language)
        # Salted, so that a cache hit cannot reveal another caller's image.
        digest = hmac.digest(prompt.cache_salt.encode(), files[number], "sha256")
        try:
            layout = lay_out(digest, files[number])
        except Exception as error:  # Decoders and processors refuse in many ways.
            raise RejectedError("messages", f"image {number + 1} cannot be read: {error}") from None
        start = len(tokens)
        places = [start + i for i, token in enumerate(layout.tokens) if token is None]
        tokens += [_PLACEHOLDER if token is None else token for token in layout.tokens]
        images.append(PlacedImage(digest, files[number], layout, start, len(tokens), places))
        tokens += tokenizing.piece(text, language, add_special=False)
    return tokens, rendered, images


def _marked(message: Message, mark: Callable[[bytes], str]) -> Message:
    content, pieces, done = message.content.encode(), [], 0
    for image in message.images:
        pieces += [content[done : image.at].decode(), mark(image.data)]
        done = image.at
    return replace(message, content="".join([*pieces, content[done:].decode()]), images=[])
