"""The collectives of a tensor split.

Transfers carry no tags and no types. So every rank casts to the one type of the assignment, and
makes each collective wait for the one before: MLX may order independent operations as it likes,
and ranks on different devices build different graphs.
"""

import functools
from collections.abc import Callable

import mlx.core as mx

Collective = Callable[[mx.array], mx.array]

# A direct sum sends every rank's whole part to every other. Beyond this, MLX's is the quicker.
_DIRECT_BYTES = 256 << 10


class Group:
    def __init__(
        self,
        group: mx.distributed.Group,
        transfer: mx.Dtype,
        most_bytes: int = 0,
        direct_sum: Collective | None = None,
    ) -> None:
        """With `most_bytes`, larger arrays travel in pieces. All ranks must agree on the options.

        `direct_sum` cannot report a broken connection, but then the head's `gather` does.
        """
        self.rank, self.size = group.rank(), group.size()
        self._all_sum = functools.partial(mx.distributed.all_sum, group=group)
        self._all_gather = functools.partial(mx.distributed.all_gather, group=group)
        self._direct_sum = direct_sum
        self._transfer = transfer
        self._most_bytes = most_bytes
        self._latest: mx.array | None = None

    def end_pass(self) -> None:
        """Let go of the graph. What is left of it unevaluated must not run with the next."""
        self._latest = None

    def sum(self, part: mx.array, transfer: mx.Dtype | None = None) -> mx.array:
        sent = part.astype(transfer or self._transfer)
        if self._direct_sum and sent.nbytes * (self.size - 1) <= _DIRECT_BYTES:
            return self._in_turn(self._direct_sum, sent).astype(part.dtype)
        return self._run(self._all_sum, sent, part.shape).astype(part.dtype)

    def gather(self, part: mx.array) -> mx.array:
        """Every rank's part, joined along the last axis."""
        sent = part.astype(self._transfer)[None]
        parts = self._run(self._all_gather, sent, (self.size, *part.shape))
        return mx.moveaxis(parts, 0, -2).flatten(-2).astype(part.dtype)

    def _run(self, collective: Collective, sent: mx.array, shape: tuple[int, ...]) -> mx.array:
        if 0 < self._most_bytes < sent.nbytes:
            step = self._most_bytes // sent.itemsize
            pieces = mx.split(sent.reshape(1, -1), list(range(step, sent.size, step)), axis=1)
            return mx.concatenate([self._in_turn(collective, p) for p in pieces], 1).reshape(shape)
        return self._in_turn(collective, sent)

    def _in_turn(self, collective: Collective, sent: mx.array) -> mx.array:
        if self._latest is not None:
            sent = mx.depends([sent], [self._latest])[0]
        self._latest = collective(sent)
        return self._latest
