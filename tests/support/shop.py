"""A shop's log of this very minute, scanned as it grows, and the commands on its tables."""

import json
from datetime import datetime, timezone

from fraud_ip.cli.main import fraud_ip
from fraud_ip.jobs.scan import scan_files
from tests.support.product import flags
from tests.support.scans import Scan, line_at

ATTACKER, SHOPPER, LISTED, PROXY = "203.0.113.7", "198.51.100.1", "192.0.2.66", "10.0.0.2"
RULES = f"""
block:
  bad: {{entries: [{LISTED}]}}
thresholds:
  login: {{count: 3, within: 1m, status: 401, expires: 4h, repeat: 2}}
"""


class Shop(Scan):
    def __init__(self, folder, capsys, rules=RULES, options=None):
        super().__init__(folder, options={"trusted.proxies": PROXY, **(options or {})})
        self.options["rules.file"] = self.file(rules, "rules.yaml")
        self._capsys = capsys

    def visit(self, client, times=1, when=None, **request):
        line = line_at(when or datetime.now(timezone.utc), client, **request)
        return self.log([line] * times)

    def attack(self, client=ATTACKER, times=3, when=None):
        return self.visit(client, times, when, method="POST", path="/login", status=401)

    def log(self, lines):
        with (self.folder / "access.log").open("a") as file:
            file.writelines(f"{line}\n" for line in lines)
        return scan_files(self.settings(), [self.folder / "access.log"])

    def run(self, *args):
        """Standard output. Standard error is left in `said`."""
        self._capsys.readouterr()
        fraud_ip.main([*map(str, args), *flags(self.options)], standalone_mode=False)
        out, self.said = self._capsys.readouterr()
        return out

    def json(self, *args):
        return [json.loads(line) for line in self.run(*args, "--format", "json").splitlines()]

    def exported(self):
        return self.run("export").split()
