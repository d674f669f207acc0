"""The tables on storage, the commit log that guards them, and their upkeep.

docs/architecture.md has the invariants. Only `catalog` needs Spark.
"""
