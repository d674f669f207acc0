"""Sends rows to numbered shards, with one task for each."""

import functools

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

_TRIES_A_SHARD = 64


def to_shards(rows: DataFrame, slots: int, shards: int) -> DataFrame:
    """Each row once for each `shard` that has any of the slots from its `first` up to its `end`."""
    first, last = (f"int(({slot}) * {shards} div {slots})" for slot in ("first", "`end` - 1"))
    routed = rows.selectExpr("*", f"explode(sequence({first}, {last})) AS shard")
    keys = ", ".join(map(str, _keys(rows.sparkSession, shards)))
    return routed.repartition(shards, F.expr(f"array({keys})[shard]"))


@functools.lru_cache(64)
def _keys(spark: SparkSession, shards: int) -> list[int]:
    """For each partition, a number that Spark's hash sends there. Shard numbers would collide."""
    numbers = spark.range(_TRIES_A_SHARD * shards, numPartitions=1).selectExpr("int(id) AS key")
    placed: dict[int, int] = dict(numbers.selectExpr(f"pmod(hash(key), {shards})", "key").collect())
    return [placed.get(shard, 0) for shard in range(shards)]
