import csv
import io
import json
from datetime import datetime

import pytest

from fraud_ip.cli.output import print_rows

HOSTILE = ["=cmd|' /c calc'!A0", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", 'a,"b\n=c']


def test_csv_cells_never_start_a_formula_and_numbers_stay_numbers(capsys):
    print_rows(["=text", "n"], [(text, -1) for text in HOSTILE], "csv")
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=text", "n"] and len(rows) == len(HOSTILE)
    assert all(text.strip()[0] not in "=+-@\t\r" and n == "-1" for text, n in rows)
    assert rows[0][0] == "'=cmd|' /c calc'!A0"


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_formula_starts_wherever_a_spreadsheet_splits_the_line(capsys, delimiter):
    texts = [
        f"{before}{sign}1+1;"
        for before in ("", ";", "a,b;", "a; ", 'a;"', 'a;""', "a;;", "a\t", "a;\n", '";')
        for sign in "=+-@\uff1d"
    ]
    print_rows(["a;=1", "b", "c"], [(text, text, [text]) for text in texts], "csv")
    lines = capsys.readouterr().out.splitlines()
    cells = [cell for line in lines for cell in next(csv.reader([line], delimiter=delimiter))]
    assert len(lines) == len(texts) + 1
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@\uff1d"))]


def test_csv_for_a_pipe_has_no_bom_and_keeps_ordinary_text(capsys):
    agent = "Mozilla/5.0 (compatible; Bot/2.1; +http://bot.example/é)"
    print_rows(["agent"], [[agent]], "csv")
    assert capsys.readouterr().out == f"agent\n{agent}\n"


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_control_characters_and_markup_never_reach_the_terminal(capsys, output_format):
    print_rows(["a"], [("\x1b[2J\x9b\x07\u202e[bold]x[/bold]",)], output_format)
    out = capsys.readouterr().out
    assert not set(out) & set("\x1b\x9b\x07\u202e") and "[bold]x[/bold]" in out


def test_a_table_of_long_lines_is_printed_in_pages_before_all_rows_are_read(capsys):
    def rows():
        yield from ((n, "a" * 32_000) for n in range(140))
        assert capsys.readouterr().out.count("a" * 32_000) == 131
        yield 140, "last"

    print_rows(["n", "record"], rows(), "table")
    header, _, *rest = capsys.readouterr().out.splitlines()
    assert header.split() == ["n", "record"]
    assert [int(line.split()[0]) for line in rest] == list(range(131, 141))


def test_json_is_one_exact_object_a_line(capsys):
    print_rows(
        ["t", "b", "s"], [(datetime(2024, 3, 5, 10), b"\xff", "=a\nb"), (None, None, "")], "json"
    )
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == [
        {"t": "2024-03-05T10:00:00", "b": "ff", "s": "=a\nb"},
        {"t": None, "b": None, "s": ""},
    ]
