"""`log.format` as a server's own format string."""

import json

import pyarrow as pa
import pytest

from fraud_ip.errors import UsageError
from fraud_ip.parsing import parser
from fraud_ip.parsing.formats import formats_of
from fraud_ip.parsing.formats.presets import presets
from fraud_ip.parsing.formats.template import Template
from fraud_ip.parsing.parser import LogParser
from tests.parsing.reading import (
    COMBINED,
    EVERYTHING,
    FRAMED,
    PROXIES,
    REQUEST,
    TAIL,
    TIME,
    VISITOR,
    WHEN,
    assert_reads,
    clients,
    mutants,
    rows,
)
from tests.parsing.samples import ORIGIN, PREFIXES

APACHE = r"%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-agent}i\""
NGINX = (
    '$remote_addr - $remote_user [$time_local] "$request" ',
    '$status $body_bytes_sent "$http_referer" "${http_user_agent}"',
)
NGINX_JSON = """log_format j escape=json '{"ua": "$http_user_agent", "who": {"ip":"$remote_addr"},' '"at":$msec,"code":$status}';"""


@pytest.mark.parametrize(
    "log_format",
    [
        "combined",
        APACHE,
        f'"{APACHE}"',
        f'LogFormat "{APACHE}" combined',
        f'LogFormat "{APACHE}" combined'.replace("\\", ""),
        APACHE.replace("\\", ""),
        "".join(NGINX),
        "'{}' '{}'".format(*NGINX),
        "main '{}''{}';".format(*NGINX),
        "log_format  main  '{}'\n      '{}';".format(*NGINX),
        'log_format main escape=default "{}{}";'.format(*NGINX),
    ],
)
def test_a_format_is_read_however_it_was_pasted(log_format):
    assert_reads(f"{VISITOR} - ann lee {TAIL}", EVERYTHING, log_format)


@pytest.mark.parametrize(
    ("log_format", "line", "expected"),
    [
        ('"%h" "%r" %t', f'"{VISITOR}" "GET /a HTTP/1.1" {TIME}', ORIGIN | {"path": "/a"}),
        (
            '%t %A %a:%{remote}p %D "%r"',
            f'{TIME} 192.0.2.9 {VISITOR}:5000 17 "GET /a HTTP/1.1"',
            ORIGIN,
        ),
        (
            r"%{sec}t\t%{User-Agent}i\t%a\t%m %U%q %H\t%s %B",
            f"1709632800\ta b\t{VISITOR}\tGET /a?b=1 HTTP/1.1\t200 5",
            ORIGIN | REQUEST | {"user_agent": "a b"},
        ),
        ("%h %{%d.%m.%y %T}t 100%%", f"{VISITOR} 05.03.24 10:00:00 100%", ORIGIN),
        (
            "[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %h",
            f"[05/Mär/2024 11:00:00.250 +0100] {VISITOR}",
            {"event_time": WHEN.replace(microsecond=250000)},
        ),
        ("%{begin:%FT%T%z}t %h", f"2024-03-05T04:30:00-0530 {VISITOR}", ORIGIN),
        ("%{%F}t %h", f"2024-03-05 {VISITOR}", {"client": VISITOR, "event_time": None}),
        (
            "$time_iso8601|$host|$remote_addr|$request_method|$uri$is_args$args|$status",
            f"2024-03-05T10:00:00+00:00|shop.example|{VISITOR}|GET|/a?b=1|200",
            ORIGIN | {"path": "/a?b=1", "status": 200},
        ),
        (
            "$upstream_addr → $remote_addr $status",
            f"192.0.2.8:80, 192.0.2.9:80 → {VISITOR} 502",
            {"client": VISITOR, "status": 502},
        ),
        (
            NGINX_JSON,
            json.dumps({"ua": 'é"', "who": {"ip": VISITOR}, "at": 1709632800.0, "code": 200}),
            ORIGIN | {"user_agent": 'é"', "status": 200},
        ),
        ("%{X-Forwarded-For}i %l %u %t", f"junk, {FRAMED}, {VISITOR} - a - b {TIME}", ORIGIN),
        ("combined", f'{VISITOR} - "" {TAIL}', EVERYTHING | {"user_name": None}),
        (
            "$server_name $http_host $remote_user $remote_addr",
            f"default Shop.Example:8443 ann {VISITOR}",
            {"host": "shop.example", "user_name": "ann"},
        ),
        (
            "#Fields: c-ip date time cs-method cs-uri-stem sc-status cs(User-Agent)",
            f'{VISITOR} 2024-03-05 10:00:00 GET /a 200 "ua 1"',
            ORIGIN | {"path": "/a", "status": 200, "user_agent": "ua 1"},
        ),
        (
            "#fields: Date Time CS-User-Agent C-IP",
            f"2024-03-05\t10:00:00\tua 1+\t{VISITOR}",
            ORIGIN | {"user_agent": "ua 1+"},
        ),
        ("combined", f"{VISITOR} root ann {TAIL}", EVERYTHING),
        ("common", COMBINED, ORIGIN | REQUEST),
        ("combined", f'{VISITOR} - ann {TIME} "GET /half', ORIGIN | {"path": "/half"}),
        ("combined", f'{VISITOR} - ann {TIME} "GET /a?b=1 HTTP/1.1" 200 5', ORIGIN | REQUEST),
        ("combined", f"{VISITOR} - ann [05/Ma", {"client": VISITOR, "event_time": None}),
        ("combined", json.dumps({"log": PREFIXES["CRI"] + COMBINED}), EVERYTHING),
        ("vhost_combined", f"{PREFIXES['RFC 5424']}shop.example:80 {COMBINED}", EVERYTHING),
    ],
)
def test_a_servers_own_format_is_read(log_format, line, expected):
    assert_reads(line, expected, log_format)


@pytest.mark.parametrize(
    "key_map",
    [
        "{client: who.ip, time: @at, path: missing target, status: answer}",
        '{"client": "who.ip", "time": "@at", "path": ["missing", "target"], "status": "answer"}',
        "client=who.ip; event_time=@at; path=missing|target; Status=answer",
    ],
)
def test_a_key_map_is_read_however_it_was_typed(key_map):
    record = {"who": {"ip": VISITOR}, "@at": 1709632800, "target": "/a", "answer": 200}
    line = json.dumps(record | {"remote_addr": FRAMED})
    for each in (line, json.dumps({"message": line}), PREFIXES["RFC 3164"] + line):
        assert_reads(each, ORIGIN | {"path": "/a", "status": 200}, key_map)


def test_each_topic_has_its_own_format_in_one_batch():
    reader = LogParser("%t %h", topic_formats={"api": "{client: who}", "web": "auto"})
    lines = [f'{{"who":"{VISITOR}"}}', COMBINED, f"{TIME} {VISITOR}"]
    topics = pa.array(["api"] * 3 + ["web"] * 3 + ["other"] * 3).dictionary_encode()
    found = reader.read(pa.array(lines * 3), topics)["client"].is_valid().to_pylist()
    assert found == [True, False, False, False, True, False, False, False, True]


def test_a_topics_bad_format_is_refused_by_its_key():
    with pytest.raises(UsageError, match=r"log\.format\.api: no preset is named 'cloudfare'"):
        LogParser(topic_formats={"api": "cloudfare"})


@pytest.mark.parametrize("name", ["combined", "aws-elb", "iis", "nginx-proxy-manager", "istio"])
def test_cutting_a_line_gives_what_its_pattern_gives(name, monkeypatch):
    samples = [each["sample"] for each in presets()[name]["formats"]]
    lines = list(mutants(3, samples, 3000))
    found = rows(lines, name)
    assert sum(row["user_agent"] is not None for row in found) > 500

    monkeypatch.setattr(Template, "_cutters", lambda self: [])
    monkeypatch.setattr(parser, "formats_of", formats_of.__wrapped__)
    assert found == rows(lines, name)


def test_a_line_of_another_format_is_rejected():
    assert clients([COMBINED, f'{{"remote_addr":"{VISITOR}"}}'], "%t %h") == [None, None]


@pytest.mark.parametrize(
    ("log_format", "line"),
    [
        ('$remote_addr "$http_x_real_ip" $status', f'{{}} "{VISITOR}" 200'),
        ('%{X-Forwarded-For}i %h "%r"', f'{FRAMED} 192.0.2.2, {VISITOR} {{}} "GET /"'),
        ("$remote_addr|$http_user_agent|$http_x_forwarded_for", f"{{}}|a|{FRAMED}|b|c, {VISITOR}"),
    ],
)
def test_a_formats_forwarded_header_counts_only_from_a_trusted_peer(log_format, line):
    lines = [line.format(peer) for peer in ("192.0.2.1", "192.0.2.99")]
    assert clients(lines, log_format, PROXIES) == [VISITOR, "192.0.2.99"]


def test_free_text_before_the_client_cannot_frame_another():
    assert clients([f"x {FRAMED} 200 {VISITOR} 200"], "$http_user_agent $remote_addr $status") == [
        VISITOR
    ]
    lines = [f"x|{FRAMED}|y|{VISITOR}|z", f"x|y|{VISITOR}|z|z"]
    assert clients(lines, "$http_user_agent|$remote_addr|$http_referer") == [None, VISITOR]


@pytest.mark.parametrize(
    ("log_format", "cause"),
    [
        ("", "no client address"),
        ("combnied", "no preset is named 'combnied' .try combined"),
        ("$time_local $status", "no client address"),
        ("%ci:%cp [%tr]", "%c is not a LogFormat directive"),
        ("%h %{Referer", "closing brace"),
        ("%h %{%j}t", "time code %j"),
        ("log_format main '$remote_addr - ", "quote is not closed"),
        ("log_format x escape=none '$remote_addr';", "escape=none"),
        ("{time: at}", "the key map has no client"),
        ("{client: ip, user-agent: ua}", "no field 'user-agent'.* user_agent"),
        ("#Fields: date time s-ip", "no client address"),
        ("%h" + " %b" * 300, "more than 200 variables"),
    ],
)
def test_a_bad_format_is_refused_with_its_cause(log_format, cause):
    with pytest.raises(UsageError, match=f"log.format: .*{cause}"):
        LogParser(log_format)
