"""The launcher's instructions, and the lines in which it answers."""

from dataclasses import dataclass, field

REPORT_PREFIX = "modelrecipe-report: "


@dataclass(frozen=True)
class Config:
    engine_port: int
    proof_port: int
    model: str
    markers: dict[str, str] = field(default_factory=dict)
    """Each completion marker, and the folder that its paths start from."""
    locks: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Models on the user's own volumes."""
    compiled: str | None = None
    adapters: dict[str, str] = field(default_factory=dict)
    """Each adapter's name, and the `model` that selects it."""
    speculation: str | None = None
    context: int | None = None
    gates: bool = True
    """A failed check ends the pod. A benchmark's variant only reports it."""
    default_checks: bool = True
    tool_call: bool = False
    image: bool = False
    prompts: list[list[str]] = field(default_factory=list)
    key_source: str | None = None
    secret_variables: list[str] = field(default_factory=list)
    signatures: list[list[str]] = field(default_factory=list)
    metrics: dict[str, str | None] = field(default_factory=dict)
    has_counters: bool = True
    """The version is known to have the series in `metrics`."""
    key_variable: str | None = None
    key_flag: str | None = None
    model_info: str | None = None
    token_capacity: str | None = None
    fewer_sequences: str | None = None


class Fault(Exception):
    """Ends the pod, with the cause in its termination message."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
