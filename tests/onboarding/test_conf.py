"""The units and the rsyslog configuration in conf/, in their real programs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from trials.count import messages

from fraud_ip.cli.main import fraud_ip
from producer.cli import command as producer
from tests.support.product import ROOT, log_line, wait_until
from tests.support.scans import tool


@pytest.mark.parametrize("unit", sorted(ROOT.glob("conf/systemd/*")), ids=lambda unit: unit.stem)
def test_systemd_accepts_the_unit_and_the_product_its_command(unit, tmp_path):
    text = unit.read_text()
    (tmp_path / unit.name).write_text(
        text.replace("/opt/fraud-ip/bin", str(Path(sys.executable).parent))
    )
    done = subprocess.run(
        [tool("systemd-analyze"), "verify", tmp_path / unit.name], capture_output=True, text=True
    )
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr

    program, *args = shlex.split(re.search(r"(?m)^ExecStart=(.*)", text)[1])
    command = producer if program.endswith("producer") else fraud_ip.get_command(None, args.pop(0))
    assert command.make_context("", args).params["config"] == "/etc/fraud-ip/streaming.properties"


def test_rsyslog_ships_each_line_as_it_is_through_rotation_and_a_restart(kafka, topic, tmp_path):
    log, conf = tmp_path / "access.log", (ROOT / "conf/rsyslog.conf").read_text()
    for old, new in {
        "localhost:9092": kafka.bootstrap,
        '"iprecords"': f'"{topic}"',
        "/var/log/nginx": str(tmp_path),
        "/var/spool/rsyslog": str(tmp_path),
    }.items():
        assert old in conf
        conf = conf.replace(old, new)
    (tmp_path / "rsyslog.conf").write_text(f'global(workDirectory="{tmp_path}")\n{conf}')
    command = [tool("rsyslogd"), "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid"]
    kafka.create_topic(topic, 2)
    written = []

    def write(count):
        lines = [log_line("203.0.113.7", path=f'/é\\"{len(written) + n}') for n in range(count)]
        written.extend(line.encode() for line in lines)
        with log.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def shipped():
        return sorted(message.value for message in messages(kafka.bootstrap, topic))

    for _ in range(2):
        write(50)
        with subprocess.Popen(command) as rsyslog:
            try:
                wait_until(lambda: len(shipped()) >= len(written))
                log.replace(tmp_path / "access.log.1")
                write(50)
                wait_until(lambda: len(shipped()) >= len(written))
            finally:
                rsyslog.terminate()
    assert shipped() == sorted(written)
