"""The requests to learn from: the first of some logs, or the newest that are stored."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import open_storage
from fraud_ip.onboarding.forms.attempts import COLUMNS
from fraud_ip.onboarding.sample import first_lines
from fraud_ip.parsing.parser import LogParser
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period
from fraud_ip.tables.reader import committed

MOST_REQUESTS = 500_000
_MOST_BYTES, _AT_A_TIME = 256 * 2**20, 50_000


def requests_in_logs(settings: Settings, paths: Sequence[Path]) -> pa.Table:
    parser, parts = LogParser.of(settings), []
    for path in paths:
        lines, contexts, _ = first_lines(parser, path, MOST_REQUESTS // len(paths), _MOST_BYTES)
        for start in range(0, len(lines), _AT_A_TIME):
            rows = slice(start, start + _AT_A_TIME)
            read = parser.read(lines[rows], contexts[rows])
            is_request = pc.and_not(read["client"].is_valid(), read["is_event"])
            parts.append(read.filter(is_request).select(COLUMNS))
    if not sum(map(len, parts)):
        raise UsageError(f"no request could be read in {paths[0]}; run `fraud-ip doctor` on it")
    return pa.Table.from_batches(parts)


def stored_requests(settings: Settings, period: Period) -> pa.Table:
    storage = open_storage(settings.output_path, settings.spark)
    parts, count = [], 0
    for part in committed(storage, layout.REQUESTS, period, COLUMNS).newest_first():
        parts.append(part.filter(period.holds(part["event_time"]))[: MOST_REQUESTS - count])
        if (count := count + len(parts[-1])) == MOST_REQUESTS:
            break
    if not count:
        raise UsageError(f"{storage.url()} has no requests in this period; name a log instead")
    return pa.concat_tables(parts)
