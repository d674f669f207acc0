"""Lines in, plain Python rows out."""

import random
from datetime import datetime, timezone

import pyarrow as pa

from fraud_ip.parsing.parser import LogParser

VISITOR = "203.0.113.7"
FRAMED = "198.51.100.9"
PROXIES = ("192.0.2.0/28", "2001:db8:aaaa::/48")
TIME = "[05/Mar/2024:10:00:00 +0000]"
WHEN = datetime(2024, 3, 5, 10, tzinfo=timezone.utc)
TAIL = f'{TIME} "GET /a?b=1 HTTP/1.1" 200 5 "http://r.example/" "ua 1"'
COMBINED = f"{VISITOR} - - {TAIL}"
REQUEST = {
    "method": "GET",
    "path": "/a?b=1",
    "protocol": "HTTP/1.1",
    "status": 200,
    "bytes_sent": 5,
}
EVERYTHING = REQUEST | {
    "client": VISITOR,
    "event_time": WHEN,
    "error": None,
    "referrer": "http://r.example/",
    "user_agent": "ua 1",
}


SPLINTERS = [
    b"",
    *(bytes([byte]) for byte in b' "\\{}[]:,-/.09aZ\n\0\xff\xc3'),
    b"\\u",
    b"\\x",
    b"\\ud83d",
    "é".encode(),
]


def mutants(seed, lines, count):
    rng = random.Random(seed)
    for line in rng.choices(lines, k=count):
        line = line.encode()
        for _ in range(rng.randrange(4)):
            place = rng.randrange(len(line) + 1)
            line = (
                line[:place] + rng.choice(SPLINTERS) + line[place + rng.choice([0, 1, 1, 5, 500]) :]
            )
        yield line


def rows(lines, log_format="auto", proxies=()):
    read = LogParser(log_format, proxies).read(
        pa.array([line.encode() if isinstance(line, str) else line for line in lines], pa.binary())
    )
    read.validate(full=True)
    return read.to_pylist()


def assert_reads(line, expected, log_format="auto", proxies=()):
    [row] = rows([line], log_format, proxies)
    assert {name: row[name] for name in expected} == expected


def clients(lines, log_format="auto", proxies=()):
    return [row["client"] for row in rows(lines, log_format, proxies)]
