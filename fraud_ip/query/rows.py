"""A result's rows as Python values, the same from both engines."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

import pyarrow as pa


def rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    """Times are naive and in UTC, whatever the machine's zone."""
    for batch in batches:
        yield from zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))
    if pa.types.is_interval(column.type):
        return [_interval(value) for value in column.to_pylist()]
    return list(map(_nested, column)) if pa.types.is_nested(column.type) else column.to_pylist()


def _interval(value: pa.MonthDayNano | None) -> Any:
    if value is None or value.months:
        return value
    return timedelta(days=value.days, microseconds=value.nanoseconds // 1000)


def _nested(value: pa.Scalar) -> Any:
    """A map as a dict and a struct as a Row, as Spark gives them."""
    if not value.is_valid:
        return None
    if pa.types.is_map(value.type):
        return {_nested(pair[0]): _nested(pair[1]) for pair in value.values}
    if pa.types.is_struct(value.type):
        from pyspark.sql import Row

        return Row(**{name: _nested(field) for name, field in value.items()})
    return list(map(_nested, value)) if pa.types.is_list(value.type) else value.as_py()
