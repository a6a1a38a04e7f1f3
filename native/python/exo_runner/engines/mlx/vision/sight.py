"""The images of one prompt: where they stand among its tokens, and their features when due."""

import contextlib
import functools
import hmac
import re
import secrets
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import mlx.core as mx

from exo_runner.frontend import chat, tokenizing
from exo_runner.frontend.language import Language
from exo_runner.protocol.heartbeat import Heartbeat
from exo_runner.protocol.messages import Message, Prompt, RejectedError, Start

from .layout import Layout
from .overlay import Overlay, levels_of

if TYPE_CHECKING:
    from .tower import Tower

# Its embedding is replaced. Gemma 4 also looks it up for each layer, and there wants this one.
_PLACE = 0
# So many numbers of features fill a third of a plan.
_MOST_NUMBERS = 4 << 20


class Eyes:
    def __init__(
        self, start: Start, language: Language, heartbeat: Heartbeat, *, tuned: bool
    ) -> None:
        self.heartbeat = heartbeat
        self._folder = Path(start.dir)
        self._lone = Path(start.tower_dir) if start.tower_dir else None
        self._language = language
        self._tuned = tuned

    @functools.cached_property
    def tower(self) -> "Tower":
        """A model that is never shown an image does not pay for one."""
        from .tower import Tower

        def spell(text: str) -> list[int]:
            return self._language.tokenizer.encode(text, add_special_tokens=False) if text else []

        return Tower(self._folder, self._lone, spell, tuned=self._tuned)

    def size(self, prompt: Prompt) -> Iterator[int]:
        """Does the slow part of making a Sight, an image at a time. Yields the tokens so far."""
        tokens = 0
        with contextlib.suppress(Exception):  # The Sight meets the same, and says so.
            for image in (image for message in prompt.messages for image in message.images):
                if tokens >= self._language.context_length and prompt.task != "count":
                    return
                digest = _digest(image.data, prompt.cache_salt)
                tokens += len(self.tower.layout(digest, image.data).tokens)
                self.heartbeat.advance()
                yield tokens


@dataclass
class _Shown:
    digest: bytes
    data: bytes
    layout: Layout
    # Its tokens are [start, end) of the prompt, and its features go at `places`.
    start: int
    end: int
    places: list[int]


class Sight:
    def __init__(self, prompt: Prompt, language: Language, eyes: Eyes | None) -> None:
        """Raises RejectedError. The tokens may be more than the context holds."""
        if eyes is None:
            raise RejectedError("messages", "this model reads only text, and no images")
        self._eyes = eyes
        self._salt = prompt.cache_salt
        self._shown: list[_Shown] = []
        self._encoding: Generator[None, None, mx.array] | None = None
        self._current: _Shown | None = None
        self._features: mx.array | None = None

        # Images pass through the template as words that no client can know, so any template
        # keeps their order, and no text can pass for one.
        files: list[bytes] = []
        word = "image" + secrets.token_hex(8)

        def mark(data: bytes) -> str:
            files.append(data)
            return f"{word}{len(files) - 1}x"

        messages = [_marked(message, mark) for message in prompt.messages]
        self.chat = chat.render(replace(prompt, messages=messages), language.template)
        first, *rest = re.split(rf"{word}(\d+)x", self.chat.text)
        if {int(number) for number in rest[::2]} != set(range(len(files))):
            raise RejectedError("messages", "the model's chat template leaves an image out")
        self.tokens = tokenizing.piece(first, language, add_special=not language.template.exists)
        for number, text in zip(rest[::2], rest[1::2], strict=True):
            if prompt.task != "count":  # Sizing the rest would be slow, and of no use.
                tokenizing.refuse_if_full(self.tokens, language)
            self._show(files[int(number)], number=int(number) + 1)
            self.tokens += tokenizing.piece(text, language, add_special=False)

    def _show(self, data: bytes, number: int) -> None:
        tower, digest, start = self._eyes.tower, _digest(data, self._salt), len(self.tokens)
        try:
            layout = tower.layout(digest, data)
        except Exception as error:  # Decoders and processors refuse in many ways.
            raise RejectedError("messages", f"image {number} cannot be read: {error}") from None
        self._eyes.heartbeat.advance()
        self.tokens += [_PLACE if token is None else token for token in layout.tokens]
        places = [start + i for i, token in enumerate(layout.tokens) if token is None]
        self._shown.append(_Shown(digest, data, layout, start, len(self.tokens), places))

    def keys(self, tokens: list[int]) -> list[int]:
        """The tokens as the prefix cache knows them: those of two images never look alike."""
        keys = tokens.copy()
        for shown in self._shown:
            keys[shown.start : shown.end] = [-1 - int.from_bytes(shown.digest)] * (
                shown.end - shown.start
            )
        return keys

    def look(self, read: int, seconds: float) -> bool:
        """Work for so long on the image that the next token is of. Returns whether it is ready."""
        shown = next((each for each in self._shown if each.start <= read < each.end), None)
        if shown is not self._current:
            self._current, self._features = shown, None
            self._encoding = self._eyes.tower.encode(shown.digest, shown.data) if shown else None
        deadline = time.monotonic() + seconds
        while self._encoding:
            try:
                next(self._encoding)
            except StopIteration as end:
                self._encoding, self._features = None, end.value
                if shown and len(end.value) != len(shown.places):
                    raise ValueError(
                        f"{len(end.value)} features for {len(shown.places)} places"
                    ) from None
            self._eyes.heartbeat.advance()
            if time.monotonic() >= deadline:
                break
        return self._encoding is None

    def reach(self, read: int) -> int:
        """A chunk that begins here ends by then, so that it needs no image but the current."""
        ends = [shown.start for shown in self._shown if shown.start > read]
        if self._current and self._features is not None:
            ends += [self._current.end, read + _MOST_NUMBERS // self._features[0].size]
        return min(ends, default=1 << 62)

    def next_cut(self, length: int) -> int:
        """The least length from this one on that parts no places which attend both ways."""
        for shown in self._shown:
            if shown.layout.mutual and shown.places[0] < length <= shown.places[-1]:
                return shown.places[-1] + 1
        return length

    def shift(self, index: int) -> int:
        """What the images before a token add to its position."""
        grids = (shown.layout.grid for shown in self._shown if shown.places[-1] < index)
        return sum(grid.shift for grid in grids if grid)

    def overlay(self, read: int, length: int) -> Overlay | None:
        if not self._current or self._features is None:
            return None
        places = self._current.places
        rows = [row for row, place in enumerate(places) if read <= place < read + length]
        if not rows:
            return None
        overlay = Overlay(
            [places[row] - read for row in rows],
            levels_of(self._features[rows[0] : rows[-1] + 1]),
            mutual=self._current.layout.mutual,
        )
        if not (grid := self._current.layout.grid):
            return overlay
        origin = places[0] + self.shift(places[0])
        on_grid = {places[row]: grid.position(origin, row) for row in rows}
        by_token = [on_grid.get(i) or (i + self.shift(i),) * 3 for i in range(read, read + length)]
        by_axis = [list(axis) for axis in zip(*by_token, strict=True)]
        return replace(overlay, positions=by_axis, sections=grid.sections)

    def forget(self) -> None:
        """The features are not held while the job waits or answers."""
        self._current = self._encoding = self._features = None


def _digest(data: bytes, salt: str) -> bytes:
    """What the caches know an image by. A quick answer must not show that another has sent it."""
    return hmac.digest(salt.encode(), data, "sha256")


def _marked(message: Message, mark: Callable[[bytes], str]) -> Message:
    content, pieces, done = message.content.encode(), [], 0
    for image in message.images:
        pieces += [content[done : image.at].decode(), mark(image.data)]
        done = image.at
    return replace(message, content="".join([*pieces, content[done:].decode()]), images=[])


def has_images(prompt: Prompt) -> bool:
    return any(message.images for message in prompt.messages)
