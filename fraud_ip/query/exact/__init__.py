"""A user's Spark SQL as DuckDB SQL that gives Spark's answer, or else a refusal.

Nothing is passed through. Each clause, operator and function is written out for the types that
Spark would give it, and what has no rule here is refused. Where only some values differ, the SQL
raises an error on those. tests/query/test_exact.py holds every rule to a real Spark's answer.
"""
