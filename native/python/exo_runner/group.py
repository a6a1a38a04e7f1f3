"""The collectives of a tensor split.

Transfers carry no tags and no types. So every rank casts to the one type of the assignment, and
makes each collective wait for the one before: MLX may order independent operations as it likes,
and ranks on different devices build different graphs.
"""

import mlx.core as mx


class Group:
    def __init__(self, group: mx.distributed.Group, transfer: mx.Dtype) -> None:
        self.rank, self.size = group.rank(), group.size()
        self._group = group
        self._transfer = transfer
        self._latest: mx.array | None = None

    def end_pass(self) -> None:
        """Let go of the graph. What is left of it unevaluated must not run with the next."""
        self._latest = None

    def sum(self, part: mx.array, transfer: mx.Dtype | None = None) -> mx.array:
        sent = self._in_turn(part.astype(transfer or self._transfer))
        self._latest = mx.distributed.all_sum(sent, group=self._group)
        return self._latest.astype(part.dtype)

    def gather(self, part: mx.array) -> mx.array:
        """Every rank's part, joined along the last axis."""
        sent = self._in_turn(part.astype(self._transfer)[None])
        self._latest = mx.distributed.all_gather(sent, group=self._group)
        return mx.moveaxis(self._latest, 0, -2).flatten(-2).astype(part.dtype)

    def _in_turn(self, part: mx.array) -> mx.array:
        return part if self._latest is None else mx.depends([part], [self._latest])[0]
