import logging
import threading

import pytest

from fraud_ip.errors import UnavailableError, UsageError
from fraud_ip.lists.feeds.download import UnreachableError, download
from fraud_ip.lists.spec import ListSpec
from tests.infra.kafka.self_signed import server_tls
from tests.lists.publisher import FIRST, SECOND, Publisher


def fetch(url, **headers):
    return download(ListSpec("a", "block", url, headers=tuple(headers.items())), {}).data


def test_the_environment_names_the_proxy(new_publisher, monkeypatch):
    origin, proxy = new_publisher(), new_publisher()
    proxy.body = SECOND
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
    monkeypatch.setenv("no_proxy", "fd00::/8")
    assert fetch(origin.url) == SECOND
    monkeypatch.setenv("no_proxy", "fd00::/8,127.0.0.1")
    assert fetch(origin.url) == FIRST


def test_a_key_is_neither_logged_nor_shown(publisher, caplog):
    caplog.set_level(logging.INFO)
    assert fetch(f"{publisher.url}?key=hunter2") == FIRST
    with pytest.raises(UsageError, match="malformed") as error:
        fetch(publisher.url, Key="hunter2\nmore")
    assert "hunter2" not in caplog.text + str(error.value)


def test_a_key_follows_a_redirect_on_its_own_host(publisher):
    publisher.status, publisher.extra_headers = 302, {"Location": "/again"}
    with pytest.raises(UnavailableError, match="redirects"):
        fetch(publisher.url, Key="k")
    assert [request["Key"] for request in publisher.requests[:2]] == ["k", "k"]


def test_the_body_of_a_redirect_is_not_read(new_publisher):
    front, mirror = new_publisher(), new_publisher()
    front.status = 302
    front.extra_headers = {
        "Location": mirror.url,
        "Content-Encoding": "gzip",
        "Content-Length": 2**40,
    }
    assert fetch(front.url) == FIRST


def test_https_trusts_the_systems_authorities_and_never_steps_down(
    publisher, tmp_path, monkeypatch
):
    context, trusted = server_tls(tmp_path)
    with Publisher() as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, args=(0.01,), daemon=True).start()
        url = secure.url.replace("http:", "https:")
        with pytest.raises(UnreachableError, match="certificate"):
            fetch(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
        assert fetch(url) == FIRST
        secure.status, secure.extra_headers = 302, {"Location": publisher.url}
        with pytest.raises(UnavailableError, match="less safe"):
            fetch(url)
        secure.shutdown()
    assert publisher.requests == []
