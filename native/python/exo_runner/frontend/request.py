"""One job for a language model, from its prompt to the outputs of its last token."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from exo_runner.protocol import jobs
from exo_runner.protocol.engine import VisionEncoder
from exo_runner.protocol.errors import RejectedError, TooLongError
from exo_runner.protocol.images import Layout
from exo_runner.protocol.messages import Finish, Job, Logprob, Output, Prefill, Reason
from exo_runner.protocol.ranks import Adapter
from exo_runner.protocol.sampling import NO_TOKEN, SamplingParams, Scores
from exo_runner.protocol.trace import JobTrace

from . import logprobs, prompts, sampling, tokenizing
from .answer import Answer
from .answers.delta import Delta
from .images import LayOut
from .language import Language


def prepare(
    language: Language,
    encoder: VisionEncoder | None,
    read_adapter: Callable[[str], Adapter],
    job: Job,
    checkpoint: jobs.Checkpoint,
) -> tuple[Output, "Request | None"]:
    """Returns a job's first output, and the request to schedule unless it has already ended."""

    def lay_out(digest: bytes, data: bytes) -> Layout:
        assert encoder
        checkpoint()
        return encoder.layout(digest, data)

    images = lay_out if encoder else None
    if job.prompt.task == "embed":
        raise RejectedError("model", "this model generates text, and makes no embeddings")
    if job.prompt.task == "count":
        count = prompts.count(job.prompt, language, images)
        return jobs.ending(job, Finish("stop", prompt_tokens=count)), None
    if job.prompt.task == "tokenize":
        return jobs.ending(job, prompts.tokenized(job.prompt, language, images)), None
    if job.prompt.task == "detokenize":
        text = tokenizing.text_of(job.prompt.tokens, language)
        return Output(job.request, job.attempt, 0, text=text, finish=Finish("stop")), None
    request = Request(job, language, images)
    if job.prompt.adapter:
        request.adapter = read_adapter(job.adapter_dir)
    return request.accepted(), None if request.ended else request


class Request:
    """Whatever goes wrong with a token ends this job alone."""

    def __init__(self, job: Job, language: Language, lay_out: LayOut = None) -> None:
        """Raises RejectedError for a job that cannot be run."""
        self.job, prompt = job, job.prompt
        self.adapter: Adapter | None = None
        self.trace = JobTrace() if prompt.trace else None
        self.tokens, rendered, self.images = prompts.encode(prompt, language, lay_out)
        self.prompt_length = len(self.tokens)
        available = tokenizing.room_after(self.prompt_length, prompt.context_limit, language)
        self._limit = min(available, prompt.max_tokens or available)
        if not language.knows(job.replay):
            raise RejectedError("messages", "the answer has a token that the model does not know")

        self._answer = Answer(prompt, rendered, language)
        endings = language.end_tokens if prompt.benchmark else self._answer.end_tokens
        self._sampler = sampling.Sampler(
            language.sampling.overridden_by(prompt.sampling),
            prompt.seed,
            self.tokens,
            language.vocabulary_size,
            banned=[token for token in endings if token < language.vocabulary_size],
            banned_for=math.inf if prompt.benchmark else prompt.min_tokens,
        )
        # It goes with the first token, so a replay means that the client has it.
        echoes = prompt.echo and not job.replay
        self._echo = logprobs.Echo(self.tokens, prompt, language) if echoes else None
        self._reason: Reason | None = None
        # Grammar errors by position, raised only if that position is reached.
        self._errors: dict[int, Exception] = {}
        for token in job.replay:
            self._take(token)  # Its text has reached the client already.
        if self.trace:
            self.trace.accepted()

    @property
    def ended(self) -> bool:
        return self._reason is not None

    @property
    def tokens_left(self) -> int:
        return self._limit - self._position

    @property
    def unscored(self) -> int | None:
        return self._echo.unscored if self._echo else None

    @property
    def is_greedy(self) -> bool:
        return not self._sampler.plain_params(0).temperature

    @property
    def max_drafts(self) -> int:
        return min(self.tokens_left - 1, self._answer.max_drafts)

    def accepted(self) -> Output:
        """The job's first output. It is also its last, if the replay left nothing to do."""
        if self._reason:
            return self._output(self._position, finish=self._finish(self._reason))
        return self._output(self._position, prefill=Prefill(0, len(self.tokens)))

    def sampling(self, drafts: list[int]) -> list[SamplingParams]:
        params = [self._sampler.params(drafts[:ahead]) for ahead in range(len(drafts) + 1)]
        if self.job.prompt.logprobs:
            params = [replace(each, wants_scores=True) for each in params]
        self._errors, masked = {}, 0
        try:
            for allowed in self._answer.allowed(drafts):
                bits = np.packbits(allowed, bitorder="little")
                params[masked] = replace(params[masked], allowed=bits)
                masked += 1
        except Exception as error:
            self._errors[self._position + masked] = error
        return params

    def draft_sampling(self, ahead: int) -> SamplingParams:
        return self._sampler.plain_params(ahead)

    def score(self, start: int, scores: list[Scores | None]) -> None:
        if self._echo:
            self._echo.score(start, scores)

    def append(self, token: int, scores: Scores | None) -> Output:
        position = self._position  # A failure may come after the token is counted.
        try:
            if position in self._errors:
                raise self._errors[position]
            if token == NO_TOKEN:
                raise FloatingPointError("the model's output is not a number")
            scored = None if scores is None else [self._logprob(token, scores)]
            delta = self._take(token)
        except Exception as error:
            self._reason = "error"
            return self._output(position, finish=jobs.failure(error))
        finish = self._finish(self._reason) if self._reason else None
        echo, self._echo = self._echo and self._echo.tokens, None
        return self._with_delta(
            delta, position, tokens=[token], logprobs=scored, echo=echo, finish=finish
        )

    def out_of_memory(self, longest: int) -> Output:
        if self._position:
            delta = self._answer.cut_short()
            return self._with_delta(delta, self._position, finish=self._finish("length"))
        message = (
            f"the prompt has {len(self.tokens)} tokens, and the memory that is free for this "
            f"model holds {longest}: shorten it, free some memory, or use more nodes"
        )
        error = TooLongError("messages", message, len(self.tokens), longest)
        return self._output(0, finish=jobs.failure(error))

    @property
    def _position(self) -> int:
        return len(self.tokens) - self.prompt_length

    def _take(self, token: int) -> Delta:
        self.tokens.append(token)
        self._sampler.record(token)
        full = self._position >= self._limit
        delta = self._answer.add(token, last=full)
        if self._answer.over:
            self._reason = "stop"
        elif full:
            self._reason = "length"
        return delta

    def _logprob(self, token: int, scores: Scores) -> Logprob:
        return logprobs.of(token, scores, self.job.prompt.top_logprobs, self._answer.token_bytes)

    def _finish(self, reason: Reason) -> Finish:
        return Finish(
            reason,
            stop_string=self._answer.stop_string,
            prompt_tokens=self.prompt_length,
            completion_tokens=self._position,
            reasoning_tokens=self._answer.reasoning_tokens or None,
        )

    def _with_delta(self, delta: Delta, position: int, **content: Any) -> Output:  # noqa: ANN401
        reasoning, calls = delta.reasoning or None, delta.calls or None
        return self._output(
            position, more=delta.more, reasoning=reasoning, text=delta.text, calls=calls, **content
        )

    def _output(self, position: int, **content: Any) -> Output:  # noqa: ANN401
        return Output(self.job.request, self.job.attempt, position, **content)
