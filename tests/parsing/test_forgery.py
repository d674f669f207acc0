"""Which lines a visitor could have forged, when nothing is known of a log but those lines."""

import json
import random

import pytest

from fraud_ip.addresses.cdn import EDGES
from fraud_ip.parsing.formats.presets import presets
from tests.parsing.reading import COMBINED, FRAMED, PROXIES, TAIL, TIME, VISITOR, clients, rows
from tests.parsing.samples import HAPROXY, NGINX_ERROR, PREFIXES, SAMPLES
from tests.parsing.test_real_client import TRICKS, nginx

FORGED = f"{FRAMED} - - {TAIL}"
ERROR = f'{NGINX_ERROR} open() "/a" failed, client: {VISITOR}, server: _'
PROXY = "192.0.2.1"
OPENINGS = [
    *(prefix.lstrip("\ufeff \t").replace("\ufeff", "") for prefix in PREFIXES.values()),
    "<1>1 - a b c",
    "<1>1 - a b",
    f"{FRAMED}:1 {HAPROXY} ",
    f"{TIME} shop.example {FRAMED} 0.1 ",
    f"[error] [client {FRAMED}] ",
    f"tls 2.0 2024-03-05T10:00:00 net/a b {FRAMED}:1 a 5 2 98 5 ",
    f"{FRAMED}, -, -, 05/Mar/2024:10:00:00, +0000",
    f"{FRAMED} root ann {TIME} ",
    f"{FRAMED} x.example ",
    f"{FRAMED} ",
    f"{FRAMED}:1 ",
]


def blockable(lines, log_format="auto", proxies=()):
    """The client of each line, if that line can block it."""
    found = rows(lines, log_format, proxies)
    return [None if row["is_forgeable"] else row["client"] for row in found]


def test_only_the_samples_that_cannot_be_trusted_are_forgeable():
    samples = {name: line for name, (line, _) in SAMPLES.items()} | {
        f"{name} {number}": each["sample"]
        for name, entry in presets().items()
        for number, each in enumerate(entry["formats"])
    }
    assert {name for name, line in samples.items() if blockable([line]) == [None]} == {
        "virtual host 198.51.100.9",
        "ident like an address",
        "nginx error",
        "nginx-error 0",
        "envoy 0",
        "azure 2",
    }


@pytest.mark.parametrize("wrapper", ["", PREFIXES["RFC 3164"], PREFIXES["CRI"]])
@pytest.mark.parametrize(
    ("start", "log_formats"),
    [
        ("{}, PEER", ["auto", "ncsa", "peer-first, auto", "$proxy_add_x_forwarded_for"]),
        (
            "{} PEER",
            ["auto", "host-first, auto", "$http_host $remote_addr", "$cookie $remote_addr"],
        ),
        ("PEER {}", ["auto", "ncsa", "$remote_addr $http_x_forwarded_for"]),
        ("PEER", ["auto", "peer-first, auto", "$remote_addr"]),
    ],
)
def test_no_unquoted_header_and_user_name_frame_anybody(start, log_formats, wrapper):
    rng, parts = random.Random(1), [*TRICKS, *OPENINGS, *[f"{FRAMED} - -", " "] * 9]
    lines = []
    for _ in range(1500):
        header, user = (nginx("".join(rng.choices(parts, k=rng.randint(1, 3)))) for _ in range(2))
        lines.append(f"{wrapper}{start.replace('PEER', VISITOR).format(header)} - {user} {TAIL}")
    for log_format in log_formats:
        if "$" in log_format:
            log_format += ' - $remote_user [$time_local] "$request"'
        found = blockable(lines, log_format)
        framing = [line for line, client in zip(lines, found, strict=True) if client == FRAMED]
        assert not framing[:3], log_format
        assert VISITOR in found


@pytest.mark.parametrize(
    ("log_format", "line", "expected"),
    [
        ("combined", f"{VISITOR} - x, {FRAMED} - - {TAIL}", VISITOR),
        ("peer-first, auto", f"{VISITOR} - {FRAMED} - - {TAIL}", VISITOR),
        ("host-first, auto", f"192.0.2.99 {COMBINED}", VISITOR),
        ("host-first, auto", f"{VISITOR}:1 {HAPROXY}", VISITOR),
        ("auto", f'{VISITOR} {TIME} "GET / HTTP/1.1" 200 5', VISITOR),
        ("auto", PREFIXES["RFC 3164"] + COMBINED.replace(TIME, "[2024-03-05 10:00:00]"), VISITOR),
        ("untrusted", COMBINED, None),
        ("untrusted", json.dumps({"log": COMBINED}), None),
        ('"%{X-Forwarded-For}i" %t', f'"{FRAMED}" {TIME}', None),
        ('"$http_x_real_ip" $status', f'"{FRAMED}" 200', None),
        ('"$proxy_add_x_forwarded_for" $status', f'"{FRAMED}, {VISITOR}" 200', VISITOR),
        ("#Fields: x-forwarded-for sc-status", f"{FRAMED} 200", None),
        ("{client: http_x_forwarded_for}", f'{{"http_x_forwarded_for":"{FRAMED}"}}', None),
        ("auto", f'{{"downstream_remote_address":"{FRAMED}:0"}}', None),
        ("auto", '{"downstream_remote_address":"[2001:db8::9]:0"}', None),
        ("auto", presets()["istio"]["formats"][0]["sample"].replace(":5000", ":0"), None),
        (
            "auto",
            json.dumps(
                {
                    "downstream_remote_address": f"{FRAMED}:0",
                    "downstream_direct_remote_address": f"{VISITOR}:5000",
                }
            ),
            VISITOR,
        ),
    ],
)
def test_a_line_blocks_only_if_its_format_has_the_peer(log_format, line, expected):
    assert clients([line], log_format) != [None]
    assert blockable([line], log_format) == [expected]


def test_a_field_that_a_proxy_left_without_an_address_is_no_forwarded_header():
    forged, cookie = f'{PROXY} - - {TAIL} "{FRAMED}"', f'{PROXY} - - {TAIL} "id=7"'
    assert blockable([forged, cookie, COMBINED], proxies=PROXIES) == [None, None, VISITOR]
    lines = [f'{PROXY} - - {TAIL} "id=7, {VISITOR}"', f'{COMBINED} "id=7"']
    assert blockable(lines, proxies=PROXIES) == [VISITOR] * 2


def test_a_cloudflare_worker_cannot_name_the_hop_before_it():
    line = f'162.158.1.1 - - {TAIL} "{FRAMED}, 2a06:98c0:3600::103"'
    assert clients([line], proxies=EDGES["Cloudflare"]) == ["2a06:98c0:3600::103"]


def docker(line, stream="stdout", end="\n"):
    return json.dumps({"log": line + end, "stream": stream})


def cri(line, stream="stdout", end="\n"):
    return f"2024-03-05T10:00:01Z {stream} {'F' if end else 'P'} {line}"


@pytest.mark.parametrize("log_format", ["auto", "combined"])
@pytest.mark.parametrize("wrapper", ["", PREFIXES["docker compose"], PREFIXES["syslog file"]])
def test_what_follows_an_error_line_is_in_doubt_as_far_as_that_can_reach(log_format, wrapper):
    spilled = [ERROR, *[""] * 900, FORGED, cri(FORGED), docker(FORGED)]
    lines = [wrapper + line for line in (*[COMBINED] * 30, *spilled, *[COMBINED] * 30)]
    found = blockable(lines, log_format)
    assert FRAMED not in found and found[29] == found[-1] == VISITOR
    assert FRAMED not in blockable(lines[931:] + lines[:931], log_format)


@pytest.mark.parametrize("log_format", ["auto", "combined"])
@pytest.mark.parametrize("wrap", [docker, cri])
def test_a_containers_error_log_casts_no_doubt_on_its_access_log(log_format, wrap):
    lines = [wrap(ERROR, "stderr"), wrap(COMBINED), wrap(cri(FORGED), "stderr"), wrap(COMBINED)]
    assert blockable(lines, log_format) == [None, VISITOR, None, VISITOR]


@pytest.mark.parametrize("log_format", ["auto", "combined"])
@pytest.mark.parametrize("wrap", [docker, cri])
def test_the_rest_of_a_split_line_blocks_nobody(log_format, wrap):
    first = f'{VISITOR} - - {TIME} "GET /'.ljust(16384, "x")
    parts = [wrap(first, end=""), wrap("starting", "stderr"), wrap(FORGED)]
    found = blockable([wrap(COMBINED), *parts, wrap(first), wrap(COMBINED)], log_format)
    assert found[1:] == [VISITOR, None, None, VISITOR, VISITOR]
