import pytest
from kafka import KafkaAdminClient, KafkaProducer

from fraud_ip.errors import UsageError
from fraud_ip.infra.kafka import config
from fraud_ip.infra.kafka.security.sasl import java_keys
from fraud_ip.settings import load_settings, redact


def settings(keys):
    return load_settings(None, {f"kafka.{key}": value for key, value in keys.items()})


def sasl(jaas, mechanism="PLAIN"):
    keys = {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": jaas,
    }
    return config.admin_options(settings(keys))


@pytest.mark.parametrize(
    ("build", "client"),
    [
        (config.admin_options, KafkaAdminClient),
        (config.producer_options, KafkaProducer),
    ],
)
def test_each_client_gets_only_options_that_it_knows(build, client):
    keys = {
        "linger.ms": "20",
        "max.poll.records": "9000",
        "retry.backoff.ms": "250",
        "connections.max.idle.ms": "-1",
        "buffer.memory": "1000000",
        "interceptor.classes": "com.example.Audit",
    }
    options = build(settings(keys))
    assert set(options) <= set(client.DEFAULT_CONFIG)
    assert options["retry_backoff_ms"] == 250


def test_the_producer_is_idempotent_and_takes_tuning():
    options = config.producer_options(
        settings({"acks": "-1", "linger.ms": "20", "compression.type": "GZIP"})
    )
    assert (options["acks"], options["enable_idempotence"]) == ("all", True)
    assert (options["linger_ms"], options["compression_type"]) == (20, "gzip")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("acks", "1", "could lose"),
        ("acks", "0", "could lose"),
        ("enable.idempotence", "false", "could lose"),
        ("retries", "0", "could lose"),
        ("max.in.flight.requests.per.connection", "6", "could lose"),
        ("linger.ms", "soon", "whole number"),
        ("security.protocol", "TLS", "SASL_SSL"),
        ("compression.type", "zip", "gzip"),
        ("bootstrap.servers", "kafka.example:9092", "broker.list"),
        ("delivery.timeout.ms", "1", "at least"),
    ],
)
def test_a_harmful_or_bad_key_is_refused_by_name(key, value, cause):
    with pytest.raises(UsageError, match=f"kafka.{key}.*{cause}"):
        config.producer_options(settings({key: value}))


@pytest.mark.parametrize(
    "keys", [{}, {"request.timeout.ms": "60000"}, {"delivery.timeout.ms": "900"}]
)
def test_a_timeout_that_is_not_set_makes_room_for_one_that_is(keys):
    options = config.producer_options(settings(keys))
    assert options["delivery_timeout_ms"] >= options["request_timeout_ms"] + options["linger_ms"]
    assert all(options[key.replace(".", "_")] == int(value) for key, value in keys.items())


@pytest.mark.parametrize(
    ("written", "password"),
    [
        ('"open sesame"', "open sesame"),
        ("'open sesame'", "open sesame"),
        ("bare-word", "bare-word"),
        (r'"a\"b\\c;d"', 'a"b\\c;d'),
        ("\"it's username='x'\"", "it's username='x'"),
        (r'"tab\there\101"', "tab\thereA"),
    ],
)
def test_a_jaas_password_is_read_as_java_reads_it_and_then_masked(written, password):
    options = sasl(f'org.example.PlainLoginModule required username = "ann" password={written};')
    assert (options["sasl_plain_username"], options["sasl_plain_password"]) == ("ann", password)
    assert password not in redact(f"said {password}")


def test_a_scram_user_name_is_escaped():
    options = sasl('M required username="cn=a,o=b" password="open sesame";', "scram-sha-256")
    assert options["sasl_plain_username"] == "cn=3Da=2Co=3Db"


def test_a_broken_jaas_line_is_refused_without_being_quoted():
    with pytest.raises(UsageError, match="user name and a password") as error:
        sasl('M required username="ann" pasword="hunter-two";')
    assert "hunter-two" not in str(error.value)


def test_an_unsupported_mechanism_is_named():
    with pytest.raises(UsageError, match=r"DIGEST-MD5 is not supported.*OAUTHBEARER"):
        sasl("", "DIGEST-MD5")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"hello", "not PEM, PKCS12 or JKS"),
        (b"\xfe\xed\xfe\xed\0\0", "cut short"),
    ],
)
def test_an_unreadable_trust_store_is_named(tmp_path, content, cause):
    store = tmp_path / "trust"
    if content:
        store.write_bytes(content)
    with pytest.raises(UsageError, match=f"{store}.*{cause}"):
        config.admin_options(
            settings({"security.protocol": "SSL", "ssl.truststore.location": str(store)})
        )


@pytest.mark.parametrize(
    ("url", "jaas", "cause"),
    [
        ("", 'clientId="a" clientSecret="hunter-two"', "needs kafka.sasl.oauthbearer.token"),
        ("file:///token", 'clientId="a" clientSecret="hunter-two"', "an https or http URL"),
        ("https://a:hunter-two@127.0.0.1/", "", "with no login"),
        ("https://127.0.0.1:port/", "", "an https or http URL"),
        ("https://127.0.0.1/", 'clientId="a" clientsecret="hunter-two"', "id and secret"),
    ],
)
def test_oauth_keys_that_lack_a_part_are_refused_without_being_quoted(url, jaas, cause):
    keys = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": url,
        "sasl.jaas.config": f"M required {jaas};",
    }
    with pytest.raises(UsageError, match=cause) as error:
        config.admin_options(settings(keys))
    assert "hunter-two" not in str(error.value)


def test_java_keeps_the_users_kerberos_keys_and_else_uses_the_ticket():
    line = 'M required serviceName="broker" useTicketCache=true;'
    own = java_keys(settings({"security.protocol": "SASL_SSL", "sasl.jaas.config": line}))
    assert (own["sasl.jaas.config"], own["sasl.kerberos.service.name"]) == (line, "broker")
    made = java_keys(settings({"security.protocol": "SASL_SSL"}))
    assert 'useTicketCache="true"' in made["sasl.jaas.config"]


def test_a_keytab_without_its_principal_is_refused():
    keys = {"security.protocol": "SASL_SSL", "sasl.jaas.config": 'M required keyTab="k";'}
    with pytest.raises(UsageError, match="needs useKeyTab=true and principal"):
        java_keys(settings(keys))
