"""The product's Python Kafka clients, all driven by the same Java-style `kafka.*` keys."""
