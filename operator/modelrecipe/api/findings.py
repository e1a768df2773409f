"""What the preflight reports."""

from dataclasses import dataclass
from typing import Literal

from modelrecipe.api.reasons import Reason

Path = tuple[str | int, ...]
Severity = Literal["error", "warning"]


def field_name(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    code: Reason
    path: Path
    message: str
    fix: str

    def __str__(self) -> str:
        place = f"{field_name(self.path)[:200]}: " if self.path else ""
        return f"{place}{self.message[:600]}. {self.fix[:600]}."


def error(code: Reason, path: Path, message: str, fix: str) -> Finding:
    """Something that is sure to fail."""
    return Finding("error", code, path, message, fix)


def warning(code: Reason, path: Path, message: str, fix: str) -> Finding:
    """Something doubtful, or that cannot be checked."""
    return Finding("warning", code, path, message, fix)


def error_if(sure: bool, code: Reason, path: Path, message: str, fix: str) -> Finding:
    return Finding("error" if sure else "warning", code, path, message, fix)
