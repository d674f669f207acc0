import re
import subprocess
import sys

import pytest

import fraud_ip
from tests.support.product import ROOT, log_line

PAGE = (ROOT / "docs" / "python.md").read_text()


@pytest.mark.slow
def test_the_documented_example_runs(tmp_path):
    (tmp_path / "blocklist.txt").write_text("203.0.113.0/24\n")
    (tmp_path / "access.log").write_text(f"{log_line('203.0.113.7')}\n{log_line('192.0.2.1')}\n")
    example = re.findall(r"(?s)```python\n(.*?)```", PAGE)[0]
    done = subprocess.run(
        [sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "True\n2 records, 1 fraud (50.0%)\nblock\n203.0.113.7 1\n", done.stderr
    assert "203.0.113.7" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", fraud_ip.__all__)
def test_each_exported_name_exists_and_is_documented(name):
    assert getattr(fraud_ip, name).__name__ == name
    assert f"`{name}" in PAGE


def test_no_message_points_at_the_docs_folder_which_a_wheel_lacks():
    for file in (*(ROOT / "fraud_ip").rglob("*.py"), *(ROOT / "producer").glob("*.py")):
        code = re.sub(r'(?s)""".*?"""', "", file.read_text())
        assert "docs/" not in code, file
