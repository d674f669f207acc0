"""The CSV download, as a spreadsheet reads it."""

import codecs
from datetime import datetime, timezone

from tests.support.scans import Scan, line_at
from tests.support.served import served
from tests.support.shop import SHOPPER


def test_the_download_has_a_bom_and_no_formula_after_a_semicolon(tmp_path):
    line = line_at(datetime.now(timezone.utc), SHOPPER, path="/é;=1+1;")
    with served(Scan(tmp_path, [line])) as web:
        content = web.get("/api/requests.csv").content
    assert content.startswith(codecs.BOM_UTF8) and "/é;'=1+1;".encode() in content
