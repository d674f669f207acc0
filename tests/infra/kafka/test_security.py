import re
import tempfile

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.settings import load_settings
from tests.infra.kafka.reading import values


def round_trip(keys, topic):
    settings = load_settings(None, {key: str(value) for key, value in keys.items()})
    with Cluster(settings) as cluster, Publisher(settings) as publisher:
        cluster.ensure_topic(topic)
        publisher.send(topic, b"hello")
    return values(settings, topic)


def refusal(keys):
    with pytest.raises(FraudIpError) as error:
        Cluster(load_settings(None, keys)).describe(["t"])
    assert type(error.value) is FraudIpError, error.value
    return str(error.value)


def client_pem(made, encryption):
    key, own, others = pkcs12.load_key_and_certificates(
        made.client_pkcs12.read_bytes(), made.password.encode()
    )
    pem = serialization.Encoding.PEM
    chain = b"".join(certificate.public_bytes(pem) for certificate in (own, *others))
    return key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, encryption
    ).decode(), chain.decode()


def without(keys, part):
    return {key: value for key, value in keys.items() if part not in key}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_sasl_ssl_carries_records(secure_kafka, topic, mechanism):
    assert round_trip(secure_kafka.sasl_properties(mechanism), topic) == [b"hello"]


@pytest.mark.parametrize("kind", ["pkcs12", "jks"])
def test_java_stores_give_mutual_tls_and_leaves_no_file(
    secure_kafka, topic, kind, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    made = secure_kafka.certificates
    keys = without(secure_kafka.ssl_properties(), "store") | {
        "kafka.ssl.truststore.location": getattr(made, f"ca_{kind}"),
        "kafka.ssl.keystore.location": getattr(made, f"client_{kind}"),
    }
    keys |= {f"kafka.ssl.{store}.password": made.password for store in ("truststore", "keystore")}
    assert round_trip(keys, topic) == [b"hello"]
    assert list(tmp_path.iterdir()) == []


def test_a_pem_key_store_gives_mutual_tls(secure_kafka, topic, tmp_path):
    store = tmp_path / "client.pem"
    store.write_text("".join(client_pem(secure_kafka.certificates, serialization.NoEncryption())))
    keys = without(secure_kafka.ssl_properties(), "keystore")
    assert round_trip(keys | {"kafka.ssl.keystore.location": store}, topic) == [b"hello"]


def test_an_encrypted_key_can_be_written_inline_on_one_line(secure_kafka, topic):
    made = secure_kafka.certificates
    key, chain = client_pem(made, serialization.BestAvailableEncryption(b"key-secret"))
    inline = {
        "kafka.ssl.truststore.certificates": made.ca_pem.read_text(),
        "kafka.ssl.keystore.certificate.chain": chain,
        "kafka.ssl.keystore.key": key,
        "kafka.ssl.key.password": "key-secret",
    }
    keys = without(secure_kafka.ssl_properties(), "store")
    keys |= {name: re.sub(r"\s+", " ", value) for name, value in inline.items()}
    assert round_trip(keys, topic) == [b"hello"]


@pytest.mark.parametrize(
    ("store", "key"),
    [
        ("client_jks", "keystore.password"),
        ("client_jks", "key.password"),
        ("client_pkcs12", "keystore.password"),
    ],
)
def test_a_wrong_store_password_is_named_and_not_shown(secure_kafka, store, key):
    keys = secure_kafka.ssl_properties() | {
        "kafka.ssl.keystore.location": str(getattr(secure_kafka.certificates, store)),
        f"kafka.ssl.{key}": "not-this-one",
    }
    with pytest.raises(UsageError, match=r"key store .* is wrong") as error:
        Cluster(load_settings(None, keys))
    assert "not-this-one" not in str(error.value)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_a_refusal_that_shows_no_secret(secure_kafka, mechanism):
    keys = secure_kafka.sasl_properties(mechanism, "not-this-one")
    message = refusal(keys)
    assert "refused the login" in message
    assert "not-this-one" not in message
    with pytest.raises(FraudIpError, match=r"1 record was not delivered.*refused the login"):
        Publisher(load_settings(None, keys)).send("t", b"x")


def test_an_untrusted_certificate_is_a_refusal(secure_kafka):
    assert "certificate that is not trusted" in refusal(
        without(secure_kafka.properties, "truststore")
    )


def test_a_name_that_the_certificate_lacks_is_refused_unless_the_check_is_off(secure_kafka):
    # 127.1 is another spelling of 127.0.0.1, and the certificate does not list it.
    keys = secure_kafka.properties | {
        "broker.list": secure_kafka.bootstrap.replace("127.0.0.1", "127.1")
    }
    assert "mismatch" in refusal(keys)
    with Cluster(
        load_settings(None, keys | {"kafka.ssl.endpoint.identification.algorithm": ""})
    ) as cluster:
        assert cluster.describe(["absent"]) == {}


def test_a_missing_client_certificate_is_a_refusal(secure_kafka):
    assert "client certificate" in refusal(without(secure_kafka.ssl_properties(), "keystore"))


@pytest.mark.parametrize(
    ("protocol", "listener"),
    [
        ("PLAINTEXT", "bootstrap"),
        ("SSL", "bootstrap"),
        ("SSL", "plaintext_bootstrap"),
        ("SASL_PLAINTEXT", "plaintext_bootstrap"),
    ],
)
def test_the_wrong_protocol_is_a_refusal(secure_kafka, protocol, listener):
    keys = secure_kafka.properties | {
        "broker.list": getattr(secure_kafka, listener),
        "kafka.security.protocol": protocol,
        "kafka.reconnect.backoff.ms": "1",
    }
    assert "kafka.security.protocol" in refusal(keys)
