"""Turns a job's prompt into tokens, whatever its task. All of this raises RejectedError."""

from exo_runner.protocol.images import PlacedImage
from exo_runner.protocol.messages import Finish, Prompt

from . import chat, images, infill, tokenizing
from .language import Language


def encode(
    prompt: Prompt, language: Language, lay_out: images.LayOut
) -> tuple[list[int], chat.Chat | None, list[PlacedImage]]:
    if prompt.task in ("complete", "read_ahead"):
        if prompt.infill:
            return infill.encode(prompt.texts[0], prompt.infill, language), None, []
        if prompt.texts:
            add_special = not prompt.no_special_tokens
            return tokenizing.raw(prompt.texts[0], language, add_special=add_special), None, []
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


def tokenized(prompt: Prompt, language: Language, lay_out: images.LayOut) -> Finish:
    """The tokens that a text or a chat would come to, even beyond the context."""
    field = "input" if prompt.texts else "messages"
    tokenizing.reject_huge("".join(prompt.texts) + chat.raw_text(prompt), field)
    if prompt.texts:
        add_special = not prompt.no_special_tokens
        tokens = tokenizing.tokenize(
            prompt.texts[0], language.tokenizer, field, add_special_tokens=add_special
        )
    elif images.has_images(prompt):
        tokens = images.encode(prompt, language, lay_out)[0]
    else:
        text = chat.render(prompt, language.template).text
        tokens = tokenizing.escaped(text, language, add_special=not language.template.exists)
    pieces = list(map(language.tokenizer.convert_ids_to_tokens, tokens)) if prompt.echo else None
    return Finish("stop", tokens=tokens, pieces=pieces, context_length=language.context_length)
