"""Marks the steps of traced jobs for timing, and distributes the spans among those jobs."""

from exo_runner.protocol.engine import Result
from exo_runner.protocol.messages import Output

from .batch import Batch
from .plugin import Plugin
from .scheduler import Scheduler
from .sequence import Sequence


class Tracing(Plugin):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def on_allocate(self, sequence: Sequence) -> None:
        if sequence.request.trace:
            sequence.request.trace.started()

    def needs_last_tokens(self, sequences: list[Sequence]) -> bool:
        """Steps that overlap could not be told apart."""
        return bool(_traced(sequences))

    def before_step(self, batch: Batch) -> None:
        batch.step.traced = _traced(batch.sequences)

    def on_result(self, batch: Batch, result: Result, outputs: list[Output]) -> None:
        sequences = self._scheduler.running + batch.sequences
        traces = {each.id: each.request.trace for each in sequences if each.request.trace}
        for rank, intervals in enumerate(result.intervals):
            for interval in intervals:
                for trace in filter(None, map(traces.get, interval.sequences)):
                    trace.add(rank, interval)

        last = {output.request: place for place, output in enumerate(outputs)}
        for sequence in batch.sequences if result.samples else []:
            own, place = traces.get(sequence.id), last.get(sequence.job.request)
            if own and place is not None and own.is_due(outputs[place]):
                outputs[place] = own.attach(outputs[place])


def _traced(sequences: list[Sequence]) -> list[int]:
    return [each.id for each in sequences if each.request.trace and each.request.trace.has_capacity]
