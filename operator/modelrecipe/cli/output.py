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


def print_table(rows: list[dict[str, str]], to_stderr: bool = False) -> None:
    from rich.console import Console  # slow to import
    from rich.table import Table

    table = Table(*(key.upper() for row in rows[:1] for key in row), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(harmless, row.values()))
    Console(markup=False, emoji=False, width=1000, stderr=to_stderr).print(table)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2), flush=True)
