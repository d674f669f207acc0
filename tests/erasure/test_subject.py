"""Where a text names a client or an account, and where it only looks so."""

import pyarrow as pa
import pytest

from fraud_ip.errors import UsageError
from fraud_ip.pipeline.erasing.search import subject_of
from fraud_ip.tables.erasure.subject import masked, mentioning

CASES = {
    "203.0.113.7": (
        [
            '"10.0.0.1, 203.0.113.7"',
            "203.0.113.7:4711 x",
            "::ffff:203.0.113.7",
            "for=203.0.113.7;proto=https",
            "/?ip=1.1.1.1%2C%20203.0.113.7&a",
            r"\x22203.0.113.7\x22",
            "from 203.0.113.7.",
            "203%2E0%2E113%2E7",
        ],
        ["203.0.113.70", "1203.0.113.7", "1.203.0.113.7", "203.0.113.7.1", "203x0x113x7"],
    ),
    "120.0.0.0": (["120.0.0.0 - -"], ["Chrome/120.0.0.0 Safari", "120.0.0.0/24"]),
    "2001:DB8::0:7": (
        [
            "2001:db8::7 - -",
            "[2001:DB8:0:0:0:0:0:7]:443",
            "2001:0db8:0000:0000:0000:0000:0000:0007,",
            "client:2001:db8:0::7",
            "ip=2001%3Adb8%3A%3A7&",
            "2001:db8::7%eth0",
        ],
        [
            "2001:db8::70",
            "2001:db8::7:1",
            "1:2001:db8::7",
            "2001:db8::/64",
            "2001%3Adb8%3A%3A7%3A1",
        ],
    ),
    "Host.example.net": (["host.example.net - -"], ["my.host.example.net", "host.example.net.au"]),
    "Ann+x@Shop.example": (
        ["?mail=ann%2Bx%40shop.example&", "<ANN+X@shop.example>", "ann%252Bx%2540shop.example"],
        ["joann+x@shop.example", "jo.ann+x@shop.example", "ann+x@shop.example.org"],
    ),
    "zoë.b(1)": (["/u/Zoë.b(1)/", "/u/zo%C3%AB.b%281%29", r"zo\xC3\xAB.b(1)"], ["zoëxb1"]),
    "admin": (['{"account": "Admin"}'], ["GET /admin", '{"account": "admin2"}']),
    "1234": (['"account": "1234"'], ['" 200 1234 "-"']),
}


@pytest.mark.parametrize("name", CASES)
def test_a_name_is_known_in_every_spelling_and_not_within_another(name):
    is_client = list(CASES).index(name) < 4
    subject = subject_of([name] * is_client, [name] * (not is_client))
    own, others = map(pa.array, CASES[name])
    assert own.filter(~mentioning(own, subject.anywhere)).tolist() == []
    assert others.filter(mentioning(others, subject.anywhere)).tolist() == []
    assert not mentioning(masked(own, subject.anywhere), subject.anywhere).any()
    assert masked(others, subject.anywhere) == others


def test_a_plain_account_is_masked_only_where_a_rule_wrote_it():
    texts = [
        "within | 1.1.1.1",
        "3 events for account within within 5m (limit 3)",
        "1 event, login within (failure)",
    ]
    assert masked(pa.array(texts), subject_of([], ["within"]).in_rules_texts).tolist() == [
        "(erased) | 1.1.1.1",
        "3 events for account (erased) within 5m (limit 3)",
        "1 event, login (erased) (failure)",
    ]


@pytest.mark.parametrize(
    ("clients", "accounts", "cause"),
    [
        ([], [], "name a CLIENT"),
        (["203.0.113.0/24"], [], "not one address"),
        (["ann@shop.example"], [], "--account"),
        (["admin"], [], "--account"),
        (["203.0.113"], [], "203.0.113"),
        ([], [" "], "from 1 to"),
    ],
)
def test_what_names_nobody_is_refused(clients, accounts, cause):
    with pytest.raises(UsageError, match=cause):
        subject_of(clients, accounts)
