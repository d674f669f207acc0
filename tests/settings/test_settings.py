import re
from datetime import datetime, timezone

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.settings import load_settings, redact
from fraud_ip.settings.keys import KEYS
from tests.support.product import ROOT


@pytest.fixture
def load(tmp_path):
    def load(content, **overrides):
        file = tmp_path / "streaming.properties"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(file, overrides)

    return load


def test_the_shipped_file_says_what_the_defaults_are(monkeypatch):
    monkeypatch.chdir(ROOT)
    shipped, default = load_settings(ROOT / "conf/streaming.properties"), load_settings()
    assert [n for n in KEYS if getattr(shipped, n) != getattr(default, n)] == ["rules_file"]
    assert (default.topics, default.brokers) == (("iprecords",), ("localhost:9092",))
    assert (default.appname, default.group_id, default.batch_interval) == ("IpFraud", "Stream", 3)


def test_every_key_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [key.name for key in KEYS.values() if f"`{key.name}`" not in page] == []


def test_it_is_real_properties_syntax(load):
    settings = load(
        "! note\ntopic : a,\\\n    b\nappname Caf\\u00e9\nbroker.list=h\\:1, [::1]:2 \n"
    )
    assert (settings.topics, settings.appname) == (("a", "b"), "Café")
    assert settings.brokers == ("h:1", "[::1]:2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_it_is_read_however_it_was_saved(load, encoding, newline):
    settings = load(f"topic=a{newline}appname=Café{newline}".encode(encoding))
    assert (settings.topics, settings.appname) == (("a",), "Café")


def test_set_wins_over_the_file(load):
    assert load("topic=a\nappname=x", topic="b").topics == ("b",)


def test_relative_paths_start_at_the_file_or_for_set_at_the_working_folder(
    load, tmp_path, monkeypatch
):
    monkeypatch.chdir(ROOT)
    settings = load(
        "output.path=../out\nkafka.ssl.truststore.location=ca.pem", **{"rules.file": "r"}
    )
    assert settings.output_path == str(tmp_path.parent / "out")
    assert settings.kafka == {"ssl.truststore.location": str(tmp_path / "ca.pem")}
    assert settings.rules_file == str(ROOT / "r")
    assert load("output.path=hdfs://nn:1/x").output_path == "hdfs://nn:1/x"


def test_an_unknown_key_is_named_with_its_line_and_the_nearest_one(load):
    with pytest.raises(
        UsageError, match=r"line 4: unknown key 'brokers.list'; did you mean broker.list"
    ):
        load("# a\ntopic=a,\\\n b\nbrokers.list=h:1")


@pytest.mark.parametrize(
    "line",
    [
        "batch.interval=soon",
        "batch.interval=0",
        "batch.interval=1,5s",
        "batch.interval=",
        "broker.list=nohost",
        "broker.list=h:99999",
        "topic=a b",
        "topic=a;b",
        'output.path="quoted"',
        "output.path=out # a comment",
        "hive.database=a;drop",
        "hive.metastore.uris=metastore:9083",
        "lookup=redis",
        "on.data.loss=ignore",
        "starting.offsets=01/02/2024",
        "trusted.proxies=10.0.0.0/33",
        "metrics.port=0",
        "retention.iprecords=-1d",
        "retention.iprecords=99999999999w",
        "starting.offsets=0001-01-01T00:00+01:00",
    ],
)
def test_a_bad_value_is_refused_by_its_key(load, line):
    with pytest.raises(UsageError, match=f"line 1: {re.escape(line.partition('=')[0])}"):
        load(line)


def test_a_starting_time_is_utc_unless_it_says_otherwise(load):
    wanted = datetime(2024, 3, 5, 10, tzinfo=timezone.utc)
    for text in ("2024-03-05T10:00", "2024-03-05T10:00:00Z", "2024-03-05 11:00:00+01:00"):
        assert load(f"starting.offsets={text}").starting_offsets == wanted


def test_alerts_cannot_go_to_an_input_topic(load):
    with pytest.raises(UsageError, match="its own alerts"):
        load("topic=a,b\noutput.topic=b")


def test_secrets_are_read_from_the_environment_and_never_shown(load, monkeypatch):
    monkeypatch.setenv("PASS", "from-the-env")
    settings = load(
        'kafka.sasl.jaas.config=M required password="${env:PASS}";\nkafka.ssl.key.password=in-the-file'
    )
    assert settings.kafka["sasl.jaas.config"] == 'M required password="from-the-env";'
    assert redact("a from-the-env b in-the-file") == "a ******** b ********"
    assert "from-the-env" not in repr(settings)
    with pytest.raises(UsageError, match="needs the environment variable NOT_SET"):
        load("appname=${env:NOT_SET}")


def test_a_switch_that_is_merely_about_secrets_is_not_masked(load):
    load("spark.security.credentials.hive.enabled=false\nlookup.api.key=an-api-key")
    assert redact("false an-api-key") == "false ********"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"nothing\.properties: No such file"):
        load_settings(tmp_path / "nothing.properties")


def test_the_default_output_path_follows_the_file_and_not_the_working_folder(
    load, tmp_path, monkeypatch
):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert load("").output_path == str(tmp_path / "fraud-ip-data")
    assert (
        load_settings().output_path
        == load_settings("/dev/null").output_path
        == str(elsewhere / "fraud-ip-data")
    )

    (elsewhere / "fraud-ip-data").mkdir()
    with pytest.raises(UsageError, match=r"elsewhere/fraud-ip-data is\. Set output\.path"):
        load("")
    (tmp_path / "fraud-ip-data").mkdir()
    assert load("").output_path == str(tmp_path / "fraud-ip-data")


def test_a_zone_is_known_by_its_name_in_any_case(load):
    assert load("log.timezone=america/new_york").log_timezone == "America/New_York"
    with pytest.raises(UsageError, match="IANA name"):
        load("log.timezone=New York")
