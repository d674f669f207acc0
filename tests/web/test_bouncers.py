"""Debian's bouncers, unchanged, and nginx with TLS in front."""

import contextlib
import shlex
import ssl
import subprocess
from datetime import datetime, timedelta, timezone

import yaml
from servers.server import free_port

from tests.enforce.export.test_export_formats import isolated
from tests.support.pipeline import Spawned
from tests.support.product import FRAUD_IP, ROOT, flags, wait_until
from tests.support.scans import tool
from tests.support.served import BOUNCER_TOKEN, TOKEN, TOKENS, Visitor, served
from tests.support.shop import ATTACKER, LISTED

BRIEF = "203.0.113.9"
SIGNED = {"headers": {"X-Api-Key": TOKEN}}


def configured(folder, url, **keys):
    folder.mkdir(exist_ok=True)
    keys |= {"api_url": f"{url}/", "api_key": BOUNCER_TOKEN, "update_frequency": "200ms"}
    keys |= {"daemonize": False, "log_mode": "stdout", "prometheus": {"enabled": False}}
    (folder / "bouncer.yaml").write_text(yaml.safe_dump(keys))
    return str(folder / "bouncer.yaml")


@contextlib.contextmanager
def custom_bouncer(folder, url):
    """It gives a function that waits until the bouncer holds just the given clients."""
    script, held = folder / "script", folder / "held"
    config = configured(folder, url, bin_path=str(script), cache_retention_duration="200ms")
    held.mkdir()
    script.write_text(
        f'#!/bin/sh\ncd {held}\nif [ $1 = add ]; then touch "$2"; else rm -f "$2"; fi'
    )
    script.chmod(0o755)
    bouncer = Spawned([tool("crowdsec-custom-bouncer"), "-c", config], folder / "log", {})
    try:
        yield lambda *clients: bouncer.wait(lambda: {e.name for e in held.iterdir()} == {*clients})
    finally:
        bouncer.kill()


def test_bouncers_follow_offences_expiry_pardons_and_restarts(shop, tmp_path):
    with contextlib.ExitStack() as stack:
        with served(shop.start(), TOKENS, **SIGNED) as web:
            both = [stack.enter_context(custom_bouncer(tmp_path / n, web.url)) for n in "ab"]
            shop.attack(BRIEF, when=datetime.now(timezone.utc) - timedelta(hours=4, seconds=-10))
            shop.attack(), shop.visit(LISTED)
            [holds(ATTACKER, BRIEF, LISTED) for holds in both]
            [holds(ATTACKER, LISTED) for holds in both]
            web.post(f"/api/clients/{ATTACKER}/pardon", json={"reason": "a customer"})
            [holds(LISTED) for holds in both]

        shop.run("pardon", LISTED, "--reason", "while the server is away")
        shop.attack("203.0.113.10")
        with served(shop, TOKENS | {"serve.port": str(web.base_url.port)}):
            late = stack.enter_context(custom_bouncer(tmp_path / "c", web.url))
            [holds("203.0.113.10") for holds in (*both, late)]


def test_the_firewall_bouncer_fills_and_empties_its_set(shop, tmp_path):
    shop.attack(), shop.attack("2001:db8::7")
    shop.run("block", "198.51.100.0/28", "--reason", "r", "--for", "1h")
    config = configured(tmp_path, "http://127.0.0.1:8080", mode="nftables")
    command, keys = shlex.join(FRAUD_IP), shlex.join(flags(shop.options | TOKENS))
    script = f"""
    ip link set lo up
    soon() {{ for _ in $(seq 600); do eval "$1" && return; sleep 0.1; done; exit 1; }}
    {command} serve {keys} 2> serve.log & pids=$!
    trap 'kill $pids' EXIT
    soon 'grep -q "console is at" serve.log'
    {tool("crowdsec-firewall-bouncer")} -c {config} >&2 & pids="$pids $!"
    soon '{tool("nft")} list ruleset | grep {ATTACKER}'
    for address in 198.51.100.9 2001:db8::7; do
        soon '{tool("nft")} list ruleset | grep -q "$address "'
    done
    {command} pardon {ATTACKER} --reason r {keys} >&2
    soon '! {tool("nft")} list ruleset | grep -q {ATTACKER}'
    {tool("nft")} list tables
    """
    held, *tables = isolated(script, tmp_path).splitlines()
    assert f"{ATTACKER} timeout " in held and "table ip crowdsec" in tables


def test_behind_the_documented_nginx_with_tls(shop, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    made = [tool("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(made, check=True, capture_output=True)
    port = free_port()
    server = (ROOT / "docs/console.md").read_text().split("```nginx")[1].partition("```")[0]
    with contextlib.ExitStack() as stack:
        inner = stack.enter_context(served(shop.start(), TOKENS))
        for old, new in {
            "listen 443": f"listen 127.0.0.1:{port}",
            "http://127.0.0.1:8080": inner.url,
            "/etc/ssl/fraud.pem": certificate,
            "/etc/ssl/fraud.key": key,
        }.items():
            assert old in server
            server = server.replace(old, str(new))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (conf := tmp_path / "nginx.conf").write_text(
            f"daemon off; pid pid; events {{}} http {{ access_log off; {folders} {server} }}"
        )
        nginx = [tool("nginx"), "-e", "stderr", "-p", tmp_path, "-c", conf]
        stack.callback(Spawned(nginx, tmp_path / "nginx.log", {}).kill)
        wait_until((tmp_path / "pid").exists, 30, (tmp_path / "nginx.log").read_text)
        trust = ssl.create_default_context(cafile=certificate)
        web = stack.enter_context(Visitor(f"https://127.0.0.1:{port}", verify=trust))
        web.headers["Origin"] = web.url
        assert "Secure" in web.post("/sign-in", data={"token": TOKEN}).headers["set-cookie"]
        form = {"reason": "r", "duration": "1h", "key": web.form_key()}
        web.post(f"/clients/{ATTACKER}/block", data=form)
        assert web.blocked() == [ATTACKER]
