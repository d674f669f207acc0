"""Java, pinned jars and the Spark session."""
