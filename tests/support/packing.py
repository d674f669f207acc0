import pyarrow as pa


def zstd(data):
    """By another library than the one that the product unpacks it with."""
    return pa.compress(data, "zstd", asbytes=True)
