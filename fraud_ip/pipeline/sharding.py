"""The pieces of events and of the rules' state as splits, one for each shard."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fraud_ip.infra.runners import Partitions, Splits
from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.pieces import Piece

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from fraud_ip.infra.runners.spark import SparkRunner

#: A shard's number, and pieces among which are all of its own.
Shard = tuple[int, Iterable[Piece]]


@dataclass
class Shards(Splits[Shard]):
    """On Spark, pieces are shuffled whole, still compressed."""

    count: int
    #: In this process, by shard; and on Spark, all of them.
    held: Callable[[int], Iterable[Piece]]
    rows: Callable[["SparkRunner"], "DataFrame"]

    doing = "applying the rules"

    def read(self) -> Iterable[Shard]:
        return ((shard, self.held(shard)) for shard in range(self.count))

    def on_spark(self, runner: "SparkRunner") -> Partitions[Shard]:
        from fraud_ip.infra.runners.routing import to_shards  # only now is Spark needed

        routed = to_shards(self.rows(runner), pieces.SLOTS, self.count)
        return Partitions(routed, lambda rows: pieces.by_shard(rows).items(), self.count)
