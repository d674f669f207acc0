"""What one client's requests add up to, and which of them matter."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

COLUMNS = ("time", "host", "user_name", "method", "path", "status", "user_agent", "source_offset")
#: So many failures in a row make the next success worth a look.
MANY_FAILURES = 5
_FAILURES = (400, 401, 402, 403, 422, 429)
_MOSTLY, _MOST_ROWS, _LONGEST_TEXT = 0.7, 100, 500

Request = dict[str, Any]


def summarise(requests: pa.Table) -> dict[str, Any]:
    """Of requests in the order of time."""
    names = [name for name in COLUMNS if name != "source_offset"]
    times, rows = requests["time"], requests.select(names[1:]).to_pylist()
    for row in rows:
        row["path"] = row["path"] and row["path"].partition("?")[0][:_LONGEST_TEXT]
    kinds = Counter((row["host"], row["method"], row["path"], row["status"]) for row in rows)
    agents = Counter((row["user_agent"] or "-")[:_LONGEST_TEXT] for row in rows)
    notable = dict(_served_while_probing(rows)) | dict(_successes_after_failures(rows))
    newest = sorted(notable, key=lambda row: ("after" not in notable[row], -row))[:_MOST_ROWS]
    return {
        "requests": len(rows),
        "first_seen": times[0].as_py() if rows else None,
        "last_seen": times[-1].as_py() if rows else None,
        "user_agents": [
            {"user_agent": agent, "requests": count}
            for agent, count in agents.most_common(_MOST_ROWS)
        ],
        "by_path": [
            dict(zip(("host", "method", "path", "status"), kind, strict=True), requests=count)
            for kind, count in kinds.most_common(_MOST_ROWS)
        ],
        "notable": [
            {"time": times[row].as_py(), **rows[row], "why": notable[row]} for row in newest
        ],
    }


def _successes_after_failures(rows: list[Request]) -> Iterator[tuple[int, str]]:
    """Many a login form answers a wrong password with 200, and the right one with a redirect."""
    failures: Counter[tuple[Any, ...]] = Counter()
    forms: Counter[tuple[Any, ...]] = Counter()
    for number, row in enumerate(rows):
        key, status = (row["host"], row["method"], row["path"]), row["status"] or 0
        if status in _FAILURES:
            failures[key] += 1
        elif 200 <= status < 400:
            if (count := failures.pop(key, 0)) >= MANY_FAILURES:
                yield number, f"succeeded after {count} failures"
            elif row["method"] == "POST" and status == 200:
                forms[key] += 1
            elif status in (302, 303) and (count := forms.pop(key, 0)) >= MANY_FAILURES:
                yield number, f"redirected after {count} tries"


def _served_while_probing(rows: list[Request]) -> Iterator[tuple[int, str]]:
    """What a client found, if most of the paths that it asked for were missing."""
    served = {row["path"]: n for n, row in enumerate(rows) if 200 <= (row["status"] or 0) < 300}
    missing = {row["path"] for row in rows if row["status"] == 404}.difference(served)
    if len(missing) >= max(MANY_FAILURES, _MOSTLY * (len(missing) + len(served))):
        for path, number in served.items():
            if path != "/":
                yield number, f"found, among {len(missing)} missing paths"
