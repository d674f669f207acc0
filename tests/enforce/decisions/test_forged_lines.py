"""Lines that a visitor could have forged lead only to `watch`, and add nothing to real ones."""

from datetime import datetime, timezone

from tests.support.product import rows
from tests.support.shop import ATTACKER, SHOPPER


def forged(client):
    """Envoy's default text has only the X-Forwarded-For that the visitor sent."""
    return (
        f'[{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%S}.000Z] "POST /login HTTP/1.1" 401 - 0 5 1 1'
        f' "{client}" "agent" "id" "shop.example" "10.0.0.5:80"'
    )


def actions(found):
    return sorted((row["client"], row["action"]) for row in found)


def test_they_are_counted_apart_and_block_nobody(shop):
    shop.log([forged(SHOPPER)] * 2), shop.attack(SHOPPER, 2)
    assert rows(shop.output, "offenders") == []
    shop.log([forged(SHOPPER), *[forged(ATTACKER)] * 3])
    assert shop.exported() == [] and "can be forged" in shop.run("explain", SHOPPER)
    shop.attack()
    assert shop.exported() == [ATTACKER]
    wanted = [(SHOPPER, "watch"), (ATTACKER, "block"), (ATTACKER, "watch")]
    assert actions(rows(shop.output, "offenders")) == wanted
    assert actions(shop.json("backtest", "--all")) == wanted


def test_they_do_not_put_a_network_over_its_limit(shop):
    shop.file(
        "thresholds: {crowd: {per: network, distinct: client, count: 3, within: 1m}}", "rules.yaml"
    )
    shop.visit(SHOPPER)
    shop.log(forged(f"198.51.100.{n}") for n in range(10, 15))
    assert shop.exported() == [] and len(rows(shop.output, "offenders")) == 5
