"""Rank 0's loop: it takes jobs one at a time, and reports their progress and their pictures."""

import base64
import time
from dataclasses import dataclass, replace

import mlx.core as mx
from PIL import Image

from exo_runner.protocol import jobs
from exo_runner.protocol.heartbeat import Heartbeat
from exo_runner.protocol.messages import (
    Cancel,
    Finish,
    Job,
    Load,
    Order,
    Output,
    Phase,
    Picture,
    Prefill,
    RejectedError,
)
from exo_runner.protocol.node import Node
from exo_runner.tracing import JobTrace

from . import drawing as drawings
from .canvas import Canvas
from .circuit import Circuit
from .drawing import Drawing, partial_steps
from .layout import Layout
from .model import Model
from .pacing import pace
from .pipeline import Pipeline
from .stage import Stage

# Each may hold an original of 20 MiB.
_MOST_WAITING = 32
_WARM_UP_SIDE = 64


class _CancelledError(Exception):
    """Unwinds the job that runs, from wherever it has got to."""


@dataclass
class _Task:
    job: Job
    drawing: Drawing
    trace: JobTrace | None
    # Every picture, partial or not, counts as a token, so a replay says how many the client has.
    position: int


class Leader:
    def __init__(
        self,
        node: Node,
        heartbeat: Heartbeat,
        model: Model,
        stage: Stage,
        layout: Layout,
        circuit: Circuit,
    ) -> None:
        self._node, self._heartbeat, self._model = node, heartbeat, model
        self._pipeline = Pipeline(stage, layout, circuit, self._look)
        self._waiting: list[_Task] = []
        self._running: _Task | None = None
        stage.show_progress(self._tick)
        pace(model.outer(), self._tick)

    def warm_up(self) -> None:
        """Takes every rank through a sync step and a patch step."""
        drawing = Drawing("a circle", _WARM_UP_SIDE, _WARM_UP_SIDE, steps=2, sync_steps=1)
        if self._model.family.edits:
            blank = drawing.encode(Image.new("RGB", (drawing.width, drawing.height)))
            drawing = replace(drawing, original=base64.b64encode(blank).decode())
        canvas = Canvas(self._model, self._pipeline, drawing)
        canvas.paint(0, lambda _: None)
        canvas.picture()
        self._pipeline.end()

    def serve_next(self) -> None:
        while not self._waiting:
            self._heartbeat.phase = Phase.IDLE
            self._report_load()
            self._obey(self._node.next_order())
        # No step here is as regular as a token, so the watchdog is to judge as it does a prefill.
        self._heartbeat.phase = Phase.PREFILLING
        task = self._running = self._waiting.pop(0)
        self._report_load()
        mx.reset_peak_memory()
        try:
            self._draw(task)
            self._report(task, finish=Finish("stop", peak_bytes=mx.get_peak_memory()))
        except RejectedError as error:
            self._report(task, finish=jobs.failure(error))
        except _CancelledError:
            pass
        self._running = None
        self._pipeline.end()

    def _draw(self, task: _Task) -> None:
        if task.trace:
            task.trace.opened()
        self._pipeline.begin(task.trace)
        canvas = Canvas(self._model, self._pipeline, task.drawing)
        self._pipeline.lap("encode", "prompt")
        previews = partial_steps(canvas.config.num_inference_steps, task.drawing.partials)
        for index in range(task.position // (len(previews) + 1), task.drawing.count):
            self._draw_one(task, canvas, index, previews)

    def _draw_one(self, task: _Task, canvas: Canvas, index: int, previews: list[int]) -> None:
        steps, began = canvas.config.num_inference_steps, time.monotonic_ns()

        def show(partial: int) -> None:
            image = canvas.picture()
            picture = Picture(
                index,
                partial,
                len(previews),
                *image.size,
                task.drawing.encode(image),
                steps,
                (time.monotonic_ns() - began) // 1000,
                canvas.text_tokens,
                canvas.image_tokens,
            )
            self._report(task, picture=picture)

        def after_step(step: int) -> None:
            done = Prefill(index * steps + step + 1, task.drawing.count * steps)
            self._report(task, progress=done)
            shown = task.position - index * (len(previews) + 1)
            if step in previews[shown:]:
                show(shown + 1)

        canvas.paint(task.job.prompt.seed + index, after_step)
        show(0)

    def _report(
        self,
        task: _Task,
        *,
        progress: Prefill | None = None,
        picture: Picture | None = None,
        finish: Finish | None = None,
    ) -> None:
        output = Output(
            task.job.request,
            task.job.attempt,
            task.position,
            tokens=[picture.index] if picture else None,
            prefill=progress,
            picture=picture,
            finish=finish,
        )
        if task.trace and (picture or finish):
            output = task.trace.attach(output)
        task.position += picture is not None
        self._node.report_step([output])

    def _tick(self) -> None:
        self._heartbeat.advance()
        self._look()

    def _look(self) -> None:
        for order in self._node.pending_orders():
            self._obey(order)

    def _obey(self, order: Order) -> None:
        if not isinstance(order, Job | Cancel):
            return  # A budget is for caches that grow, and there is none.
        self._waiting = [task for task in self._waiting if not jobs.supersedes(order, task.job)]
        if isinstance(order, Job) and (finish := self._admit(order)):
            self._node.report_step([jobs.ending(order, finish)])
        self._report_load()
        if self._running and jobs.supersedes(order, self._running.job):
            raise _CancelledError

    def _admit(self, job: Job) -> Finish | None:
        """Queues a job, or returns how it ends at once."""
        if job.prompt.task == "load":
            return Finish("stop")
        if len(self._waiting) >= _MOST_WAITING:
            message = f"{_MOST_WAITING} requests are waiting for this instance"
            return Finish("error", error=message, overloaded=True)
        try:
            drawing = drawings.read(job.prompt, self._model.family)
        except RejectedError as error:
            return jobs.failure(error)
        task = _Task(job, drawing, JobTrace() if job.prompt.trace else None, len(job.replay))
        self._waiting.append(task)
        steps = drawing.count * drawing.steps_for(self._model.family)
        self._report(task, progress=Prefill(0, steps))
        return None

    def _report_load(self) -> None:
        self._node.report_load(Load(int(self._running is not None), len(self._waiting)))
