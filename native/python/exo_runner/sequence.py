"""One job on rank 0, from its prompt to its last token."""

import time
from dataclasses import replace
from typing import Any

import mlx.core as mx

from .engines.mlx.vision.sight import Eyes, Sight, has_images
from .frontend import chat, sampling, tokenizing
from .frontend.answer import Answer
from .frontend.answers.reader import Release
from .frontend.language import Language
from .frontend.sampling import Sampler, Scores
from .protocol.jobs import failure
from .protocol.messages import (
    Finish,
    Job,
    Logprob,
    Output,
    Prefill,
    Prompt,
    Reason,
    RejectedError,
    TooLongError,
)
from .scheduler.lookup import Lookup
from .tracing import JobTrace

# JSON has no infinity. This is what OpenAI's API reports instead.
_LEAST_LOGPROB = -9999.0


class Sequence:
    """Prefill reads all tokens but the last. Each decode step reads that one, and adds another."""

    def __init__(self, number: int, job: Job, language: Language, eyes: Eyes | None = None) -> None:
        """Raises RejectedError for a job that cannot be run."""
        self.number = number
        self.job = job
        prompt = job.prompt
        self.salt = prompt.cache_salt
        self.trace = JobTrace() if prompt.trace else None
        self.tokens, rendered, self.sight = _encode(prompt, language, eyes)
        self._prompt_length = len(self.tokens)
        room = language.context_length - self._prompt_length
        self._limit = min(room, prompt.max_tokens or room)
        if not language.knows(job.replay):
            raise RejectedError("messages", "the answer has a token that the model does not know")

        settings = language.sampling.overridden_by(prompt.sampling)
        self._sampler = Sampler(settings, prompt.seed, self.tokens, language.vocabulary_size)
        self._answer = Answer(prompt, rendered, language)
        self._reason: Reason | None = None
        for token in job.replay:
            self._append(token)  # Its text has reached the client already.
        self._prefill_total = len(self.tokens)
        self._began_at = self._first_token_at = 0.0
        self._cached = self._drafted = self._accepted = 0
        self.may_delegate = job.may_delegate and not self.sight
        # The tokens that another instance read for this job, or that this job has sent to one.
        self.delegated = self.delivered = 0
        self.lookup = Lookup()
        self.close()
        if self.trace:
            self.trace.accepted()

    def close(self) -> None:
        """The sequence holds no cache: not yet, or no more."""
        self.opened = self.reserved = False
        # Whether it waits for another instance to read its prompt.
        self.away = False
        # Whether it has made a token since it was opened.
        self.answering = False
        # How many tokens its cache holds, and how many of those the prefix cache was offered.
        self.read = self.saved = 0
        # The lengths at which the prefix cache wants it saved, with a snapshot.
        self.stops: set[int] = set()
        if self.sight:
            self.sight.forget()

    def open(self, restored: int) -> None:
        self.opened = True
        self.read = self.saved = restored
        if self.trace:
            self.trace.opened()
        if not self._began_at:  # Its rates count from when it first left the queue.
            self._began_at, self._cached = time.monotonic(), restored

    @property
    def keys(self) -> list[int]:
        """What the prefix cache knows its tokens by."""
        return self.sight.keys(self.tokens) if self.sight else self.tokens

    @property
    def shift(self) -> int:
        """What its images add to the position of the next token to be read."""
        return self.sight.shift(self.read) if self.sight else 0

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.read

    @property
    def tokens_left(self) -> int:
        return self._limit - self._produced

    @property
    def ended(self) -> bool:
        return self._reason is not None

    def accepted(self) -> Output:
        """The job's first output. It is also its last, if the replay left nothing to do."""
        if self._reason:
            return self._output(self._produced, finish=self._finish(self._reason))
        return self._output(self._produced, prefill=Prefill(0, self._prefill_total))

    def next_chunk(self, size: int) -> list[int]:
        stops = [stop for stop in self.stops if stop > self.read]
        if self.sight:
            stops.append(self.sight.reach(self.read))
        end = min(self.read + size, len(self.tokens) - 1, *stops)
        return self.tokens[self.read : self.next_cut(end)]

    def next_cut(self, length: int) -> int:
        """The least length from this one on at which a chunk, and so a snapshot, may end."""
        return self.sight.next_cut(length) if self.sight else length

    def failed(self, error: Exception) -> Output:
        return self._output(self._produced, finish=failure(error))

    def read_ahead(self) -> Output:
        """The last output of a job whose prompt was read for another instance."""
        return self._output(0, finish=Finish("stop", prompt_tokens=self._prompt_length))

    def progress(self, arrived: int = 0) -> Output:
        read = arrived or self.read
        done = read if read < len(self.tokens) - 1 else len(self.tokens)
        return self._output(self._produced, prefill=Prefill(done, len(self.tokens)))

    def advance(self, logits: Scores) -> Output:
        """Add a token. Whatever goes wrong ends this job alone."""
        position = self._produced  # A failure may come after the token is counted.
        try:
            scores = self._sampler.penalize(logits)
            self._answer.restrict(scores)
            token = self._sampler.choose(scores)
            logprobs = [self._logprob(token, scores)] if self.job.prompt.logprobs else None
            release = self._append(token)
        except Exception as error:
            self._reason = "error"
            return self._output(position, finish=failure(error))
        if self.sight:
            self.sight.forget()
        self.answering = True
        self._first_token_at = self._first_token_at or time.monotonic()
        finish = self._finish(self._reason) if self._reason else None
        output = self._output(position, tokens=[token], logprobs=logprobs, finish=finish)
        return _with(release, output)

    def verify(self, guesses: list[int], logits: Scores) -> list[Output]:
        """Add a token, and another for each guess that turns out to be the token before it."""
        self._drafted += len(guesses)
        outputs = [self.advance(logits[0])]
        for guess, following in zip(guesses, logits[1:], strict=True):
            if self.ended or guess != self.tokens[-1]:
                break
            self._accepted += 1
            outputs.append(self.advance(following))
        return outputs

    def choose_ahead(self, scores: Scores, ahead: int) -> int:
        """A draft that samples with the answer's own draws agrees with it more often."""
        return self._sampler.choose(scores, ahead)

    def outgrew(self, longest: int) -> Output:
        """The last output of a sequence that memory cannot hold, even alone."""
        if self._produced:
            release = self._answer.cut_short()
            return _with(release, self._output(self._produced, finish=self._finish("length")))
        message = (
            f"the prompt has {len(self.tokens)} tokens, and the memory that is free for this "
            f"model holds {longest}: shorten it, free some memory, or use more nodes"
        )
        return self._output(
            0, finish=failure(TooLongError("messages", message, len(self.tokens), longest))
        )

    @property
    def _produced(self) -> int:
        return len(self.tokens) - self._prompt_length

    def _append(self, token: int) -> Release:
        """Take a token as the next of the answer."""
        self.tokens.append(token)
        self._sampler.record(token)
        full = self._produced >= self._limit
        release = self._answer.add(token, last=full)
        if self._answer.over:
            self._reason = "stop"
        elif full:
            self._reason = "length"
        return release

    def _logprob(self, token: int, scores: Scores) -> Logprob:
        logprobs = sampling.log_softmax(scores)

        def entry(token: int, top: list[Logprob] | None = None) -> Logprob:
            logprob = max(float(logprobs[token]), _LEAST_LOGPROB)
            return Logprob(self._answer.spell(token), logprob, top)

        wanted = self.job.prompt.top_logprobs
        others = sampling.most_likely(logprobs, wanted).tolist() if wanted > 0 else []
        return entry(token, [entry(other) for other in others])

    def _finish(self, reason: Reason) -> Finish:
        since_first = len(self.tokens) - self._prefill_total - 1
        prefilled = self._prefill_total - self._cached
        return Finish(
            reason,
            stop_string=self._answer.stop_string,
            prompt_tokens=self._prompt_length,
            completion_tokens=self._produced,
            prompt_rate=_rate(prefilled, self._first_token_at - self._began_at),
            generation_rate=_rate(since_first, time.monotonic() - self._first_token_at),
            peak_bytes=mx.get_peak_memory(),
            cached_tokens=min(self._cached, self._prompt_length) or None,
            delegated_tokens=self.delegated or None,
            drafted_tokens=self._drafted or None,
            accepted_tokens=self._accepted or None,
            reasoning_tokens=self._answer.reasoning_tokens or None,
        )

    def _output(self, position: int, **content: Any) -> Output:  # noqa: ANN401
        return Output(self.job.request, self.job.attempt, position, **content)


def _encode(
    prompt: Prompt, language: Language, eyes: Eyes | None
) -> tuple[list[int], chat.Chat | None, Sight | None]:
    if prompt.task not in ("complete", "read_ahead"):
        tokenizing.refuse_hopeless_gist(chat.gist(prompt), language, "messages")
        if has_images(prompt):
            sight = Sight(prompt, language, eyes)
            return tokenizing.checked(sight.tokens, language, "messages"), sight.chat, sight
        rendered = chat.render(prompt, language.template)
        bare = not language.template.exists  # A template writes the special tokens itself.
        tokens = tokenizing.piece(rendered.text, language, add_special=bare)
        return tokenizing.checked(tokens, language, "messages"), rendered, None
    if prompt.texts:
        return tokenizing.raw(prompt.texts[0], language), None, None
    return tokenizing.checked(list(prompt.tokens), language, "input"), None, None


def _with(release: Release, output: Output) -> Output:
    reasoning, calls = release.reasoning or None, release.calls or None
    return replace(output, reasoning=reasoning, text=release.text, calls=calls)


def _rate(tokens: int, seconds: float) -> float | None:
    return tokens / seconds if tokens > 0 and seconds > 0 else None
