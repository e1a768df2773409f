"""Whether a pool has room, by the verdict of the scheduler and the quota."""

from collections.abc import Iterable
from dataclasses import dataclass

from modelrecipe.api.base import Json, seconds
from modelrecipe.api.reasons import Reason
from modelrecipe.plan.draft import Changes, Draft, Obstacle
from modelrecipe.plan.observed import condition, created, moment, uid
from modelrecipe.plan.pods import is_placed

# Cluster Autoscaler's and Karpenter's promises of a node.
_PROMISES = ("TriggeredScaleUp", "Nominated")
_WAITS_FOR_A_CLAIM = ("unbound immediate PersistentVolumeClaims", 'persistentvolumeclaim "')
_CANNOT_REACH = ("volume node affinity conflict", "PersistentVolume's node affinity")


@dataclass(frozen=True)
class Shortage(Obstacle):
    is_patient: bool = False
    """Room is on its way, so the wait is rollout.placementTimeout."""


def of_pods(draft: Changes, pods: Iterable[Json]) -> Obstacle | None:
    for pod in pods:
        verdict = condition(pod, "PodScheduled", "False")
        if is_placed(pod) or not verdict or verdict.get("reason") != "Unschedulable":
            continue
        said = verdict.get("message", "").partition(" preemption:")[0].strip()[:500]
        if any(text in said for text in _WAITS_FOR_A_CLAIM):
            return Obstacle(Reason.VOLUME_PENDING, f"{said} -- Check the claim.", "Placing")
        events = draft.observed.events.get(uid(pod), ())
        promised = any(event.get("reason") in _PROMISES for event in events)
        promised |= bool(pod["status"].get("nominatedNodeName"))
        if any(text in said for text in _CANNOT_REACH):
            fix = "Make room where the volume is, delete the claim, or use a ReadWriteMany class"
            return Shortage(Reason.VOLUME_UNREACHABLE, f"{said} -- {fix}.", "Placing", promised)
        fix = "Free or add a GPU, or add to targets"
        return Shortage(Reason.NO_ROOM, f"{said} -- {fix}.", "Placing", promised)
    return None


def of_refusal(message: str, is_patient: bool = False) -> Obstacle:
    """Admission's answer to a controller that tried to make a pod."""
    said = message.partition("is forbidden: ")[2] or message  # the rest names a random pod
    if "exceeded quota" in said:
        text = f"{said[:500]} -- Raise the quota, or lower pod.resources."
        return Shortage(Reason.QUOTA_EXCEEDED, text, "Placing", is_patient)
    return Obstacle(Reason.ADMISSION_REFUSED, f"{said[:500]} -- Change pod to suit that policy.")


def of_job(draft: Changes, job: Json) -> Obstacle | None:
    if pod := draft.observed.pod_of(job):
        return of_pods(draft, [pod])
    draft.poll(created(job))
    events = draft.observed.events.get(uid(job), ())
    refusals = [event["message"] for event in events if event.get("reason") == "FailedCreate"]
    return of_refusal(refusals[-1]) if refusals else None


class Wait:
    """How long the current shortage has lasted. Status carries it from pass to pass."""

    def __init__(self, draft: Draft, is_same_attempt: bool) -> None:
        self._draft = draft
        earlier = draft.previous.unplaced_since
        self._earlier = moment(earlier) if earlier and is_same_attempt else None
        self.since: float | None = None

    def is_over(self, shortage: Shortage, leaving: Iterable[Json]) -> bool:
        """`leaving` are our own terminating pods, whose GPUs are about to be free."""
        draft = self._draft
        # A pod on a lost node stays for ever, but its deletionTimestamp is a deadline.
        deadlines = [moment(pod["metadata"]["deletionTimestamp"]) for pod in leaving]
        if deadlines and not draft.has_passed(max(deadlines)):
            return False
        self.since = self._earlier or int(draft.now) + 1
        timeout = seconds(draft.recipe.spec.rollout.placement_timeout)
        patience = timeout if shortage.is_patient else min(timeout, draft.grace)
        return draft.has_passed(self.since + patience)
