from datetime import timedelta
from functools import partial

import pytest

from producer.attacks import AttackedShop
from tests.rules.benign import request
from tests.rules.judged import START, line, offenders
from tests.support.product import json_lines, run

OWN = "thresholds: {cart: {count: 1, path: /cart}, web.login: {count: 25}}"
COLUMNS = ("rule", "client", "hits", "action", "group_key", "reason")


@pytest.fixture(scope="module")
def lines():
    shop = AttackedShop(3)
    made = [shop.line(START + timedelta(seconds=n / 4 - 600)).decode() for n in range(5000)]
    return [*made, line(0, "2001:db8::1", request("GET /.env?\\x1b[2J", 404, "-", "-"))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, lines):
    """Stored with the pack's login rule changed, and a rule that the pack lacks."""
    folder = tmp_path_factory.mktemp("stored")
    offenders(folder, f"packs: [web]\n{OWN}", lines)
    (folder / "pack.yaml").write_text("packs: [web]\nallow: {ours: {entries: [100.64.0.0/10]}}")
    return folder


@pytest.fixture
def backtest(folder):
    return partial(run, "backtest", "--set", f"output.path={folder}/out", "--rules")


def essence(rows):
    return sorted(tuple(row[name] for name in COLUMNS) for row in rows)


@pytest.mark.parametrize(
    "engine", ["--no-spark", pytest.param("--spark", marks=pytest.mark.release)]
)
def test_it_finds_what_a_scan_with_those_rules_finds_and_writes_nothing(
    backtest, folder, lines, tmp_path, engine
):
    files = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    found = json_lines(backtest(folder / "pack.yaml", engine, "--format", "json"))
    assert essence(found) == essence(offenders(tmp_path, (folder / "pack.yaml").read_text(), lines))
    assert len({row["rule"] for row in found}) > 6
    assert not any(row["client"].startswith("100.") for row in found)
    assert "      POST /checkout/payment (402)\n" in backtest(folder / "pack.yaml", engine).stdout
    assert files == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_same_rules_differ_in_nothing(backtest, folder):
    assert "0 newly blocked, 0 no longer" in backtest(folder / "rules.yaml").stdout


def test_it_tells_the_difference_from_the_stored_offenders(backtest, folder, tmp_path):
    (tmp_path / "r.yaml").write_text("thresholds: {thanks: {count: 1, path: /thanks}}")
    found = json_lines(backtest(tmp_path / "r.yaml", "--format", "json"))
    assert {(row["rule"], row["is_new"]) for row in found} == {("thanks", True)}
    lost = json_lines(backtest(folder / "pack.yaml", "--lost", "--format", "json"))
    assert {row["rule"] for row in lost if not row["client"].startswith("100.")} == {"cart"}
    shown = backtest(folder / "pack.yaml").stdout
    assert ["cart", "removed", "0", "0"] in [row.split()[:4] for row in shown.splitlines()]


def test_a_period_limits_the_requests_and_log_text_stays_text(backtest, folder, tmp_path):
    (tmp_path / "r.yaml").write_text("thresholds: {env: {count: 1, path: /.env}}")
    period = ("--since", "2024-03-05T10:00", "--until", "2024-03-05T10:00:01")
    shown = backtest(tmp_path / "r.yaml", *period).stdout
    assert "2001:db8::/64 at 2024-03-05 10:00:00" in shown and "\x1b" not in shown
    assert "Clients blocked: 1." in shown


def test_nothing_to_test_is_an_error_that_says_why(backtest, folder, tmp_path):
    (tmp_path / "r.yaml").write_text("block: {a: {entries: [192.0.2.1]}}")
    assert "has no thresholds" in backtest(tmp_path / "r.yaml", expect=2).stderr
    assert (
        "no requests in this period"
        in backtest(folder / "pack.yaml", "--since", "1d", expect=2).stderr
    )
