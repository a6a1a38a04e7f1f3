"""A job as the scheduler sees it: its tokens, and how many of them have KV."""

import itertools
import struct
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from exo_runner.protocol.images import PlacedImage
from exo_runner.protocol.messages import Finish, Job, Output, Prefill
from exo_runner.protocol.ranks import Adapter
from exo_runner.protocol.sampling import SamplingParams, Scores
from exo_runner.protocol.trace import JobTrace


class Request(Protocol):
    """The front end's side of a job, which knows what its tokens mean."""

    job: Job
    # The prompt, and the answer so far.
    tokens: list[int]
    prompt_length: int
    images: list[PlacedImage]
    adapter: Adapter | None
    trace: JobTrace | None

    @property
    def ended(self) -> bool: ...

    @property
    def tokens_left(self) -> int: ...

    @property
    def unscored(self) -> int | None:
        """The first position of the prompt whose logits it still wants, if there is any."""

    @property
    def is_greedy(self) -> bool: ...

    @property
    def max_drafts(self) -> int: ...

    def sampling(self, drafts: list[int]) -> list[SamplingParams]:
        """For the next token, and for the one after each draft token if all so far are right."""

    def draft_sampling(self, ahead: int) -> SamplingParams: ...

    def score(self, start: int, scores: list[Scores | None]) -> None:
        """Takes the logits of the prompt's positions from `start` on."""

    def append(self, token: int, scores: Scores | None) -> Output: ...

    def out_of_memory(self, longest: int) -> Output:
        """The final output, when memory holds only `longest` tokens."""


@dataclass
class Usage:
    started_at: float | None = None
    first_token_at: float | None = None
    cached: int = 0
    # Whether a linked instance was asked, the tokens that it prefilled, and those sent to one.
    asked_remote: bool = False
    remote: int = 0
    exported: int = 0
    drafted: int = 0
    accepted: int = 0


@dataclass(eq=False)
class Sequence:
    """Prefill usually leaves out the last token. A decode step computes that, and adds another."""

    id: int
    request: Request
    usage: Usage = field(default_factory=Usage)
    finished: bool = False

    # Whether the ranks hold a cache for it, and whether that is sized for the whole prompt.
    allocated: bool = False
    reserved: bool = False
    # The tokens in its cache once the steps in flight are done, and those that were last saved.
    computed: int = 0
    saved: int = 0
    # After a recovery: by rank, the tokens that it began with.
    held: list[int] = field(default_factory=list)
    # The lengths at which the prefix cache wants a snapshot.
    snapshots: set[int] = field(default_factory=set)
    # Whether it has made a token since it got its cache.
    decoding: bool = False

    # The steps in flight that will add a token, and whether one of them has draft tokens.
    pending: int = 0
    verifying: bool = False
    # A plugin sets this to keep it out of every step.
    blocked: bool = False
    # And this, if it is going to fill the cache from the first token on.
    starts_empty: bool = False
    steps_this_turn: int = 0

    def __post_init__(self) -> None:
        self._first_length = len(self.tokens)

    @property
    def job(self) -> Job:
        return self.request.job

    @property
    def tokens(self) -> list[int]:
        return self.request.tokens

    @property
    def adapter(self) -> str:
        """Its digest, if it has one."""
        return self.request.adapter.digest if self.request.adapter else ""

    @property
    def uncomputed(self) -> int:
        return len(self.tokens) + self.pending - self.computed

    @property
    def ranks_ahead(self) -> list[int]:
        """Those that hold its next token already."""
        return [rank for rank, length in enumerate(self.held) if length > self.computed]

    @property
    def keys(self) -> list[int]:
        """Its prefix cache keys: the token ids, with an image's digest for its tokens."""
        keys = self.tokens.copy() if self.request.images else self.tokens
        for image in self.request.images:
            # Keys travel between ranks as 64-bit integers, so the tokens take turns at the digest.
            words = itertools.cycle(struct.unpack(">4Q", image.digest))
            keys[image.start : image.end] = [
                -1 - (word >> 1) for word in itertools.islice(words, image.end - image.start)
            ]
        return keys

    @property
    def reusable_keys(self) -> list[int]:
        """A position whose logits are wanted has to be computed, whatever is cached."""
        unscored = 0 if self.starts_empty else self.request.unscored
        return self.keys if unscored is None else self.keys[:unscored]

    def progress(self, computed: int) -> Output:
        total = len(self.tokens)
        prefill = Prefill(computed if computed < total - 1 else total, total)
        return Output(self.job.request, self.job.attempt, self._position, prefill=prefill)

    def ending(self, finish: Finish) -> Output:
        return Output(self.job.request, self.job.attempt, self._position, finish=finish)

    def with_usage(self, output: Output, now: float, peak_bytes: int) -> Output:
        """Adds the scheduler's figures, if the output completes an answer."""
        if not output.finish or output.finish.completion_tokens is None:
            return output
        usage, since_first = self.usage, len(self.tokens) - self._first_length - 1
        finish = replace(
            output.finish,
            prompt_rate=_rate(
                self._first_length - usage.cached, usage.started_at, usage.first_token_at
            ),
            generation_rate=_rate(since_first, usage.first_token_at, now),
            peak_bytes=peak_bytes,
            cached_tokens=min(usage.cached, self.request.prompt_length) or None,
            remote_tokens=usage.remote or None,
            drafted_tokens=usage.drafted or None,
            accepted_tokens=usage.accepted or None,
        )
        return replace(output, finish=finish)

    @property
    def _position(self) -> int:
        return len(self.tokens) - self.request.prompt_length


def _rate(tokens: int, began: float | None, ended: float | None) -> float | None:
    if began is None or ended is None or tokens <= 0 or ended <= began:
        return None
    return tokens / (ended - began)
