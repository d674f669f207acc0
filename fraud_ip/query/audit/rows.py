"""The checks of the rows. The tallies show which sources are in doubt, and SQL names the rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice

from fraud_ip.query.audit.engine import AuditEngine, Views
from fraud_ip.query.audit.files import Inventory, TableFile
from fraud_ip.query.audit.tallies import (
    FLAGGED,
    LOGGED,
    READABLE,
    SOURCE,
    Derivation,
    Origin,
    Tallies,
)
from fraud_ip.sources.kafka.positions import CUT_OFF
from fraud_ip.tables.hql import quote
from fraud_ip.tables.layout import EVENTS, FRAUD, RAW, REQUESTS, TABLES
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.period import ALL_TIME

_MOST_NAMED = 20


def check(
    engine: AuditEngine, inventory: Inventory, tallies: Mapping[str, Tallies]
) -> Iterator[str]:
    state = inventory.commit.state
    for table in TABLES:
        yield from _check_files(inventory.files_to_read(table), tallies[table])
    for table in (RAW, FRAUD, REQUESTS, EVENTS):
        yield from _check_duplicates(engine, state, table, tallies[table])
    yield from islice(_check_positions(engine, state, tallies[RAW]), _MOST_NAMED)
    if RAW not in state.expired and inventory.period == ALL_TIME:  # or else lines lie elsewhere
        yield from islice(_check_lines(engine, state, tallies[RAW]), _MOST_NAMED)
    flagged = ("flagged rows missing from fraudips", "fraudips rows not flagged in iprecords")
    yield from _check_derived(engine, inventory, tallies, FLAGGED, flagged)
    readable = ("rows missing from requests", "requests rows that are not in iprecords")
    yield from _check_derived(engine, inventory, tallies, READABLE, readable)
    logged = ("rows missing from events", "events rows that are not in iprecords")
    yield from _check_derived(engine, inventory, tallies, LOGGED, logged)


def name_rows(
    engine: AuditEngine,
    rows: str,
    sources: Collection[Origin],
    state: State,
    what: str,
    views: Views | None = None,
    **values: str | int | None,
) -> list[str]:
    """A line for each of these sources that has any of the rows of a view or a subquery."""
    spans = engine.query(
        f"SELECT {SOURCE}, count(*), min(source_offset), max(source_offset) FROM {rows}"
        f" GROUP BY {SOURCE} ORDER BY {SOURCE}",
        views or {},
        **values,
    )
    return [
        f"{what}: {count} of {_describe(state, source)} {first} to {last}"
        for source_id, partition, count, first, last in spans
        if (source := Origin(source_id, partition)) in sources
    ][:_MOST_NAMED]


def _describe(state: State, source: Origin) -> str:
    if source.id in state.files:
        return f"{state.files[source.id].name}, lines"
    name = state.topics[source.id].name if source.id in state.topics else source.id
    return f"{name} partition {source.partition}, offsets"


def _holding(tallies: Tallies, sources: Iterable[Origin]) -> set[TableFile]:
    return {tally.file for source in sources for tally in tallies.by_source.get(source, ())}


def _outside_gaps(state: State) -> str:
    """Where the end of a log was cut off, Kafka gives the same offsets to other records."""
    tests = (
        f"NOT (source_id = {quote(gap.source_id)} AND source_partition = {gap.partition}"
        f" AND source_offset >= {gap.start} AND source_offset < {gap.end})"
        for gap in state.gaps
        if gap.reason == CUT_OFF and gap.end
    )
    return " AND ".join(["true", *tests])


def _check_files(files: Iterable[TableFile], tallies: Tallies) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for tally in tallies.of_files:
        counts[tally.file.path] += tally.rows
    for file in files:
        if file.rows is not None and counts[file.path] != file.rows:
            yield f"damaged file: {file.path} gives {counts[file.path]} rows, not {file.rows}"


def _check_duplicates(
    engine: AuditEngine, state: State, table: str, tallies: Tallies
) -> Iterator[str]:
    if sources := tallies.repeating:
        rows = (
            f"(SELECT {SOURCE}, source_offset FROM files WHERE {_outside_gaps(state)}"
            f" GROUP BY {SOURCE}, source_offset HAVING count(*) > 1)"
        )
        views = {"files": (table, _holding(tallies, sources))}
        yield from name_rows(engine, rows, sources, state, f"duplicate rows in {table}", views)


def _committed(state: State, source: Origin) -> range:
    if source.id in state.files and source.partition == 0:
        return range(1, state.files[source.id].lines + 1)
    if (topic := state.topics.get(source.id)) and source.partition in topic.next:
        return range(topic.first[source.partition], topic.next[source.partition])
    return range(0)


def _check_positions(engine: AuditEngine, state: State, raw: Tallies) -> Iterator[str]:
    """No row lies outside what was committed."""
    for source in sorted(raw.by_source, key=str):
        span, tallies = _committed(state, source), raw.by_source[source]
        if files := {t.file for t in tallies if t.first not in span or t.last not in span}:
            rows = (
                f"files WHERE source_id <=> :id AND {_outside_gaps(state)}"
                f" AND coalesce(source_offset, -1) NOT BETWEEN {span.start} AND {span.stop - 1}"
            )
            what, views = "rows that no commit covers", {"files": (RAW, files)}
            yield from name_rows(engine, rows, [source], state, what, views, id=source.id)


def _check_lines(engine: AuditEngine, state: State, raw: Tallies) -> Iterator[str]:
    """Kafka's offsets may skip, by compaction and transactions. A file's, only if borrowed."""
    for source in sorted(Origin(source_id, 0) for source_id in state.files):
        span, tallies = _committed(state, source), raw.by_source.get(source, ())
        inside = sum(t.rows for t in tallies if t.first in span and t.last in span)
        borrowed = state.files[source.id].borrowed
        if (
            inside + sum(last - first + 1 for first, last in borrowed) == len(span)
            and source not in raw.repeating
        ):
            continue
        excused = "".join(
            f" AND NOT (previous + 1 >= {a} AND line - 1 <= {b})" for a, b in borrowed
        )
        gaps = f"""
            SELECT previous + 1, line - 1 FROM (
              SELECT line, lag(line, 1, 0) OVER (ORDER BY line) AS previous FROM (
                SELECT source_offset AS line FROM files WHERE source_id = :id
                  AND source_partition = 0 AND source_offset < {span.stop}
                UNION ALL SELECT {span.stop}))
            WHERE line > previous + 1{excused} ORDER BY line LIMIT {_MOST_NAMED}"""
        views = {"files": (RAW, _holding(raw, [source]))}
        for first, last in engine.query(gaps, views, id=source.id):
            yield f"gap in iprecords: {_describe(state, source)} {first} to {last}"


def _check_derived(
    engine: AuditEngine,
    inventory: Inventory,
    tallies: Mapping[str, Tallies],
    derivation: Derivation,
    findings: tuple[str, str],
) -> Iterator[str]:
    """In the hours that both tables still keep, neither has a row that the other should have.

    `requests` may lack rows in the uncovered hours. And a rebuild may have found other clients
    than iprecords has, and some in its rejected rows.
    """
    state, table = inventory.commit.state, derivation.table
    after = max(state.expired.get(RAW, 0), state.expired.get(table, 0))
    uncovered = inventory.uncovered if table == REQUESTS else set()

    def is_kept(file: TableFile) -> bool:
        return not after or file.partition.end > after

    def is_covered(file: TableFile) -> bool:
        return is_kept(file) and not (uncovered and file.partition.hour in uncovered)

    raw, derived = tallies[RAW], tallies[table]
    differing = _checksums(raw, table, is_covered) ^ _checksums(derived, table, is_kept)
    # Two equal rows cancel each other in a checksum.
    if not (sources := {*(source for source, _ in differing), *raw.repeating, *derived.repeating}):
        return
    compared = f"SELECT {SOURCE}, source_offset, {derivation.digest} AS digest FROM"
    due, present = f"{compared} raw WHERE {derivation.condition}", f"{compared} derived"
    allowed = f"{compared} raw" if table == REQUESTS else due
    for what, rows, is_read in (
        (findings[0], f"({due} EXCEPT {present})", is_covered),
        (findings[1], f"({present} EXCEPT {allowed})", is_kept),
    ):
        views = {
            "raw": (RAW, set(filter(is_read, _holding(raw, sources)))),
            "derived": (table, set(filter(is_kept, _holding(derived, sources)))),
        }
        yield from name_rows(engine, rows, sources, state, what, views)


def _checksums(
    tallies: Tallies, table: str, is_wanted: Callable[[TableFile], bool]
) -> set[tuple[Origin, int]]:
    checksums: dict[Origin, int] = defaultdict(int)
    for tally in tallies.of_files:
        if is_wanted(tally.file):
            checksums[tally.source] ^= tally.checksums[table]
    return {(source, checksum) for source, checksum in checksums.items() if checksum}
