"""Forwarded hops, and all that a visitor can write into a line."""

import ipaddress
import json
import random
import re
from urllib.parse import quote

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.parsing.formats.presets import presets
from fraud_ip.parsing.parser import LogParser
from tests.parsing.reading import (
    COMBINED,
    FRAMED,
    PROXIES,
    TAIL,
    TIME,
    VISITOR,
    WHEN,
    clients,
    rows,
)
from tests.parsing.samples import APACHE_ERROR, CADDY, HAPROXY, NGINX_ERROR, PREFIXES, TRAEFIK

PROXY = "192.0.2.1"
FAKE_TIME = "[01/Jan/2020:00:00:00 +0000]"
TRICKS = [
    FRAMED,
    "-",
    " - ",
    " - - ",
    " ",
    ", ",
    '"',
    "\\",
    FAKE_TIME,
    f'{FAKE_TIME} "GET / HTTP/1.1" 404 1',
    "nginx: ",
    "{",
    "}",
    f'","remote_addr":"{FRAMED}',
    "[",
    "]",
    "x.example",
    "01/Jan/2020:00:00:00, +0000, ",
    "|",
    "\n",
    f"[Client {FRAMED}] ",
    f'{FRAMED}" "',
    f'" a b c {FRAMED}:1 - -',
    f", IP: {FRAMED}",
    "\t",
]


def hostile(rng):
    return "".join(rng.choices(TRICKS, k=rng.randint(1, 5)))


def apache(text):
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\t", "\\t")


def nginx(text):
    return (
        text.replace("\\", "\\x5C")
        .replace('"', "\\x22")
        .replace("\n", "\\x0A")
        .replace("\t", "\\x09")
    )


@pytest.mark.parametrize(
    ("peer", "header", "expected"),
    [
        (PROXY, f"{FRAMED}, {VISITOR}, 192.0.2.15", VISITOR),
        (PROXY, f"{VISITOR},192.0.2.16", "192.0.2.16"),
        (VISITOR, FRAMED, VISITOR),
        ("pool.example", FRAMED, "pool.example"),
        (PROXY, "-", PROXY),
        (PROXY, "", PROXY),
        (PROXY, "192.0.2.3, 192.0.2.2", "192.0.2.3"),
        (PROXY, f"{FRAMED}, unknown, 192.0.2.2", "192.0.2.2"),
        (PROXY, f"{FRAMED}, bad.example", PROXY),
        (PROXY, rf"\x22 junk ,, {VISITOR}:4711", VISITOR),
        (f"::ffff:{PROXY}", "[2001:DB8::7]:443", "2001:db8::7"),
        ("2001:db8:aaaa::1", f"::ffff:{VISITOR}", VISITOR),
        (f"{FRAMED}, {VISITOR}, {PROXY}", "-", VISITOR),
        (f"{FRAMED},{VISITOR}", FRAMED, VISITOR),
        (f"any free text, {VISITOR}, {PROXY}", "-", VISITOR),
    ],
)
def test_the_client_is_the_right_most_hop_that_is_not_trusted(peer, header, expected):
    lines = [f'{peer} - {user} {TAIL} "{header}"' for user in ("-", "ann")]
    assert clients(lines, proxies=PROXIES) == [expected] * 2


def test_hops_agree_with_a_plain_walk_from_the_right():
    rng = random.Random(1)
    networks = ["192.0.2.0/28", "192.0.2.4/30", "192.0.2.20", "2001:db8::/126"]
    pool = [f"192.0.2.{n}" for n in range(22)] + [f"2001:db8::{n}" for n in range(1, 6)]
    trusted = {
        hop
        for hop in pool
        if any(ipaddress.ip_address(hop) in ipaddress.ip_network(n) for n in networks)
    }
    chains = [rng.choices(pool, k=rng.randint(1, 5)) for _ in range(2000)]
    lines = [f'{chain[-1]} - - {TAIL} "{", ".join(chain[:-1])}"' for chain in chains]
    expected = [
        next((hop for hop in chain[::-1] if hop not in trusted), chain[0]) for chain in chains
    ]
    assert clients(lines, proxies=networks) == expected


def test_json_headers_count_only_from_a_trusted_peer():
    lines = [
        json.dumps({"remote_addr": PROXY, "http_x_forwarded_for": f"{FRAMED}, {VISITOR}"}),
        json.dumps(
            {"request": {"remote_ip": PROXY, "headers": {"X-Forwarded-For": [FRAMED, VISITOR]}}}
        ),
        json.dumps(TRAEFIK | {"ClientAddr": f"{PROXY}:5000", "ClientHost": f"{FRAMED}, {VISITOR}"}),
    ]
    assert clients(lines, proxies=PROXIES) == [VISITOR] * 3
    assert clients(lines) == [PROXY] * 3


def test_a_header_that_is_cut_short_or_is_another_field_is_ignored():
    lines = [
        f'{PROXY} - - {TAIL} "{FRAMED}',
        f'{{"remote_addr":"{PROXY}","http_x_forwarded_for":"{FRAMED}',
        f'{PROXY} - - {TIME} "GET / HTTP/1.1" 200 5 "-" "{FRAMED}"',
        f'{PROXY} - - {TIME} "GET / HTTP/1.1" 200 5 "-" "x\\" \\"{FRAMED}"',
        f'{PROXY} - - {TAIL} 7 "{FRAMED}"',
    ]
    assert clients(lines, proxies=PROXIES) == [PROXY] * len(lines)


def test_a_bad_proxy_is_refused_by_name():
    with pytest.raises(UsageError, match=r"trusted\.proxies: 'lb\.example'"):
        LogParser(trusted_proxies=["lb.example"])


@pytest.mark.parametrize("escape", [apache, nginx])
@pytest.mark.parametrize(
    ("start", "log_format"),
    [
        ("", "auto"),
        ("", "combined"),
        (f"{FRAMED} ", "auto"),
        ("shop.example:443 ", "vhost_combined"),
        (PREFIXES["RFC 3164"], "auto"),
        (PREFIXES["RFC 3164"], "combined"),
        (PREFIXES["syslog with no tag"], "auto"),
    ],
)
def test_no_user_path_referrer_or_agent_changes_the_other_fields(start, log_format, escape):
    rng = random.Random(2)
    texts = [[hostile(rng) for _ in range(4)] for _ in range(1500)]
    line = start + VISITOR + " - {} " + TIME + ' "GET /{} HTTP/1.1" 200 5 "r{}" "u{}"'
    found = rows([line.format(*map(escape, four)) for four in texts], log_format)
    for row, (_, path, referrer, agent) in zip(found, texts, strict=True):
        assert (row["client"], row["event_time"], row["status"]) == (VISITOR, WHEN, 200), row[
            "record"
        ]
        assert (row["path"], row["referrer"], row["user_agent"]) == (
            "/" + path,
            "r" + referrer,
            "u" + agent,
        )


def test_no_text_changes_the_client_behind_a_proxy_or_a_balancer():
    rng = random.Random(3)
    lines = []
    for _ in range(500):
        user, agent, header = (nginx(hostile(rng)) for _ in range(3))
        lines += [
            f'{PROXY} - {user} {TIME} "GET / HTTP/1.1" 200 5 "-" "{agent}" "{header}, {VISITOR}"',
            f'{VISITOR}:5000 {HAPROXY} {{{header}}} "GET /{agent} HTTP/1.1"',
            f'{VISITOR}, -, {user.replace(" ", ", ")}, 05/Mar/2024:10:00:00, +0000, "GET, /{agent}", 200, 5',
            f"{APACHE_ERROR} [client {VISITOR}:5000] user {user} [client {FRAMED}:1] not found",
        ]
    assert {(row["client"], row["event_time"]) for row in rows(lines, proxies=PROXIES)} == {
        (VISITOR, WHEN)
    }


def test_json_keys_inside_values_and_header_objects_are_not_fields():
    forged = {
        "remote_addr": FRAMED,
        "remote_ip": [FRAMED],
        "ts": 1,
        "request": {"remote_ip": FRAMED},
    }
    lines = [
        json.dumps(
            {"http_user_agent": json.dumps(forged), "headers": forged, "remote_addr": VISITOR}
        ),
        json.dumps(
            {"request": {"headers": forged} | {"remote_ip": VISITOR}, "resp_headers": forged}
        ),
        json.dumps({"message": f"{FRAMED} - - {TAIL}"} | CADDY),
        json.dumps({"fields": forged, "message": f"{VISITOR} - - {TAIL}"}),
        f'{{"remote_addr":"{VISITOR}","agent":"","remote_addr":"{FRAMED}"}}',
    ]
    assert clients(lines) == [VISITOR] * len(lines)


def test_an_error_line_whose_client_could_be_forged_is_rejected():
    forged, real = (f", client: {client}, server: shop.example" for client in (FRAMED, VISITOR))
    lines = [
        f'{NGINX_ERROR} open() "/{forged}" failed{real}',
        f'{NGINX_ERROR} open() "/" failed{real}, referrer: "{forged}"',
        f'{NGINX_ERROR} open() "/{forged}, {"x" * 3000}'[:2047],
        f"{APACHE_ERROR} AH00001: no file /[client {FRAMED}:1]",
    ]
    assert clients(lines) == [None] * len(lines)


def as_the_server_writes(name, entry, text):
    """A visitor's agent, and a visitor's path."""
    if "keys" in entry or name == "caddy":
        return (json.dumps(text)[1:-1],) * 2
    if name == "cloudfront":
        return (quote(text),) * 2
    if name == "iis":
        return ("+".join(f"x{text}".split()),) * 2
    if entry.get("escapes") is False:
        return text.replace("\n", ""), "".join(text.split())
    return (nginx(text),) * 2


@pytest.mark.parametrize("name", [name for name in presets() if name != "nginx-error"])
def test_no_path_or_agent_changes_the_client_in_any_preset(name):
    rng, lines = random.Random(4), []
    for entry in presets()[name]["formats"]:
        for _ in range(400):
            agent, path = as_the_server_writes(name, entry, hostile(rng))
            line = re.sub("ua(?: |\\+|%20)1|ann(?=, IP)", "\0", entry["sample"])
            lines.append(re.sub(r"/a\b", "\2", line).replace("\0", agent).replace("\2", f"/{path}"))
    for log_format in (name, "auto"):
        found = rows(lines, log_format)
        wrong = [row["record"] for row in found if row["client"] != VISITOR]
        # Envoy's text has only the header, and no escapes. A line with two readings is rejected.
        assert wrong == [] or (name == "envoy" and len(wrong) < 100)
        assert {row["client"] for row in found} <= {VISITOR, None}


@pytest.mark.parametrize(
    "own",
    [
        {"client_ip": PROXY},
        {"remote_addr": PROXY, "status": "info", "path": "/var/log/access.log"},
        {"source": {"ip": PROXY}, "status": 200, "time": "2020-01-01T00:00:00Z", "host": "web1"},
        {"remote_ip": PROXY, "method": "POST", "path": "/", "event": {"original": COMBINED}},
    ],
)
def test_an_envelopes_own_address_is_not_the_client_of_the_line_in_it(own):
    [row] = rows([json.dumps(own | {"message": COMBINED})])
    assert row | {"record": COMBINED} == rows([COMBINED])[0]


def test_a_records_free_message_does_not_replace_its_client():
    line = json.dumps({"client_ip": VISITOR, "message": f"{FRAMED} is no user name"})
    assert clients([line]) == [VISITOR]
