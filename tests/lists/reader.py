"""Reading a list from text, for tests."""

from fraud_ip.lists.readers.reading import read_list
from fraud_ip.lists.spec import Selection


def read(content, action="block", where=None, **selection):
    data = content if isinstance(content, bytes) else content.encode()
    wanted = tuple((key, tuple(values.split(","))) for key, values in (where or {}).items())
    return read_list(data, "the.list", Selection(where=wanted, **selection), action)


def entries(content, **options):
    """The entries of a list that gives no warning."""
    reading = read(content, **options)
    assert reading.skipped is None
    return set(reading.entries.text().to_pylist())
