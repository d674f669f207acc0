"""Kafka as a source. `dstream` says how far to read, and `splits` has Spark read it."""
