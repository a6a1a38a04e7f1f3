"""Which rank holds which stage of which pipeline."""

from exo_runner.protocol.messages import Shard

# The index of the negative prompt among an image's prompts.
NEGATIVE = 1


class Layout:
    """One pipeline, or one for each prompt. The negative one runs backwards from the last rank."""

    def __init__(self, shards: list[Shard]) -> None:
        self.ranks = len(shards)
        self.branched = self.ranks > 1 and shards[-1].start_layer == 0
        self.stages = self.ranks // 2 if self.branched else self.ranks
        self._shards = shards

    def ends(self, rank: int) -> bool:
        """Whether a rank holds the last blocks."""
        return self._shards[rank].end_layer == max(shard.end_layer for shard in self._shards)

    def bands(self, rows: int, columns: int) -> list[range]:
        """Splits the image's tokens into bands of whole rows, one for each stage."""
        height = -(-rows // self.stages)
        return [
            range(row * columns, min(row + height, rows) * columns)
            for row in range(0, rows, height)
        ]
