"""What one client's requests add up to, and which of them matter."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

COLUMNS = (
    "time",
    "client",
    "host",
    "user_name",
    "method",
    "path",
    "status",
    "user_agent",
    "source_offset",
)
#: So many failures make a success worth a look. For an offender, one does.
MANY_FAILURES = 5
_WRONG, _REDIRECTS, _READING = (400, 401, 402, 422), (302, 303), ("GET", "HEAD", "OPTIONS")
_FAILURES = (*_WRONG, 403, 429)
_MOSTLY, _MOST_ROWS, _LONGEST_TEXT = 0.7, 100, 500

Request = dict[str, Any]


def summarise(requests: pa.Table, has_offended: bool) -> dict[str, Any]:
    """Of requests in the order of time."""
    names = [name for name in COLUMNS if name != "source_offset"]
    times, rows = requests["time"], requests.select(names[1:]).to_pylist()
    for row in rows:
        row["path"] = row["path"] and _cut(row["path"].partition("?")[0])
    kinds = Counter((row["host"], row["method"], row["path"], row["status"]) for row in rows)
    agents = Counter(_cut(row["user_agent"] or "-") for row in rows)
    notable = dict(_served_while_probing(rows)) | dict(_successes(rows, has_offended))
    newest = sorted(notable, key=lambda row: (notable[row].startswith("found"), -row))[:_MOST_ROWS]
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
        "notable_total": len(notable),
        "notable": [
            {"time": times[row].as_py(), **rows[row], "why": notable[row]} for row in newest
        ],
    }


def _successes(rows: list[Request], has_offended: bool) -> Iterator[tuple[int, str]]:
    """Those of a method at a path where it also failed."""
    tries: dict[tuple[Any, ...], dict[int, int]] = defaultdict(dict)
    for number, row in enumerate(rows):
        if row["status"] in _FAILURES or 200 <= (row["status"] or 0) < 400:
            tries[row["host"], row["method"], row["path"]][number] = row["status"]
    for (_, method, _), statuses in tries.items():
        if method not in _READING:
            yield from _among_failures(statuses, has_offended, method == "POST")
        yield from _after_failures(statuses, method == "POST")


def _among_failures(
    statuses: dict[int, int], has_offended: bool, may_be_form: bool
) -> Iterator[tuple[int, str]]:
    """A right password may come first, and a network may have several."""
    counts = Counter(statuses.values())
    failed, refused = (sum(counts[status] for status in kind) for kind in (_WRONG, _FAILURES))
    if may_be_form and not failed and any(counts[status] for status in _REDIRECTS):
        failed = refused = counts[200]
        successes = [number for number, status in statuses.items() if status in _REDIRECTS]
    else:
        successes = [number for number, status in statuses.items() if status < 400]
        if not failed:  # then its answers may have turned to 403 because it was blocked
            first = next((n for n, status in statuses.items() if status >= 400), 0)
            successes = [number for number in successes if number > first]
    if (has_offended and failed) or refused >= max(MANY_FAILURES, len(successes)):
        for number in successes:
            yield number, f"succeeded, among {refused} failure{'s' * (refused > 1)}"


def _after_failures(statuses: dict[int, int], may_be_form: bool) -> Iterator[tuple[int, str]]:
    """Many a login form answers a wrong password with 200, and the right one with a redirect."""
    failures = forms = 0
    for number, status in statuses.items():
        if status in _FAILURES:
            failures += 1
            continue
        if failures >= MANY_FAILURES:
            yield number, f"succeeded after {failures} failures"
        elif may_be_form and status == 200:
            forms += 1
        elif status in _REDIRECTS:
            if forms >= MANY_FAILURES:
                yield number, f"redirected after {forms} tries"
            forms = 0
        failures = 0


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _served_while_probing(rows: list[Request]) -> Iterator[tuple[int, str]]:
    """What a client found, if most of the paths that it asked for were missing."""
    served = {row["path"]: n for n, row in enumerate(rows) if 200 <= (row["status"] or 0) < 300}
    missing = {row["path"] for row in rows if row["status"] == 404}.difference(served)
    if len(missing) >= max(MANY_FAILURES, _MOSTLY * (len(missing) + len(served))):
        for path, number in served.items():
            if path != "/":
                yield number, f"found, among {len(missing)} missing paths"
