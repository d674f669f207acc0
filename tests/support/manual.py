"""What the manual's pages hold."""

import re

from tests.support.product import ROOT

FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def names_in(page, heading):
    """For each row of the table with this heading: the names in each of its cells."""
    text = (ROOT / "docs" / page).read_text()
    rows = text[text.index(heading) :].partition("\n\n")[0].splitlines()[2:]
    return [[re.findall("`(.*?)`", cell) for cell in row.split("|")[1:-1]] for row in rows]


def actions_in(page, pack):
    return {
        f"{pack}.{name}": action
        for _, *cells in names_in(page, "| Against | Blocks | Challenges | Watches |")
        for action, names in zip(("block", "challenge", "watch"), cells, strict=True)
        for name in names
    }
