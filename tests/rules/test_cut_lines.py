"""A shipper may cut a line anywhere, as rsyslog does at 8 KiB. What is left is no script's."""

import json

import pytest

from tests.support.product import rows
from tests.support.scans import Scan

START = '[05/Mar/2024:10:15:00 +0000] "GET /admin HTTP/1.1" 404 5 "-" "'
CHROME = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0 Safari/537.36"
TIMED = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
    ' "$http_referer" "$http_user_agent" $request_time'
)


@pytest.mark.parametrize(
    ("log_format", "wrap"),
    [("auto", str), ("combined", str), (TIMED, str), ("auto", lambda x: json.dumps({"log": x}))],
)
def test_a_cut_user_agent_blocks_nobody(tmp_path, log_format, wrap):
    lines = [f"198.51.100.{n} - - {START}{CHROME[:n]}" for n in range(len(CHROME))]
    lines.append(f'203.0.113.7 - - {START}curl/8"' + " 0.1" * (log_format == TIMED))
    scan = Scan(tmp_path, list(map(wrap, lines)), "packs: [web]", {"log.format": log_format})
    blocked = [row["client"] for row in rows(scan.output, "offenders") if row["action"] == "block"]
    assert blocked == ["203.0.113.7"]
    assert CHROME[:-1] in [row["user_agent"] for row in rows(scan.output, "requests")]
