"""The Spark Streaming job: a direct Kafka DStream, committed batch by batch."""
