"""Room in each container for Python and Arrow, which live outside the JVM's heap."""

import math
import os
import re
from collections.abc import Mapping

from fraud_ip.errors import UsageError

_WORKERS_A_GIB = 2
_SIZE = re.compile(r"(\d+)([kmgtp]b?|b)?", re.ASCII | re.IGNORECASE)


def overhead_options(chosen: Mapping[str, str], spark_version: str) -> dict[str, str]:
    """The options that put a floor under the memory overhead, given those that the user chose.

    Spark 3.5 has no `minMemoryOverhead`. There the overhead itself is set, if the user has not
    done so and `memoryOverheadFactor` would give less.
    """
    options = {}
    for role in ("driver", "executor"):
        floor, overhead = f"spark.{role}.minMemoryOverhead", f"spark.{role}.memoryOverhead"
        least = chosen.get(floor) or _needed(chosen, role)
        is_set = overhead in chosen or f"spark.yarn.{role}.memoryOverhead" in chosen
        if not spark_version.startswith("3."):
            options[floor] = least
        elif not is_set and _by_factor(chosen, role) < _mebibytes(floor, least):
            options[overhead] = least
    return options


def _needed(chosen: Mapping[str, str], role: str) -> str:
    """An executor has a Python worker for each of its cores."""
    cores = chosen.get("spark.executor.cores", "1") if role == "executor" else "1"
    if not cores.isdecimal():
        raise UsageError(f"spark.executor.cores={cores}: expected a whole number")
    return f"{math.ceil(int(cores) / _WORKERS_A_GIB)}g"


def _by_factor(chosen: Mapping[str, str], role: str) -> float:
    memory, key = f"spark.{role}.memory", f"spark.{role}.memoryOverheadFactor"
    heap = chosen.get(memory) or os.environ.get(f"SPARK_{role.upper()}_MEMORY") or "1g"
    try:
        factor = float(chosen.get(key, 0.1))
    except ValueError:
        raise UsageError(f"{key}={chosen[key]}: expected a number such as 0.2") from None
    return factor * _mebibytes(memory, heap)


def _mebibytes(key: str, size: str) -> float:
    if not (found := _SIZE.fullmatch(size)):
        raise UsageError(f"{key}={size}: expected a size such as 512m or 2g")
    return int(found[1]) * 1024.0 ** ("bkmgtp".index((found[2] or "m")[0].lower()) - 2)
