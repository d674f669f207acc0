"""Detection over log files, with no Kafka and, for files and tables on a local disk, no JVM."""
