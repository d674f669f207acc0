import numpy as np
import pyarrow as pa
import pytest

from fraud_ip.base.hashing import combine
from fraud_ip.incidents import figures, samples
from fraud_ip.incidents.sampling import routes_of


def tries(clients, has_failed):
    hashes = combine(clients.astype(np.uint64), np.zeros(len(clients), np.uint64))
    columns = {"minute": 7, "hash": hashes, "count": 1, "hits": has_failed}
    return samples.rows_of(len(clients), columns)


@pytest.mark.parametrize(("count", "error"), [(200, 0), (50_000, 0.2)])
def test_samples_merge_to_the_same_however_they_are_cut_and_count_clients(count, error):
    draw = np.random.default_rng(1)
    clients = draw.permutation(np.tile(np.arange(count), 3))
    parts = [tries(own, own % 4 != 0) for own in np.array_split(clients, 37)]
    whole = samples.merged(parts)
    assert (
        samples.merged(samples.merged([each]) for each in parts[::-1]).to_pylist()
        == whole.to_pylist()
    )
    assert len(whole) == min(count, samples.CLIENTS_A_MINUTE)
    (row,) = figures.of_samples(whole).to_pylist()
    expected = [count * 3 / 4, count / 4, count * 9 / 4]
    assert [row["figure"], row["rest"], row["tries"]] == pytest.approx(expected, rel=error)


def test_a_day_keeps_only_its_busiest_hosts():
    names = pa.array([f"host{n}" for n in range(500)])
    hosts = np.append(np.arange(500), [499] * 9)
    columns = {"host": samples.coded(names, hosts), "hash": np.arange(509), "count": 1}
    rows = figures.added([figures.of_samples(samples.merged([samples.rows_of(509, columns)]))])
    assert len(rows) == figures.MOST_HOSTS and "host499" in rows["host"].to_pylist()


def test_a_route_ends_where_a_path_has_a_number():
    routes = {
        "/": "/",
        "/search": "/search",
        "/api/v2/items/17/reviews": "/api/v2/items/*",
        "/artikel/lampe-3.html": "/artikel/*",
        "/v10/login": "/v10/login",
        "/2024/03/": "/*",
        "7": "*",
        None: "",
    }
    assert routes_of(pa.array(routes)).to_pylist() == list(routes.values())
