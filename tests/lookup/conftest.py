import json

import pytest

from fraud_ip.settings import load_settings


@pytest.fixture
def settings_with(tmp_path):
    """Makes settings whose rules have these entries, by list name."""

    def make(block, allow=None, keys=None):
        sides = {"block": block, "allow": allow or {}}
        rules = {
            action: {name: {"entries": entries} for name, entries in lists.items()}
            for action, lists in sides.items()
        }
        (tmp_path / "rules.yaml").write_text(json.dumps(rules))
        return load_settings(None, {"rules.file": str(tmp_path / "rules.yaml"), **(keys or {})})

    return make
