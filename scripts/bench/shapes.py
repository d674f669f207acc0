"""The same requests as other servers and shippers write them."""

import pyarrow as pa
import pyarrow.compute as pc

from bench.workload import Log, joined
from fraud_ip.sources.files.content.runs import split_lines

PROXY = "10.0.0.1"
_BYTES_AT_ONCE = 2**26
_COMBINED = (
    r'^(?P<client>\S+) - - \[(?P<time>[^]]+)\] "(?P<request>[^"]*)" (?P<status>\d+) (?P<size>\d+)'
    r' "(?P<referrer>[^"]*)" "(?P<agent>[^"]*)"$'
)
_FILEBEAT = (
    '{"@timestamp":"2024-03-05T10:00:01.250Z","@metadata":{"beat":"filebeat","type":"_doc",'
    '"version":"8.12.2"},"log":{"offset":<offset>,"file":{"path":"/var/log/nginx/access.log"}},'
    '"message":"<escaped>","input":{"type":"filestream"},"ecs":{"version":"8.0.0"},'
    '"host":{"name":"web1"},"agent":{"ephemeral_id":"0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f",'
    '"id":"5f4e3d2c-0a1b-0a1b-0a1b-0a1b2c3d4e5f","name":"web1","type":"filebeat",'
    '"version":"8.12.2"}}'
)
SHAPES = {
    "combined": "<line>",
    "proxy": f'{PROXY} - - [<time>] "<request>" <status> <size> "<referrer>" "<agent>" "<client>"',
    "syslog": "Mar  5 10:00:01 web1 nginx: <line>",
    "json": (
        '{"time_local":"<time>","remote_addr":"<client>","remote_user":"","request":"<request>",'
        '"status":<status>,"body_bytes_sent":<size>,"http_referer":"<referrer>",'
        '"http_user_agent":"<agent>"}'
    ),
    "filebeat": _FILEBEAT,
}


def reshaped(log: Log, shape: str) -> Log:
    """A combined-format log again, in one of `SHAPES`."""
    path = log.path.with_suffix(f".{shape}")
    pieces = f"{SHAPES[shape]}\n".replace(">", "<").split("<")
    with log.path.open("rb") as source, path.open("wb") as target:
        while data := source.read(_BYTES_AT_ONCE) + source.readline():
            parts = _parts(split_lines(data).cast(pa.string()), source.tell() - len(data))
            target.write(joined(*(parts.get(piece, piece) for piece in pieces)))
    return Log(path, log.clients)


def _parts(lines: pa.StringArray, offset: int) -> dict[str, pa.StringArray]:
    found = pc.extract_regex(lines, _COMBINED)
    offsets = pc.cumulative_sum(pc.binary_length(lines).cast(pa.int64()), start=offset)
    return {field.name: found.field(field.name) for field in found.type} | {
        "line": lines,
        "escaped": pc.replace_substring(lines, '"', '\\"'),
        "offset": offsets.cast(pa.string()),
    }
