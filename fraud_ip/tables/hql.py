"""Reads the SQL files in hive/."""

import re

from fraud_ip.base.paths import bundled


def quote(text: str) -> str:
    """A SQL string literal."""
    return f"'{_escape(text)}'"


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace("'", "\\'")


def statements(name: str, **variables: str) -> list[str]:
    """A file's statements, with `${hivevar:…}` filled in as beeline would."""
    script = re.sub(r"(?m)^--.*$", "", (bundled("hive") / name).read_text(encoding="utf-8"))

    def fill(reference: re.Match[str]) -> str:
        return _escape(variables[reference[1]])

    parts = filter(None, map(str.strip, script.split(";\n")))
    return [re.sub(r"\$\{hivevar:(\w+)\}", fill, part) for part in parts]


def named_queries() -> dict[str, str]:
    """Each named query's name and its one-line description."""
    files = sorted((bundled("hive") / "queries").glob("*.hql"))
    return {f.stem: f.read_text(encoding="utf-8").partition("\n")[0].lstrip("- ") for f in files}


def named_query(name: str) -> str | None:
    """A named query's SQL. Dashes, underscores and spaces in the name are alike."""
    name = re.sub(r"[_ ]", "-", name.strip().lower())
    return statements(f"queries/{name}.hql")[0] if name in named_queries() else None
