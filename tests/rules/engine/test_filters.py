import random
import re
from urllib.parse import unquote_to_bytes

import pyarrow as pa
import pytest

from fraud_ip.rules import targets
from tests.rules.engine.feed import CLIENT, OTHER, Line, events_of, rule


def counts(line, records=None, columns=None, **filters):
    return events_of([rule(**filters)], [line], records, **columns or {}).summary["counted"] == [1]


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("/login", "/login", True),
        ("/login", "/login?next=/a", True),
        ("/login", "http://shop.example:8080/login?a", True),
        ("/login", "/login/", False),
        ("/login", "/logins", False),
        ("/login", "/LOGIN", False),
        ("/login", "/a/login", False),
        ("/login", "/?next=/login", False),
        ("/", "/", True),
        ("/", "/a", False),
        ("/api/*", "/api/", True),
        ("/api/*", "/api/v1/users?id=1", True),
        ("/api/*", "/apis", False),
        ("/*.php", "/blog/wp-login.php?x", True),
        ("/*.php", "/a?file=b.php", False),
        ("/*.php", "/aXphp", False),
        ("*.png", "/a/b.png#top", True),
        ("/a(b)+[c]$~é", "/a(b)+[c]$~é", True),
    ],
)
def test_a_path_matches_whole_and_without_its_query(pattern, path, expected):
    assert counts(Line(0, path=path), path=pattern) == expected


def test_a_request_needs_one_value_of_every_filter():
    filters = {"status": [401, 403], "method": ["POST", "put"], "path": ["/login", "/"]}
    assert counts(Line(0, status=403, method="PUT", path="/"), **filters)
    assert not counts(Line(0, status=200, path="/login?401"), **filters)
    assert not counts(Line(0, method="GET", path="/login?POST"), **filters)
    assert not counts(Line(0, path="/other"), **filters)


@pytest.mark.parametrize(
    "record",
    [
        r'203.0.113.7 - - [05/Mar/2024:00:00:00 +0000] "post /\x6cogin HTTP/1.1" 401 12',
        r'{"remote_addr":"203.0.113.7","method":"POST","uri":"\/login","status":401}',
        r'{"remote_addr":"203.0.113.7","method":"POST","uri":"/\u006cogin","status":"401"}',
    ],
)
def test_a_request_counts_however_the_log_spells_it(record):
    assert counts(Line(0), [record], status=401, method="POST", path="/login")


RECORD = (
    f'shop.example:443 {CLIENT} - ann [05/Mar/2024:00:00:00 +0000] "GET /A//./%42?Q=x+%2F HTTP/1.1"'
    ' 404 512 "https://news.example/1" "Mozilla/5.0 Googlebot/2.1"'
)
GEO = {"country": ["DE"], "asn": [64500], "as_name": ["Example Net"]}


@pytest.mark.parametrize(
    ("key", "passing", "failing"),
    [
        ("status", "4xx", "5XX"),
        ("status", [200, 201, 301, 302, "400-404"], [200, 201, 301, 302, "405-499", "41x"]),
        ("bytes_sent", "0-512", "513-9999"),
        ("protocol", "http/1.*", "HTTP/2.0"),
        ("host", "*.Example", "example"),
        ("user_name", "a*", "-"),
        ("user_agent", "*Googlebot*", "Googlebot"),
        ("user_agent", {"regex": "(?i)googlebot/\\d"}, {"regex": "^Googlebot"}),
        ("referrer", ["-", {"regex": "news"}], "-"),
        ("country", ["de", "FR"], "FR"),
        ("asn", "AS64500", [64501]),
        ("as_name", "Example*", "example*"),
        ("path", "/A//./%42", "/a/b"),
        ("query", "Q=*", "q=*"),
        ("target", "/A*?Q=*", "/A*?R=*"),
        ("not", {"status": 404, "method": "POST"}, [{"status": 404}, {"method": "POST"}]),
        ("any", [{"status": 200}, {"not": {"list": "ours"}}], [{"status": 200}, {"list": "ours"}]),
        ("all", [{"path": "/A*"}, {"path": "*2"}], [{"path": "/A*"}, {"path": "*3"}]),
        ("all", {"normalize": True, "path": "/a/B"}, {"normalize": True, "path": "/a/%62/"}),
        ("all", {"normalize": True, "query": {"regex": "^Q=x /$"}}, {"query": {"regex": "x /"}}),
    ],
)
def test_each_field_can_be_filtered(key, passing, failing):
    assert counts(Line(0), [RECORD], GEO, **{key: passing})
    assert not counts(Line(0), [RECORD], GEO, **{key: failing})


def test_normalize_reaches_the_filters_inside_until_one_turns_it_off():
    inner = {"path": "/a/b"}
    assert counts(Line(0), [RECORD], normalize=True, any=[inner])
    assert not counts(Line(0), [RECORD], normalize=True, any=[inner | {"normalize": False}])


def test_a_list_is_asked_about_the_client():
    assert counts(Line(0, OTHER), list="ours")


def test_an_empty_field_matches_only_a_dash():
    for field in ("query", "referrer", "user_name", "user_agent"):
        line = Line(0, agent="-")
        assert counts(line, **{field: "-"})
        assert not counts(line, **{field: ["*", {"regex": "^"}]})
        assert counts(line, **{"not": {field: "*"}})


def test_a_format_without_user_agents_does_not_say_that_none_was_sent():
    common = Line(0).record.removesuffix(' "-" "curl"')
    assert not counts(Line(0), [common], user_agent="-")


def test_a_pattern_that_would_make_others_backtrack_is_answered():
    line = Line(0, agent="a" * 100_000 + "!")
    assert not counts(line, user_agent=[{"regex": "^(a+)+$"}, "*a*a*a*a*a*a*a*a*a*a*b"])


@pytest.mark.parametrize("field", ["path", "query"])
def test_normalizing_agrees_with_the_standard_library(field):
    rng = random.Random(1)
    parts = ["%", "%2", "%2F", "%2e", "%25", "%C3%89", "%ff", "%0a", "/", ".", "+", "A", "É", "4"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(8))) for _ in range(3000)]

    def plain(text):
        text = text.replace("+", " ") if field == "query" else text
        text = unquote_to_bytes(text).decode(errors="replace").lower()
        return re.sub(r"/(\.?/)+", "/", text) if field == "path" else text

    found = targets.normalized(field, pa.array([None, None, *texts])[1:])
    assert found.to_pylist() == [None, *map(plain, texts)]
