"""What every format is read into: one engine's argument list, and what surrounds it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from modelrecipe.api.base import Json

Why = Literal[
    "runtime",
    "multi-node",
    "shell",
    "host-path",
    "local-image",
    "damaged",
    "disaggregated",
    "several",
    "choice",
    "unknown",
]

SPARK = "GB10"
# In place of what only the author's shell knew.
UNSET = "\0"


class Refusal(Exception):
    """The input cannot be carried over."""

    def __init__(self, why: Why, line: int, message: str) -> None:
        super().__init__(message)
        self.why, self.line = why, line


@dataclass(frozen=True)
class Choices:
    """The user's options."""

    gpu: str | None = None
    image: str | None = None
    tensor_parallel: int | None = None
    variant: str | None = None
    hardware: str | None = None
    strategy: str | None = None
    features: tuple[str, ...] = ()
    without: tuple[str, ...] = ()


@dataclass
class Launch:
    engine: str
    words: list[str]
    """The arguments after the program's name."""
    line: int
    env: Json = field(default_factory=dict)
    image: str | None = None
    name: str | None = None
    gpus: list[str] = field(default_factory=list)
    gpu_count: int | None = None
    nodes: int | None = None
    is_dynamo: bool = False
    needs_local_image: bool = False
    worker: Json = field(default_factory=dict)
    """Worker settings that the format states outside the command."""
    recipe: Json = field(default_factory=dict)
    """Whole-recipe settings, likewise."""
    on_volume: Callable[[str], str | None] = lambda path: None
    """The pvc:// form of a path in the author's container."""
    file_at: Callable[[str], str | Json | None] = lambda path: None
    """The `files` entry for a path in the author's container."""
    notes: list[str] = field(default_factory=list)


def several_machines(line: int, sign: str) -> Refusal:
    message = f"this form of several machines is not read ({sign}); set `nodes` by hand"
    return Refusal("multi-node", line, message)


def several(what: str, lines: list[int], why: Why = "several") -> Refusal:
    places = ", ".join(map(str, lines[:10]))
    message = f"there are several {what}, at lines {places}; keep the one that you want"
    return Refusal(why, lines[1], message)
