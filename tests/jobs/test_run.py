"""From `init` to a 403 with a real web server, as docs/one-server.md has it."""

import contextlib
import getpass
import json
import os
import shlex
import subprocess
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

import httpx
import psutil
import pytest
from servers.server import free_port

from fraud_ip.cli.onboarding.init import command as init
from fraud_ip.onboarding import enforcement, web_servers
from fraud_ip.settings import load_settings
from tests.support import product
from tests.support.pipeline import Spawned
from tests.support.product import FRAUD_IP, rows, wait_until
from tests.support.scanning import lines
from tests.support.scans import line_at, tool
from tests.support.served import solved
from tests.support.shop import ATTACKER

PROBER, DOUBTFUL, SHOPPER = "127.0.0.7", "127.0.0.8", "127.0.0.9"


def nginx(folder, port, is_guarded):
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "server.conf").write_text(
        f"""user {getpass.getuser()}; daemon off; pid nginx.pid; events {{}} http {{
          {" ".join(f"{name}_temp_path {name};" for name in temporary)}
          {"include nginx-http.conf;" * is_guarded} access_log access.log;
          server {{ listen 127.0.0.1:{port}; root www; {"include nginx-server.conf;" * is_guarded} }} }}"""
    )
    start = [tool("nginx"), "-e", "stderr", "-p", str(folder), "-c", "server.conf"]
    return start, [*start, "-s", "reload"]


def apache(folder, port, is_guarded):
    modules = ("mpm_event", "authz_core", "dir", "rewrite", "headers", "proxy", "proxy_http")
    (folder / "server.conf").write_text(
        "".join(
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n" for name in modules
        )
        + f"""ServerName localhost
        Listen 127.0.0.1:{port}
        PidFile apache.pid
        DefaultRuntimeDir .
        ErrorLog errors
        User #65534
        Group #65534
        CustomLog access.log "%h %l %u %t \\"%r\\" %>s %O \\"%{{Referer}}i\\" \\"%{{User-Agent}}i\\""
        <VirtualHost *>
          DocumentRoot www
          {"Include apache.conf" * is_guarded}
        </VirtualHost>\n"""
    )
    start = [tool("apache2"), "-d", str(folder), "-f", "server.conf"]
    return [*start, "-DFOREGROUND"], [*start, "-k", "graceful"]


def caddy(folder, port, is_guarded):
    (file := folder / "server.conf").write_text(
        f"""{{
          admin unix/{folder}/admin.sock
        }}
        {"import fraud-ip.caddy" * is_guarded}
        http://:{port} {{
          bind 127.0.0.1
          {"import fraud_ip" * is_guarded}
          root * {folder}/www
          file_server
          log {{
            output file {folder}/access.log
          }}
        }}"""
    )
    options = ["--config", str(file), "--adapter", "caddyfile"]
    return [tool("caddy"), "run", *options], [tool("caddy"), "reload", *options]


class Machine:
    def __init__(self, folder, server):
        self.folder, self.server, self.port = folder, server, free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        (folder / "www").mkdir()
        (folder / "www" / "index.html").write_text("a shop")
        (folder / "access.log").touch()
        self.homes = dict.fromkeys(
            ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"), str(folder)
        )
        self.reload = shlex.join(server(folder, self.port, False)[1])

    def cli(self, *words, expect=0):
        done = subprocess.run([*FRAUD_IP, *words], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == expect and "Traceback" not in done.stderr, (
            done.stdout + done.stderr
        )
        return done.stdout

    @contextlib.contextmanager
    def spawned(self, command, name):
        process = Spawned(command, self.folder / name, self.homes)
        try:
            yield process
        finally:
            process.kill()

    def ask(self, client, path="", method="GET", **headers):
        with httpx.Client(
            transport=httpx.HTTPTransport(local_address=client), trust_env=False
        ) as web:
            return web.request(method, self.url + path, headers={"User-Agent": "curl/8", **headers})

    def wait_for(self, status, client):
        def has_it():
            with contextlib.suppress(httpx.TransportError):
                return self.ask(client).status_code == status

        wait_until(has_it, 30, lambda: "".join(p.read_text() for p in self.folder.glob("*.out")))


@pytest.fixture
def folder():
    """One that a server's own user can enter."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.mark.parametrize("server", [nginx, apache, caddy], ids=lambda server: server.__name__)
def test_a_prober_is_refused_and_a_doubtful_client_can_pass(folder, server):
    machine = Machine(folder, server)
    keys = {
        "protect": "none",
        "export.run": machine.reload,
        "serve.port": 0,
        "gate.port": free_port(),
    }
    said = machine.cli(
        "init",
        "access.log",
        f"--server={server.__name__}",
        *(f"--set={k}={v}" for k, v in keys.items()),
    )
    assert "fraud-ip run -c streaming.properties" in said
    subprocess.run([tool("systemd-analyze"), "verify", folder / "fraud-ip.service"], check=True)
    with (
        machine.spawned(server(folder, machine.port, True)[0], "server.out"),
        machine.spawned(
            [*FRAUD_IP, "run", "-c", str(folder / "streaming.properties")], "run.out"
        ) as run,
    ):
        run.wait(lambda: "0 entries" in run.output)
        machine.wait_for(200, SHOPPER)
        machine.ask(PROBER, ".env")
        machine.wait_for(403, PROBER)
        machine.cli("challenge", DOUBTFUL, "--for=1h", "--reason=odd")
        machine.wait_for(401, DOUBTFUL)
        assert machine.ask(DOUBTFUL, method="POST").status_code == 401
        solution = solved(machine.ask(DOUBTFUL).text)
        cookie = machine.ask(DOUBTFUL, ".fraud-ip/pass", **{"X-Solution": solution}).headers[
            "set-cookie"
        ]
        assert machine.ask(DOUBTFUL, Cookie=cookie.partition(";")[0]).text == "a shop"
        checked = machine.cli("doctor", "--url", machine.url)
        assert (
            "the server enforces" in checked
            and "into the tables" in checked
            and "\nnote" not in checked.replace("note   proxies", "")
        )
        assert "pyspark" not in Path(f"/proc/{run.process.pid}/maps").read_text()
        assert not [
            child
            for child in psutil.Process(run.process.pid).children(True)
            if child.name() == "java"
        ]
        assert machine.cli("stop").startswith("stopped fraud-ip run")
        assert run.process.wait(30) == 0
        assert (machine.ask(PROBER).status_code, machine.ask(SHOPPER).status_code) == (403, 200)


def test_commands_work_beside_it_and_doctor_sees_that_nothing_enforces(folder):
    machine = Machine(folder, nginx)
    said = machine.cli(
        "init",
        "access.log",
        "--set=protect=none",
        "--set=export.run=exit 3",
        "--set=serve.port=0",
        f"--set=gate.port={free_port()}",
    )
    assert f"fraud-ip scan {folder / 'access.log'} -c" in said  # though it is empty as yet
    export = folder / "blocked.conf"
    with (
        machine.spawned(nginx(folder, machine.port, False)[0], "server.out"),
        machine.spawned(
            [*FRAUD_IP, "run", "-c", str(folder / "streaming.properties")], "run.out"
        ) as run,
    ):
        machine.wait_for(200, SHOPPER)
        machine.ask(PROBER, ".env")
        run.wait(lambda: PROBER in export.read_text())
        run.wait(lambda: "exit code 3" in machine.cli("status"))  # from the lease's next beat
        checked = machine.cli("doctor", "--url", machine.url, expect=1)
        assert "exit code 3" in checked and "does not enforce: a blocked address got 200" in checked
        (folder / "old.log").write_text(lines(0, 50))
        assert machine.cli("scan", "old.log", "access.log").startswith("50 records")
        machine.cli("pardon", PROBER, "--reason=ours")
        run.wait(lambda: PROBER not in export.read_text())
        status = json.loads(machine.cli("status", "--format=json"))
        assert (status["state"], status["totals"]["offenders"]) == ("running", 1)
        assert "audit clean" in machine.cli("audit")
        assert len(rows(folder / "fraud-ip-data", "iprecords")) == 50 + (
            folder / "access.log"
        ).read_text().count("\n")
        machine.cli("run", expect=1)


@pytest.mark.parametrize(
    ("status", "words"), [(403, "the server enforces"), (200, "came back got 200")]
)
def test_doctor_tells_from_the_log_whether_blocks_are_enforced(shop, status, words):
    now = datetime.now(timezone.utc)
    shop.attack(when=now - timedelta(minutes=1))
    (log := shop.folder / "later.log").write_text(line_at(now, ATTACKER, status=status) + "\n")
    shop.run("scan", log)
    assert words in next(enforcement.blocks(shop.settings({"log.files": str(log)})))[1]


def test_init_finds_the_usual_logs_that_were_written_last(tmp_path, monkeypatch, capsys):
    usual = {name: (str(tmp_path / name / "*access*.log"),) for name in web_servers.USUAL_LOGS}
    monkeypatch.setattr(web_servers, "USUAL_LOGS", usual)
    for name, content in (("nginx", lines(0, 5)), ("apache", lines(0, 9)), ("caddy", "")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "access.log").write_text(content)
    os.utime(tmp_path / "nginx" / "access.log", (1, 1))
    init.main(["--dir", str(tmp_path / "own")], standalone_mode=False)
    settings = load_settings(tmp_path / "own" / "streaming.properties")
    assert (settings.log_files, settings.export_format) == (usual["apache"], "apache")
    assert "the first 9 lines" in capsys.readouterr().out
    assert "User=root" not in (tmp_path / "own" / "fraud-ip.service").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name a LOG"),
        (["no/access.log"], "No such file"),
        (["."], "is a folder"),
        (["a.log.gz"], "rotated"),
    ],
)
def test_bad_usage_names_its_cause(words, cause):
    assert cause in product.run("run", *words, expect=2).stderr
