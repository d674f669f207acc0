"""The manual's links lead somewhere, and its pages to copy print what they show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import FENCE
from tests.support.product import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_every_page_that_a_file_names_exists():
    folders = ("conf", "fraud_ip", "hive", "producer", "scripts", "tests")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*")]
    missing = [
        (file, name)
        for file in (*PAGES, *files)
        if file.is_file() and file.suffix != ".pyc"
        for name in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text(errors="replace"))
        if not resolves(ROOT / "README.md", name)
    ]
    assert missing == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def plain(output):
    return "\n".join(line.rstrip() for line in TIME.sub("TIME", output).strip().splitlines())


def test_the_walk_through_prints_what_it_shows(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def shell(script):
        done = subprocess.run(
            ["bash", "-e", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    blocks = FENCE.findall((ROOT / "docs/walkthrough.md").read_text())
    shell(blocks[0][1])
    sessions = "".join(text for language, text in blocks if language == "console")
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions):
        pattern = ".*".join(re.escape(part.strip()) for part in plain(shown).split("..."))
        output = plain(shell(command))
        assert re.fullmatch(pattern, output, re.DOTALL), f"$ {command}\n{output}"
    assert "deny 203.0.113.7;" in (tmp_path / "deny.conf").read_text()


@pytest.mark.release
def test_the_pipeline_can_be_copied_from_top_to_bottom(tmp_path):
    """Each block of text is in what the block of commands above it prints."""
    blocks = FENCE.findall((ROOT / "docs/pipeline.md").read_text())
    steps = (text if language == "sh" else "echo NEXT\n" for language, text in blocks)
    on_failure = """trap '[ ! -d "$D" ] || scripts/cluster down --dir "$D"' EXIT\n"""
    env = os.environ | {"FRAUD_IP_PYTHON": sys.executable, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-e", "-c", on_failure + "".join(steps)],
        cwd=ROOT,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    shown = [text for language, text in blocks if language == "text"]
    for text, output in zip(shown, done.stdout.split("NEXT\n")[:-1], strict=True):
        assert text in output and len(output.splitlines()) < 50 and "ERROR" not in output, output
