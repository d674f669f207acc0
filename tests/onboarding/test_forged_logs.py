"""What nginx writes for a visitor who tries to frame another, under the settings of `init`."""

import base64
import contextlib
import socket
from urllib.parse import quote

import pyarrow as pa
import pytest
from click.testing import CliRunner
from servers.server import free_port

from fraud_ip.cli.onboarding import init
from fraud_ip.onboarding.checks import check_sample
from fraud_ip.onboarding.sample import sample_of_file
from fraud_ip.parsing.formats.presets import presets
from fraud_ip.parsing.parser import LogParser
from fraud_ip.settings import load_settings
from tests.parsing.reading import FRAMED, TIME, VISITOR
from tests.parsing.test_forgery import cri, docker
from tests.support.pipeline import Spawned
from tests.support.product import wait_until
from tests.support.scans import tool

COLUMNS = (
    ' - $remote_user [$time_local] "$request" $status $body_bytes_sent'
    ' "$http_referer" "$http_user_agent"'
)
#: Each format, what `init` makes of it, and whether it can block the attacker. `$peer` is the
#: address that the test connects from, as a public one. `$relayed` is what a proxy would send.
LOGS = {
    "combined": (f"$peer{COLUMNS}", "peer-first, auto", True),
    "main": (f'10.0.0.2{COLUMNS} "$relayed"', "peer-first, auto", True),
    "host": (f"$host $peer{COLUMNS}", "host-first, auto", True),
    "http_host": (f"$http_host $peer{COLUMNS}", "host-first, auto", True),
    "header_then_peer": (f"$http_x_forwarded_for $peer{COLUMNS}", "host-first, auto", True),
    "peer_then_header": (f"$peer $http_x_forwarded_for{COLUMNS}", None, True),
    "header_alone": (f"$http_x_forwarded_for{COLUMNS}", "untrusted", False),
    "agent_first": (f"$http_user_agent $peer $http_referer{COLUMNS}", "untrusted", False),
    "language": (f'10.0.0.2{COLUMNS} "$http_accept_language"', "combined", False),
    "rare_header": (f'10.0.0.2{COLUMNS} "$http_x_note"', "combined", False),
    "error": (None, "nginx-error", False),
}
HEADERS = ("X-Forwarded-For", "X-Note", "Accept-Language", "User-Agent", "Host")
FORGED = f'{FRAMED} - - {TIME} "GET /.env HTTP/1.1" 404 5 "-" "curl/8"'


def ask(port, peer, path, headers):
    sent = {"Host": "shop.example", "User-Agent": "Mozilla/5.0 (X11)", "Connection": "close"}
    text = "".join(f"{name}: {value}\r\n" for name, value in (sent | headers).items())
    with socket.create_connection(("127.0.0.1", port), 30, (f"127.0.0.{peer}", 0)) as connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\n{text}\r\n".encode())
        while connection.recv(65536):
            pass


def as_user(name):
    return {"Authorization": f"Basic {base64.b64encode(name + b':x').decode()}"}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The folder of each format's log of 30 customers, and then of an attacker."""
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    written = "".join(
        f"log_format _{name} '{layout}'; access_log {name}.log _{name};"
        for name, (layout, _, _) in LOGS.items()
        if layout
    )
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid pid; error_log error.log; events {{}} http {{
        {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
        map $remote_addr $peer {{ ~(\\d+)$ 203.0.113.$1; }}
        map $http_x_forwarded_for $relayed {{ "" $peer; default "$http_x_forwarded_for, $peer"; }}
        {written} server {{ listen 127.0.0.1:{port}; root .; }} }}"""
    )
    nginx = [tool("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    with contextlib.ExitStack() as stack:
        stack.callback(Spawned(nginx, folder / "out", {}).kill)
        wait_until((folder / "pid").exists, 30, (folder / "out").read_text)
        for peer in range(100, 130):
            ask(port, peer, f"/{peer}", {"Accept-Language": "en"})
        ask(port, 7, "/.env", {})
        for text in (FRAMED, f"{FRAMED} - -", f"x {FRAMED} - y", f"web1 nginx: {FRAMED} - -"):
            for name in HEADERS:
                ask(port, 7, "/.env", {name: text})
        ask(port, 7, "/" + quote(f"\n{FORGED}\n"), {})
        # nginx writes such a byte as four, so the name ends just after 16 KiB.
        ask(port, 7, "/.env", as_user(b"\xff" * 4092 + f"xx{FRAMED} - -".encode()))
    return folder


def started(log, folder):
    """What `init` says, its settings, and the clients that the log can then block."""
    done = CliRunner().invoke(
        init.command, [str(log), "--dir", str(folder)], catch_exceptions=False
    )
    settings = load_settings(folder / "streaming.properties")
    return done.output, settings, blockable(settings, log)


def blockable(settings, log):
    read = LogParser.of(settings).read(pa.array(log.read_bytes().splitlines()))
    return {row["client"] for row in read.to_pylist() if not row["is_forgeable"]}


@pytest.mark.parametrize("knows_the_attack", [True, False])
@pytest.mark.parametrize("name", LOGS)
def test_nobody_is_framed_and_a_sound_log_blocks(logs, tmp_path, name, knows_the_attack):
    _, log_format, can_block = LOGS[name]
    log = logs / f"{name}.log"
    lines = log.read_bytes().splitlines(keepends=True)
    (tmp_path / "sample.log").write_bytes(b"".join(lines if knows_the_attack else lines[:30]))
    said, settings, _ = started(tmp_path / "sample.log", tmp_path)
    found = blockable(settings, log)
    assert FRAMED not in found and (VISITOR in found) == can_block
    assert settings.get("log.format") == log_format
    assert (f"log.format is now {log_format}" in said) == (not can_block)


@pytest.mark.parametrize("name", [name for name, entry in presets().items() if "auto" not in entry])
def test_other_servers_logs_keep_auto_and_block_if_they_have_the_peer(tmp_path, name):
    (log := tmp_path / "a.log").write_text(f"{presets()[name]['formats'][0]['sample']}\n" * 20)
    said, settings, found = started(log, tmp_path)
    exact = {"ncsa": "host-first, auto", "nginx-error": "nginx-error"}
    assert settings.get("log.format") == exact.get(name)
    assert ("can block nobody" in said) == (not found) == (name in ("envoy", "nginx-error"))


def test_the_error_log_frames_nobody_under_the_settings_for_the_access_log(logs, tmp_path):
    _, settings, _ = started(logs / "combined.log", tmp_path)
    assert FORGED in (logs / "error.log").read_text(errors="replace").splitlines()
    assert FRAMED not in blockable(settings, logs / "error.log")


@pytest.mark.parametrize("wrap", [docker, cri])
def test_a_user_name_that_is_split_frames_nobody(logs, tmp_path, wrap):
    *lines, long = (logs / "combined.log").read_text().splitlines()
    assert long[16384:].startswith(f"{FRAMED} - - [")
    parts = [*map(wrap, lines), wrap(long[:16384], end=""), wrap(long[16384:])]
    (tmp_path / "pod.log").write_text("\n".join(parts))
    said, _, found = started(tmp_path / "pod.log", tmp_path)
    assert FRAMED not in found and VISITOR in found
    assert "lines can block nobody" in said and "join the parts" in said


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("error", "only the access log"), ("language", "set log.format=combined"), ("main", None)],
)
def test_doctor_fails_a_log_that_auto_cannot_trust(logs, name, remedy):
    sample = sample_of_file(load_settings(), logs / f"{name}.log")
    found = [each for each in check_sample(sample) if each[:2] == ("forgery", "FAILED")]
    assert [remedy in each.detail for each in found] == [True] * bool(remedy)
