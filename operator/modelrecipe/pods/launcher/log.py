"""Passes the engine's output on without its secrets, and finds the cause of a crash in it."""

import json
import re
import sys
import threading
from collections import deque
from collections.abc import Iterable
from typing import IO

from .config import Fault

TAIL_LINES = 3000
EXCERPT_LENGTH = 400
SHORTEST_SECRET = 4

# These lines repeat every argument, and would match signatures by accident.
_ARGUMENT_LINES = ("server_args=", "non-default args:")
_ERROR_LINE = re.compile(r"\b\w*(Error|Exception)\b: \S")
_GENERIC = (
    "Engine core initialization failed",
    "WorkerProc initialization failed",
    "Received sigquit",
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Log:
    def __init__(self, secrets: Iterable[str]) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        spellings = {s for line in lines for s in (line, repr(line)[1:-1], json.dumps(line)[1:-1])}
        self._secrets = sorted((s for s in spellings if len(s) >= SHORTEST_SECRET), key=len)[::-1]
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._lock = threading.Lock()

    def masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[masked]")
        return text

    def write(self, line: str) -> None:
        line = self.masked(line)
        with self._lock:
            sys.stdout.write(line)
            sys.stdout.flush()
            if not any(marker in line for marker in _ARGUMENT_LINES):
                self._tail.append(line[:2000])

    def follow(self, stream: IO[str]) -> None:
        for line in stream:
            self.write(line)

    def _lines(self) -> list[str]:
        with self._lock:
            return [_COLOUR.sub("", line).strip() for line in self._tail]

    def find(self, pattern: str) -> "re.Match[str] | None":
        return next(filter(None, (re.search(pattern, line) for line in self._lines())), None)

    def diagnose(self, signatures: list[list[str]], exit_code: int) -> Fault:
        for pattern, reason, fix in signatures:
            if match := self.find(pattern):
                start = max(0, match.start() - EXCERPT_LENGTH // 2)
                return Fault(reason, f"{match.string[start : start + EXCERPT_LENGTH]} -- {fix}.")
        lines = [line for line in self._lines() if line and not any(g in line for g in _GENERIC)]
        errors = [line for line in lines if _ERROR_LINE.search(line)] or lines or ["no output"]
        return Fault(
            "EngineCrashed",
            f"The engine exited with status {exit_code}: {errors[-1][:EXCERPT_LENGTH]}"
            " -- Read the pod's log.",
        )
