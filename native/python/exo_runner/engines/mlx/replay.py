"""Captures the graph of a step once, and then has the CPU kernels replay it in one call.

This is to a CPU what a CUDA graph is to a GPU. It knows nothing of any family: the model's own code
builds the graph, on placeholders.
"""

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import mlx.core as mx

from exo_kernels import native, slow_paths
from exo_runner.protocol.heartbeat import Progress

from .captured_cache import StepCache, Store, set_states, states_of
from .model import Cache, Model

# Builds a step's graph from its inputs, the first of which is [sequence, position, ...].
Build = Callable[[list[mx.array], Cache], list[mx.array]]

# Longer steps are chunks of a prompt. They seldom recur, and their buffers are large.
_LONGEST_KEPT = 16
# Beside the latest program, and while the runner is idle.
_MOST_KEPT_BYTES, _IDLE_BYTES = 32 << 20, 4 << 20


@dataclass(frozen=True)
class Program:
    handle: object
    bytes: int
    stages: int
    # The primitives that have no kernel. MLX runs them within the replay.
    left_to_mlx: set[str]
    # For each layer's keys and values, unless the step does not write them.
    stores: list[Store | None]
    # The outputs begin with the recurrent states that are present.
    states: list[bool]


class Replayer:
    def __init__(self, model: Model, progress: Progress) -> None:
        self.enabled = native.kernels is not None and model.is_lazy
        self.kernel_seconds = 0.0
        self.programs: OrderedDict[Hashable, Program] = OrderedDict()
        self._model = model
        self._progress = progress
        if self.enabled:
            mx.disable_compile()  # A replay fuses by itself, with vector code and no C++ compiler.

    def run(
        self, name: Hashable, build: Build, inputs: list[mx.array], cache: Cache
    ) -> list[mx.array] | None:
        """The outputs of `build`, which `name` stands for. None leaves the step to the caller."""
        self.kernel_seconds = 0.0
        if not self.enabled:
            return None
        sequences, length = inputs[0].shape[:2]
        try:
            step = StepCache(cache, sequences, length)
            arrays = [*inputs, *step.arrays()]
            key = name, step.signature(), *((each.shape, each.dtype) for each in arrays)
            program = self.programs.pop(key, None) or self._capture(
                build, arrays, len(inputs), step
            )
        except Exception as error:  # Model code can refuse placeholders in any way.
            self.disable(f"{type(error).__name__}: {error}")
            return None
        if length <= _LONGEST_KEPT:
            self._evict(_MOST_KEPT_BYTES)
            self.programs[key] = program

        for store, parts in zip(program.stores, step.kv, strict=True):
            if store:
                store.bind(parts, length)
        run = native.required().run
        outputs: list[mx.array]
        outputs, self.kernel_seconds = run(program.handle, arrays, self._progress.advance)
        set_states(step.recurrent, program.states, outputs)
        return list(outputs[sum(program.states) :])

    def release_memory(self) -> None:
        """Keeps what a short request needs to start at once."""
        self._evict(_IDLE_BYTES)

    def disable(self, reason: str) -> None:
        self.enabled = False
        self.programs.clear()
        slow_paths.record(
            "replay", f"each step of this model is built anew, which is slower ({reason})"
        )

    def _capture(
        self, build: Build, arrays: list[mx.array], inputs: int, step: StepCache
    ) -> Program:
        kernels = native.required()
        placeholders = [kernels.placeholder(each.shape, each.dtype) for each in arrays]
        cache, kv, recurrent = step.stand_in(placeholders[inputs:])
        with self._model.deferring() as collectives:
            outputs = build(list(map(copy.copy, placeholders[:inputs])), cache)
        states = states_of(recurrent)
        outputs = [*(state for state in states if state is not None), *outputs]
        effects = [*(effect for each in kv for effect in each.effects), *collectives]
        tokens = arrays[0].shape[0] * step.length
        handle, size, stages, left_to_mlx = kernels.compile(placeholders, outputs, effects, tokens)
        return Program(
            handle,
            size,
            stages,
            left_to_mlx,
            stores=[each.store for each in kv],
            states=[state is not None for state in states],
        )

    def _evict(self, most_bytes: int) -> None:
        programs = self.programs
        while sum(each.bytes for each in programs.values()) > most_bytes:
            programs.popitem(last=False)
