"""Whether a file on disk is the one that the Hub describes."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from modelrecipe.hub.files import File

_CHUNK = 4 * 2**20
_MAX_HEADER = 100 * 2**20  # the safetensors format's own limit


def is_intact(path: Path, file: File, tick: Callable[[], None]) -> bool:
    if not path.is_file():
        return False
    size = path.stat().st_size
    if file.size not in (None, size):
        return False
    if not (file.sha256 or file.blob):
        return _is_well_formed(path, size)
    digest = hashlib.sha256() if file.sha256 else hashlib.sha1(b"blob %d\0" % size)
    with path.open("rb", buffering=0) as content:
        while chunk := content.read(_CHUNK):
            digest.update(chunk)
            tick()
    return digest.hexdigest() == (file.sha256 or file.blob)


def _is_well_formed(path: Path, size: int) -> bool:
    """All that can be checked without a hash."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            with path.open("rb") as content:
                length = int.from_bytes(content.read(8), "little")
                header = json.loads(content.read(min(length, _MAX_HEADER)))
            ends = (t["data_offsets"][1] for name, t in header.items() if name != "__metadata__")
            return bool(8 + length + max(ends, default=0) == size)
    except (ValueError, KeyError, TypeError, AttributeError):
        return False
    return True
