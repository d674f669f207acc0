"""Reads key stores and trust stores: PEM, PKCS12 and JKS, told apart by their content.

All of it happens in memory and without Java, which a machine that only ships logs may lack.
Each reader raises ValueError, with no secret in its text.
"""

import base64
import hashlib
import hmac
import io
import re
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_der_private_key, pkcs12
from cryptography.hazmat.primitives.serialization import load_pem_private_key as load_pem_key

_PEM = re.compile(rb"-----BEGIN ([A-Z ]+)-----(.*?)-----END \1-----", re.DOTALL)
_JKS_MAGIC, _JCEKS_MAGIC = b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce"
_SHA1_SIZE = 20


@dataclass
class Store:
    """Certificates and, in a key store, the private key. The key's own certificate is first."""

    certificates: list[x509.Certificate] = field(default_factory=list)
    key: PrivateKeyTypes | None = None


def read_certificates(data: bytes, password: str | None) -> list[x509.Certificate]:
    """The certificates that a trust store holds."""
    if data.startswith(_JKS_MAGIC):
        return [chain[0] for _, chain in _jks_entries(data, password)]
    if _PEM.search(data):
        return _pem_certificates(data)
    return _pkcs12(data, password).certificates


def read_identity(data: bytes, password: str | None, key_password: str | None) -> Store:
    """A key store's first private key, with its chain."""
    if data.startswith(_JKS_MAGIC):
        for sealed, chain in _jks_entries(data, password):
            if sealed:
                return Store(chain, _unseal(sealed, key_password or password or ""))
        return Store()
    if _PEM.search(data):
        return Store(_pem_certificates(data), _pem_key(data, key_password))
    return _pkcs12(data, password)


def _pem_certificates(data: bytes) -> list[x509.Certificate]:
    bodies = [body for label, body in _PEM.findall(data) if label == b"CERTIFICATE"]
    return [x509.load_der_x509_certificate(base64.b64decode(body)) for body in bodies]


def _pem_key(data: bytes, password: str | None) -> PrivateKeyTypes | None:
    block = next((found for found in _PEM.finditer(data) if b"PRIVATE KEY" in found[1]), None)
    if block is None:
        return None
    secret = password.encode() if password else None
    try:
        if b"Proc-Type:" in block[2]:
            return load_pem_key(block[0], secret)
        # A key written inline has lost its line breaks, so it is read as DER.
        encrypted = block[1].startswith(b"ENCRYPTED")
        return load_der_private_key(base64.b64decode(block[2]), secret if encrypted else None)
    except (TypeError, ValueError):
        raise ValueError("the key is damaged, or kafka.ssl.key.password is wrong") from None


def _pkcs12(data: bytes, password: str | None) -> Store:
    if data.startswith(_JCEKS_MAGIC) or not data.startswith(b"\x30"):
        raise ValueError("it is not PEM, PKCS12 or JKS")
    try:
        key, own, others = pkcs12.load_key_and_certificates(data, (password or "").encode() or None)
    except ValueError:
        raise ValueError("its password is wrong or missing, or it is not PKCS12") from None
    return Store([own, *others] if own else others, key)


def _jks_entries(data: bytes, password: str | None) -> list[tuple[bytes, list[x509.Certificate]]]:
    """Each entry's sealed key (empty for a trusted certificate) and certificates.

    The file is a magic number, a version, a count, the entries, and a SHA-1 over the password and
    all of these. As in Java, it is checked only if a password is given.
    """
    body, digest = data[:-_SHA1_SIZE], data[-_SHA1_SIZE:]
    if password and not hmac.compare_digest(digest, _keyed(password, b"Mighty Aphrodite" + body)):
        raise ValueError("its password is wrong, or it is damaged")
    stream = io.BytesIO(body[len(_JKS_MAGIC) :])

    def take(size: int) -> bytes:
        if len(taken := stream.read(size)) < size:
            raise ValueError("it is cut short")
        return taken

    def number(size: int) -> int:
        return int.from_bytes(take(size), "big")

    def certificate() -> x509.Certificate:
        if version > 1:
            take(number(2))  # the type, always X.509
        return x509.load_der_x509_certificate(take(number(4)))

    version, entries = number(4), []
    for _ in range(number(4)):
        has_key = number(4) == 1
        take(number(2) + 8)  # the alias and the time
        sealed = take(number(4)) if has_key else b""
        entries.append((sealed, [certificate() for _ in range(number(4) if has_key else 1)]))
    return [entry for entry in entries if entry[1]]


def _unseal(sealed: bytes, password: str) -> PrivateKeyTypes:
    """Undo JKS's key protection: a salt, the key XORed with chained SHA-1s, and a check sum."""
    _, after_algorithm = _der_value(_der_value(sealed)[0])
    protected, _ = _der_value(after_algorithm)
    block, masked = protected[:_SHA1_SIZE], protected[_SHA1_SIZE:-_SHA1_SIZE]
    mask = b""
    while len(mask) < len(masked):
        block = _keyed(password, block)
        mask += block
    key = bytes(a ^ b for a, b in zip(masked, mask, strict=False))
    if not hmac.compare_digest(protected[-_SHA1_SIZE:], _keyed(password, key)):
        raise ValueError("kafka.ssl.key.password is wrong or missing")
    return load_der_private_key(key, None)


def _keyed(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be") + data).digest()


def _der_value(data: bytes) -> tuple[bytes, bytes]:
    """The content of the first DER element, and what follows it."""
    size, start = int.from_bytes(data[1:2], "big"), 2
    if size & 0x80:
        start += size & 0x7F
        size = int.from_bytes(data[2:start], "big")
    return data[start : start + size], data[start + size :]
