"""The Jobs that go before a worker: running one, and what keeps it from ending."""

from modelrecipe.api.base import Json
from modelrecipe.api.reasons import Reason
from modelrecipe.plan import pods, room
from modelrecipe.plan.draft import Draft, Obstacle
from modelrecipe.plan.observed import condition, created, uid
from modelrecipe.plan.verdicts import PATIENCE

_CLEARS_BY_ITSELF = (
    Reason.DOWNLOAD_STALLED,
    Reason.HUB_UNREACHABLE,
    Reason.TOKEN_SECRET_MISSING,
    Reason.TOKEN_KEY_MISSING,
)


def has_succeeded(draft: Draft, job: Json) -> bool:
    """The container says so before its Job does, which a mesh's sidecar can keep from ending."""
    pod = draft.observed.pod_of(job)
    ended = pod and pods.main_container(pod)["state"].get("terminated")
    return bool(condition(job, "Complete") or (ended and ended["exitCode"] == 0))


def run(draft: Draft, wanted: Json) -> Json | None:
    job = draft.ensure(wanted, mutable=False)
    if job and condition(job, "Failed"):  # only an outside limit fails our Jobs
        if draft.has_passed(created(job) + draft.grace):
            draft.delete(job)
        return None
    return job


def trouble(draft: Draft, job: Json, phase: Obstacle) -> Obstacle | None:
    pod = draft.observed.pod_of(job)
    if pod is None or not pods.is_placed(pod):
        return room.of_job(draft, job)
    found = pods.trouble(pod, draft.observed.events.get(uid(pod), []))
    if found is None:
        if "running" not in pods.main_container(pod)["state"]:
            draft.poll(created(pod))
        return None
    is_final = found.reason not in _CLEARS_BY_ITSELF and (
        found.is_crash or draft.has_passed(pods.placed_at(pod) + PATIENCE * draft.grace)
    )
    return Obstacle(found.reason, found.message, "Failed" if is_final else phase.phase)
