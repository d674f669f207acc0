"""Finding Java and Spark, and fetching the pinned jars."""
