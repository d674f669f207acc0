import gzip
import ipaddress
import os
import random
import tarfile

import maxminddb
import pyarrow as pa
import pytest

from fraud_ip.errors import UsageError
from fraud_ip.geo import mmdb
from fraud_ip.geo.watch import GeoWatch
from fraud_ip.infra.storage import open_storage
from fraud_ip.settings import load_settings
from tests.support.mmdb import write_mmdb

NETWORK, CLIENT = "203.0.113.0/24", "203.0.113.7"
UNKNOWN = (None, None, None)


def watch(*paths):
    return GeoWatch(load_settings(None, {"geo.databases": ", ".join(map(str, paths))}))


def located(watched, *clients):
    columns = watched.geo.locate(pa.array(clients, pa.string()))
    return list(zip(*(column.to_pylist() for column in columns.values()), strict=True))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            {"country": {"iso_code": "NZ"}, "registered_country": {"iso_code": "AU"}},
            ("NZ", None, None),
        ),
        (
            {"autonomous_system_number": 4_200_000_000, "autonomous_system_organization": "Ké"},
            (None, 4_200_000_000, "Ké"),
        ),
        (
            {"country": {"iso_code": "NZ"}, "traits": {"autonomous_system_number": 7}},
            ("NZ", 7, None),
        ),
        (
            {"country": "New Zealand", "country_code": "NZ", "asn": "AS64500", "as_name": "Kiwi"},
            ("NZ", 64500, "Kiwi"),
        ),
        ({"country": "nz", "country_name": "New Zealand", "asn": ""}, ("NZ", None, None)),
        ({"asn": "AS64500", "name": "Kiwi", "domain": "kiwi.example"}, (None, 64500, "Kiwi")),
    ],
)
def test_each_vendors_records_are_read(tmp_path, record, expected):
    watched = watch(write_mmdb(tmp_path / "a.mmdb", {NETWORK: record, "2001:db8::/32": record}))
    clients = (CLIENT, "2001:db8::", "203.0.114.0", "2001:db9::", "pool.example")
    assert located(watched, *clients) == [expected] * 2 + [UNKNOWN] * 3


@pytest.mark.parametrize("ip_version", [4, 6])
def test_addresses_at_the_edges_of_nested_networks_agree_with_maxminddb(tmp_path, ip_version):
    rng = random.Random(1)
    networks = [
        ipaddress.ip_network((rng.getrandbits(32), rng.randint(3, 32)), False) for _ in range(300)
    ]
    if ip_version == 6:
        sixes = ((1 << 125 | rng.getrandbits(125), rng.randint(6, 128)) for _ in range(300))
        networks += [ipaddress.ip_network(pair, False) for pair in sixes]
    networks.sort(key=lambda network: network.prefixlen)
    records = {str(network): {"asn": rng.randint(1, 50)} for network in networks}
    path = write_mmdb(tmp_path / "a.mmdb", records, ip_version)
    edges = [
        type(n[0])((int(n[end]) + step) % 2**n.max_prefixlen)
        for n in networks
        for end in (0, -1)
        for step in (-1, 0, 1)
    ]
    with maxminddb.open_database(path) as reader:
        expected = [(reader.get(address) or {}).get("asn") for address in edges]
    assert [asn for _, asn, _ in located(watch(path), *map(str, edges))] == expected


@pytest.mark.parametrize(
    ("bits", "node", "children"),
    [
        (24, "010203 040506", [0x010203, 0x040506]),
        (28, "010203 ab 040506", [0xA010203, 0xB040506]),
        (32, "01020304 05060708", [0x01020304, 0x05060708]),
    ],
)
def test_each_record_size_is_read_as_the_specification_lays_it_out(bits, node, children):
    assert mmdb._tree(bytes.fromhex(node), 1, bits).tolist() == [children]


def test_each_value_is_from_the_first_database_that_has_one(tmp_path):
    ours = write_mmdb(tmp_path / "a.mmdb", {"203.0.113.0/29": {"country": "NZ"}})
    theirs = write_mmdb(tmp_path / "b.mmdb", {NETWORK: {"country": "AU", "asn": 7}})
    assert located(watch(ours, theirs), CLIENT, "203.0.113.8") == [("NZ", 7, None), ("AU", 7, None)]


def test_paths_start_at_the_settings_file_and_may_be_gzipped(tmp_path):
    write_mmdb(plain := tmp_path / "a.mmdb", {NETWORK: {"country": "NZ"}})
    (tmp_path / "a b.mmdb.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "my.properties").write_text("geo.databases=a b.mmdb.gz, a.mmdb")
    assert located(GeoWatch(load_settings(tmp_path / "my.properties")), CLIENT)[0][0] == "NZ"


def test_a_replaced_file_is_taken_up_and_a_bad_one_is_not(tmp_path, caplog):
    watched = watch(write_mmdb(path := tmp_path / "a.mmdb", {NETWORK: {"country": "NZ"}}))
    first = watched.geo
    for change in (lambda: None, lambda: os.truncate(path, 100), path.unlink):
        change()
        watched.refresh()
        watched.refresh()
        assert watched.geo is first
    assert caplog.text.count("the last good geo database stays") == 2
    write_mmdb(path, {NETWORK: {"country": "AU"}})
    watched.refresh()
    assert located(watched, CLIENT)[0][0] == "AU"


def test_a_file_of_no_use_is_refused_with_its_cause(tmp_path):
    write_mmdb(good := tmp_path / "good", {NETWORK: {"country": "NZ"}})
    write_mmdb(tmp_path / "other", {NETWORK: {"is_anonymous": "yes"}})
    (tmp_path / "csv").write_text("network,country\n")
    (tmp_path / "empty").touch()
    (tmp_path / "loop").write_bytes(bytes(6) + good.read_bytes()[6:])
    with tarfile.open(tmp_path / "tar", "w:gz") as archive:
        archive.add(good, "good.mmdb")
    causes = {
        "other": "has no country and no ASN",
        **dict.fromkeys(("csv", "empty", "loop"), "is no MMDB file"),
        "tar": "is an archive; unpack it",
        "absent": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=f"{name}.* {cause}"):
            watch(tmp_path / name)


def test_a_file_with_any_byte_changed_is_read_or_refused(tmp_path):
    write_mmdb(
        path := tmp_path / "a.mmdb", {NETWORK: {"country": "NZ"}, "2001:db8::/32": {"asn": 7}}
    )
    data, rng, refused = path.read_bytes(), random.Random(2), 0
    for place in rng.sample(range(len(data)), 150):
        path.write_bytes(data[:place] + bytes([rng.randrange(256)]) + data[place + 1 :])
        try:
            assert len(located(watch(path), CLIENT, "2001:db8::1")) == 2
        except UsageError:
            refused += 1
    assert refused > 10


@pytest.mark.cluster
def test_a_file_on_hdfs_is_read_and_taken_up_again(tmp_path, hdfs):
    storage = open_storage(f"{hdfs.url}/{tmp_path.name}", {})

    def put(record):
        write_mmdb(tmp_path / "a.mmdb", {NETWORK: record})
        storage.write("a.mmdb", (tmp_path / "a.mmdb").read_bytes())

    put({"country": "NZ"})
    watched = watch(storage.url("a.mmdb"))
    assert located(watched, CLIENT) == [("NZ", None, None)]
    put({"country": "AU", "asn": 7})
    watched.refresh()
    assert located(watched, CLIENT) == [("AU", 7, None)]
