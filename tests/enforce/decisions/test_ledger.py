"""The ledger has the newest commit once, whatever the engine knows of it."""

from datetime import datetime, timezone

import pytest

from fraud_ip.enforce.decisions.ledger import Ledger
from fraud_ip.tables.period import Period
from tests.support.scans import ENGINES, line_at
from tests.support.shop import ATTACKER, LISTED


@pytest.mark.parametrize("name", ENGINES)
def test_also_if_its_partitions_are_not_registered_yet(shop, name):
    engine, now = shop.engine(name), datetime.now(timezone.utc)
    shop.log([line_at(now, LISTED), *[line_at(now, ATTACKER, status=401)] * 3])
    ledger = Ledger(shop.settings(), engine, Period)
    assert ledger.hits.to_pylist() == [{"client": LISTED, "hits": 1, "real_hits": 1}]
    assert ledger.decider(None).offenders.to_pylist() == [ATTACKER]
