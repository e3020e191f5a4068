"""File checksums, which identify model weights, prediction files and cached tables."""

import zlib
from pathlib import Path

_BLOCK_BYTES = 1 << 20


def compute_checksum(path: Path) -> int:
    """Return the CRC-32 of the file `path`."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
