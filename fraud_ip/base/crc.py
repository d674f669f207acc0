"""zlib's `crc32_combine`, which Python has only from 3.15 on."""

_POLYNOMIAL = 0xEDB88320
_X_TO_THE_8TH = 1 << 23


def joined_crc(first: int, second: int, second_size: int) -> int:
    """The CRC-32 of two runs of bytes in a row, from that of each."""
    factor = _X_TO_THE_8TH
    while first and second_size:
        if second_size & 1:
            first = _product(first, factor)
        factor, second_size = _product(factor, factor), second_size >> 1
    return first ^ second


def _product(a: int, b: int) -> int:
    """Of two polynomials, modulo that of CRC-32. The highest bit is the lowest power."""
    product = 0
    for bit in reversed(range(32)):
        if a >> bit & 1:
            product ^= b
        b = b >> 1 ^ (_POLYNOMIAL if b & 1 else 0)
    return product
