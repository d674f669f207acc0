"""The web servers that `init` knows: where they log, and the files that make them enforce."""

import contextlib
import getpass
import grp
import os
import re
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fraud_ip.base.paths import bundled
from fraud_ip.sources.files.followed import live_logs

#: Each snippet refuses this address, so that `doctor` can try a block.
CANARY = "127.0.0.213"
_CANARY_NOTE = f"# `fraud-ip doctor --url` asks from {CANARY}.\n"
UNIT, SUDOERS = "fraud-ip.service", "fraud-ip.sudoers"
USUAL_LOGS = {
    "nginx": ("/var/log/nginx/*access*.log", "/usr/local/nginx/logs/*access*.log"),
    "apache": ("/var/log/apache2/*access*.log", "/var/log/httpd/*access_log"),
    "caddy": ("/var/log/caddy/*.log",),
}
_EXPORTS = {"nginx": "blocked.conf", "apache": "blocked.apache", "caddy": "blocked.caddy"}


def usual_logs(wanted: str | None) -> tuple[str, str] | None:
    """The server and the glob of the logs that were written last."""
    found = [
        (path.stat().st_size > 0, path.stat().st_mtime, server, pattern)
        for server, patterns in USUAL_LOGS.items()
        if wanted in (None, server)
        for pattern in patterns
        for path in live_logs(pattern)
    ]
    return max(found)[2:] if found else None


def server_of(log: Path, first_line: bytes) -> str:
    if b'"logger":"http.log' in first_line or "caddy" in str(log):
        return "caddy"
    return "apache" if any(word in str(log) for word in ("apache", "httpd")) else "nginx"


def free_port(first: int) -> int:
    """That one, or the next that nothing on this machine listens on."""
    for port in range(first, first + 100):
        try:
            socket.create_server(("127.0.0.1", port)).close()
            return port
        except OSError:
            continue
    return first


@dataclass(frozen=True)
class Installation:
    """`folder` is absolute, and needs no quotes. `log` is one of those that are followed."""

    server: str
    folder: Path
    log: Path
    gate_port: int
    proxies: Sequence[str]
    #: The user's own choice, if any.
    export_file: str | None

    @property
    def export(self) -> Path:
        return self.folder / (self.export_file or _EXPORTS[self.server])

    @property
    def settings(self) -> dict[str, str]:
        is_sudo = self.server != "caddy" and (os.geteuid() or shutil.which("sudo"))
        return {
            "export.file": _EXPORTS[self.server],
            "export.format": self.server,
            "export.run": "sudo -n " * bool(is_sudo) + self._reload,
        }

    @property
    def files(self) -> Mapping[str, str]:
        """Their texts by name, but for the export."""
        own = {"nginx": self._nginx, "apache": self._apache, "caddy": self._caddy}[self.server]()
        rule = f"{self._user} ALL=(root) NOPASSWD: {self._reload}\n"
        return own | {UNIT: self._unit()} | ({} if self.server == "caddy" else {SUDOERS: rule})

    @property
    def steps(self) -> list[str]:
        """What has the server enforce blocks, as a command or in words."""
        rule = f"sudo install -m 440 {self.folder / SUDOERS} /etc/sudoers.d/fraud-ip"
        if self.server == "nginx":
            return [
                f"sudo cp {self.folder}/nginx-http.conf /etc/nginx/conf.d/fraud-ip.conf &&",
                f"  {rule}",
            ]
        if self.server == "apache":
            return [
                f"# add to each VirtualHost: Include {self.folder}/apache.conf",
                "sudo a2enmod rewrite headers proxy_http &&",
                f"  {rule}",
            ]
        return [
            f"# add at the top of your Caddyfile: import {self.folder}/fraud-ip.caddy",
            "# and in each site: import fraud_ip",
        ]

    @property
    def later(self) -> list[str]:
        """The remaining steps, each with what it is for."""
        lines = []
        if self.server == "nginx":
            lines += [
                "To challenge the doubtful too, add this to each `server` block:",
                f"  include {self.folder}/nginx-server.conf;",
            ]
        lines.append("To keep it running:")
        if self._user == "fraud-ip":
            lines.append(f"  useradd --system fraud-ip && chown -R fraud-ip {self.folder}")
        return [
            *lines,
            f"  sudo cp {self.folder / UNIT} /etc/systemd/system &&",
            "    sudo systemctl enable --now fraud-ip",
        ]

    @property
    def _user(self) -> str:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
        return "fraud-ip" if user == "root" else user

    @property
    def _reload(self) -> str:
        if self.server == "caddy":
            return "caddy reload --config /etc/caddy/Caddyfile"
        if Path("/run/systemd/system").is_dir():
            apache = "httpd" if Path("/etc/httpd").is_dir() else "apache2"
            return f"{_program('systemctl')} reload {'nginx' if self.server == 'nginx' else apache}"
        return (
            f"{_program('nginx')} -s reload"
            if self.server == "nginx"
            else f"{_program('apachectl')} graceful"
        )

    def _snippet(self, name: str) -> str:
        """One of conf/, without the comment at its top."""
        lines = (bundled("conf") / name).read_text(encoding="utf-8").splitlines(keepends=True)
        text = "".join(lines[next(n for n, line in enumerate(lines) if line[0] != "#") :]).lstrip()
        ports = {"8081": str(self.gate_port), "8082": str(free_port(self.gate_port + 1))}
        text = re.sub(r"\b808[12]\b", lambda port: ports[port[0]], text)
        return re.sub(r"/var/lib/fraud-ip-export/\S+", lambda _: str(self.export), text)

    def _nginx(self) -> dict[str, str]:
        behind = [f"set_real_ip_from {network};" for network in self.proxies]
        behind += ["real_ip_header X-Forwarded-For;", "real_ip_recursive on;"] * bool(behind)
        http = [
            "# For nginx's http block. Delete any real_ip line that it has already.",
            *behind,
            f"deny {CANARY};  # `fraud-ip doctor --url` asks from there",
            f"include {self.export};",
        ]
        # `deny` does its first line's work.
        gate = self._snippet("nginx-gate.conf").partition("\n")[2]
        return {
            "nginx-http.conf": "\n".join([*http, ""]),
            "nginx-server.conf": f"# For each `server` block.\n{gate}",
        }

    def _apache(self) -> dict[str, str]:
        python = shutil.which("python3", path=os.defpath) or os.path.realpath(sys.executable)
        gate = self._snippet("apache-gate.conf").replace("/usr/bin/python3", python)
        gate = gate.replace("-I /etc/fraud-ip/", f"-I {self.folder}/")
        canary = f"RewriteCond %{{REMOTE_ADDR}} ={CANARY}\nRewriteRule ^ - [forbidden]\n"
        return {
            "apache.conf": f"# For each VirtualHost.\n{_CANARY_NOTE}{canary}{gate}",
            "apache_gate.py": (bundled("conf") / "apache_gate.py").read_text(encoding="utf-8"),
        }

    def _caddy(self) -> dict[str, str]:
        text, blocked = self._snippet("Caddyfile"), "\tforward_auth @fraud_ip_blocked "
        check = text[text.index(blocked) :].partition("}\n")[0].replace("_blocked", "_canary", 1)
        canary = f"\t@fraud_ip_canary remote_ip {CANARY}\n{check}}}\n"
        return {"fraud-ip.caddy": _CANARY_NOTE + text.replace(blocked, canary + blocked)}

    def _unit(self) -> str:
        group = ""
        with contextlib.suppress(OSError, KeyError):
            if (owner := self.log.stat().st_gid) and not self.log.stat().st_mode & 0o004:
                group = f"SupplementaryGroups={grp.getgrgid(owner).gr_name}\n"
        return f"""[Unit]
Description=fraud-ip: finds attackers in the access log, and blocks them
After=network.target
StartLimitIntervalSec=0

[Service]
User={self._user}
{group}WorkingDirectory={self.folder}
{self._homes}ExecStart="{sys.executable}" -m fraud_ip run -c {self.folder}/streaming.properties
Restart=on-failure
RestartSec=5
# Exit code 2 means bad settings, which a restart does not mend.
RestartPreventExitStatus=2
PrivateTmp=yes

[Install]
WantedBy=multi-user.target
"""

    @property
    def _homes(self) -> str:
        """A system user has no home for the console's token and the lists."""
        own = f"Environment=XDG_STATE_HOME={self.folder}/state FRAUD_IP_CACHE={self.folder}/cache\n"
        return own * (self._user == "fraud-ip")


def _program(name: str) -> str:
    return shutil.which(name, path=f"{os.defpath}:/usr/sbin:/usr/local/sbin") or f"/usr/sbin/{name}"
