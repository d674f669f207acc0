"""`doctor`'s checks of the way from a followed log to a refused request."""

import contextlib
import json
import time
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Literal

import httpx
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.enforce.decisions.ledger import Ledger
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import open_storage
from fraud_ip.jobs.status import read_status
from fraud_ip.onboarding.web_servers import CANARY
from fraud_ip.pipeline.detect.blocks import REFUSALS
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import Settings
from fraud_ip.sources.files.content.stream import open_file
from fraud_ip.sources.files.followed import live_logs
from fraud_ip.tables import layout
from fraud_ip.tables.log.feed import CommitFeed
from fraud_ip.tables.period import Period
from fraud_ip.tables.reader import added_by, committed

Outcome = Literal["ok", "note", "FAILED"]
Findings = Iterator[tuple[Outcome, str]]

_LOGGING_SECONDS = 10
#: A server has enforced a block by then.
_LAG = timedelta(seconds=10)
_REMEDY = "include the snippet that `fraud-ip init` wrote, and reload the server"


def gate_asked(settings: Settings) -> int | None:
    """How many requests the gate was asked about. None if it does not answer."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.gate_host, settings.gate_host)
    with contextlib.closing(HTTPConnection(host, settings.gate_port, timeout=5)) as connection:
        try:
            connection.request("GET", "/status")
            return int(json.load(connection.getresponse())["asked"])
        except (OSError, HTTPException, ValueError, KeyError, TypeError):
            return None


def following(settings: Settings) -> Findings:
    for pattern in settings.log_files:
        for path in (paths := live_logs(pattern)):
            open_file(path).close()
            yield "ok", f"{path} can be read"
        if not paths:
            yield "FAILED", f"no log matches {pattern}, or this user cannot see it. Mend log.files"
    if not (settings.log_files or settings.export_file):
        return
    status = read_status(settings, may_ask_kafka=False)
    if not status["alive"]:
        why = f" ({status['error']})" if status["error"] else ""
        yield "note", f"nothing follows the logs now{why}; start `fraud-ip run`"
    elif fault := status["error"] or status["export_warning"]:
        yield "FAILED", f"{fault}. Its log has the details"
    else:
        kept = (
            f", and keeps {Path(settings.export_file).name} current" if settings.export_file else ""
        )
        yield "ok", f"{status['writer']} runs{kept * ('ip run ' in status['writer'])}"


def blocks(settings: Settings) -> Findings:
    """By the answer that each client who is blocked now got last."""
    if not settings.log_files:
        return
    if not (statuses := _answers_to_the_blocked(settings)):
        yield "note", "no blocked client has come back lately, so add --url to try a block"
    elif statuses[-1] in REFUSALS:
        share = f"{sum(status in REFUSALS for status in statuses)} of the {len(statuses)}"
        yield "ok", f"the server enforces: it refused {share} blocked clients that came back"
    else:
        seen = f"the last blocked client that came back got {statuses[-1]}"
        yield "FAILED", f"the server does not enforce: {seen}; {_REMEDY}"


def _answers_to_the_blocked(settings: Settings) -> list[int]:
    """The newest last. Redirects and errors tell nothing, since they may come before any check."""
    storage = open_storage(settings.output_path, settings.spark)
    if not CommitFeed(storage).next_number():
        return []
    with contextlib.closing(open_lookup(settings)) as lookup:
        decider = Ledger(settings).decider(lookup)
        offences = decider.offences.filter(pc.field("action") == "block")
        firsts = offences.group_by("client").aggregate([("event_time", "min")])
        clients = pc.replace_substring(firsts["client"].combine_chunks(), "/64", "")
        firsts = firsts.filter(decider.decide(clients)["blocked"])
    is_telling = pc.field("status").isin([*REFUSALS, 200, 204, 401, 404])
    is_telling &= pc.field("event_time") > pc.field("event_time_min") + pa.scalar(_LAG)
    lately = Period(datetime.now(timezone.utc) - timedelta(hours=1))
    requests = committed(storage, layout.REQUESTS, lately, ("client", "event_time", "status"))
    parts = [part.join(firsts, "client", join_type="inner").filter(is_telling) for part in requests]
    rows = pa.concat_tables(parts).sort_by([("event_time", "descending")]) if parts else None
    if not rows:
        return []
    newest = pc.index_in(rows["client"].unique(), rows["client"].combine_chunks())
    return list(rows["status"].take(newest).to_pylist()[::-1])


def site(settings: Settings, url: str) -> Findings:
    """Ask it as a visitor and as a blocked client, and look for the visit in the tables."""
    storage = open_storage(settings.output_path, settings.spark)
    token = f"fraud-ip-doctor-{uuid.uuid4().hex}"
    feed = CommitFeed(storage)
    number, asked = feed.next_number(), settings.gate_port and gate_asked(settings)
    status = _status(url, token)
    if status in REFUSALS or 300 <= status < 400:
        raise FraudIpError(f"{url} answers anybody with {status}; give the URL of a page")
    if (refusal := _status(url, token, CANARY)) in REFUSALS:
        yield "ok", "the server enforces: it refuses a blocked address, and serves another"
    else:
        yield "FAILED", f"the server does not enforce: a blocked address got {refusal}; {_REMEDY}"
    if isinstance(asked, int) and gate_asked(settings) == asked:
        yield "note", f"{url} does not ask the gate, so challenged clients go free there"
    deadline = (
        time.monotonic() + _LOGGING_SECONDS * read_status(settings, may_ask_kafka=False)["alive"]
    )
    while time.monotonic() < deadline:
        time.sleep(0.2)
        for commit in feed.kept_since(number):
            number, lines = commit.number + 1, added_by(storage, commit, layout.RAW, ["record"])
            if pc.any(pc.match_substring(lines["record"], token)).as_py():
                yield "ok", "that visit went through the log into the tables"
                return
    yield (
        "FAILED",
        "that visit did not reach the tables. See that `fraud-ip run` follows this site's log",
    )


def _status(url: str, token: str, source: str | None = None) -> int:
    """Nothing secret is sent, so any certificate will do."""
    transport = httpx.HTTPTransport(local_address=source, verify=False)
    try:
        with httpx.Client(transport=transport, trust_env=False, timeout=10) as client:
            return client.get(
                url, params={token: ""}, headers={"User-Agent": "fraud-ip doctor"}
            ).status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        how = f" from {source}, as only a server on this machine's IPv4 can be" if source else ""
        raise FraudIpError(f"cannot ask {url}{how}: {error}") from None
