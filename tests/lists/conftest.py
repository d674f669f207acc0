import json
import threading

import pytest

from fraud_ip.settings import load_settings
from tests.lists.publisher import Publisher


@pytest.fixture
def new_publisher():
    started = []

    def start():
        started.append(Publisher())
        threading.Thread(target=started[-1].serve_forever, args=(0.01,), daemon=True).start()
        return started[-1]

    yield start
    for server in started:
        server.awake.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def publisher(new_publisher):
    return new_publisher()


@pytest.fixture
def rules(tmp_path):
    def write(**lists):
        (tmp_path / "rules.yaml").write_text(json.dumps({"block": lists}))
        return load_settings(None, {"rules.file": str(tmp_path / "rules.yaml")})

    return write
