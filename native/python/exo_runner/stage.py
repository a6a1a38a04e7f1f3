"""Carries out plans on this rank's layers. Every rank runs the same code here."""

import socket
from contextlib import nullcontext
from typing import Any

import mlx.core as mx

from . import tracing
from .distributed.timeline import Lap, Timeline
from .engines.mlx import heap
from .engines.mlx.caches import Caches
from .engines.mlx.kv_transfer.errands import Count, Errand, Expect
from .engines.mlx.kv_transfer.shipping import Shipping
from .engines.mlx.model import Cache, Whole
from .engines.mlx.vision.steering import steered
from .plan import Plan
from .protocol.heartbeat import Heartbeat
from .protocol.messages import Phase
from .ring import Ring


class Stage:
    def __init__(
        self, model: Whole, ring: Ring | None, heartbeat: Heartbeat, *, padded: bool
    ) -> None:
        self._model = model
        self._ring = ring
        self._heartbeat = heartbeat
        self._caches = Caches(model.new_cache, padded=padded)
        self._shipping = Shipping(model, self._caches, heartbeat, _parcel_socket)
        self.timeline = Timeline()

    def collect(self) -> list[list[Lap]]:
        """On rank 0, what each rank has timed."""
        if self._ring:
            self._ring.pass_on(Plan(self._heartbeat.phase, collect=True))
        return tracing.collect(self.timeline, self._ring)

    def run_errand(self, errand: Errand) -> list[Any]:
        """On rank 0, returns each rank's answer, if the errand wants one."""
        if self._ring:
            self._ring.pass_on(Plan(self._heartbeat.phase, errand=errand))
        answer = self._shipping.do(errand)
        asks = isinstance(errand, Expect | Count)
        return self._ring.survey(lambda: answer) if self._ring and asks else [answer]

    def run(self, plan: Plan) -> mx.array | None:
        """On rank 0, returns logits by sequence and position, if the plan samples."""
        if plan.errand:
            self.run_errand(plan.errand)
            return None
        if self._ring:
            self._ring.pass_on(plan)  # First, so that all ranks build their graphs at once.
        if plan.collect:
            tracing.collect(self.timeline, self._ring)
            return None
        self.timeline.begin(plan.traced, "decode" if plan.samples else "prefill")
        self._heartbeat.phase = plan.phase
        for copies in self._caches.apply(plan.changes):
            mx.eval(copies)
            heap.trim()
            self._heartbeat.advance()
        if plan.phase == Phase.IDLE:
            mx.clear_cache()
            heap.trim()
        if not plan.sequences:
            return None

        tokens, cache = mx.array(plan.tokens), self._caches.select(plan.sequences)
        seeing = plan.overlay or plan.shifts
        with steered(self._model, plan.overlay, plan.shifts) if seeing else nullcontext():
            if self._ring and not self._ring.group:
                logits = self._run_part(self._ring, tokens, cache, plan.samples)
            else:
                logits = self._run_whole(tokens, cache, plan.samples)
                self.timeline.lap("layers", "compute")
        self._heartbeat.advance()
        return logits

    def _run_whole(self, tokens: mx.array, cache: Cache, samples: int) -> mx.array | None:
        result = self._model.forward(tokens, cache)
        if not samples:
            fill_by_layer(cache, self._heartbeat)
            return None
        return _evaluated(self._model.head(result, samples), cache)

    def _run_part(
        self, ring: Ring, tokens: mx.array, cache: Cache, samples: int
    ) -> mx.array | None:
        if ring.is_first:
            hidden = self._model.forward(tokens, cache)
        else:
            hidden = self._model.forward(tokens, cache, ring.expect)
            self.timeline.lap("prepare", "compute")
            ring.receive(self.timeline)

        if not samples:
            fill_by_layer(cache, self._heartbeat)
            if ring.is_last:
                self.timeline.lap("layers", "compute")
            else:
                ring.send(hidden, self.timeline)
            return None

        _evaluated(hidden, cache)
        ring.send(hidden[:, -samples:] if ring.is_last else hidden, self.timeline)
        if not ring.is_first:
            return None
        logits = self._model.head(ring.expect(hidden[:, -samples:]), samples)
        ring.receive(self.timeline)
        _evaluated(logits, cache)
        self.timeline.lap("head", "compute")
        return logits


def _parcel_socket() -> socket.socket:
    return socket.socket(fileno=5)


def fill_by_layer(cache: Cache, heartbeat: Heartbeat) -> None:
    """Compute what the caches hold, showing progress on the way. The head is never computed."""
    for layer in cache:
        mx.eval(layer.state)
        heartbeat.advance()


def _evaluated(result: mx.array, cache: Cache) -> mx.array:
    # Some of a cache's state feeds no result, and its graph would grow with every step.
    mx.eval(result, [layer.state for layer in cache])
    return result
