"""The collectives of a tensor split.

Transfers carry no tags and no types. So every rank casts to the one type of the assignment, and
makes each collective wait for the one before: MLX may order independent operations as it likes,
and ranks on different devices build different graphs.
"""

from collections.abc import Callable

import mlx.core as mx


class Group:
    def __init__(
        self, group: mx.distributed.Group, transfer: mx.Dtype, most_bytes: int = 0
    ) -> None:
        """With `most_bytes`, which all ranks must agree on, larger arrays travel in pieces."""
        self.rank, self.size = group.rank(), group.size()
        self._group = group
        self._transfer = transfer
        self._most_bytes = most_bytes
        self._latest: mx.array | None = None

    def end_pass(self) -> None:
        """Let go of the graph. What is left of it unevaluated must not run with the next."""
        self._latest = None

    def sum(self, part: mx.array, transfer: mx.Dtype | None = None) -> mx.array:
        sent = part.astype(transfer or self._transfer)
        return self._run(mx.distributed.all_sum, sent, part.shape).astype(part.dtype)

    def gather(self, part: mx.array) -> mx.array:
        """Every rank's part, joined along the last axis."""
        sent = part.astype(self._transfer)[None]
        parts = self._run(mx.distributed.all_gather, sent, (self.size, *part.shape))
        return mx.moveaxis(parts, 0, -2).flatten(-2).astype(part.dtype)

    def _run(
        self, collective: Callable[..., mx.array], sent: mx.array, shape: tuple[int, ...]
    ) -> mx.array:
        if 0 < self._most_bytes < sent.nbytes:
            step = self._most_bytes // sent.itemsize
            pieces = mx.split(sent.reshape(1, -1), list(range(step, sent.size, step)), axis=1)
            return mx.concatenate([self._in_turn(collective, p) for p in pieces], 1).reshape(shape)
        return self._in_turn(collective, sent)

    def _in_turn(self, collective: Callable[..., mx.array], sent: mx.array) -> mx.array:
        if self._latest is not None:
            sent = mx.depends([sent], [self._latest])[0]
        self._latest = collective(sent, group=self._group)
        return self._latest
