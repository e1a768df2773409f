"""A plan in the making: the writes that close the gap, and when to look again."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from modelrecipe.api import names
from modelrecipe.api.base import API_VERSION, Json, quantity, seconds
from modelrecipe.api.installation import Installation
from modelrecipe.api.reasons import Reason
from modelrecipe.api.status import Phase, Status
from modelrecipe.hub.facts import Ref
from modelrecipe.plan.observed import (
    Observed,
    Refusal,
    annotation,
    is_leaving,
    name,
    timestamp,
    uid,
)
from modelrecipe.resolve.candidates import Recipe, merged

LONGEST_POLL = 60


@dataclass(frozen=True)
class Write:
    verb: Literal["create", "apply", "patch", "delete"]
    body: Json


def new_kinds(writes: Iterable[Write]) -> set[str]:
    """Of the children that these writes make."""
    return {write.body["kind"] for write in writes if write.verb == "create"} - {"Event"}


@dataclass(frozen=True)
class Obstacle:
    """Why the spec is not served yet."""

    reason: str
    message: str
    phase: Phase = "Failed"

    @property
    def needs_a_person(self) -> bool:
        return self.phase in ("Failed", "RolledBack")


def refused(refusal: Refusal) -> Obstacle:
    what = f"{refusal.kind} {refusal.name}"
    if refusal.status == 409:
        message = f"The {what} exists and is not ours -- Delete it, or choose another name."
        return Obstacle(Reason.NAME_TAKEN, message)
    if "exceeded quota" in refusal.message:
        return Obstacle(Reason.QUOTA_EXCEEDED, f"{refusal.message} -- Raise the quota.", "Placing")
    message = f"The {what} was refused: {refusal.message} -- Correct that field."
    return Obstacle(Reason.ADMISSION_REFUSED, message)


@dataclass
class Changes:
    """To the children of one resource, be it a recipe or a benchmark."""

    observed: Observed
    installation: Installation
    now: float
    _: KW_ONLY
    writes: list[Write] = field(default_factory=list)
    wake: float | None = None
    """Seconds until time alone may change the plan."""
    wanted: set[tuple[str, str]] = field(default_factory=set)

    @property
    def retry(self) -> str:
        return annotation(self.observed.resource, names.RETRY) or ""

    @property
    def grace(self) -> int:
        return seconds(self.installation.autoscaler_grace)

    def wake_in(self, delay: float) -> None:
        self.wake = min(delay, self.wake or delay)

    def has_passed(self, deadline: float) -> bool:
        if self.now < deadline:
            self.wake_in(deadline - self.now)
        return self.now >= deadline

    def poll(self, blocked_since: float) -> None:
        """For causes that show only in Events, which are not watched."""
        self.wake_in(min(LONGEST_POLL, max(1, (self.now - blocked_since) / 4)))

    @property
    def owners(self) -> list[Json]:
        resource = self.observed.resource
        reference = {"apiVersion": API_VERSION, "kind": resource["kind"], "name": name(resource)}
        return [reference | {"uid": uid(resource), "controller": True}]

    def ensure(self, wanted: Json, *, mutable: bool = True) -> Json | None:
        """Create the child, or apply it if it differs. Returns it as it is now."""
        live = self.observed.child(wanted["kind"], name(wanted))
        if (wanted["kind"], name(wanted)) in self.wanted:
            return live
        self.wanted.add((wanted["kind"], name(wanted)))
        if live is None:
            # Never an apply, which would take over a stranger's object of this name.
            self.writes.append(Write("create", self._stamped(wanted)))
        elif is_leaving(live):
            pass
        elif mutable and not covers(live, stamped := self._stamped(wanted)):
            self.writes.append(Write("apply", merged(stamped, {"metadata": {"uid": uid(live)}})))
        elif not live["metadata"].get("ownerReferences"):
            self.patch(live, {"metadata": {"ownerReferences": self.owners}})
        return live

    def _stamped(self, wanted: Json) -> Json:
        """The digest shows a field that is no longer wanted, which comparing would not."""
        annotations = {names.APPLIED: names.digest(wanted.get("spec"), wanted["metadata"])}
        return merged(
            wanted, {"metadata": {"annotations": annotations, "ownerReferences": self.owners}}
        )

    def patch(self, live: Json, changes: Json) -> None:
        self.writes.append(Write("patch", merged(identity(live), changes)))

    def delete(self, live: Json) -> None:
        write = Write("delete", identity(live))
        if not is_leaving(live) and write not in self.writes:
            self.writes.append(write)

    def event(self, reason: Reason | str, message: str, *, warning: bool, occasion: Any) -> None:
        """Named by its occasion, so that a repeated pass cannot post it twice."""
        resource, now = self.observed.resource, timestamp(self.now)
        suffix = names.digest(uid(resource), resource["metadata"]["generation"], reason, occasion)
        metadata = {
            "name": f"{name(resource)}.{suffix}",
            "namespace": resource["metadata"]["namespace"],
        }
        subject = {"apiVersion": API_VERSION, "kind": resource["kind"], "uid": uid(resource)}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": metadata,
            "involvedObject": subject | metadata | {"name": name(resource)},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:1000],
            "source": {"component": "modelrecipe"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self.writes.append(Write("create", event))


@dataclass
class Draft(Changes):
    recipe: Recipe
    previous: Status
    lookups: set[Ref] = field(default_factory=set)

    @property
    def replicas(self) -> int:
        is_paused = self.recipe.spec.suspend or self.observed.borrower
        return 0 if is_paused else self.recipe.spec.replicas


def identity(live: Json) -> Json:
    metadata = {key: live["metadata"][key] for key in ("name", "namespace", "uid")}
    return {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}


def covers(live: Any, wanted: Any) -> bool:
    """Whether `live` holds all of `wanted`, allowing for what the API server adds and rewrites."""
    if live == wanted or (live is None and not wanted):
        return True
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(covers(live.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list):
        if not isinstance(live, list):
            return False
        if all(isinstance(item, dict) and "name" in item for item in wanted):  # others may add some
            return all(any(covers(other, item) for other in live) for item in wanted)
        return len(live) == len(wanted) and all(map(covers, live, wanted))
    try:
        return quantity(live) == quantity(wanted)
    except ValueError:
        return False
