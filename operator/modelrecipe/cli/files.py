"""Files that commands read."""

import sys
from pathlib import Path

from modelrecipe.cli.output import Usage


def content_of(file: str, limit: int) -> bytes:
    """At most one byte over the limit, so that the reader can refuse it."""
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            return stream.read(limit + 1)
    except OSError as failure:
        raise Usage(f"{file}: {failure.strerror}") from None
