"""What is worth asking the API server for, beyond the watch caches."""

from collections.abc import Iterator

from modelrecipe.api import names
from modelrecipe.api.base import GROUP_KIND, Json
from modelrecipe.plan import groups, pods
from modelrecipe.plan.history import record_of
from modelrecipe.plan.observed import Observed, condition, created, label, name

_REPORT_LINES = 2000
# Younger objects have had no time to go wrong.
_SETTLING_SECONDS = 1.5


def events_wanted(observed: Observed, now: float) -> list[Json]:
    """Objects that may be stuck for a reason that only their Events give."""
    pending = [
        obj
        for kind in ("Pod", "PersistentVolumeClaim")
        for obj in observed.labelled.get(kind, ())
        if obj["status"].get("phase") == "Pending"
    ]
    jobs = observed.children("Job")
    podless = [job for job in jobs if not (observed.pod_of(job) or condition(job, "Complete"))]
    if not jobs:  # an unused claim stays Pending for ever
        pending = [obj for obj in pending if obj["kind"] == "Pod"]
    short = [found for found in observed.children(GROUP_KIND) if groups.lacks_pods(observed, found)]
    return [obj for obj in pending + podless + short if now - created(obj) > _SETTLING_SECONDS][:16]


def workloads_wanted(observed: Observed) -> Iterator[tuple[str, str]]:
    """Kind and pool of what may run our pods unseen, having lost the label that is watched."""
    groups_too = ("Deployment", GROUP_KIND) if observed.has_groups else ("Deployment",)
    for pool, kinds in ((names.WORKER_POOL, groups_too), (names.ROUTER_POOL, ("Deployment",))):
        if any(map(pods.is_live, observed.pods(pool))):
            own = names.child(name(observed.resource), pool)
            if not any(observed.child(kind, own) for kind in kinds):
                yield from ((kind, pool) for kind in kinds)


def logs_wanted(observed: Observed) -> Iterator[tuple[str, str, int]]:
    """Pod, container and number of lines: a download's progress, and a launcher's report."""
    for pod in observed.pods(names.DOWNLOAD_POOL):
        if "running" in pods.main_container(pod)["state"]:
            yield name(pod), names.DOWNLOAD_POOL, 3
    ready = {
        label(p, names.REVISION): p for p in observed.pods(names.WORKER_POOL) if pods.is_ready(p)
    }
    for stored in observed.children("ControllerRevision"):
        worker, record = ready.get(label(stored, names.REVISION)), record_of(stored)
        if worker and not (record.report if observed.scratch else record.passed):
            yield name(worker), names.ENGINE_CONTAINER, _REPORT_LINES
