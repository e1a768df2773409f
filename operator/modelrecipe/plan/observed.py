"""What one pass knows of the cluster."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from modelrecipe.api import names
from modelrecipe.api.base import BENCHMARK_KIND, Json
from modelrecipe.hardware.table import Inventory
from modelrecipe.resolve.candidates import Scratch
from modelrecipe.resolve.sources import Answers


@dataclass(frozen=True)
class Refusal:
    """The API server's no to one of the previous plan's writes."""

    kind: str
    name: str
    status: int
    message: str


@dataclass(frozen=True)
class Observed:
    resource: Json
    inventory: Inventory
    labelled: Mapping[str, list[Json]] = field(default_factory=dict)
    """Objects that bear this recipe's label, by kind."""
    classes: Mapping[str, Json] = field(default_factory=dict)
    claim: Callable[[str], Json | None] = lambda name: None
    """Any claim of the namespace, by name."""
    revisions_on: Callable[[str], list[Json]] = lambda claim: []
    """The stored revisions of all recipes that use a claim."""
    answers: Answers = field(default_factory=dict)
    events: Mapping[str, list[Json]] = field(default_factory=dict)
    """By the UID of their object, oldest first."""
    logs: Mapping[str, str] = field(default_factory=dict)
    """By pod name."""
    refusal: Refusal | None = None
    has_groups: bool = True
    """The cluster has LeaderWorkerSet's CRD."""
    borrower: str | None = None
    """The benchmark whose scratch recipes have this recipe's GPUs."""

    @property
    def scratch(self) -> Scratch | None:
        owners = self.resource["metadata"].get("ownerReferences", ())
        if not any(reference["kind"] == BENCHMARK_KIND for reference in owners):
            return None
        length = annotation(self.resource, names.SIMULATED) or ""
        return Scratch(float(length) if re.fullmatch(r"\d+(\.\d+)?", length) else None)

    def children(self, kind: str) -> list[Json]:
        """Not those of an earlier recipe of this name, which await garbage collection."""
        return list(filter(self._is_own, self.labelled.get(kind, ())))

    def child(self, kind: str, wanted: str) -> Json | None:
        named = (child for child in self.labelled.get(kind, ()) if name(child) == wanted)
        return next(filter(self._is_own, named), None)

    def _is_own(self, child: Json) -> bool:
        if held_by := owner(child):
            return held_by == uid(self.resource)
        return bool(annotation(child, names.APPLIED))

    def pods(self, pool: str) -> list[Json]:
        pods = (pod for pod in self.labelled.get("Pod", ()) if label(pod, names.POOL) == pool)
        return sorted(pods, key=name)

    def pod_of(self, job: Json) -> Json | None:
        """The Job's newest pod."""
        pods = (
            p for p in self.labelled.get("Pod", ()) if owner(p) == uid(job) and not is_leaving(p)
        )
        return max(pods, key=created, default=None)


def name(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def uid(obj: Json) -> str:
    return str(obj["metadata"]["uid"])


def owner(obj: Json) -> str | None:
    return next((ref["uid"] for ref in obj["metadata"].get("ownerReferences", ())), None)


def label(obj: Json, key: str) -> str | None:
    value: str | None = obj["metadata"].get("labels", {}).get(key)
    return value


def annotation(obj: Json, key: str) -> str | None:
    value: str | None = obj["metadata"].get("annotations", {}).get(key)
    return value


def is_leaving(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def created(obj: Json) -> float:
    return moment(obj["metadata"]["creationTimestamp"])


def condition(obj: Json, kind: str, status: str = "True") -> Json | None:
    conditions = obj.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
