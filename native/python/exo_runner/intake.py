"""Puts each new job in the roster's queue, unless it can be answered or refused at once."""

import itertools
from collections.abc import Iterator

from .engines.mlx.vision.sight import Eyes, Sight, has_images
from .frontend import chat, tokenizing
from .frontend.language import Language
from .protocol import jobs
from .protocol.heartbeat import Heartbeat
from .protocol.messages import Cancel, Finish, Job, Output, Phase, Prompt, RejectedError
from .protocol.node import Node
from .roster import Roster
from .sequence import Sequence


class Intake:
    def __init__(
        self,
        node: Node,
        heartbeat: Heartbeat,
        language: Language,
        roster: Roster,
        eyes: Eyes | None,
    ) -> None:
        self._node = node
        self._heartbeat = heartbeat
        self._language = language
        self._roster = roster
        self._eyes = eyes
        self._numbers = itertools.count()
        # Jobs that are not taken in until their images are sized, each with what is left of that.
        self._unsized: list[tuple[Job, Iterator[int]]] = []

    @property
    def busy(self) -> bool:
        """Whether `size_images` has work to do."""
        return bool(self._unsized)

    def offer(self, job: Job) -> None:
        if not self._eyes or not has_images(job.prompt):
            self._take_in(job)
        elif len(self._unsized) + len(self._roster.waiting) >= jobs.MAX_WAITING:
            self._node.report_step([jobs.ending(job, jobs.overloaded())])
        else:
            self._unsized.append((job, self._eyes.size(job.prompt)))

    def drop_superseded(self, order: Job | Cancel) -> None:
        self._unsized = [each for each in self._unsized if not jobs.supersedes(order, each[0])]

    def size_images(self) -> None:
        """One can take a second, so those of a job are spread over steps."""
        for job, sizing in jobs.while_time_remains(self._oldest_unsized()):
            if next(sizing, None) is None:
                del self._unsized[0]
                self._take_in(job)

    def _oldest_unsized(self) -> Iterator[tuple[Job, Iterator[int]]]:
        while self._unsized:
            yield self._unsized[0]

    def _take_in(self, job: Job) -> None:
        self._heartbeat.phase = Phase.PREFILLING  # Taking a huge job in is no stalled decode.
        try:
            output = self._accept(job)
        except Exception as error:
            output = jobs.ending(job, jobs.failure(error))
        self._heartbeat.advance()
        self._node.report_step([output])

    def _accept(self, job: Job) -> Output:
        match job.prompt.task:
            case "load":
                return jobs.ending(job, Finish("stop"))
            case "count":
                return jobs.ending(job, Finish("stop", prompt_tokens=self._count(job.prompt)))
            case "embed":
                raise RejectedError("model", "this model generates text, and makes no embeddings")
        if len(self._roster.waiting) >= jobs.MAX_WAITING:
            return jobs.ending(job, jobs.overloaded())
        sequence = Sequence(next(self._numbers), job, self._language, self._eyes)
        output = sequence.accepted()
        if output.finish is None:
            self._roster.waiting.append(sequence)
        return output

    def _count(self, prompt: Prompt) -> int:
        if about := tokenizing.hopeless_count(chat.gist(prompt), self._language, "messages"):
            return about
        if has_images(prompt):
            return len(Sight(prompt, self._language, self._eyes).tokens)
        template = self._language.template
        text = chat.render(prompt, template).text
        return tokenizing.count(text, self._language, add_special=not template.exists)
