"""Turns a job's prompt into tokens, whatever its task. All of this raises RejectedError."""

from exo_runner.protocol.images import PlacedImage
from exo_runner.protocol.messages import Prompt

from . import chat, images, tokenizing
from .language import Language


def encode(
    prompt: Prompt, language: Language, lay_out: images.LayOut
) -> tuple[list[int], chat.Chat | None, list[PlacedImage]]:
    if prompt.task in ("complete", "read_ahead"):
        if prompt.texts:
            return tokenizing.raw(prompt.texts[0], language), None, []
        return tokenizing.checked(list(prompt.tokens), language, "input"), None, []

    tokenizing.reject_oversized_chat(chat.raw_text(prompt), language, "messages")
    if images.has_images(prompt):
        tokens, rendered, placed = images.encode(prompt, language, lay_out)
    else:
        rendered, placed = chat.render(prompt, language.template), []
        bare = not language.template.exists  # A template writes the special tokens itself.
        tokens = tokenizing.piece(rendered.text, language, add_special=bare)
    return tokenizing.checked(tokens, language, "messages"), rendered, placed


def count(prompt: Prompt, language: Language, lay_out: images.LayOut) -> int:
    """A chat's tokens, even beyond the context."""
    if about := tokenizing.oversized_count(chat.raw_text(prompt), language, "messages"):
        return about
    if images.has_images(prompt):
        return len(images.encode(prompt, language, lay_out)[0])
    text = chat.render(prompt, language.template).text
    return tokenizing.count(text, language, add_special=not language.template.exists)
