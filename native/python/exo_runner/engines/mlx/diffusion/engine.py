"""A diffusion model behind the runner's interface: jobs in, progress and pictures out."""

import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, NoReturn

import mlx.core as mx
from msgspec.structs import replace
from PIL import Image

from exo_runner.distributed.channel import Channel
from exo_runner.engines.mlx import heap
from exo_runner.protocol import jobs
from exo_runner.protocol.errors import RejectedError
from exo_runner.protocol.heartbeat import Progress
from exo_runner.protocol.jobs import Task
from exo_runner.protocol.messages import Finish, ImageRequest, Job, Output, Picture, Prefill
from exo_runner.protocol.trace import JobTrace

from . import image_requests
from .denoiser import Denoiser
from .layer_progress import report_progress
from .layout import Layout
from .model import Model
from .pipeline import Pipeline, follow
from .stage import Stage

_WARM_UP_SIDE = 64


class _Outputs:
    """Each image or preview counts as one token, so the replay says how many were sent."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.position = len(job.replay)
        self.trace = JobTrace() if job.prompt.trace else None

    def next(self, **content: Any) -> Output:  # noqa: ANN401
        output = Output(self.job.request, self.job.attempt, self.position, **content)
        self.position += output.picture is not None
        due = output.picture or output.finish
        return self.trace.attach(output) if self.trace and due else output


class Engine:
    def __init__(
        self,
        model: Model,
        stage: Stage,
        layout: Layout,
        channel: Channel | None,
        progress: Progress,
    ) -> None:
        self.checkpoint: Callable[[], None] = lambda: None
        self._model, self._stage, self._channel, self._progress = model, stage, channel, progress
        self._leads = channel is None or channel.rank == 0
        self._pipeline = Pipeline(stage, layout, channel, lambda: self.checkpoint())
        stage.show_progress(self._tick)
        if self._leads:
            report_progress(model.outer(), self._tick)

    def warm_up(self) -> None:
        """Rank 0 takes every rank through a sync step and a patch step."""
        if not self._leads:
            return
        request = ImageRequest("a circle", _WARM_UP_SIDE, _WARM_UP_SIDE, steps=2, sync_steps=1)
        if self._model.family.edits:
            blank = Image.new("RGB", (request.width, request.height))
            request = replace(request, original=image_requests.encode(request, blank))
        denoiser = Denoiser(self._model, self._pipeline, request)
        list(denoiser.denoise(0))
        denoiser.picture()
        self._pipeline.end()

    def follow(self) -> NoReturn:
        assert self._channel
        follow(self._stage, self._channel)

    def release_memory(self) -> None:
        heap.release()

    def prepare(self, job: Job) -> tuple[Output, Task]:
        request, outputs = image_requests.read(job.prompt, self._model.family), _Outputs(job)
        steps = request.count * image_requests.steps_of(request, self._model.family)
        return outputs.next(prefill=Prefill(0, steps)), Task(job, self._steps(request, outputs))

    def _steps(self, request: ImageRequest, outputs: _Outputs) -> Generator[Output, None, None]:
        mx.reset_peak_memory()
        if outputs.trace:
            outputs.trace.started()
        try:
            self._pipeline.begin(outputs.trace)
            denoiser = Denoiser(self._model, self._pipeline, request)
            self._pipeline.end_span("encode", "prompt")
            previews = image_requests.partial_steps(
                denoiser.config.num_inference_steps, request.partials
            )
            for index in range(outputs.position // (len(previews) + 1), request.count):
                yield from _generate(request, outputs, denoiser, index, previews)
            yield outputs.next(finish=Finish("stop", peak_bytes=mx.get_peak_memory()))
        except RejectedError as error:
            yield outputs.next(finish=jobs.failure(error))
        finally:
            self._pipeline.end()

    def _tick(self) -> None:
        self._progress.advance()
        self.checkpoint()


def _generate(
    request: ImageRequest, outputs: _Outputs, denoiser: Denoiser, index: int, previews: list[int]
) -> Iterator[Output]:
    steps, began = denoiser.config.num_inference_steps, time.monotonic_ns()

    def show(partial: int) -> Output:
        image = denoiser.picture()
        picture = Picture(
            index,
            partial,
            len(previews),
            *image.size,
            image_requests.encode(request, image),
            steps,
            (time.monotonic_ns() - began) // 1000,
            denoiser.text_tokens,
            denoiser.image_tokens,
        )
        return outputs.next(tokens=[index], picture=picture)

    for step in denoiser.denoise(outputs.job.prompt.seed + index):
        yield outputs.next(prefill=Prefill(index * steps + step + 1, request.count * steps))
        shown = outputs.position - index * (len(previews) + 1)
        if step in previews[shown:]:
            yield show(shown + 1)
    yield show(0)
