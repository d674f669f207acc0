"""Every form of list gives exactly its entries, or a refusal that names the cause."""

import bz2
import gzip
import ipaddress
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraud_ip.errors import UsageError
from fraud_ip.lists import limits
from fraud_ip.lists.readers.reading import read_entries
from tests.lists.reader import entries, read
from tests.support.packing import zstd

A, B, C = "192.0.2.1", "192.0.2.2", "192.0.2.3"
NET = "198.51.100.0/24"
RANGE = "203.0.113.5-203.0.113.9"


@pytest.mark.parametrize(
    ("written", "entry"),
    [
        ("192.000.002.001", A),
        ("192.0.2.1/32", A),
        ("192.0.2.1:8080", A),
        ("192.0.2[.]1", A),
        ('"192.0.2.1",', A),
        ("\u00a0192.0.2.1\u200b", A),
        ("::ffff:192.0.2.1", A),
        ("192.0.2.1-192.0.2.1", A),
        ("198.51.100.77/24", NET),
        ("198.51.100.0 / 24", NET),
        ("198.51.100.0/255.255.255.0", NET),
        ("198.51.100.0 255.255.255.0", NET),
        ("198.51.100.*", NET),
        ("198.51.100.0-198.51.100.255", NET),
        ("::ffff:198.51.100.0/120", NET),
        ("0.0.0.0/0", "0.0.0.0/0"),
        ("203.0.113.5 - 203.0.113.9", RANGE),
        ("203.0.113.5 to 203.0.113.9", RANGE),
        ("192.0.2.1 - 5 failed logins", A),
        ("203.0.113.5\u2013203.0.113.9", RANGE),
        ("2001:0DB8:0:0:0:0:0:1", "2001:db8::1"),
        ("[2001:db8::1]:443", "2001:db8::1"),
        ("2001:db8:ffff::1/32", "2001:db8::/32"),
        ("2001:db8::1 - 2001:db8::5", "2001:db8::1-2001:db8::5"),
        ("Bad.Example.", "bad.example"),
        ("*.bad.example", "bad.example"),
        (".example", "example"),
        ("1-2.example", "1-2.example"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("192.0.2.1 seen on 2024-03-05", A),
        ("192.0.2.1#note", A),
        ("192.0.2.1 // note", A),
        ("192.0.2.1;note", A),
        ("192.0.2.1 host.example", A),
        ("192.0.2.1 # was lab:203.0.113.5-203.0.113.9", A),
        ("Acme, Inc. #2; east:203.0.113.5-203.0.113.9", RANGE),
        ("192.0.2.9 proxy:203.000.113.005 - 203.000.113.009", RANGE),
        ("198.51.100.0\t198.51.100.255\t24\t91\tNET-A\tZZ\tabuse@net.example", NET),
        ("198.51.100.0\t198.51.100.127\t25\t91\tNET-A", "198.51.100.0/25"),
        ("203.000.113.005 - 203.000.113.009 , 000 , Lab, east", RANGE),
        ("198.51.100.0 , 198.51.100.255 , a lab", NET),
        ("127.0.0.1\tbad.example # ads", "bad.example"),
        (":: bad.example", "bad.example"),
        ("127.0.0.1\t4", "127.0.0.1"),
        ("add blocked 198.51.100.0/24 timeout 0", NET),
        ("deny 198.51.100.0/24;", NET),
        ("||bad.example^", "bad.example"),
    ],
)
def test_a_line_gives_its_entry_in_canonical_form(written, entry):
    assert entries(f"{written}\n") == {entry}


@pytest.mark.parametrize(
    "written",
    [
        "192.0.2.256",
        "192.0.2",
        "192.0.2.1.5",
        "192.0.2.0/33",
        "192.0.2.0/",
        "192.0.2.0/-1",
        "192.0.2.0/255.0.255.0",
        "192.0.2.0/0.0.0.255",
        "192.0.2.0 0.0.0.255",
        "192.0.2.0/0.0.0.0",
        "192.0.2.9-192.0.2.1",
        "192.0.2.1-9",
        "192.0.2.1 - 9",
        "192.0.2.1-2001:db8::1",
        "192.0.2.5 203.0.113.9 forwarded",
        "2001:db8::/129",
        "2001:db8::1::2",
        "*.192.0.2.1",
        "Forbidden",
        "https://bad.example/page",
        "someone@bad.example",
        "3221225985",
        "12:30:45",
    ],
)
def test_a_bad_line_is_named_and_lists_nothing(written):
    reading = read(f"{B}\n\n{written}\n{C}\n")
    assert reading.entries.text().to_pylist() == [B, C]
    assert reading.skipped == f"the.list: skipped 1 bad line (line 3: {written!r} is no entry)"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"#\n# A set\n#\n{NET}\n{A}\n{A}", {NET, A}),
        (
            f"; Drop list; v1\n; Expires: Tue, 05 Mar\n{NET} ; SBL1\n; end\n{A}/32 ; SBL2\n",
            {NET, A},
        ),
        (f"{A}, {B} {C}\n", {A, B, C}),
        (f"{A},{B}\n", {A, B}),
        (f"{RANGE} , 100 , filtered\n{B} - {C} , 200 , permitted\n", {RANGE}),
        ("# c\nStart\tEnd\tNetblock\tAttacks\n198.51.100.0\t198.51.100.255\t24\t7\n", {NET}),
        (
            "127.0.0.1 localhost\n127.0.0.1 localhost.localdomain\n255.255.255.255 broadcasthost\n"
            "::1 localhost ip6-localhost\nfe80::1%lo0 localhost\nff02::1 ip6-allnodes\n"
            "0.0.0.0 0.0.0.0\n0.0.0.0 a.example b.example\n",
            {"a.example", "b.example"},
        ),
        (f"x.example, Ltd:{RANGE}\nAcme, Inc:{A}-{A}\nOther:{B}-{B}\n", {RANGE, A, B}),
        (f"create blocked hash:net family inet\nadd blocked {NET}\n", {NET}),
        (f'{{"cidr":"{NET}","sblid":"S1"}}\n{{"type":"metadata","terms":"a.example"}}\n', {NET}),
        (f'["{A}", "bad.example"]', {A, "bad.example"}),
        (f'{{"meta": {{}},\n "data": [{{"ipAddress": "{A}", "domain": "isp.example"}}]}}', {A}),
        (f'{{"prefixes": [{{"ipv4Prefix": "{NET}"}}, {{"ipv6Prefix": "::1"}}]}}', {NET, "::1"}),
        (f'{{"hooks": ["{NET}"], "notes": ["see.example"]}}', {NET}),
    ],
)
def test_a_published_form_gives_its_entries(content, expected):
    assert entries(content) == expected


@pytest.mark.parametrize(
    "content",
    [
        f"ip\n{A}\n{B}\n",
        f"Blocked visitors\n\nIP Address\n{A}\n{B}\n",
        f"ip,note\n{A}\n{B},seen\n",
        f'Note,IP\n"a, b",{A}\n"two\nlines",{B}\n',
        f"sep=;\nWann;Wer\n05.03.2024 10:00:00;{A}\n;\n;{B}\n",
        f"Report,,\nSite:,shop.example,\n,,\nid,source.ip,host\n1,{A},a.example\n2,{B},b.example\n",
        f"#,Client IP\n#1,{A}\n#2,{B}\n",
        f"ip,reporter\n{A},{C}\nip,reporter\n{B},{C}\n",
        f'# "first_seen","dst_ip"\n"2024-03-05","{A}"\n# "old","{C}"\n"2024-03-06","{B}"\n',
        f"case 7|{A}\ncase 8|{B}\n",
        f"when\tIP\n10:00:00\t{A}\n10:00:01\t {B} \n",
        f"address,prefix length\n{A},32\n{B},32\n",
        f"ip_from,ip_to\n{A},{A}\n{B},{B}\n",
    ],
)
def test_a_table_gives_its_address_column(content):
    assert entries(content) == {A, B}


@pytest.mark.parametrize(
    ("content", "selection", "expected"),
    [
        (f"# IP\tcount\n{A}\t3\n{B}\t2\n{C}\t10\n", {"min_score": 3}, {A, C}),
        (f"port,ip,Risk Score\n80,{A},75%\n443,{B},9%\n", {"min_score": 75}, {A}),
        (f"ip;wert\n{A};0,9\n{B};0,25\n", {"min_score": 0.5}, {A}),
        (f"{A};0,9\n{B};0,25\n", {"min_score": 0.5}, {A}),
        (f"ip;hits\n{A};1.200\n{B};99,5\n{C};1 000,5\n", {"min_score": 100}, {A, C}),
        (f'ip,hits\n{A},"1,200"\n{B},1.200\n{C},9.5\n', {"min_score": 100}, {A}),
        (f"ip,score\n{A},0.125\n{B},\uff18\uff15\n", {"min_score": 1}, {B}),
        (f"{A},80,1\n{B},22,5\n", {"min_score": 2, "score_column": "3"}, {B}),
        (f"src,dst\n{A},{B}\n", {"column": "DST"}, {B}),
        (f"{A},{B}\n", {"column": "2"}, {B}),
        (f"# when,peer,own\n1,{A},{B}\n", {"column": "peer"}, {A}),
        (f"ip,domain\n{A},bad.example\n", {"column": "domain"}, {"bad.example"}),
        (f'[{{"ip":"{A}","score":9}},{{"ip":"{B}","score":1}}]', {"min_score": 5}, {A}),
        (f'{{"peer":"{A}","ip":"{B}"}}\n', {"column": "peer"}, {A}),
    ],
)
def test_a_selection_picks_the_column_and_the_scores(content, selection, expected):
    assert entries(content, **selection) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd])
def test_encodings_line_ends_and_compression_make_no_difference(encoding, newline, pack):
    content = newline.join(["Grund;IP", f"Rückbuchung;{A}", f"x;{B}"])
    assert entries(pack(content.encode(encoding))) == {A, B}


@pytest.mark.parametrize(
    ("content", "selection", "cause"),
    [
        ("", {}, "no entries"),
        ("# only a comment\n", {}, "no entries"),
        ("ip,note\n", {}, "no entries"),
        ('{"errors": ["rate.limited"]}', {}, "no entries"),
        (f"\n<!DOCTYPE html>\n{A}\n{B}\n", {}, "web page"),
        (f"Too many requests\nYour address is\n{A}\n", {}, "most of its lines are bad.*line 1"),
        (f'[{{"ip": "{A}"}},\n{{"ip": "19', {}, "line 2: not valid JSON"),
        (f'// exported\n["{A}",]', {}, "line 2: not valid JSON .* a comma too many"),
        ("[" * 5 + '{"a":' * 100_000, {}, "bad|JSON"),
        (gzip.compress(A.encode(), mtime=0)[:-9], {}, "damaged gzip"),
        (b"PK\x03\x04rest", {}, "save it as CSV"),
        (b"\x01\x00\x02\x00\x00\x00\x99", {}, "not plain text"),
        (f"a,b\n{A},{B}\n", {}, r"which column.*\(a, b\)"),
        (f"a,b\n{A},{B}\n", {"column": "c"}, "no columns named 'c'.*a, b"),
        (f"ip,a,b\n{A},1,2\n", {"min_score": 1}, "score_column"),
        (f"{A}\n{B}\n", {"min_score": 1}, "has no score"),
        (f"ip;hits\n{A};1.200\n", {"min_score": 5}, "line 2.*plainly a number"),
        (f"{A} 1\n", {"min_score": 2}, "no entries with a score of 2"),
        (f'ip,note\n{A},"open\n{B},x\n', {}, "line 2.*closing quote"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_no_list_is_refused_with_the_cause(content, selection, cause):
    with pytest.raises(UsageError, match=f"the.list.*({cause})"):
        read(content, **selection)


def test_line_numbers_stay_right_in_a_long_list():
    reading = read(f"{A}\n" * 300_000 + "oops\n" * 7)
    assert "skipped 7 bad lines (line 300001: " in reading.skipped


def test_an_overlong_line_is_skipped():
    reading = read(f"{A}\n{B} {'a' * limits.MAX_LINE_BYTES}\n")
    assert "longer than the limit of 64 KiB" in reading.skipped
    assert len(reading.entries) == 1


def test_a_list_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    monkeypatch.setattr(limits, "MAX_ENTRIES", 2)
    with pytest.raises(UsageError, match="limit of 1 MiB"):
        read(gzip.compress(b"\n" * 2**21))
    with pytest.raises(UsageError, match="limit of 2 entries"):
        read(f"{A}\n{B}\n{C}\n")


@pytest.mark.parametrize("bad", ["junk", "", "# note", f"{A} junk", f"{A}\n{B}x"])
def test_one_bad_typed_entry_refuses_them_all(bad):
    with pytest.raises(UsageError, match="is not one address"):
        read_entries([A, bad], "typed")


def test_the_version_ignores_order_repeats_and_spelling():
    version = read(f"{A}\n{NET}\nbad.example").entries.version
    assert read(f"BAD.example\n198.51.100.*\n{A}/32\n{A}").entries.version == version
    assert read(f"{B}\n{NET}\nbad.example").entries.version != version


def test_coverage_counts_each_address_once():
    assert read(f"{NET}\n198.51.100.7\n{RANGE}\n203.0.113.9/32\n::1").entries.ipv4_coverage == 261
    assert read(f"0.0.0.0/0\n{A}").entries.ipv4_coverage == 2**32


@st.composite
def spelled_networks(draw):
    address = draw(st.ip_addresses().filter(lambda a: not getattr(a, "ipv4_mapped", None)))
    network = ipaddress.ip_network((address, draw(st.integers(1, address.max_prefixlen))), False)
    spellings = [
        f"{address.exploded}/{network.prefixlen}",
        network.with_netmask,
        f"{network[0]} - {network[-1]}",
    ]
    note = draw(st.sampled_from(["", " ; note", "\t# note", "\t7"]))
    return draw(st.sampled_from(spellings)) + note, network


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(spelled_networks(), min_size=1, max_size=8))
def test_any_spelling_of_a_network_reads_as_ipaddress_has_it(pairs):
    found = entries("\n".join(line for line, _ in pairs))
    assert set(map(ipaddress.ip_network, found)) == {network for _, network in pairs}


PIECES = [A, NET, "::", "a.example", "ip", "0.0.0.0", "7", "é", *' \n\t,;|"#:-/*{}[]']


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from(PIECES)).map("".join) | st.binary(),
    st.sampled_from([{}, {"column": "ip"}, {"column": "2"}, {"min_score": 1}]),
)
def test_any_content_is_refused_or_gives_entries_that_read_back(content, selection):
    try:
        found = read(content, **selection).entries
    except UsageError:
        return
    dotted = [f"*.{name}" for name in found.domains.to_pylist()]
    written = [*found.ipv4.text().to_pylist(), *found.ipv6.text().to_pylist(), *dotted]
    assert read_entries(written, "again").version == found.version


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf192.0.2.1\n# caf\xe9\n",
        b"192.0.2.1\r\n# \x81\x8d\r\n",
        b"192.0.2.1\r\n# \x01\x02\x03\xe9\r\n",
        "192.0.2.1\n# café\n".encode("utf-16-le"),
        "192.0.2.1\n# café\n".encode("utf-16")[:-1],
    ],
)
def test_a_comment_in_another_encoding_costs_no_entry(content):
    reading = read(content)
    assert (reading.entries.text().to_pylist(), reading.skipped) == (["192.0.2.1"], None)


def test_a_windows_list_that_ends_in_ctrl_z_keeps_its_accents():
    reading = read("bücher.example\r\n#\x1a".encode("cp1252"))
    assert reading.entries.text().to_pylist() == ["xn--bcher-kva.example"]


@pytest.mark.parametrize("around", ["// exported\n%s", "# a\n\n# b\n%s\n", "```json\n%s\n```\n"])
@pytest.mark.parametrize("document", [f'["{A}"]', f'[\n  {{"ip": "{A}"}}\n]', f'{{"ip": "{A}"}}'])
def test_json_may_have_comments_above_it_or_a_fence(around, document):
    assert entries(around % document) == entries(A)
