"""`alerts.notify`, through the real Apprise. A scan sends its last digest as it ends."""

import json
import re
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from fraud_ip.enforce.notifications import notifier
from fraud_ip.enforce.notifications.digest import Finding, digest
from fraud_ip.errors import UsageError
from fraud_ip.settings import redact
from tests.support.scans import line_at
from tests.support.shop import ATTACKER, LISTED, PROXY, RULES, SHOPPER
from tests.support.webhook import webhook

WATCH = f"{RULES}  odd: {{path: '/odd*', count: 1, action: watch}}"
HOSTILE = "/odd<!channel>@here[a](http://evil.example)*b*`c`_d_<img/src=x>&lt;www.evil.example"


@pytest.fixture
def hook(shop):
    with webhook() as server:
        shop.file(WATCH, "rules.yaml")
        shop.options["alerts.notify"] = server.url
        yield server


def test_one_digest_tells_of_each_client_once_until_its_cooldown_ends(shop, hook):
    now = datetime.now(timezone.utc)
    shop.log(
        [line_at(now, ATTACKER, path="/odd", status=401)] * 3
        + [line_at(now, LISTED)] * 2
        + [line_at(now, SHOPPER, path="/odd")]
    )
    (sent,) = hook.received
    assert sent["title"] == "fraud-ip: 1 blocked, 1 watched, 1 on a list"
    assert sent["message"].splitlines()[:3] == [
        f"{ATTACKER} blocked by login: 3 requests with status 401 within 1m (limit 3)",
        f"{SHOPPER} watched by odd: 1 request with path /odd%2A, GET /odd (200)",
        f"{LISTED} on the list bad: {LISTED}",
    ]
    shop.visit(LISTED)
    assert len(hook.received) == 1
    shop.options["alerts.cooldown"] = "1ms"
    shop.visit(LISTED)
    assert [each["title"] for each in hook.received[1:]] == ["fraud-ip: 1 on a list"]


def test_nothing_is_sent_of_old_events_of_spared_clients_or_of_other_kinds(shop, hook):
    shop.attack(when=datetime.now(timezone.utc) - timedelta(minutes=16))
    shop.run("pardon", SHOPPER, "--reason", "x", "--for", "1h")
    shop.attack(SHOPPER)
    shop.file(WATCH.replace(LISTED, f"{LISTED}, {PROXY}"), "rules.yaml")
    shop.visit(PROXY)
    shop.options["alerts.about"] = "block"
    shop.visit(LISTED, path="/odd")
    assert hook.received == []


def test_a_flood_is_one_short_digest(shop, hook, monkeypatch):
    monkeypatch.setattr(notifier, "_MOST_FINDINGS", 100)
    now = datetime.now(timezone.utc)
    shop.log(line_at(now, f"203.0.113.{n}", path="/odd" + "W" * 9000) for n in range(200))
    (sent,) = hook.received
    assert sent["title"] == "fraud-ip: 100 watched, and more"
    assert "and 85 more" in sent["message"] and len(sent["message"]) < 4000


def test_a_failing_url_holds_up_no_other_gets_its_digest_later_and_stays_secret(shop, hook, caplog):
    with webhook() as failing:
        failing.status = 500
        shop.options["alerts.notify"] = f"{failing.url}?a=1,2, {hook.url}"
        shop.attack()
        assert (len(hook.received), failing.received) == (1, [])
        assert "cannot notify URL 1 (json)" in caplog.text and "hunter2" not in caplog.text
        failing.status = 200
        shop.visit(SHOPPER)
        assert failing.received == hook.received
    assert "hunter2" not in redact(f"posting to {hook.url}")
    assert not any(b"hunter2" in file.read_bytes() for file in shop.output.rglob("*.json"))


@pytest.mark.parametrize("url", ["nosuch://hunter2", "hunter2", "https://127.0.0.1/hunter2"])
def test_a_bad_url_is_refused_without_being_shown(shop, url):
    shop.options["alerts.notify"] = url
    with pytest.raises(UsageError, match=r"alerts\.notify") as raised:
        shop.attack()
    assert "hunter2" not in str(raised.value)


def test_log_text_is_no_markup():
    _, body = digest([Finding(ATTACKER, "block", 0, "my_rule", f"{HOSTILE}\x1b\n# big")], False)
    line = body.splitlines()[0]
    assert not set(line) & set("<>@[]*`&\x1b") and "://" not in line and "www." not in line
    assert "my_rule" in line and "_d_" not in line and line.endswith("# big")


@pytest.mark.parametrize(
    "url", ["slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", "workflows://127.0.0.1:1/ab/cd"]
)
def test_slack_and_teams_get_the_digest(shop, monkeypatch, url):
    def send(session, request, **_):
        bodies.append(json.dumps(json.loads(request.body)))
        return SimpleNamespace(status_code=200, content=b"ok", text="ok", headers={})

    bodies = []
    monkeypatch.setattr("requests.Session.send", send)  # nothing leaves this process
    shop.file(WATCH, "rules.yaml")
    shop.options["alerts.notify"] = url
    shop.visit(SHOPPER, path=HOSTILE)
    (body,) = bodies
    assert "watched by odd" in body and "channel" in body
    assert not any(markup in body for markup in ("<!", "@here", "//evil", "<img"))


def teams_text(request):
    (card,) = json.loads(request)["attachments"]
    return "\n".join(block.get("text", "") for block in card["content"]["body"])


#: Each service's URL, the text in its request, and the most UTF-16 units that it takes.
LIMITED = {
    "discord": (f"discord://{'1' * 18}/{'a' * 64}", lambda r: json.loads(r)["content"], 2000),
    "pushover": (f"pover://{'u' * 30}@{'a' * 30}", lambda r: parse_qs(r)["message"][0], 1024),
    "teams": ("workflows://127.0.0.1:1/ab/cd", teams_text, 1000),
    "telegram": ("tgram://123456789:abcdefg_hijklmnop/1", lambda r: json.loads(r)["text"], 4096),
    "sms": (f"twilio://AC{'a' * 32}:{'b' * 32}@15550100000/15550100001", lambda r: parse_qs(r)["Body"][0], 160),
}  # fmt: skip


@pytest.mark.parametrize("path", ["", "a." * 200, "*" * 400, "\U0001f600" * 400], ids=len)
@pytest.mark.parametrize("service", LIMITED)
def test_a_digest_fits_its_service_and_counts_the_rest(shop, monkeypatch, service, path):
    def send(session, request, **_):
        texts.append(read(request.body).replace("\\", ""))
        sizes.append(len(read(request.body).encode("utf-16-le")) // 2)
        return SimpleNamespace(status_code=200, content=b"{}", text="{}", headers={})

    (url, read, limit), texts, sizes = LIMITED[service], [], []
    monkeypatch.setattr("requests.Session.send", send)  # nothing leaves this process
    shop.file(WATCH, "rules.yaml")
    shop.options["alerts.notify"] = url
    now = datetime.now(timezone.utc)
    shop.log(line_at(now, f"203.0.113.{n}", path=f"/odd{path}") for n in range(100, 140))
    (text,) = texts
    named, (more,) = text.count("203.0.113."), re.findall(r"and (\d+) more", text)
    assert sizes[0] <= limit and named >= 1 and named + int(more) == 40


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"body_max_line_count": 2}, ("fraud-ip: 2 blocked", f"{ATTACKER}, {LISTED}")),
        ({"body_maxlen": 40}, ("", "fraud-ip: 2 found")),
        ({"title_maxlen": 10}, ("", "fraud-ip: 2 found")),
    ],
)
def test_the_smallest_services_still_get_the_count(shop, limits, expected):
    shop.options["alerts.notify"] = "json://127.0.0.1:1"
    ((service,),) = notifier.endpoints(shop.settings())
    vars(service).update(limits)
    findings = [Finding(client, "block", 0, "login", "why") for client in (ATTACKER, LISTED)]
    assert digest(findings, False, lambda *draft: notifier.fits(service, *draft)) == expected
