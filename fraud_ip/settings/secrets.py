"""Keeps secrets out of every message: loading notes them, and all logging goes through `redact`."""

import os
import re

MASK = "********"
_SECRET_KEY = re.compile(
    r"(password|secret|token|credentials?|jaas\.config|(keystore|secret|access|api)[._]?key)$"
    r"|^alerts\.notify$",
    re.IGNORECASE,
)
_JAAS_PASSWORD = re.compile(r"""(?:password|clientSecret)\s*=\s*["']?([^"';]+)""")
_VARIABLE = re.compile(r"\$\{env:([^}]*)\}")
_SHORTEST = 4  # masking anything shorter would garble ordinary words and numbers
_known: set[str] = set()


def is_secret_key(key: str) -> bool:
    """Whether a key's value is a secret, judged by its name."""
    return bool(_SECRET_KEY.search(key))


def remember(secret: str) -> None:
    """Mask this text from now on, and the password inside it if it is a JAAS line."""
    _known.update(s for s in (secret, *_JAAS_PASSWORD.findall(secret)) if len(s) >= _SHORTEST)


def urls_in(text: str) -> tuple[str, ...]:
    """The URLs of a list, each of which is a secret. A URL may hold commas itself."""
    urls = [url for url in re.split(r"[\s,]+(?=[A-Za-z][\w+.-]*://|$)", text) if url]
    for url in urls:
        remember(url)
    if not all(re.match(r"[A-Za-z][\w+.-]*://", url) for url in urls):
        raise ValueError("expected URLs, such as slack://... or json://host/path")
    return tuple(dict.fromkeys(urls))


def variables_in(text: str) -> list[str]:
    """The names in a text's `${env:NAME}` references."""
    return _VARIABLE.findall(text)


def with_variables(text: str) -> str:
    """The text with each `${env:NAME}` filled in, or ValueError. The values count as secrets."""
    for name in variables_in(text):
        if name not in os.environ:
            raise ValueError(f"needs the environment variable {name}")
        remember(os.environ[name])
    return _VARIABLE.sub(lambda reference: os.environ[reference[1]], text)


def redact(text: str) -> str:
    """The text with every known secret masked."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
