"""The whole chain on real parts: nginx behind a proxy, the producer, Kafka, the job and the export."""

import contextlib
import getpass
import http.client
import shlex
import signal

import pytest
from servers.server import free_port

from tests.support.pipeline import Spawned
from tests.support.product import FRAUD_IP, PRODUCER, ROOT, flags, wait_until
from tests.support.scans import tool
from tests.support.webhook import webhook

PROXY, ATTACKER, SHOPPER = "127.0.0.2", "127.0.0.66", "127.0.0.77"


class Site:
    """One nginx is both the proxy and, with conf/nginx.conf, the shop behind it."""

    def __init__(self, folder):
        self.folder, self.front, self.back = folder, free_port(), free_port()
        (folder / "deny").mkdir()
        (folder / "index.html").write_text("a shop")
        recipe = (ROOT / "conf/nginx.conf").read_text().replace("10.0.0.0/8", PROXY)
        recipe = recipe.replace("/var/lib/fraud-ip-export", str(folder / "deny"))
        temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (folder / "nginx.conf").write_text(
            f"""user {getpass.getuser()}; daemon off; pid nginx.pid; events {{}}
            http {{
              {" ".join(f"{name}_temp_path {name};" for name in temporary)}
              server {{
                listen 127.0.0.1:{self.front}; access_log off;
                location / {{
                  proxy_pass http://127.0.0.1:{self.back}; proxy_bind {PROXY};
                  proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                }}
              }}
              server {{
                listen 127.0.0.1:{self.back}; root {folder}; access_log access.log;
                {recipe}
              }}
            }}"""
        )
        self.nginx = [tool("nginx"), "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]

    def get(self, client, path="/", port=None, **headers):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", port or self.front, 10, (client, 0))
        ) as connection:
            connection.request("GET", path, headers={"User-Agent": "curl/8", **headers})
            return connection.getresponse().status

    def until(self, status, client=ATTACKER):
        def check():
            assert self.get(SHOPPER) == 200
            return self.get(client) == status

        wait_until(check, 240)


@contextlib.contextmanager
def chain(pipeline, site):
    keys, folder = flags(pipeline.keys), site.folder
    export = ["export", "--watch", "--format", "nginx", "--out", folder / "deny/deny.conf"]
    commands = {
        "nginx": site.nginx,
        "producer": [
            *PRODUCER,
            "--follow",
            "--state-dir",
            folder,
            "--ship",
            folder / "access.log",
            *keys,
        ],
        "export": [*FRAUD_IP, *export, "--run", shlex.join([*site.nginx, "-s", "reload"]), *keys],
    }
    with contextlib.ExitStack() as stack:
        parts = {}
        for name, command in commands.items():
            parts[name] = Spawned(command, folder / f"{name}.out", {})
            stack.callback(parts[name].kill)
            parts[name].wait((folder / "nginx.pid").exists)
        parts["job"] = stack.enter_context(pipeline.spawned())
        yield parts


@pytest.mark.release
def test_an_attacker_gets_403_until_it_is_pardoned_and_a_shopper_never(pipeline, tmp_path):
    site = Site(tmp_path)
    pipeline.rules(
        packs=["web"], thresholds={"missing": {"count": 3, "within": "1m", "status": 404}}
    )
    with webhook() as dead, webhook() as chat:
        dead.answers.clear()
        pipeline.keys |= {"batch.interval": "1s", "trusted.proxies": PROXY, "protect": "none"}
        pipeline.keys["alerts.notify"] = f"{dead.url}?rto=600, {chat.url}"
        with chain(pipeline, site) as parts:
            assert {site.get(PROXY, "/health", site.back) for _ in range(5)} == {404}
            assert site.get(ATTACKER, "/.env", **{"X-Forwarded-For": SHOPPER}) == 404
            site.until(403)
            wait_until(lambda: chat.received and dead.asked)
            assert chat.received[0]["message"].startswith(f"{ATTACKER} blocked by web.probe")

            assert "is not blocked" in pipeline.cli("pardon", ATTACKER, "--reason", "a test").stdout
            site.until(200)
            assert site.get(ATTACKER, "/.git/config") == 404
            site.until(403)

            pipeline.cli("block", "127.0.0.0/26", "--reason", "around the proxy", "--for", "1h")
            site.until(403, "127.0.0.3")
            assert site.get(PROXY, "/", site.back) == 200
            assert (parts["export"].end(signal.SIGTERM), parts["job"].end(signal.SIGTERM)) == (0, 0)
    assert [row["client"] for row in pipeline.rows("offenders")] == [ATTACKER] * 2
    assert "hunter2" not in parts["job"].output
