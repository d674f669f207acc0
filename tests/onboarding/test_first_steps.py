"""`init`, `doctor`, and the signs of proxies."""

import gzip
import shlex

import pyarrow as pa
import pytest
from servers.server import free_port

from fraud_ip.parsing.parser import LogParser
from fraud_ip.parsing.proxy_signs import suspicions
from fraud_ip.rules.language.parsing import parse_rules
from fraud_ip.settings import load_settings
from tests.support.product import log_line, run

PROBE = log_line("203.0.113.7", path="/.env", status=404)
VISITORS = [log_line(f"198.51.100.{n}") for n in range(20)]
PROXIED = [f'{log_line("10.0.0.2")} "198.51.100.{n}"' for n in range(20)]


def log_of(folder, lines):
    (folder / "my site.log").write_text("".join(f"{line}\n" for line in lines))
    return "my site.log"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("lines", "trusted", "expected"),
    [
        (VISITORS, (), []),
        (PROXIED, (), [("10.0.0.2", True, True)]),
        (PROXIED, ("10.0.0.0/8",), []),
        (PROXIED[:9], (), []),
        ([log_line("10.0.0.2")] * 20, (), [("10.0.0.2", False, False)]),
        (
            [line.replace("10.0.0.2", "192.0.2.1") for line in PROXIED],
            (),
            [("192.0.2.1", True, False)],
        ),
        (
            [f'{log_line("192.0.2.1")[:-1]}{n}"' for n in range(20)],
            (),
            [("192.0.2.1", False, False)],
        ),
        ([*[PROBE] * 99, *VISITORS], (), []),
        ([*VISITORS, *[log_line("162.158.1.1")] * 9], (), [("103.21.244.0/22", False, True)]),
    ],
)
def test_the_signs_of_a_proxy(lines, trusted, expected):
    found = suspicions(LogParser("auto", trusted), pa.array(lines, pa.binary()))
    assert [(each.networks[0], each.has_header, each.is_sure) for each in found] == expected


@pytest.mark.parametrize(
    ("peer", "name", "could_be_blocked"),
    [
        ("10.0.0.2", "10.0.0.2", False),
        ("2a04:4e42::1", "Fastly", False),
        ("130.176.0.1", "CloudFront", False),
        ("192.0.2.1", "192.0.2.1", True),
    ],
)
def test_the_warning_speaks_of_blocking_only_a_proxy_that_is_not_protected(
    peer, name, could_be_blocked
):
    lines = pa.array([line.replace("10.0.0.2", peer) for line in PROXIED], pa.binary())
    [said] = map(str, suspicions(LogParser(), lines))
    assert name in said and "go unseen" in said and ("blocks" in said) == could_be_blocked


def test_a_scan_warns_once_of_clients_that_look_like_proxies(shop, caplog):
    shop.options["trusted.proxies"] = ""
    shop.log(PROXIED)
    assert caplog.text.count("add 10.0.0.2 to trusted.proxies") == 1


def test_the_commands_that_init_prints_find_the_attacker_behind_the_proxy(tmp_path):
    probe = PROBE.replace("203.0.113.7", "10.0.0.2") + ' "203.0.113.7"'
    said = run("init", log_of(tmp_path, [*PROXIED, probe])).stdout
    assert "now in trusted.proxies" in said and "spamhaus-drop" in said
    assert "set_real_ip_from 10.0.0.2/32;" in (tmp_path / "nginx-http.conf").read_text().replace(
        ".2;", ".2/32;"
    )
    commands = [shlex.split(line)[1:] for line in said.splitlines()[-2:]]
    *_, found = (run(*command).stdout for command in commands)
    assert "203.0.113.7" in found and "web.probe" in found and "10.0.0.2" not in found

    before = (tmp_path / "rules.yaml").read_text()
    assert "--force" in run("init", expect=2).stderr
    assert (tmp_path / "rules.yaml").read_text() == before


def test_what_init_suggests_is_valid_and_what_it_is_given_is_kept_but_for_secrets(
    tmp_path, monkeypatch
):
    crawler = log_line("66.249.66.1").replace("agent", "Googlebot/2.1")
    (tmp_path / "a.gz").write_bytes(gzip.compress(f"\ufeff{crawler}\r\n\r\n".encode()))
    own_format = '%h %l %u %t \\"%r\\" %>s %b \\"%{Referer}i\\" \\"%{User-agent}i\\"'
    keys = {"log.format": own_format, "kafka.sasl.password": "hunter2"}
    run("init", "a.gz", "--dir", "new", "--list", "my: own.txt", settings=keys)
    config, rules = tmp_path / "new/streaming.properties", tmp_path / "new/rules.yaml"
    assert load_settings(config).log_format == own_format and "hunter2" not in config.read_text()

    def uncommented(path):
        lines = path.read_text().splitlines()
        return "\n".join(
            line if line[:2] == "# " and line[2] != " " else line.lstrip("#") for line in lines
        )

    names = [spec.name for spec in parse_rules(uncommented(rules), str(rules)).lists]
    assert names == ["my: own", "spamhaus-drop", "spamhaus-drop-v6", "ipsum", "googlebot"]
    monkeypatch.setenv("ALERTS_URL", "json://127.0.0.1"), monkeypatch.setenv("NAME", "value")
    config.write_text(uncommented(config))
    assert load_settings(config).retention_all


def test_doctor_names_each_failure_with_its_remedy(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "rules.yaml").write_text("block: {a: {path: absent.txt}}")
    keys = {
        "broker.list": f"127.0.0.1:{free_port()}",
        "kafka.default.api.timeout.ms": 500,
        "hive.metastore.uris": f"thrift://127.0.0.1:{free_port()}",
        "output.path": "file/out",
        "rules.file": "rules.yaml",
        "geo.databases": "file",
        "alerts.notify": "nosuch://hunter2",
    }
    log = log_of(tmp_path, [*PROXIED, *["<<< \x1b[31m >>>"] * 21])
    said = run("doctor", log, settings=keys, env={"JAVA_HOME": str(tmp_path)}, expect=1).stdout
    failed = {line.split()[1]: line for line in said.splitlines() if line.startswith("FAILED")}
    remedies = {
        "log": "set log.format",
        "proxies": "trusted.proxies",
        "Java": "set JAVA_HOME",
        "Kafka": "broker.list",
        "storage": "change output.path",
        "metastore": "hive.metastore.uris",
        "lists": "absent.txt",
        "geo": "geo.databases",
        "alerts": "json://",
    }
    assert {
        name: remedy in failed.get(name, "") for name, remedy in remedies.items()
    } == dict.fromkeys(remedies, True)
    assert 'client="10.0.0.2"' in said and "\x1b" not in said and "hunter2" not in said


def test_doctor_says_that_nobody_is_caught_without_a_rules_file():
    keys = {"broker.list": f"127.0.0.1:{free_port()}", "kafka.default.api.timeout.ms": 500}
    said = run("doctor", settings=keys, expect=1).stdout
    assert "rules.file is not set, so there are no rules and no lists" in said


def test_doctor_passes_a_sound_setup_and_creates_nothing(tmp_path, kafka, topic):
    log, keys = log_of(tmp_path, VISITORS), {**kafka.properties, "topic": topic}
    run("init", log, settings=keys)
    for _ in range(2):
        said = run("doctor", log, "-c", "streaming.properties").stdout
        assert "Nothing failed" in said and f"there is no topic {topic}" in said
    assert not (tmp_path / "fraud-ip-data").exists()
    run("scan", log, "-c", "streaming.properties")
    assert "20 of 20 lines are read whole" in run("doctor", "-c", "streaming.properties").stdout
