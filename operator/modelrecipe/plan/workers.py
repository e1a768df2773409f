"""The worker Deployment and its pods, as observed."""

from functools import cached_property

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.plan.history import Entry, History
from modelrecipe.plan.observed import Observed, annotation, is_leaving, label, name
from modelrecipe.plan.pods import is_live, is_placed, is_ready

_RESTARTED = "kubectl.kubernetes.io/restartedAt"


class Workers:
    def __init__(self, observed: Observed, history: History) -> None:
        recipe = name(observed.resource)
        self.deployment = observed.child("Deployment", names.child(recipe, names.WORKER_POOL))
        self._history = history
        self._template = (
            self.deployment["spec"]["template"] if self.deployment else {"metadata": {}}
        )
        pods = observed.pods(names.WORKER_POOL)
        self.leaving = [pod for pod in pods if is_leaving(pod) and is_placed(pod)]
        # Without our Deployment, pods of this label are on their way out.
        self.live = [pod for pod in pods if is_live(pod)] if self.deployment else []
        self.ready = [pod for pod in self.live if is_ready(pod)]

    @cached_property
    def deployed(self) -> Entry | None:
        return self._history.by_id(label(self._template, names.REVISION))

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
