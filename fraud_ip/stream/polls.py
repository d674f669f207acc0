"""How many records one poll of Kafka may return.

A poll unpacks its records all at once, and a small compressed fetch can hold gigabytes. But Spark
makes two more requests after each poll, so 500 records at a time cost a quarter of the job's speed.
"""

from pyspark import SparkContext

#: Kafka's default limit, for a reader that has seen nothing yet.
LONGEST_MESSAGE = 2**20
#: The 32 KB of headers that nginx takes by default, with each byte logged as `\xNN`.
LONGEST_LINE = 2**17
_MOST = 20_000


def poll_records(context: SparkContext, longest: int) -> int:
    """As many messages of this length as fill half of a task's share of the heap."""
    return min(max(_heap_per_core(context) // 2 // longest, 1), _MOST)


def _heap_per_core(context: SparkContext) -> int:
    scala = context._jsc.sc()
    if scala.isLocal():
        runtime = context._jvm.Runtime.getRuntime()  # type: ignore[union-attr]
        return runtime.maxMemory() // context.defaultParallelism
    heap = scala.getConf().getSizeAsMb("spark.executor.memory", "1g") * 2**20
    return heap // int(context._conf.get("spark.executor.cores", "1"))
