"""Which LoRA adapters the ranks hold. Rank 0 sends an adapter's weights with its first step."""

from exo_runner.protocol.ranks import Adapter

from .batch import Batch
from .plugin import Plugin
from .scheduler import Scheduler

# Beside those of the running sequences, and only while memory has room for them.
_MAX_IDLE = 4


class Adapters(Plugin):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        # The least recently used first. None at first, when ranks may hold an earlier generation's.
        self._held: dict[str, Adapter] | None = None

    def before_step(self, batch: Batch) -> None:
        if not batch.sequences:
            return
        own = batch.sequences[0].request.adapter
        if not own and self._held == {}:
            return  # As in nearly every step.
        before, held = self._held, dict(self._held or {})
        if own:
            batch.step.adapter = own.digest
            held[own.digest] = held.pop(own.digest, own)
        self._held = self._without_excess(held)
        if before is None or before.keys() != held.keys():
            known = before or {}
            batch.step.adapters = [Adapter(key) if key in known else held[key] for key in held]

    def _without_excess(self, held: dict[str, Adapter]) -> dict[str, Adapter]:
        cache, running = self._scheduler.cache, self._scheduler.running
        needed, used = cache.cost(running), {each.adapter for each in running}
        idle = [digest for digest in held if digest not in used]
        while True:
            cache.idle_adapter_bytes = sum(held[digest].bytes for digest in idle)
            fits = cache.memory.holds(
                needed.plus(cache.memory.everywhere(cache.idle_adapter_bytes))
            )
            if not idle or (fits and len(idle) <= _MAX_IDLE):
                return held
            del held[idle.pop(0)]
