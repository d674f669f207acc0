"""conf/prometheus-alerts.yaml, evaluated by Prometheus's own promtool on a sample a minute."""

import subprocess

import pytest
import yaml

from tests.support.product import ROOT
from tests.support.scans import tool

GAPS, LAST_GAP = "fraud_ip_gaps", "fraud_ip_last_gap_timestamp_seconds"
START, RECORDS = "fraud_ip_start_timestamp_seconds", "fraud_ip_records_total"
#: The series, the alert, the minutes at which it fires, and those at which it does not.
CASES = {
    "a gap while running": ({GAPS: "0x100 1x200"}, "RecordsLost", [102, 150], [99, 170]),
    "a gap at the first start": ({GAPS: "_x10 1x200"}, "RecordsLost", [11, 60], [5, 80]),
    "a gap after a long stop": ({GAPS: "2x70 _x300 3x99"}, "RecordsLost", [372], [200, 440]),
    "an old gap after a long stop": ({GAPS: "2x70 _x300 2x99"}, "RecordsLost", [], [372, 440]),
    "a gap and then a crash": ({GAPS: "0x70 _x99 1"}, "RecordsLost", [171, 200], [100]),
    "a gap past the count's end": ({GAPS: "1000x300", LAST_GAP: "0x99 6000x200"}, "RecordsLost", [101], [90, 170]),
    "a loop of crashes": ({START: "0x9 600+120x9"}, "Restarting", [15], [11, 60]),
    "never scraped": ({}, "Down", [3], [1]),
    "stuck from the start": ({"fraud_ip_last_success_timestamp_seconds": "_x10 600x9"}, "Stalled", [14], [12]),
    "idle from the start": ({"fraud_ip_idle_seconds": "_x10 900+60x9"}, "NoRecords", [10], [9]),
    "behind from the start": ({"fraud_ip_lag_records": "2000000+9x30"}, "FallingBehind", [12], [5]),
    "rejected from the start": ({RECORDS: "9+9x30", "fraud_ip_rejected_records_total": "9+9x30"}, "MostlyRejected", [12], [5]),
    "half read from the start": ({RECORDS: "9+9x30", "fraud_ip_unreadable_times_total": "9+9x30", "fraud_ip_unreadable_requests_total": "0x30"}, "HalfRead", [12], [5]),
    "a list bad from the start": ({"fraud_ip_list_failing": "1x70"}, "ListFailing", [61], [30]),
    "rules bad from the start": ({"fraud_ip_rules_failing": "1x20"}, "RulesFailing", [11], [5]),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_an_alert_fires_when_it_should(case, tmp_path):
    series, alert, firing, quiet = CASES[case]
    labels = '{job="fraud-ip",instance="a:1"}'
    test = {
        "interval": "1m",
        "input_series": [{"series": name + labels, "values": v} for name, v in series.items()],
        "promql_expr_test": [
            {
                "expr": f'count(ALERTS{{alertname="FraudIp{alert}",alertstate="firing"}})',
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": "{}", "value": 1}] * (minute in firing),
            }
            for minute in firing + quiet
        ],
    }
    document = {"rule_files": [str(ROOT / "conf/prometheus-alerts.yaml")], "tests": [test]}
    (file := tmp_path / "test.yaml").write_text(yaml.safe_dump(document))
    done = subprocess.run(
        [tool("promtool"), "test", "rules", file], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
