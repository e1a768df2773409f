"""Data goes to standard output, messages to standard error."""

import json
import re
import sys
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Fault(Exception):
    """The recipe or the run is at fault."""

    exit_status = 1


class Usage(Fault):
    exit_status = 2


def harmless(text: str) -> str:
    """Text from a file, a pod or a model must not steer the terminal."""
    return _CONTROLS.sub("", text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2), flush=True)
