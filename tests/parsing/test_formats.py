import random

import pytest

from tests.parsing.reading import COMBINED, TIME, VISITOR, WHEN, assert_reads, clients, rows
from tests.parsing.samples import APACHE_ERROR, NGINX_ERROR, NGINX_JSON, SAMPLES


@pytest.mark.parametrize("name", SAMPLES)
def test_each_kind_of_line_is_read_with_no_setting(name):
    assert_reads(*SAMPLES[name])


def test_formats_mixed_in_one_batch_are_each_read():
    samples = list(SAMPLES.values()) * 3 + [(None, {"client": None}), ("{", {"client": None})] * 9
    random.Random(1).shuffle(samples)
    for row, (_, expected) in zip(rows([line for line, _ in samples]), samples, strict=True):
        assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ('"-" 408 -', {"method": None, "path": None, "status": 408, "bytes_sent": None}),
        ('"" 400 0 "-" "-"', {"method": None, "status": 400, "bytes_sent": 0, "user_agent": None}),
        (r'"\x16\x03\x01 \xfc" 400 9', {"method": None, "path": None, "status": 400}),
        ('"GET /old" 200 5', {"method": "GET", "path": "/old", "protocol": None}),
        ('"GET /a b c HTTP/1.0" 400 5', {"path": "/a b c", "protocol": "HTTP/1.0"}),
        (r'"GET /\" 404 1 \"x HTTP/1.1" 200 5', {"path": '/" 404 1 "x', "status": 200}),
        (
            r'"GET / HTTP/1.1" 200 5 "\\" "\xc3\xa9\xff\t\\x41\q"',
            {"referrer": "\\", "user_agent": "é\ufffd\t\\x41\\q"},
        ),
        ('"GET / HTTP/1.1" 200 99999999999999999999', {"status": 200, "bytes_sent": None}),
        ('"GET / HTTP/1.1" 200 5000000000', {"bytes_sent": 5_000_000_000}),
        ('"GET / HTTP/1.1" 200 5 0.25 "other"', {"status": 200, "referrer": None}),
        ('"GET /half', {"method": "GET", "path": "/half", "status": None}),
        ('"GET / HTTP/1.1" 20', {"protocol": "HTTP/1.1", "status": None}),
        ('"GET / HTTP/1.1" 200 5 "-" "Mozilla (half', {"user_agent": "Mozilla (half"}),
    ],
)
def test_an_odd_request_keeps_what_is_readable(rest, expected):
    assert_reads(f"{VISITOR} - - {TIME} {rest}", expected | {"client": VISITOR, "event_time": WHEN})


@pytest.mark.parametrize(
    "name",
    [
        "combined",
        "user",
        "comma form",
        "virtual host shop.example:443",
        "RFC 3164",
        "nginx JSON",
        "Fluent Bit",
        "HAProxy",
        "ALB",
    ],
)
def test_a_line_cut_anywhere_after_its_client_keeps_it_and_never_gets_a_wrong_time(name):
    line = SAMPLES[name][0]
    shortest = (
        line.index(VISITOR)
        + len(VISITOR)
        + len(":5000 [05/Mar/2024:10:00:00.000]" if name in ("HAProxy", "ALB") else " - ")
    )
    found = rows(
        [
            line[:length].replace("10:00:00 +0000", "11:00:00 +0100")
            for length in range(shortest, len(line))
        ]
    )
    assert {row["client"] for row in found} == {VISITOR}
    assert {row["event_time"] for row in found} <= {WHEN, None}


def test_a_json_value_full_of_punctuation_does_not_disturb_a_nested_object_beside_it():
    lines = ['{"request": ["a{b:c,d:e"]}', f'{{"request": {{"remote_ip": "{VISITOR}"}}}}'] * 2
    assert clients(lines) == [None, VISITOR] * 2


def test_lines_that_name_no_client_are_rejected():
    lines = [
        "this is not a log line",
        "note - see [1] below",
        COMBINED.replace(VISITOR, "203.0.113.700"),
        COMBINED.replace(VISITOR, "-"),
        f"Mar  5 10:00:01 192.0.2.9 sshd[7]: Failed password from {VISITOR}",
        f"{APACHE_ERROR} AH00163: resuming normal operations",
        f"{NGINX_ERROR} worker exited",
        f"2024-03-05T10:00:00Z shop{VISITOR}:5000 192.0.2.9:80 0.001 0.002 0.000 200 200 34 5",
        f"{APACHE_ERROR.replace('core', 'proxy_http')} [remote 192.0.2.9:80] AH01102: no answer",
        f"2024-03-05 10:00:00: (mod_auth.c.5) decoding base64-string failed x IP: {VISITOR}",
        f"2024-03-05 10:00:00 192.0.2.9 {VISITOR} GET /",
        '{"message": "started", "host": {"ip": "192.0.2.9"}}',
        '{"client": "curl", "status": 200}',
        '{"remote_addr": null}',
        f'["{VISITOR}"]',
        NGINX_JSON[: NGINX_JSON.index(VISITOR) + len(VISITOR)],
    ]
    assert [row["error"] for row in rows(lines)] == ["unreadable line"] * len(lines)
    assert set(clients(lines)) == {None}


@pytest.mark.parametrize(
    ("line", "is_half_read"),
    [
        (COMBINED, False),
        (f'{VISITOR} - - {TIME} "-" 408 -', False),
        (rf'{VISITOR} - - {TIME} "\x16\x03" 400 9', False),
        (f"{VISITOR}:5000 [05/Mar/2024:10:00:00.000] db db/s1 0/0/9 5 -- 1/1/0/0/0 0/0", False),
        (f"{APACHE_ERROR} [client {VISITOR}:5000] AH00128: no file", False),
        (f'{VISITOR} - - {TIME} "GET /half', True),
        (f'{VISITOR} - - {TIME} 200 "GET / HTTP/1.1"', True),
        (f'{VISITOR} - - {TIME} GET / HTTP/1.1 "200" 5', True),
        (f"{VISITOR} 2024-03-05 10:00:00 GET / 200", True),
        (f'{{"remote_addr":"{VISITOR}","target":"/","status":200}}', True),
        (f'{{"remote_addr":"{VISITOR}","uri":"/","answer":200}}', True),
    ],
)
def test_a_path_or_status_that_should_be_there_is_missed(line, is_half_read):
    assert_reads(line, {"client": VISITOR, "is_half_read": is_half_read})
