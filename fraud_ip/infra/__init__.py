"""The outside world: Spark's JVM, Kafka, file systems, and the runners of tasks."""
