"""The ModelRecipe's status."""

from typing import Literal

from modelrecipe.api.base import Stored

Phase = Literal[
    "Checking",
    "Placing",
    "Downloading",
    "Starting",
    "Updating",
    "Ready",
    "Suspended",
    "RolledBack",
    "Failed",
]


class Condition(Stored):
    type: str
    """Checked, Downloaded, Ready, PreferredTarget, Reconciling or Stalled."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """A stable word for the cause."""
    message: str
    """The cause and the next step."""
    last_transition_time: str
    """When `status` last changed."""
    observed_generation: int
    """The generation of the spec that it describes."""


class Remark(Stored):
    severity: str
    """error or warning."""
    code: str
    """A stable word for the finding."""
    message: str
    """The field, the cause and the fix."""


class PassedOver(Stored):
    target: str
    """The target."""
    reason: str
    """A stable word for the cause."""
    message: str
    """Why it is not in use."""
    key: str | None = None
    """The settings that found no room. Other settings get a new try."""


class Pin(Stored):
    model: str
    """A Hub repository."""
    revision: str
    """The branch, tag or commit asked for."""
    commit: str
    """The commit that it stands for."""


class Status(Stored):
    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    phase: Phase | None = None
    """A summary for people. Programs should read the conditions."""
    conditions: list[Condition] | None = None
    """The state, by topic."""
    target: str | None = None
    """The target in use."""
    gpu: str | None = None
    """Its GPU type."""
    model: str | None = None
    """Its model."""
    engine: str | None = None
    """Its engine and version."""
    speculation: str | None = None
    """Method and depth: `configured` until a pod has measured accepted drafts."""
    revision: str | None = None
    """The revision that the workers run."""
    endpoint: str | None = None
    """The OpenAI-compatible base URL inside the cluster."""
    served_names: list[str] | None = None
    """The exact strings to send as `model`."""
    replicas: int | None = None
    """Worker pods."""
    ready_replicas: int | None = None
    """Worker pods that take traffic."""
    updated_replicas: int | None = None
    """Worker pods of the current spec."""
    selector: str | None = None
    """The worker pods' label selector, for autoscalers."""
    findings: list[Remark] | None = None
    """What the preflight found."""
    notes: list[str] | None = None
    """What the launcher's checks saw, such as less context than was asked for."""
    passed_over: list[PassedOver] | None = None
    """Why other targets are not in use."""
    pins: list[Pin] | None = None
    """The commits in use."""
    unplaced_since: str | None = None
    """Since when a pod has found no room."""
    handled_retry: str | None = None
    """The last value of the annotation modelrecipe.dev/retry that was acted on."""
