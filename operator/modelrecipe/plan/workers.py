"""The workers' Deployment or LeaderWorkerSet, and one pod for each replica, as observed."""

from functools import cached_property

from modelrecipe.api import names
from modelrecipe.api.base import GROUP_KIND, Json
from modelrecipe.plan import groups
from modelrecipe.plan.history import Entry, History
from modelrecipe.plan.observed import Observed, annotation, is_leaving, label, name
from modelrecipe.plan.pods import is_live, is_placed, is_ready

_RESTARTED = "kubectl.kubernetes.io/restartedAt"


class Workers:
    def __init__(self, observed: Observed, history: History) -> None:
        recipe = name(observed.resource)
        own = names.child(recipe, names.WORKER_POOL)
        self.workload = observed.child("Deployment", own) or observed.child(GROUP_KIND, own)
        self._history = history
        spec = self.workload["spec"] if self.workload else {}
        group = spec.get("leaderWorkerTemplate", {})
        self._template = spec.get("template") or group.get("leaderTemplate") or {"metadata": {}}
        strategy = spec.get("strategy") or spec.get("rolloutStrategy") or {}
        limits = strategy.get("rollingUpdate") or strategy.get("rollingUpdateConfiguration") or {}
        self.strategy = {key: value for key, value in limits.items() if key.startswith("max")}
        self.revision = label(self._template, names.REVISION)
        pods = list(groups.replicas(observed))
        self.leaving = [pod for pod in pods if is_leaving(pod) and is_placed(pod)]
        # Without our workload, pods of this label are on their way out.
        self.live = [pod for pod in pods if is_live(pod)] if self.workload else []
        self.ready = [pod for pod in self.live if is_ready(pod)]

    @cached_property
    def deployed(self) -> Entry | None:
        return self._history.by_id(self.revision)

    def of(self, entry: Entry) -> list[Json]:
        return [pod for pod in self.live if label(pod, names.REVISION) == entry.revision.id]

    def current(self, entry: Entry) -> list[Json]:
        """Its pods that no `kubectl rollout restart` has outdated."""
        restarted = annotation(self._template, _RESTARTED)
        return [pod for pod in self.of(entry) if annotation(pod, _RESTARTED) == restarted]

    def outdated(self, entry: Entry) -> list[Json]:
        current = {name(pod) for pod in self.current(entry)}
        return [pod for pod in self.live if name(pod) not in current]

    def serve_on(self, gpu: str) -> bool:
        entries = (self._history.by_id(label(pod, names.REVISION)) for pod in self.ready)
        return any(entry is not None and entry.revision.gpu == gpu for entry in entries)
